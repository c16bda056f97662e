"""Whole jobs, their timing, and comparisons."""

import json
import re
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.pages import find_colour, texts
from tests.support.processes import ascdump

CLEAN, NAN, SLOW = (f"train/rank-0/printf/20260114{hour}0000" for hour in ("08", "09", "10"))
WRONG_RED, MISSING_BROWN = (208, 34, 45), (161, 92, 0)


def test_a_job_is_one_entry_that_opens_on_its_first_finding(page, saved):
    page.goto(saved.url)
    page.get_by_label("Search the jobs").fill("train")
    expect(page.locator("#jobs a")).to_have_count(3)
    assert len(set(page.locator("#jobs a").all_inner_texts())) == 3
    page.get_by_label("Search the jobs").fill("train 2026-01-14 10:00")
    expect(page.locator("#jobs a")).to_have_text([re.compile("2026-01-14 10:00:004 ranks")])
    page.get_by_label("Search the jobs").fill("train failed")
    expect(page.locator("#jobs a")).to_have_text([re.compile("2026-01-14 09:00:004 ranks")])
    page.locator("#jobs a").click()

    expect(page.locator("#findings a").first).to_contain_text("First NaNrank 2, launch 5, aiv 1y (desc 2)")
    expect(page.locator("#ranks button")).to_have_text(["0◆", "1◆", "2◆", "3◆"])
    expect(page.locator("#ranks [aria-pressed=true]")).to_have_text("2◆")
    assert page.locator("#findings").bounding_box()["y"] < page.locator("#ranks").bounding_box()["y"]

    page.locator("#launch").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#ranks [data-mark], #map [data-mark]")).to_have_text(["2◆", "1◆"])
    page.locator("#ranks button").first.click()
    expect(page.locator("#title")).to_contain_text("rank 0")
    expect(texts(page)).to_have_text([re.compile("step 5: ")] * 6)
    page.get_by_label("Previous launch").click()
    expect(page.locator("#findings")).to_have_text("No failed assert and no NaN in launch 4.")

    page.locator("#launch").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#findings")).to_contain_text("just as early on ranks 1-3")

    page.goto(f"{saved.url}?job={NAN}&tab=where")
    expect(page.locator("#where")).to_contain_text("launch 79 cores of ranks 0-1, 3, in desc 3")


def test_the_stuck_core_of_the_last_of_many_ranks_is_in_sight(page, saved):
    page.goto(f"{saved.url}?job=wide/rank-0/printf/20260114093012&tab=where")
    expect(page.locator("#ranks [aria-pressed=true]")).to_have_text("128?")
    expect(page.locator("#ranks [aria-pressed=true]")).to_be_in_viewport(ratio=1)
    expect(page.locator("#where .place").first).to_contain_text("aiv 1 last dumped desc 2 (y) after printing step 1: s")


def test_where_gives_each_core_its_own_words(page, saved):
    page.goto(f"{saved.url}?run=words&tab=where")
    expect(page.locator("#where")).to_contain_text(re.compile("but aiv 4.* with 8 NaN .* after printing tile 3"))
    page.locator("#core").fill("4")
    page.keyboard.press("Enter")
    expect(page.locator("#where")).to_contain_text("after printing tile 3like 5 other cores")


def test_devices_are_told_apart(page, saved):
    page.goto(f"{saved.url}?job=devices&tab=where")
    expect(page.locator("#title")).to_contain_text("device 3")
    expect(page.locator("#findings strong")).to_have_text(["device 3, launch 0, aiv 2", "device 3, aiv 1"])
    expect(page.locator("#where .place").last).to_contain_text("after printing on 3")
    page.locator("#ranks button").first.click()
    page.get_by_role("tab", name="Timing").click()
    expect(page.locator("#stages .slowest a")).to_have_text("device 3 aiv 1")


def test_archives_go_by_their_names_and_are_compared_anew_after_a_restart(page, saved, serve, tmp_path):
    def serve_with(newer, **options):
        for name, run in (("old", "good"), ("new", newer)):
            shutil.make_archive(tmp_path / name, "tar", saved.folder / "runs" / run)
        return serve("old.tar", "new.tar", cwd=tmp_path, **options)

    page.goto(f"{(web := serve_with('bad')).url}?tab=compare")
    page.get_by_label("Search the jobs").fill("new.tar")
    expect(page.locator("#jobs .name")).to_have_text(["new.tar"])
    page.locator("#jobs a").click()
    page.get_by_label("Search the jobs").fill("")
    page.get_by_label("Against").select_option(".")
    expect(page.locator("#against option:checked")).to_contain_text("old.tar")
    expect(page.locator("#verdict")).to_contain_text("✕ First difference")
    web.stop()
    serve_with("good", http=urlsplit(web.url).netloc)
    expect(page.locator("#verdict")).to_contain_text("✓")


def test_timing_names_the_slow_rank_and_compares_with_a_baseline(page, saved):
    page.goto(f"{saved.url}?job={SLOW}")
    page.locator("#findings a", has_text="3.0x the typical rank").click()
    expect(page.locator("#stages .slowest", has_text="3.0×")).to_contain_text("rank 2")
    page.get_by_label("Baseline").select_option(CLEAN)
    new, old = ([f"train/rank-{rank}/printf/20260114{hour}0000" for rank in range(4)] for hour in ("10", "08"))
    flags = [word for run in old for word in ("--baseline", run)]
    told = json.loads(ascdump("timing", *new, *flags, "--format", "json", cwd=saved.folder / "runs").stdout)
    assert told["stages"][1]["change"] == 0.5
    expect(page.locator(".baseline tbody tr").nth(1)).to_contain_text(re.compile(r"400.*600.*\+50\.0%.*slower"))
    page.get_by_role("button", name="This rank").click()
    expect(page.locator(".baseline tbody tr").nth(1)).to_contain_text("+200.0%")


def test_the_timeline_has_each_cores_stages(page, saved):
    page.goto(f"{saved.url}?run={SLOW.replace('rank-0', 'rank-2')}&tab=timeline")
    lanes = page.locator("#lanes")
    expect(page.locator("#stage-key i")).to_have_count(2)
    lanes.hover(position={"x": 600, "y": 55})
    expect(page.locator("#stage-value")).to_have_text("aiv 1: 0x10001 → 0x10002, 1,200 cycles, 24.00 µs")
    lanes.click(position={"x": 20, "y": 80})
    expect(page.locator("#core")).to_have_value("aiv:2")


def test_against_golden_data_the_map_has_right_wrong_and_missing_tiles(page, saved):
    page.goto(f"{saved.url}?run=bad&tab=compare")
    page.get_by_label("Against").select_option(label="../C.npy")
    told = ascdump("diff", "runs/bad", "C.npy", "--labels", "labels.toml", cwd=saved.folder).stdout.splitlines()[0]
    assert told.endswith("C[19, 21]")
    expect(page.locator("#verdict")).to_have_text(f"✕ {told}")
    expect(page.locator("#board-title")).to_contain_text("14 right1 wrong1 missing")
    expect(page.locator("#sides figcaption strong")).to_have_text(["A", "B", "A − B"])
    page.get_by_label("Next wrong value").click()
    expect(page.locator("#sides output")).to_contain_text(re.compile(r"\[3, 5\]: A .*, B .*, A − B (5\.0|4\.9999)"))
    expect(page).to_have_url(re.compile("tile=aiv:2:1"))

    board = page.locator("#board")
    board.click(position=find_colour(board, MISSING_BROWN))
    expect(page.locator("#tile-title")).to_contain_text("aiv block 3, occurrence 3missing")
    expect(page.locator("#sides")).to_be_hidden()
    board.press("ArrowLeft")
    expect(page.locator("#tile-title")).to_contain_text("aiv block 3, occurrence 2right")
    page.get_by_label("atol").fill("6")
    page.keyboard.press("Enter")
    expect(page.locator("#board-title")).to_contain_text("15 right1 missing")


def test_against_another_run_a_tile_has_both_sides(page, saved):
    page.goto(f"{saved.url}?run=bad&tab=compare&against=good&desc=21&tile=aiv:0:0")
    expect(page.locator("#tile-title")).to_contain_text("aiv block 0, occurrence 0right")
    board = page.locator("#board")
    board.click(position=find_colour(board, WRONG_RED))
    expect(page.locator("#tile-details")).to_contain_text("1 out of tolerance")
    expect(page.locator("#sides canvas")).to_have_count(3)
    page.get_by_label("Next bad tile").click()
    expect(page.locator("#tile-details")).to_contain_text("A has no such dump")
    expect(page.locator("#sides figcaption strong")).to_have_text(["B"])

    page.goto(f"{saved.url}?run=short&tab=compare&against=good&tile=aiv:0:0")
    longer = page.locator("#sides canvas").nth(1)
    longer.hover(position={"x": 25, "y": longer.bounding_box()["height"] - 5})
    expect(page.locator("#sides output")).to_contain_text("[7, 0]: B ")

    page.goto(f"{saved.url}?job={NAN}&tab=compare&against={CLEAN}")
    expect(page.locator("#verdict")).to_contain_text("First difference: desc 2 (y), rank 2, aiv block 0, occurrence 5")
