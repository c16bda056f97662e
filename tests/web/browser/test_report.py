"""The file of `check --html`."""

from playwright.sync_api import expect

from collector.sim import tlv
from tests.support.pages import save, say
from tests.support.processes import ascdump

MARKUP = "</pre><img src=x onerror=alert(1)>"


def test_it_shows_the_verdict_and_its_evidence_with_nothing_but_itself(page, saved, tmp_path):
    save(tmp_path / "asserted", 4, *say(MARKUP), tlv.assertion("k.cpp", 7, "rows > 0"))
    sources = [*(saved.folder / "runs/train").glob("*/printf/20260114090000"), tmp_path / "asserted"]
    result = ascdump("check", *sources, "--html", report := tmp_path / "out" / "report.html")
    assert (result.returncode, result.stderr) == (1, "")
    requests = []
    page.route("**", lambda route: (requests.append(route.request.url), route.continue_()))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    expect(page.get_by_role("heading", level=1)).to_have_text(result.stdout.splitlines()[0])
    expect(page.locator(".core[aria-current]")).to_have_text("rank 2 ◆")
    nan = page.locator(".card", has_text="The first NaN: rank 2, launch 5, aiv 1")
    expect(nan.locator("td")).to_have_text(["0.0625"] * 3 + ["nan"] + ["0.0625"] * 8)
    expect(nan.locator("pre")).to_contain_text("step 5: softmax")
    expect(page.locator(".card", has_text="The first assert: aiv 4")).to_contain_text(MARKUP)
    assert page.locator("script, img").count() == 0


def test_no_earlier_verdict_stands_and_no_other_file_is_replaced(saved, tmp_path):
    report, good = tmp_path / "report.html", saved.folder / "runs/good"
    assert ascdump("check", good, "--html", report).returncode == 0
    assert "PASSED" in report.read_text("utf-8")
    assert ascdump("check", tmp_path / "absent", "--html", report).returncode == 2
    assert "PASSED" not in report.read_text("utf-8")
    report.write_text("<!doctype html>\n<p>mine")
    assert "choose another --html" in ascdump("check", good, "--html", report).stderr
