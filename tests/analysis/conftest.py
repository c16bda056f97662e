import json
import sys
from typing import NamedTuple

import pytest

from collector.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """`ascdump`, in this process and in `tmp_path`."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def __call__(self, *args):
        self._monkeypatch.setattr(sys, "argv", ["ascdump", *map(str, args)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Outcome(exit_.value.code or 0, *self._capsys.readouterr())

    def text(self, *args, status=0):
        outcome = self(*args)
        assert (outcome.status, outcome.err) == (status, ""), outcome.out
        return outcome.out

    def json(self, *args, status=0):
        return json.loads(self.text(*args, "--format", "json", status=status))

    def error(self, *args):
        outcome = self(*args)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1), outcome.err
        return outcome.err


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    return Cli(monkeypatch, capsys)
