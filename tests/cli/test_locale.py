"""Chinese text and terminal escapes, under a real Latin-1 locale."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, launch, write_run
from tests.support.processes import ascdump, needs

#: In UTF-8, 些 ends with 0x9b, which starts an escape sequence on a Latin-1 terminal.
TEXT = "一些\x1b[31m温度"
LABELS = '[tensors]\n1 = "温度\\u001b[2J"\n[timestamps]\n0x10001 = "搬入\\u001b[2J"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("latin")
    (folder / "source").write_text("LC_CTYPE\nEND LC_CTYPE\n")
    (folder / "charmap").write_text("<code_set_name> ISO-8859-1\nCHARMAP\n<U0000>..<U00FF> \\x00\nEND CHARMAP\n")
    command = [needs("localedef"), "-c", "-f", "charmap", "-i", "source", "./latin"]
    subprocess.run(command, cwd=folder, capture_output=True)  # it warns of the other categories
    (folder / "labels.toml").write_text(LABELS, "utf-8")
    for name, value in (("good", 1), ("作业\x1b[1m", np.nan)):
        texts = [tlv.printf(f"{TEXT}\r\n"), tlv.assertion("核.cpp", 1, "x", TEXT)]
        write_run(folder / "jobs" / name, [*launch(100, (0x10001, 5)), dump(np.full(2, value, np.float32)), *texts])
    assert ascdump("pack", "jobs", "--out", "jobs.ascdump", cwd=folder).returncode == 0
    for kind in ("zip", "tar"):
        shutil.make_archive(str(folder / "jobs"), kind, folder, "jobs")
    return folder


@pytest.fixture(autouse=True)
def _latin_1(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("LC_ALL", "PYTHONUTF8", "PYTHONIOENCODING"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"LOCPATH": folder, "LC_CTYPE": "latin", "ASCDUMP_LABELS": "labels.toml"}.items():
        monkeypatch.setenv(name, str(value))


def test_the_locale_is_in_force():
    line = [sys.executable, "-c", "import sys; print(sys.getfilesystemencoding())"]
    assert subprocess.check_output(line) == b"iso8859-1\n"


@pytest.mark.parametrize(
    "command",
    [
        "decode jobs.ascdump --color never",
        "decode jobs --format vendor",
        "where jobs.ascdump",
        "timing jobs.ascdump --trace trace.json --hz 50000000",
        "show jobs/good --desc 1",
        "check jobs.ascdump --junit junit.xml",
    ],
)
def test_a_terminal_gets_it_spelled_out(command):
    ours, theirs = pty.openpty()
    done = ascdump(*command.split(), capture_output=False, stdout=theirs, stderr=subprocess.PIPE, env={"NO_COLOR": 1})
    os.close(theirs)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    assert (done.returncode, "Traceback" in done.stderr) == (command.startswith("check"), False), done.stderr
    assert shown.isascii() and b"\x1b" not in shown
    assert rb"\u6e29\u5ea6" in shown or rb"\u642c\u5165" in shown


def test_a_pipe_gets_records_in_utf_8():
    assert "温度" in ascdump("decode", "jobs/good", encoding="utf-8").stdout


@pytest.mark.parametrize("source", ["jobs", "jobs.ascdump", "jobs.zip", "jobs.tar"])
def test_exported_files_are_utf_8_and_hold_no_raw_escape(source, tmp_path):
    done = ascdump("export", source, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    texts = {path: path.read_bytes().decode() for path in (*tmp_path.glob("*.csv"), *tmp_path.glob("*/*.txt"))}
    assert len(texts) == 4 and not any("\x1b" in text for text in texts.values())
    assert "一些\\x1b[31m温度\\r\n" in texts[tmp_path / "good/aiv0.txt"]
    rows = texts[tmp_path / "index.csv"].splitlines()[1:]
    assert len(rows) == 2 and all(",温度\\x1b[2J," in row for row in rows)
    assert all((tmp_path / row.split(",")[0]).is_file() for row in rows)


def test_a_path_that_the_locale_cannot_name(tmp_path):
    Path(tmp_path, "ascdump.toml").write_text('[[watch]]\npath = "数据"\n', "utf-8")
    done = ascdump("config", "check", tmp_path / "ascdump.toml")
    assert (done.returncode, "LC_ALL=C.UTF-8" in done.stderr) == (2, True), done.stderr
