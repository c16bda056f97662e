"""The captures of the vendor's own writers, judged by the script that comes with them."""

import importlib.util
import json
import shlex
import subprocess
import sys

import pytest

import collector
from collector.wire import Ending
from tests.support.decoding import decode, decode_growing, from_kernel, reasons
from tests.support.processes import ASCDUMP


@pytest.fixture
def script(shared):
    return shared / "tools" / "conformance.py"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("pattern", ["stream-job-*", "stream-[!j]*", "[!s]*"])
def test_every_case_passes(script, pattern):
    command = [sys.executable, script, "--command", shlex.quote(str(ASCDUMP)), pattern]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_hard_streams_pass(shared, script):
    command = [sys.executable, script, "--command", shlex.quote(str(ASCDUMP)), "--cases", shared / "hard-streams"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "8 passed" in done.stdout, done.stdout + done.stderr


def cases(shared, pattern):
    found = {path.parent: json.loads(path.read_text()) for path in shared.glob(f"conformance/{pattern}/case.json")}
    assert found
    return sorted(found.items())


def test_a_folder_of_captures_reads_as_its_files_do(shared, script):
    spec = importlib.util.spec_from_file_location("conformance", script)
    spec.loader.exec_module(conformance := importlib.util.module_from_spec(spec))
    for folder, case in cases(shared, "*"):
        records = [record | {"data_hex": record.get("data", b"").hex()} for record in collector.read(folder)]
        expected = conformance.read_lines((folder / "expected.jsonl").read_text("utf-8"))
        assert conformance.judge(case, expected, records) is None, folder.name


@pytest.mark.parametrize("idle", [False, True], ids=["busy", "pausing"])
def test_a_decidable_stream_gives_the_same_records_however_it_is_cut(shared, idle):
    for folder, case in cases(shared, "stream-*"):
        # A pause forces a decision on bytes that may yet turn out to be a re-send, or another process's head.
        if "may_repeat" in case or (idle and ("stale" in case or folder.name == "stream-two-processes")):
            continue
        for name in case["inputs"]:
            data = (folder / name).read_bytes()
            whole, sizes = decode(data, name), range(0, len(data), max(len(data) // 150, 20) | 1)
            cut = decode_growing(data, sizes, name, idle=sizes if idle else (), ending=Ending.IDLE, restart=True)
            assert reasons(cut) == reasons(whole), (folder.name, name)
            assert [record | {"n": 0} for record in from_kernel(cut)] == [
                record | {"n": 0} for record in from_kernel(whole)
            ], (folder.name, name)
