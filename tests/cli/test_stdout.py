"""Exit status 1 is a verdict, so trouble with standard output never gives it."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, write_run
from tests.support.processes import ascdump

COMMANDS = [["diff", "job", "job"], ["where", "job", "--format", "json"], ["--help"]]


@pytest.fixture(autouse=True)
def _job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run("job", [dump(np.ones(2)), tlv.printf("完成\n")])


def into(stdout, command, stderr=subprocess.PIPE):
    return ascdump(*command, capture_output=False, stdout=stdout, stderr=stderr)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_closed_pipe_and_a_full_disk(command):
    reading, writing = os.pipe()
    os.close(reading)
    closed = into(writing, command)
    os.close(writing)
    assert (closed.returncode, closed.stderr) == (141, "")
    with Path("/dev/full").open("w") as full:
        failed = into(full, command)
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
    assert "No space left on device" in failed.stderr


def test_a_full_stderr_too():
    with Path("/dev/full").open("w") as full:
        assert into(full, COMMANDS[0], full).returncode > 1


def test_what_the_locale_cannot_show_is_spelled_out():
    assert "\\u5b8c\\u6210" in ascdump("where", "job", env={"PYTHONIOENCODING": "latin-1"}).stdout
