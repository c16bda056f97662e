"""A link or a picture means one record, and every value of it can be reached."""

import json
import re

import numpy as np
from playwright.sync_api import expect

from tests.support.pages import downloaded, find_colour, pixels
from tests.support.processes import ascdump, wait_until

NAN_PINK = (255, 45, 140)


def test_a_finding_opens_the_tensor_that_it_names(page, saved):
    page.goto(f"{saved.url}?run=findings")
    expect(page.locator("#findings a").first).to_contain_text("aiv 1y (desc 2), 8 of 32 values")
    page.locator("#findings a").first.click()
    expect(page.locator("#tensor-title")).to_contain_text("desc 2 (y) · aiv 1")
    assert np.isnan(downloaded(page)).sum() == 8
    page.get_by_role("tab", name="Where").click()
    page.locator("#where .place", has_text="with 8 NaN").get_by_role("link").click()
    expect(page).to_have_url(re.compile("record=aiv:1:3"))


def test_nothing_of_one_dump_stands_under_the_name_of_another(page, saved):
    page.goto(f"{saved.url}?run=findings&tab=tensors&record=aiv:0:2&zoom=0,0,1,4")
    expect(page.locator("#stats")).to_contain_text("min10")
    held = []
    page.route("**/api/tensor?*", lambda route: held.append(route))

    def expect_nothing_until_it_comes():
        expect(page.locator("#tensor-title")).to_contain_text("Loading")
        expect(page.locator("#heat canvas")).to_be_hidden()
        expect(page.get_by_role("link", name="Download .npy")).to_have_count(0)
        wait_until(lambda: page.title() and held)
        held.pop().continue_()

    page.get_by_role("tab", name="Timing").click()
    page.locator("#stages").get_by_role("link", name="aiv 2").click()
    page.get_by_role("tab", name="Tensors").click()
    expect_nothing_until_it_comes()
    assert set(downloaded(page)) == {12}

    page.unroute_all(behavior="ignoreErrors")
    page.goto(f"{saved.url}?run=findings&tab=tensors&record=aiv:1:3&zoom=0,0,1,4")
    expect(page.locator("#stats")).to_contain_text("NaN8")
    held.clear()
    page.route("**/api/tensor?*", lambda route: held.append(route))
    page.locator("#descs a", has_text="desc 1").click()
    expect_nothing_until_it_comes()
    expect(page.locator("#stats")).to_contain_text("NaN32")


def test_a_link_of_the_first_release_opens_its_record_or_none(page, saved):
    page.goto(f"{saved.url}?run=many&tab=tensors&desc=1&tensor=151")
    expect(page.locator("#tensor-title")).to_contain_text("occurrence 150 · n 150")
    expect(page).to_have_url(f"{saved.url}?run=many&tab=tensors&desc=1&record=aiv:0:150")
    assert set(downloaded(page)) == {150}
    page.goto(f"{saved.url}?run=findings&tab=tensors&desc=2&tensor=1")
    expect(page.locator("#tensor-warning")).to_contain_text("tensor 1 cannot be identified")
    expect(page.locator("#heat canvas")).to_be_hidden()
    page.locator("#descs a", has_text="desc 2").click()
    expect(page.locator("#stats")).to_contain_text("NaN8")


def test_a_zoom_stays_with_its_tensor(page, saved):
    page.goto(f"{saved.url}?run=tall&tab=tensors&record=aiv:0:0&zoom=100,0,8,8")
    page.locator("#heat canvas").press("ArrowDown")
    expect(page.locator("#heat output")).to_have_text("[100, 0] = 12800.0")
    page.locator("#jobs a", has_text="findings").click()
    expect(page.locator("#tensor-title")).to_contain_text("desc 2 (y) · aiv 1")
    assert "zoom" not in page.url


def test_every_value_of_a_large_tensor_can_be_reached(page, saved):
    page.goto(f"{saved.url}?run=tall&tab=tensors")
    heat, value = page.locator("#heat canvas"), page.locator("#heat output")
    expect(page.locator("#descs")).to_contain_text("float32 [8192, 128]")
    expect(value).to_contain_text("A cell is the extreme of 64 × 1 values")
    box = heat.bounding_box()
    assert value.bounding_box()["y"] < box["y"] + box["height"] <= 650
    page.keyboard.press("n")
    expect(value).to_have_text("[4136, 70] = nan  NaN 1 of 2")
    heat.press("n")
    expect(value).to_have_text("[8000, 3] = nan  NaN 2 of 2")
    heat.press("N")
    expect(value).to_contain_text("[4136, 70] = nan")
    for _ in range(15):
        page.keyboard.press("ArrowDown")
    expect(value).to_have_text(f"[4151, 70] = {4151 * 128 + 70}.0")

    heat.press("0")
    expect(value).to_contain_text("64 × 1 values from")
    heat.click(position=_centre_of_flag(heat, row=4136 / 8192))
    expect(value).to_have_text("[4136, 70] = nan  NaN 1 of 2")
    before = page.evaluate("import('./static/view.js').then((it) => it.view.zoom)")
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 30, steps=2)
    page.mouse.up()
    wait_until(lambda: page.title() and "zoom=" in page.url and f"zoom={before}" not in page.url, "a drag to pan")

    page.get_by_role("textbox", name="Go to index").fill("8191, 127")
    page.keyboard.press("Enter")
    expect(value).to_have_text(f"[8191, 127] = {np.float32(1048575)!s}")


def _centre_of_flag(heat, row):
    """Of the two NaNs, the one at this share of the height."""
    is_pink = (pixels(heat)[..., :3] == NAN_PINK).all(axis=-1)
    ys, xs = np.nonzero(is_pink[: int(len(is_pink) * (row + 0.2))])
    return {"x": (xs.min() + xs.max() + 1) / 2, "y": (ys.min() + ys.max() + 1) / 2}


def test_long_row_labels_are_whole(page, saved):
    page.goto(f"{saved.url}?run=tall&tab=tensors&desc=15")
    expect(page.locator("#tensor-title")).to_contain_text("uint8 [2097152]")
    ink = pixels(page.locator("#heat canvas"), width=14)[..., 3].any(axis=0)
    assert not ink[0] and ink[-1]


def test_it_warns_and_numbers_as_show_does(page, saved):
    page.goto(f"{saved.url}?run=odd&tab=tensors&record=aiv:1:2")
    flags = ["--desc", 13, "--block", 5, "--occurrence", 2, "--format", "json"]
    shown = json.loads(ascdump("show", saved.folder / "runs/odd", *flags).stdout)
    assert (shown["n"], len(shown["warnings"])) == (2, 1)
    expect(page.locator("#tensor-title")).to_contain_text("block 5 · occurrence 2 · n 2")
    expect(page.locator("#tensor-warning")).to_contain_text(shown["warnings"][0], ignore_case=True)
    page.locator("#descs a", has_text="mislabelled").click()
    expect(page.locator("#tensor-warning")).to_contain_text("shape [7, 5] needs 35 elements, but the dump has 32")


def test_masks_and_padding_are_no_finding(page, saved):
    page.goto(f"{saved.url}?run=odd&tab=tensors&desc=14")
    expect(page.locator("#tensor-warning")).to_contain_text("The layout's padding")
    expect(page.locator("#descs")).to_contain_text("float16 [30, 40]")
    expect(page.locator("main .nan:visible, #map [data-mark=nan]")).to_have_count(0)
    assert find_colour(page.locator("#heat canvas"), NAN_PINK) is None
