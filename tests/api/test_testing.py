"""`collector.assert_close`, and the pytest fixture in a session of its own."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import collector
from tests.analysis.runs import tiles_of, write_blocks
from tests.support.processes import PATIENCE_S, ROOT

GOLDEN = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


@pytest.fixture
def run(cli):
    return collector.open(write_blocks("a", *tiles_of(GOLDEN), desc=2), labels={"tensors": {1: "x", 2: "y"}})


def test_it_passes_or_fails_with_diffs_report(run):
    for source, golden in ((run, {"y": GOLDEN}), ("a", {"y": GOLDEN.tolist()}), (run, GOLDEN), (run, "a")):
        collector.assert_close(source, golden)
    wrong = GOLDEN.copy()
    wrong[40, 20] += 0.5
    with pytest.raises(AssertionError, match=r"y\[40, 20\]") as failure:
        collector.assert_close(run, {"y": wrong})
    assert str(failure.value) == repr(run.diff({"y": wrong}))
    collector.assert_close(run, {"y": wrong}, atol=np.float32(1))


@pytest.mark.parametrize(
    ("golden", "error", "message"),
    [
        ({"x": GOLDEN}, AssertionError, "no tensor matches"),
        ({"x": GOLDEN, "y": GOLDEN}, AssertionError, "A has no such dump"),
        ({"y": GOLDEN, "typo": GOLDEN}, collector.AscdumpError, "no tensor is labelled 'typo'"),
        ({}, collector.AscdumpError, "empty"),
    ],
)
def test_nothing_passes_for_being_left_out(run, golden, error, message):
    with pytest.raises(error, match=message):
        collector.assert_close(run, golden)


SESSION = """
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder


@cache
def runtime():
    "As the real one, it takes its folder once."
    folder = Path(os.environ["ASCEND_DUMP_PATH"], "printf", "20260101000000")
    return StreamFolder(folder, resend=False), Workspace(bytearray(1 << 16), 1).rings[0]


def kernel(text, value=1.0):
    files, ring = runtime()
    files.write(ring, tlv.printf(text + "\\n"))
    files.write(ring, tlv.tensor(np.float32([value]).tobytes(), "float32", desc=1))
    files.poll(ring)


if os.environ.get("ASCEND_DUMP_PATH"):
    kernel("at import", np.nan)


def test_nan(kernel_output):
    kernel("first", np.nan)


def test_without_the_fixture():
    kernel("between", np.nan)


def test_own_output_only(kernel_output):
    kernel("second", 2.0)
    assert kernel_output.tensor(1) == 2
    kernel("third", 3.0)
    assert kernel_output.tensors(1) == [2, 3]


def test_own_failure(kernel_output):
    kernel("fourth")
    assert 1 == 2


def test_silent(kernel_output):
    pass


@pytest.mark.kernel_output(fail_on="-nan")
def test_allowed(kernel_output):
    kernel("fifth", np.nan)


@pytest.mark.xfail(strict=True)
def test_known_bug(kernel_output):
    kernel("sixth", np.nan)
"""


def run_pytest(folder, code, **environment):
    """Each test's outcome and message, and all that was printed."""
    (folder / "test_kernel.py").write_text(code)
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(ROOT)}
    flags = ["-p", "pytest_ascdump", "--strict-markers", "--junitxml=out.xml", f"--basetemp={folder / 'tmp'}"]
    command = [sys.executable, "-m", "pytest", *flags]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return {
        case.get("name"): " ".join(f"{it.tag}: {it.get('message')}" for it in case) for case in cases
    }, result.stdout


@pytest.mark.parametrize("starts_at_import", [False, True])
def test_each_test_of_one_process_gets_its_own_output(tmp_path, starts_at_import):
    outcomes, out = run_pytest(tmp_path, SESSION, ASCEND_DUMP_PATH=str(tmp_path / "dumps") * starts_at_import)
    assert outcomes.pop("test_nan").startswith("failure: Failed: FAILED: NaN on ")
    assert outcomes.pop("test_silent").startswith("failure: Failed: FAILED: no output")
    assert outcomes.pop("test_own_failure") == "failure: assert 1 == 2"
    assert outcomes.pop("test_known_bug").startswith("skipped")
    assert outcomes == {"test_without_the_fixture": "", "test_own_output_only": "", "test_allowed": ""}
    attached = re.findall(r"Captured kernel output call -+\n(.*?)The test's folder", out, re.DOTALL)
    assert [set(re.findall("import|first|between|second|third|fourth", it)) for it in attached[:2]] == [
        {"first"},
        {"fourth"},
    ]


def test_the_manuals_test_passes_and_sees_a_stale_tile(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[-1]
    outcomes, _ = run_pytest(tmp_path, code + code.replace("clean", "stale-tile").replace("rows_sum_to_one", "stale"))
    assert outcomes["test_rows_sum_to_one"] == ""
    assert outcomes["test_stale"].startswith("failure: AssertionError: First difference: desc 2 (y)")
