"""The walks through the manual give the output that they show."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from collector.sim.__main__ import main as simulate
from tests.support.processes import ROOT

#: Each fenced block, with the file that the sentence before it says to put it in.
BLOCK = re.compile(r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def ageless(output):
    return re.sub(r"\d+ (s|min) ago", "a while ago", output)


@pytest.mark.parametrize(
    ("page", "commands"),
    [
        ("debugging.md", {"diff", "show", "export", "where"}),
        ("golden.md", {"diff", "export"}),
        ("labels.md", {"check-sort"}),
        ("ranks.md", {"where"}),
        ("timing.md", {"timing"}),
    ],
)
def test_the_examples(cli, monkeypatch, page, commands):
    Path("config").symlink_to(ROOT / "config")
    shown = []
    for file, language, body in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if file:
            Path(file).write_text(body)
        elif language == "python":
            exec(body, {})
        for command, output in COMMAND.findall(body):
            match shlex.split(command):
                case ["export", setting]:
                    monkeypatch.setenv(*setting.split("="))
                case ["python", "-m", "collector.sim", *args]:
                    assert CliRunner().invoke(simulate, args).exit_code == 0
                case ["ascdump", *args]:
                    assert ageless(cli(*args).out) == ageless(output), command
                    shown.append(args[0])
    assert set(shown) == commands
