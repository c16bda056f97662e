"""hatch_build.py, on a small project of its own."""

import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.processes import ROOT, needs

TARGETS = """TARGETS = [
    Target("collector/libplain.so", ["collector/plain.c"]),
    Target("collector/answer.abi3.so", ["collector/answer*.c"], STABLE_ABI),
]"""
EXTENSION = """#include <Python.h>
#include "answer.h"
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "answer", .m_doc = ANSWER};
PyMODINIT_FUNC PyInit_answer(void) { return PyModule_Create(&module); }
"""


@pytest.fixture
def project(tmp_path):
    needs("cc")
    (tmp_path / "collector").mkdir()
    for folder in ("config", "systemd"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    files = {
        name: (ROOT / name).read_text() for name in ("pyproject.toml", "README.md", ".gitignore", "hatch_build.py")
    }
    files["hatch_build.py"] = re.sub(r"(?ms)^TARGETS\b.*?\]\n\n", TARGETS + "\n\n", files["hatch_build.py"])
    sources = {"__init__.py": "", "plain.c": "int plain;", "answer.c": EXTENSION, "answer.h": '#define ANSWER "one"'}
    for name, text in (files | {f"collector/{name}": text for name, text in sources.items()}).items():
        (tmp_path / name).write_text(text)
    return tmp_path


def python(folder, *args, **env):
    return subprocess.run([sys.executable, *args], cwd=folder, env=os.environ | env, capture_output=True, text=True)


def wheel_of(folder, **env):
    """Its tag, and its compiled files."""
    done = python(folder, "-m", "hatchling", "build", "-t", "wheel", **env)
    assert done.returncode == 0, done.stderr
    [wheel] = folder.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return wheel.stem.split("-", 2)[2], sorted(name for name in archive.namelist() if name.endswith(".so"))


def test_an_sdist_builds_a_wheel_for_this_machine(project):
    assert python(project, "-m", "hatchling", "build", "-t", "sdist").returncode == 0
    subprocess.run(
        ["tar", "xf", *project.glob("dist/*.tar.gz"), "--strip-components=1"], cwd=project / "dist", check=True
    )
    compiled = ["collector/answer.abi3.so", "collector/libplain.so"]
    assert wheel_of(project / "dist") == (f"cp310-abi3-linux_{platform.machine()}", compiled)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_working_compiler_the_wheel_is_pure_even_of_an_earlier_build(project, compiler):
    (project / "collector/libplain.so").touch()
    assert wheel_of(project, CC=compiler) == ("py3-none-any", [])


def test_a_changed_header_rebuilds_in_place(project):
    def answer():
        assert python(project, "hatch_build.py").returncode == 0
        return python(project, "-c", "from collector import answer; print(answer.__doc__)").stdout

    assert answer() == "one\n"
    (project / "collector/answer.h").write_text('#define ANSWER "two"')
    assert answer() == "two\n"
    assert python(project, "hatch_build.py", CC="false").returncode == 0  # there is nothing left to compile


def test_a_warning_fails_only_the_strict_check(project):
    (project / "collector/plain.c").write_text("static int unused;")
    assert python(project, "hatch_build.py").returncode == 0
    assert python(project, "hatch_build.py", "--strict").returncode == 1
