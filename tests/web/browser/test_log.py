"""Every line can be reached, and the controls do what a person expects."""

from playwright.sync_api import expect

from tests.support.pages import MARKUP, texts


def test_scrolling_down_from_the_first_line_reaches_the_last(page, saved):
    page.goto(f"{saved.url}?run=lines")
    expect(texts(page).last).to_have_text("line 7274")
    page.keyboard.press("Home")
    expect(texts(page).first).to_have_text("line 0")
    page.keyboard.press("End")
    expect(texts(page).last).to_have_text("line 7274")
    page.get_by_role("button", name="First line").click()
    expect(texts(page).first).to_have_text("line 0")
    scroll_to_the_end = """async (scroller) => {
        const seen = [];
        while (seen.at(-1) !== "line 7274") {
            const shown = [...scroller.querySelectorAll(".words")].map((it) => it.textContent);
            seen.push(...shown.slice(shown.indexOf(seen.at(-1)) + 1));
            scroller.scrollTop = scroller.scrollHeight;
            await new Promise((go) => setTimeout(go, 30));
        }
        return seen;
    }"""
    assert page.locator("#scroller").evaluate(scroll_to_the_end) == [f"line {number}" for number in range(7275)]
    assert texts(page).count() <= 1600


def test_a_search_hit_can_be_seen_in_context_and_shared(page, saved):
    page.goto(f"{saved.url}?run=lines")
    expect(texts(page).last).to_have_text("line 7274")
    page.keyboard.press("/")
    page.keyboard.type("line 1234")
    expect(texts(page)).to_have_text(["line 1234"])
    page.keyboard.press("Escape")
    expect(page.locator("#search")).not_to_be_focused()
    expect(page.locator("#search")).to_have_value("line 1234")
    page.get_by_role("link", name="In context").click()
    for _ in ("as it is", "from its address"):
        expect(page.locator(".line[aria-current] .words")).to_have_text("line 1234")
        for near in ("line 1233", "line 1235"):
            expect(page.get_by_text(near, exact=True)).to_be_in_viewport()
        page.reload()


def test_a_long_line_can_be_read_on(page, saved):
    page.goto(f"{saved.url}?run=long")
    page.get_by_role("button", name="Read on: 3,007 more characters").click()
    expect(texts(page)).to_have_text("a" * 4000 + "b" * 3000 + "the end")


def test_text_stays_text_and_numbers_stay_exact(page, saved):
    page.goto(f"{saved.url}?run=<b onclick=x>run")
    expect(texts(page)).to_have_text([MARKUP, "a\\u202eb\\x1b"])
    expect(page.get_by_role("heading", level=1)).to_have_text("<b onclick=x>run")

    page.get_by_role("tab", name="Tensors").click()
    expect(page.locator("#descs")).to_contain_text(MARKUP)
    expect(page.locator("#stats")).to_contain_text("min9007199254740993max18446744073709551615")
    page.locator("#heat canvas").hover(position={"x": 50, "y": 25})
    expect(page.locator("#heat output")).to_have_text("[0] = 18446744073709551615")
    page.get_by_role("tab", name="Timing").click()
    expect(page.locator("#timing")).to_contain_text("9,223,372,036,854,775,809")
    assert page.locator("body script, main img, [onclick]").count() == 0


def test_a_core_keeps_the_lines_that_it_wrote_under_its_earlier_name(page, saved):
    page.goto(f"{saved.url}?run=renamed")
    expect(texts(page)).to_have_count(3)
    page.locator("#map button").nth(2).click()
    expect(texts(page)).to_have_text(["as a cube core", "as a vector core"])
    page.keyboard.press("Escape")
    expect(texts(page)).to_have_count(3)
    page.locator(".who", has_text="aic 2").click()
    expect(texts(page)).to_have_text(["as a cube core", "as a vector core"])


def test_the_cores_field_waits_for_enter_and_spoils_no_other_filter(page, saved):
    page.goto(f"{saved.url}?run=findings&kind=assert,tensor")
    expect(texts(page)).to_have_count(2)
    field = page.locator("#core")
    place = field.bounding_box()
    field.press_sequentially("aiv 2")
    assert "core=" not in page.url
    field.press("Enter")
    expect(page.locator("#earlier")).to_contain_text("No line matches")
    expect(page.locator("#map [aria-pressed=true]")).to_have_attribute("data-core", "aiv:2")

    page.goto(f"{saved.url}?run=renamed&kind=assert,tensor")
    field.fill("nonsense")
    field.press("Enter")
    expect(page.locator("#core-error")).to_contain_text("Not applied. 'nonsense' is no core")
    expect(page.locator("#earlier")).to_contain_text("No line matches")
    assert field.bounding_box()["x"] == place["x"]
    expect(page.locator("#banners")).to_be_empty()


def test_a_phone_can_choose_a_job_and_read_its_lines(page, saved):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(saved.url)
    page.get_by_role("button", name="Jobs").click()
    assert page.locator("#jobs").bounding_box()["height"] > 500
    page.locator("#jobs a", has_text="lines").click()
    expect(texts(page).last).to_have_text("line 7274")
    expect(page.locator("#jobs")).to_be_hidden()
    assert page.locator("#scroller").bounding_box()["height"] > 450
    assert page.locator(".line").last.bounding_box()["height"] < 25
    page.goto(f"{saved.url}?run=tall")
    page.locator("#findings a").click()
    expect(page.locator("#tensor-title h3")).to_be_in_viewport()
    expect(page.locator("#heat canvas")).to_be_visible()
    assert page.locator("#heat canvas").bounding_box()["width"] > 330
    assert page.evaluate("document.documentElement.scrollWidth") == 390
