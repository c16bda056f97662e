from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from collector.sim import tlv
from collector.sim.training import Training
from tests.support.pages import MARKUP, dump_of, save, say, serving
from tests.support.processes import ASCDUMP, PATIENCE_S, Process, needs
from tests.support.samples import as_nz
from tests.support.tapped import entries

_LABELS = f"""
[tensors]
1 = "x"
2 = "y"
11 = {{ name = "tall", shape = [8192, 128] }}
12 = {{ name = "mislabelled", shape = [7, 5] }}
14 = {{ name = "padded", layout = "NZ", shape = [30, 40] }}
21 = "C"
7 = "{MARKUP}"
"""


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="package")
def _tab(browser):
    """One for all, as a new one costs more than most tests."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        page.on("request", lambda it: urlsplit(it.url).hostname not in ("127.0.0.1", None) and faults.append(it.url))
        yield page, faults


@pytest.fixture
def page(_tab):
    """A script error, a breach of the security policy or a request to another host fails the test."""
    page, faults = _tab
    faults.clear()
    page.set_viewport_size({"width": 1366, "height": 650})
    page.mouse.move(0, 0)
    yield page
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    assert not faults


@pytest.fixture(scope="package")
def saved(tmp_path_factory):
    """`ascdump web` on a folder of runs, with no daemon and no broker."""
    folder = tmp_path_factory.mktemp("saved")
    (folder / "labels.toml").write_text(_LABELS)
    for write in (_findings, _shapes, _lines, _tiles, _jobs, _devices):
        write(folder / "runs")
    flags = ["--labels", "../labels.toml", "--golden", "../C.npy", "--http", "127.0.0.1:0"]
    with Process([ASCDUMP, "web", ".", *flags], folder, cwd=folder / "runs") as web:
        web.folder = folder
        yield serving(web)
        assert web.stderr == ""


def _findings(runs):
    x, y = np.full(32, np.nan, np.float32), np.where(np.arange(32) < 8, np.nan, 2).astype(np.float32)
    for core in range(3):
        stamps = [tlv.timestamp(0x10001 + at, 9 + at * (900 if core == 2 else 100), entry=9) for at in range(2)]
        late = [dump_of(y, 2), dump_of(x, 1)] if core == 1 else []
        save(runs / "findings", core, *stamps, dump_of(np.full(32, 10 + core, np.float32), 1), *late)
    for core in range(6):
        values = np.full(8, np.nan if core == 4 else 1, np.float32)
        save(runs / "words", core, *say(f"tile {3 if core == 4 else 7}"), dump_of(values, 3))
    save(runs / "renamed", 2, *say("as a cube core"), core_type="aic")
    save(runs / "renamed", 2, *say("as a vector core"))
    save(runs / "renamed", 3, *say("another core"))


def _shapes(runs):
    tall = np.arange(8192 * 128, dtype=np.float32).reshape(8192, 128)
    tall[4136, 70] = tall[8000, 3] = np.nan
    large = dump_of(tall, 11), dump_of(np.zeros(1 << 21, np.uint8), 15)
    save(runs / "tall", 0, *(piece for it in large for piece in tlv.tensor_fragments(it, 1 << 14)))
    stored = as_nz(np.full((30, 40), 2, np.float16))
    mask = np.where(np.arange(16) < 8, 0, -np.inf).astype(np.float32)
    mixed = [dump_of(np.ones(16, dtype), 13, block_idx=5) for dtype in (np.float32, np.int16, np.float32)]
    padded = dump_of(np.where(stored == 2, stored, np.float16("nan")), 14)
    save(runs / "odd", 0, dump_of(np.ones(8, np.float32), 13, block_idx=4), dump_of(np.ones(32, np.int8), 12), padded)
    save(runs / "many", 0, *(dump_of(np.full(8, at, np.float32), 1) for at in range(300)))
    save(runs / "odd", 1, *mixed, dump_of(mask, 16))


def _devices(runs):
    (runs / "devices").mkdir()
    for device in (2, 3):
        for core in range(4):
            cycles = 1000 if (device, core) == (3, 1) else 100
            stamps = [tlv.timestamp(0x10001 + at, 9 + at * cycles, entry=9) for at in range(2)]
            failed = [tlv.assertion("k.cpp", 7, "x")] * ((device, core) == (3, 2))
            with (runs / "devices" / f"asc_tap_{device}.bin").open("ab") as file:
                file.writelines(entries([[f"on {device}\n", *stamps, *failed]], device=device, core=core))


def _lines(runs):
    save(runs / "lines", 0, *say(*(f"line {number}" for number in range(7275))))
    marked, huge = runs / "<b onclick=x>run", np.array([2**64 - 1, 2**53 + 1], np.uint64)
    save(marked, 0, *say(MARKUP, "a\u202eb\x1b"), dump_of(huge, 7))
    save(marked, 1, tlv.timestamp(1, 5, entry=1), tlv.timestamp(2, 2**63 + 6, entry=1))
    save(runs / "long", 0, *say("a" * 4000 + "b" * 3000 + "the end"))


def _tiles(runs):
    """C is 4 by 4 tiles of 8 by 16. In `bad`, block 2 gets a value of its second tile wrong, and 3 omits its last."""
    whole = np.random.default_rng(0).normal(size=(32, 64)).astype(np.float32)
    np.save(runs.parent / "C.npy", whole)
    wrong = whole.copy()
    wrong[19, 21] += 5
    for name, values in (("good", whole), ("bad", wrong)):
        for block in range(4):
            tiles = [values[8 * block : 8 * block + 8, 16 * at : 16 * at + 16] for at in range(4)]
            dumps = [dump_of(tile, 21, shape=(8, 16), block_idx=block) for tile in tiles]
            save(runs / name, block, *dumps[: 3 if (name, block) == ("bad", 3) else 4])
    save(runs / "short", 0, dump_of(whole[:2, :16].copy(), 21, shape=(2, 16)))


def _jobs(runs):
    small = {"ranks": 4, "cores": 3, "steps": 8, "faulty_rank": 2, "faulty_core": 1, "faulty_step": 5}
    Training("stuck", 130, 2, 2, faulty_rank=128, faulty_core=1, faulty_step=1).run(runs / "wide")
    for fault, started in ((None, "20260114080000"), ("nan", "20260114090000"), ("slow", "20260114100000")):
        Training(fault, **small).run(runs / "train", started)
