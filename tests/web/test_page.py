"""The page in headless Chromium, against the real daemon and broker."""

import json
import re
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from collector.model.records import with_stand_ins
from collector.sim import job, tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from tests.support.processes import PATIENCE_S, ROOT, needs, wait_until
from tests.support.publishing import Collector

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"
NAN_PINK = [255, 45, 140, 255]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A script error, a breach of the security policy or a request to another host fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        page.on("request", lambda it: urlsplit(it.url).hostname != "127.0.0.1" and faults.append(it.url))
        yield page
    assert not faults


@pytest.fixture
def dump(broker, start_daemon, tmp_path):
    """A watched folder."""
    (folder := tmp_path / "dump").mkdir()
    start_daemon("--watch", folder, "--broker", broker.url)
    return folder


def kernel(folder, cores=2):
    """Gives `write(core, *tlvs)`."""
    files, rings = StreamFolder(folder), Workspace(bytearray(cores << 20), cores).rings

    def write(core, *tlvs):
        for record in tlvs:
            files.write(rings[core], record)
        files.poll(rings[core])

    return write


def say(*lines):
    return [tlv.printf("%s\n", line, head=None) for line in lines]


def texts(page):
    return page.locator(".line > :last-child")


def test_lines_arrive_and_can_be_paused_searched_and_shared(page, dump, start_web):
    page.goto(start_web().url)
    expect(page.get_by_role("heading", name="No output yet")).to_be_visible()
    write = kernel(dump / "job")
    write(0, *say("alpha"))
    expect(texts(page)).to_have_text(["alpha"])
    expect(page.locator("#fleet header")).to_contain_text("onlinebacklog 0")

    page.get_by_role("button", name="Pause").click()
    write(1, *say("beta", "Alpha (2)"))
    expect(page.locator("#log-state")).to_have_text("Paused, with newer lines waiting")
    expect(texts(page)).to_have_text(["alpha"])
    page.keyboard.press("p")
    expect(texts(page)).to_have_text(["alpha", "beta", "Alpha (2)"])

    page.keyboard.press("/")
    page.keyboard.type("alpha")
    expect(page.locator("mark")).to_have_text(["alpha", "Alpha"])
    page.locator("[data-core='aiv:1']").click()
    expect(texts(page)).to_have_text(["Alpha (2)"])
    page.goto(page.url)
    expect(texts(page)).to_have_text(["Alpha (2)"])
    expect(page.locator("#search")).to_have_value("alpha")

    page.locator("#core").fill("nonsense")
    expect(page.locator("#banners")).to_contain_text("The filter is not applied. 'nonsense' is no core")


def test_the_faulty_core_stands_out_and_leads_to_its_tensor(page, dump, start_web, monkeypatch):
    monkeypatch.setitem(job.SCENARIOS, "demo", job.Scenario("", launches=1, tiles=2, faulty_core=42))
    job.run_job(dump, "demo")
    page.goto(start_web("--labels", ROOT / "config/labels.example.toml").url)
    expect(page.locator("#heading dd").first).to_have_text("1,647")  # 22 on each core, and 19 on the faulty one
    expect(page.locator("#map button")).to_have_count(75)
    expect(page.locator("#map [data-mark]")).to_have_text(["42✕"])
    expect(page.locator("#findings")).to_contain_text("row_normalise.cpp:87")

    page.locator("#map button").first.focus()
    for key in ["ArrowDown", *["ArrowRight"] * 17, "Enter", "2"]:
        page.keyboard.press(key)
    expect(page.locator("#series-title")).to_contain_text("y (desc 2)2 dumps")
    expect(page.locator("#tensor-title")).to_contain_text("aiv 42")
    expect(page.locator("#scale")).to_contain_text("NaN")
    column = "it => [...it.getContext('2d').getImageData(42, 0, 1, it.height).data]"
    colours = np.reshape(page.locator("#heat").evaluate(column), (-1, 4)).tolist()
    assert NAN_PINK in colours
    assert len({tuple(colour) for colour in colours}) >= 8
    page.locator("#heat").focus()
    for _ in range(4):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#value")).to_have_text("[3, 0] = nan")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download .npy").click()
    assert np.isnan(np.load(download.value.path())).all(axis=1).tolist() == [row == 3 for row in range(8)]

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


def test_where_gives_each_core_its_own_words(page, dump, start_web):
    write = kernel(dump / "job", 6)
    for core in range(6):
        values = np.full(8, np.nan if core == 4 else 1, np.float32)
        write(core, *say(f"tile {3 if core == 4 else 7}"), tlv.tensor(values.tobytes(), "float32", desc=1))
    page.goto(start_web().url + "?tab=where")
    expect(page.locator("#where")).to_contain_text(re.compile("but aiv 4.* with 8 NaN .* after printing tile 3"))
    page.locator("#core").fill("4")
    expect(page.locator("#where")).to_contain_text("after printing tile 3like 5 other cores")


def test_console_text_has_blocks_in_place_of_cores(page, broker, scratch, start_web):
    def of_block(block, kind, **fields):
        return {"kind": kind, "core_type": "aiv", "block_idx": block, **fields}

    failed = [of_block(block, "assert", text=f"row {900 if block == 11 else 16}") for block in range(12)]
    stamps = [of_block(0, "timestamp", desc=desc, cycle=at, pc=0) for desc, at in ((70001, 1), (0x32, 4), (70002, 9))]
    operand = {"kind": "tensor", "desc": 1, "dtype": "unknown", "count": 8, "shape": [2], "operand": "input 1"}
    records = [{"kind": "printf", "text": "host\n"}, {"kind": "novel"}, *stamps, *failed, *failed[-1:]]
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([*records, with_stand_ins(operand | {"data": bytes(8)})])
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
        expect(page.locator("#series-title")).to_contain_text("input 1 (desc 1)")
        expect(page.locator("#tensor-warning")).to_contain_text("No dtype is recorded")
        expect(page.locator("#tensor-title")).not_to_contain_text("0x0")
        page.get_by_role("tab", name="Timing").click()
        expect(page.get_by_role("rowheader")).to_have_text(["0x11171 (70001) → 0x11172 (70002)"])
        page.get_by_role("button", name="Built-in too").click()
        expect(page.get_by_role("rowheader")).to_have_count(2)


def test_a_narrow_window_gives_the_tensor_its_whole_width(page, dump, start_web):
    kernel(dump / "job")(0, tlv.tensor(bytes(32), "float32", desc=1))
    page.set_viewport_size({"width": 420, "height": 800})
    page.goto(start_web().url + "?tab=tensors")
    expect(page.locator("#heat")).to_be_visible()
    assert page.locator("#tensor-view").bounding_box()["width"] > 350


def test_text_stays_text_and_numbers_stay_exact(page, dump, start_web, tmp_path):
    (labels := tmp_path / "labels.toml").write_text(f'[tensors]\n7 = "{MARKUP}"')
    write = kernel(dump / "<b onclick=x>run")
    values = np.array([2**64 - 1, 2**53 + 1], np.uint64)
    write(0, *say(MARKUP, "a\u202eb\x1b"), tlv.tensor(values.tobytes(), "uint64", desc=7))
    write(1, tlv.timestamp(1, 5, entry=1), tlv.timestamp(2, 2**63 + 6, entry=1))
    page.goto(start_web("--labels", labels).url)
    expect(texts(page)).to_have_text([MARKUP, "a\\u202eb\\x1b"])
    expect(page.get_by_role("heading", level=1)).to_have_text("<b onclick=x>run")

    page.get_by_role("tab", name="Tensors").click()
    expect(page.locator("#descs")).to_contain_text(MARKUP)
    expect(page.locator("#stats")).to_contain_text("min9007199254740993max18446744073709551615")
    page.locator("#heat").hover(position={"x": 50, "y": 25})
    expect(page.locator("#value")).to_have_text("[0] = 18446744073709551615")
    page.get_by_role("tab", name="Timing").click()
    expect(page.locator("#timing")).to_contain_text("9,223,372,036,854,775,809")
    assert page.locator("body script, main img, [onclick]").count() == 0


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
    expect(page.locator("#fleet .state")).to_have_text("unknown")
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
    plain_subscriber(broker, "none").client.publish("ascdump/stranger/main/records", b"not ours")
    expect(page.locator("#fleet")).to_contain_text("1 message skipped")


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
