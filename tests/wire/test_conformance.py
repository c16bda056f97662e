"""The captures of the vendor's own writers, judged by the script that comes with them."""

import importlib.util
import json
import subprocess
import sys

import pytest

import collector
from collector.cli import main
from collector.wire import Ending
from tests.support.decoding import decode, decode_growing, from_kernel, reasons
from tests.support.processes import ASCDUMP


@pytest.fixture
def conformance(shared):
    spec = importlib.util.spec_from_file_location("conformance", shared / "tools" / "conformance.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize(("folder", "least"), [("conformance", 45), ("hard-streams", 8)])
def test_every_case_passes(shared, conformance, monkeypatch, capfd, folder, least):
    def run_here(words, **_):
        """Starting Python would take most of each case's time."""
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as exit_:
            main()
        return subprocess.CompletedProcess(words, exit_.value.code or 0, *capfd.readouterr())

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setattr(subprocess, "run", run_here)
    faults = {
        it.parent.name: conformance.run_case(["ascdump"], it.parent) for it in shared.glob(f"{folder}/*/case.json")
    }
    assert len(faults) >= least
    assert faults == dict.fromkeys(faults)


def test_the_installed_command_passes_too(shared, conformance):
    assert conformance.run_case([ASCDUMP], shared / "conformance" / "stream-two-processes") is None


def cases(shared, pattern):
    found = {path.parent: json.loads(path.read_text()) for path in shared.glob(f"conformance/{pattern}/case.json")}
    assert found
    return sorted(found.items())


def test_a_folder_of_captures_reads_as_its_files_do(shared, conformance):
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
