"""The page against the real daemon and broker."""

import json
import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from collector.model.records import with_stand_ins
from collector.settings.config import Size, StoreLimits
from collector.sim import job, tlv
from tests.support.pages import downloaded, dump_of, kernel, pixels, say, texts
from tests.support.processes import ROOT, wait_until
from tests.support.publishing import Collector, numbered, printf, tensor
from tests.support.tapped import entries

NAN_PINK = [255, 45, 140, 255]


@pytest.fixture
def dump(broker, start_daemon, tmp_path):
    """A watched folder."""
    (folder := tmp_path / "dump").mkdir()
    start_daemon("--watch", folder, "--broker", broker.url)
    return folder


def test_lines_arrive_and_can_be_paused_searched_and_shared(page, dump, start_web):
    page.goto(start_web().url)
    expect(page.get_by_role("heading", name="No output yet")).to_be_visible()
    write = kernel(dump / "job")
    write(0, *say("alpha"))
    expect(texts(page)).to_have_text(["alpha"])
    expect(page.locator("#collectors")).to_contain_text("online")

    page.get_by_role("button", name="Pause").click()
    write(1, *say("beta", "Alpha (2)"))
    expect(page.locator("#log-state")).to_have_text("Paused, with newer lines below")
    expect(texts(page)).to_have_text(["alpha"])
    page.keyboard.press("p")
    expect(texts(page)).to_have_text(["alpha", "beta", "Alpha (2)"])

    page.keyboard.press("/")
    page.keyboard.type("alpha")
    expect(page.locator("mark")).to_have_text(["alpha", "Alpha"])
    page.locator("[data-core='aiv:1']").click()
    expect(texts(page)).to_have_text(["Alpha (2)"])
    page.reload()
    expect(texts(page)).to_have_text(["Alpha (2)"])
    expect(page.locator("#search")).to_have_value("alpha")


def test_the_faulty_core_stands_out_and_leads_to_its_tensor(page, dump, start_web, monkeypatch):
    monkeypatch.setitem(job.SCENARIOS, "demo", job.Scenario("", launches=1, tiles=2, faulty_core=42))
    job.run_job(dump, "demo")
    page.goto(start_web("--labels", ROOT / "config/labels.example.toml").url)
    expect(page.locator("#figures dd").first).to_have_text("1,647")  # 22 on each core, and 19 on the faulty one
    expect(page.locator("#map button")).to_have_count(75)
    expect(page.locator("#map [data-mark]")).to_have_text(["42✕"])
    expect(page.locator("#findings")).to_contain_text("row_normalise.cpp:87")

    page.locator("#map button").first.focus()
    for key in ["ArrowDown", *["ArrowRight"] * 17, "Enter", "2"]:
        page.keyboard.press(key)
    expect(page.locator("#series-title")).to_contain_text("desc 2 (y)2 dumps")
    expect(page.locator("#tensor-title")).to_contain_text("aiv 42")
    expect(page.locator("#heat .scale")).to_contain_text("NaN")
    colours = pixels(page.locator("#heat canvas"), 42, 1)[:, 0].tolist()
    assert NAN_PINK in colours
    assert len({tuple(colour) for colour in colours}) >= 8
    page.locator("#heat canvas").focus()
    for _ in range(4):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#heat output")).to_have_text("[3, 0] = nan")
    assert np.isnan(downloaded(page)).all(axis=1).tolist() == [row == 3 for row in range(8)]

    page.get_by_role("tab", name="Where").click()
    expect(page.locator("#where")).to_contain_text("last failed")
    expect(page.locator("#where")).not_to_contain_text("74 cores")
    page.keyboard.press("Escape")
    expect(page.locator("#where")).to_contain_text("74 cores")

    page.get_by_role("tab", name="Timing").click()
    expect(page.get_by_role("row", name="CopyIn → Compute").locator("td").first).to_have_text("150")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download Perfetto trace").click()
    events = json.loads(download.value.path().read_text())["traceEvents"]
    assert sum(event["name"] == "CopyIn -> Compute" for event in events) == 150


def test_console_text_has_blocks_in_place_of_cores(page, broker, scratch, start_web):
    def of_block(block, kind, **fields):
        return {"kind": kind, "core_type": "aiv", "block_idx": block, **fields}

    failed = [of_block(block, "assert", text=f"row {900 if block == 11 else 16}") for block in range(12)]
    stamps = [of_block(0, "timestamp", desc=desc, cycle=at, pc=0) for desc, at in ((70001, 1), (0x32, 4), (70002, 9))]
    operand = {"kind": "tensor", "desc": 1, "dtype": "unknown", "count": 8, "shape": [2], "operand": "input 1"}
    records = [{"kind": "printf", "text": "host\n"}, {"kind": "novel"}, *stamps, *failed, *failed[-1:]]
    with Collector(scratch, broker.url) as daemon:
        records.append(with_stand_ins(operand | {"data": bytes(8)}))
        daemon.commit([record | {"n": n} for n, record in enumerate(records)])
        page.goto(start_web().url)
        expect(page.locator("#map button")).to_have_text([f"aiv block {block}✕" for block in range(12)])
        expect(texts(page).first).to_have_text("host")
        page.locator("#map button").last.click()
        expect(texts(page)).to_have_text(["row 900"] * 2)
        page.keyboard.press("Escape")

        page.get_by_role("tab", name="Where").click()
        expect(page.locator("#where .place").first).to_contain_text("aiv block 11 printed 2 timesrow 900")
        expect(page.locator("#where [data-odd]")).to_have_count(0)
        page.get_by_role("tab", name="Tensors").click()
        expect(page.locator("#series-title")).to_contain_text("desc 1 (input 1)")
        expect(page.locator("#tensor-warning")).to_contain_text("No dtype is recorded")
        expect(page.locator("#tensor-title")).not_to_contain_text("0x0")
        page.get_by_role("tab", name="Timing").click()
        expect(page.get_by_role("rowheader")).to_have_text(["0x11171 (70001) → 0x11172 (70002)"])
        page.get_by_role("button", name="Built-in too").click()
        expect(page.get_by_role("rowheader")).to_have_count(2)


def test_it_recovers_after_the_broker_and_then_the_server_restart(page, broker, dump, start_web):
    web = start_web()
    page.goto(web.url)
    write = kernel(dump / "job")
    write(0, *say("before"))
    expect(texts(page)).to_have_text(["before"])

    broker.kill()
    expect(page.locator("#banners")).to_contain_text("No connection to the broker")
    write(0, *say("during"))
    broker.start()
    write(0, *say("after"))
    expect(texts(page)).to_have_text(["before", "during", "after"])
    expect(page.locator("#banners")).to_be_empty()

    assert (web.stop(), web.stderr) == (0, "")
    expect(page.locator("#banners")).to_contain_text("The server does not answer")
    expect(page.locator("#collectors .state")).to_have_text("unknown")
    write(0, *say("later"))
    start_web(http=urlsplit(web.url).netloc)
    expect(texts(page)).to_have_text(["before", "during", "after", "later"])
    expect(page.locator("#connection")).to_have_text("Connected")


def test_a_flood_is_sampled_and_history_has_every_line(page, dump, start_web, plain_subscriber, broker):
    page.goto(start_web().url)
    write, written = kernel(dump / "job"), []

    def flood():
        written.extend(lines := [f"line {len(written) + index}" for index in range(1000)])
        write(0, *say(*lines))
        expect(texts(page).last).to_have_text(written[-1])
        return page.locator("#log-state").inner_text().startswith("Sampling")

    wait_until(flood, "the page to say that it samples")
    shown = texts(page).count()
    assert shown <= 600
    page.locator("#scroller").evaluate("it => { it.scrollTop = 0; }")
    expect(texts(page)).to_have_text(written[-shown - 200 :])
    expect(page.locator("#log-state")).to_have_text("Paused")

    write(1, tlv.build(0x7777, [bytes(8)]), *say("on"))
    expect(page.locator("#banners")).to_contain_text(re.compile("Some output of this run was lost"))
    expect(page.locator("#map [data-mark=loss]")).to_have_text(["1▲"])
    plain_subscriber(broker, "none").client.publish("ascdump/stranger/main/status", b"not ours")
    expect(page.locator("#jobs")).to_contain_text("1 message skipped")


def test_a_link_and_a_paused_page_keep_their_place_when_the_server_restarts(page, broker, scratch, start_web):
    """Meanwhile retention takes the start of the run, so any count from there would be another."""

    def step(number):
        dumps = [tensor(bytes([desc, number]) * 8, desc, n=302 * number + 299 + desc) for desc in (1, 2)]
        return [*numbered(range(302 * number, 302 * number + 300)), *dumps]

    with Collector(scratch, broker.url, limits=StoreLimits(max_size=Size(1 << 20))) as daemon:
        daemon.commit([printf("failed", 1, n=0) | {"kind": "assert"}], *map(step, range(12)))
        web = start_web()
        page.goto(f"{web.url}?tab=tensors&desc=2")
        expect(page.locator("#tensor-title")).to_contain_text("occurrence 11")
        page.get_by_label("Previous dump").click()
        expect(page).to_have_url(re.compile("record=aiv:0:3321"))
        shared = page.url
        page.get_by_role("tab", name="Log").click()
        expect(texts(page).last).to_have_text("line 3621")
        page.get_by_role("button", name="Pause").click()

        web.stop()
        number = 12
        while daemon.store.spans["records"].oldest == 1:
            daemon.commit(step(number)).wait_sent().upkeep()
            number += 1
        assert daemon.store.spans["records"].oldest < 8
        start_web(http=urlsplit(web.url).netloc)
        expect(page.locator("#banners")).to_contain_text("removed the start of the run. As collected, it had 1 failed")
        expect(page.get_by_text("line 3612", exact=True)).to_be_in_viewport()
        first = texts(page).first.inner_text()
        page.locator("#scroller").evaluate("it => { it.scrollTop = 0; }")
        expect(texts(page).first).not_to_have_text(first)
        numbers = [int(text.split()[1]) for text in texts(page).all_inner_texts()]
        assert numbers == [n for n in range(numbers[0], numbers[-1] + 1) if n % 302 < 300]

        page.goto(f"{web.url}?run=node/main/test/job&tab=tensors&desc=2&tensor=2")
        expect(page.locator("#tensor-warning")).to_contain_text("tensor 2 cannot be identified")
        expect(page.locator("#heat canvas")).to_be_hidden()
        page.goto(f"{web.url}?line=aiv:1:0")
        expect(page.locator("#no-line")).to_have_text("Record aiv:1:0 is not in this run.")

        page.goto(shared)
        expect(page.locator("#tensor-title")).to_contain_text("desc 2 · aiv 0")
        assert downloaded(page).tolist() == [2, 10] * 8


def test_a_stalled_server_and_an_offline_collector_are_told(page, broker, scratch, start_web, serve):
    with Collector(scratch, broker.url) as daemon:
        daemon.commit(numbered([0]), run="older").commit(numbered([1])).wait_sent()
        web = start_web()
        page.goto(web.url)
        expect(texts(page)).to_have_text(["line 1"])
        web.freeze()
        expect(page.locator("#connection")).to_have_text("No server")
        expect(page.locator("#figures")).to_contain_text("Per second–")
        web.thaw()
        expect(page.locator("#connection")).to_have_text("Connected")
        daemon.stop()
    page.goto(start_web().url)
    expect(page.locator("#empty h1")).to_have_text("The collector is offline")
    page.goto(serve("--state-dir", scratch / "node").url)
    page.locator("#jobs a", has_text="older").click()
    expect(texts(page)).to_have_text(["line 0"])


def test_a_stalled_daemon_does_not_pass_for_a_stuck_core(page, broker, start_daemon, start_web, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    daemon, write = start_daemon("--watch", folder, "--broker", broker.url), kernel(folder / "job", 6)
    for core in range(6):
        write(core, *say("waiting" if core == 4 else "done"))
    page.goto(start_web().url)
    expect(page.locator("#findings")).to_contain_text("Odd one outaiv 4")
    daemon.freeze()
    expect(page.locator("#banners")).to_contain_text("has gone silent, so this is not live")
    expect(page.locator("#figures")).to_contain_text("Per second–")
    expect(page.locator("main .badge.odd, #map [data-mark]")).to_have_count(0)
    daemon.thaw()
    expect(page.locator("#map [data-mark]")).to_have_text(["4?"])
    expect(page.locator("#banners")).to_be_empty()


def test_two_daemons_of_one_name_are_both_listed_and_told_of(page, broker, scratch, cleanup, start_web):
    for name in ("one", "two"):
        cleanup.enter_context(Collector(scratch / name, broker.url)).commit([printf(f"{name}\n", n=0)], run=name)
    page.goto(start_web().url)
    expect(page.locator("#banners")).to_contain_text("Two daemons on this broker are both node/main")
    for name in ("one", "two"):
        page.locator(f"#jobs a[title={name}]").click()
        expect(texts(page)).to_have_text([name])


def test_what_is_live_says_so_and_takes_nothing_away(page, dump, start_web):
    write, values = kernel(dump / "job"), iter(range(1, 10**6))
    title, stats = page.locator("#tensor-title"), page.locator("#stats")

    def while_dumping(condition):
        def check():
            write(0, *say("a line"), dump_of(np.full(8, next(values), np.float32), 1))
            page.wait_for_timeout(100)
            return condition()

        wait_until(check)

    def records():
        return int(page.locator("#figures dd").first.inner_text().replace(",", ""))

    page.goto(f"{start_web().url}?tab=tensors")
    while_dumping(lambda: "Following the latest" in title.inner_text())
    page.locator("#heat canvas").hover()
    expect(title).to_contain_text("Held while you look")
    held, enough = stats.inner_text(), records() + 20
    while_dumping(lambda: records() > enough)
    assert stats.inner_text() == held
    page.mouse.move(0, 0)
    while_dumping(lambda: stats.inner_text() != held)

    page.goto(page.url.partition("?")[0])
    texts(page).last.select_text()
    page.locator("#jobs a").focus()
    kernel(dump / "newer")(0, *say("of the newer job"))
    expect(page.locator("#jobs a")).to_have_count(2)
    expect(page.locator("#jobs a").last).to_be_focused()
    expect(page.get_by_role("heading", level=1)).to_have_text("job")
    assert page.evaluate("getSelection().toString().trim()") == "a line"
    page.get_by_role("link", name="Follow the newest job").click()
    expect(texts(page)).to_have_text(["of the newer job"])


def test_a_running_job_gains_a_rank_with_no_broker(page, broker, scratch, serve):
    def of_rank(rank):
        return {"run": f"train/rank-{rank}/printf/20260114093012", "rank": rank}

    with Collector(scratch, broker.url) as daemon:
        daemon.commit(numbered([0]), **of_rank(0))
        page.goto(serve("--state-dir", scratch / "node").url)
        expect(texts(page)).to_have_text(["line 0"])
        page.locator("#scroller").click()
        daemon.commit([printf("failed", n=0) | {"kind": "assert"}], **of_rank(1)).commit(numbered([1]), **of_rank(0))
        expect(page.locator("#ranks button")).to_have_text(["0", "1✕"])
        expect(page.locator("#jobs a")).to_have_count(1)
        expect(texts(page)).to_have_text(["line 0", "line 1"])
        page.locator("#findings a").first.click()
        expect(page.locator(".line[aria-current] .words")).to_have_text("failed")


def test_a_tapped_core_shows_its_ring(page, dump, start_web):
    (dump / "job").mkdir()
    (dump / "job" / "asc_tap_3.bin").write_bytes(b"".join(entries([["one\n", "two\n"]], device=3, core=7)))
    page.goto(start_web().url)
    page.locator("[data-core='aiv:7']").click()
    expect(page.locator("#title")).to_contain_text("device 3")
    expect(page.locator("#ring")).to_contain_text(re.compile(r"1,048,576 bytes was 0% full; .* offset \d+, packIdx 2"))
    expect(texts(page)).to_have_text(["one", "two"])


def test_the_node_red_function_splits_messages_and_drops_repeats(page):
    flow = {node["id"]: node for node in json.loads((ROOT / "config/node-red-flow.json").read_text())}
    assert {target for node in flow.values() for output in node.get("wires", []) for target in output} <= flow.keys()
    program = """(body) => {
        const [split, context, warnings] = [new Function("msg", "context", "node", body), new Map(), []];
        const message = (seq) => ({topic: "t", payload: {v: 1, epoch: "e", seq, records: [{kind: "printf"}]}});
        const results = [1, 1, 4].map((seq) => split(message(seq), context, {warn: (text) => warnings.push(text)}));
        return [results.map((it) => it?.[0][0].payload), warnings];
    }"""
    first, fourth = ({"v": 1, "epoch": "e", "seq": seq, "kind": "printf"} for seq in (1, 4))
    assert page.evaluate(program, flow["ascdump-split"]["func"]) == [[first, None, fourth], ["missed 2 messages of t"]]
