"""`ascdump service`, below a --root or with a stand-in for systemctl. tests/boot has the real systemd."""

import os
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.processes import ASCDUMP, ROOT, ascdump
from tests.support.units import assert_loads

UNIT = "etc/systemd/system/ascdump.service"
CONFIG = "etc/ascdump/ascdump.toml"
WATCHED = "var/tmp/ascend-dump"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "new root 100%"


@pytest.fixture
def home(tmp_path):
    """The environment of a user whose systemctl notes its arguments, and fails if they hold $FAIL."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/systemctl").write_text(
        f'#!/bin/sh\necho "$*" >>"{tmp_path}/calls"\n'
        f'case "$*" in *"${{FAIL:-@@}}"*) echo "No luck." >&2; exit 1; esac\n'
    )
    (tmp_path / "bin/systemctl").chmod(0o755)
    folders = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"), "")
    return {"HOME": tmp_path / "my home", "PATH": tmp_path / "bin", **folders}


def service(*args, status=0, **options):
    done = ascdump("service", *args, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(folder)): path.lstat().st_mtime_ns for path in paths}


def calls(tmp_path):
    lines = (tmp_path / "calls").read_text().replace("--user ", "").splitlines()
    (tmp_path / "calls").unlink()
    return lines[1:]


def test_it_writes_what_it_says_is_repeatable_and_is_undone(root):
    said, written = service("install", "--root", root, umask=0o077), files_in(root)
    examples = {f"usr/local/share/ascdump/{path.name}" for path in (ROOT / "config").iterdir()}
    named = {CONFIG, UNIT, UNIT.replace(".", "@."), "etc/sysusers.d/ascdump.conf", "etc/tmpfiles.d/ascdump.conf"}
    named |= {f"etc/systemd/system/ascdump-prune.{kind}" for kind in ("service", "timer")}
    assert written.keys() == named | examples | {"usr/local/bin/ascdump"}
    assert all(str(root / name) in said for name in (*named, WATCHED))
    assert f"\nExecStart={ASCDUMP} run --config /{CONFIG} " in (root / UNIT).read_text()
    modes = {CONFIG: 0o644, "etc/ascdump": 0o755, "var/tmp": 0o1777, WATCHED: 0o1777}
    assert {name: stat.S_IMODE((root / name).stat().st_mode) for name in modes} == modes

    assert "wrote" not in service("install", "--root", root)
    assert files_in(root) == written
    service("uninstall", "--root", root)
    assert (files_in(root), (root / WATCHED).exists()) == ({}, False)
    assert "No unit is installed" in service("uninstall", "--root", root)


def test_what_people_wrote_is_kept(root):
    service("install", "--root", root)
    edited = (root / UNIT).read_text() + "# mine\n"
    theirs = {CONFIG: '[[watch]]\npath = "/data"\n', f"{WATCHED}/job": "", "var/lib/ascdump/store.sqlite": ""}
    for name, text in (theirs | {UNIT: edited}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    assert "ascdump.service.saved-1" in service("install", "--root", root)
    assert "# mine" not in (root / UNIT).read_text()
    (root / UNIT).write_text("by hand")
    assert f"kept {root}/var/lib/ascdump" in service("uninstall", "--root", root)
    left = {name: (root / name).read_text() for name in files_in(root)}
    assert left == theirs | {f"{UNIT}.saved-1": edited, f"{UNIT}.saved-2": "by hand"}


def test_a_broken_configuration_stops_it_before_any_change(root):
    (root / CONFIG).parent.mkdir(parents=True)
    (root / CONFIG).write_text("nmae = 1\n")
    assert "nmae" in service("install", "--root", root, status=2)
    assert list(files_in(root)) == [CONFIG]


def test_a_root_that_will_not_do(root, tmp_path):
    assert "empty" in service("install", "--root", "", status=2)
    (tmp_path / "file").touch()
    assert "cannot change" in service("install", "--root", tmp_path / "file", status=2)
    root.mkdir()
    (tmp_path / "outside").mkdir()
    (root / "etc").symlink_to(tmp_path / "outside")
    assert "a link leads" in service("install", "--root", root, status=2)
    assert files_in(tmp_path / "outside") == {}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's folder")
def test_a_watched_folder_that_another_user_made_is_refused(root):
    (root / WATCHED).mkdir(parents=True)
    os.chown(root / WATCHED, 61002, 61002)
    assert "belongs to another user" in service("install", "--root", root, status=2)
    assert files_in(root) == {}


def test_a_users_service_is_started_restarted_only_if_changed_and_stopped(home, tmp_path):
    service("install", "--user", env=home)
    assert calls(tmp_path) == ["daemon-reload", "enable --now ascdump.service"]
    assert f"watching {home['HOME']}/ascend-dump\n" in ascdump("config", "check", env=home).stdout
    service("install", "--user", "--no-start", env=home)
    assert calls(tmp_path) == ["daemon-reload"]
    (home["HOME"] / ".config/systemd/user/ascdump.service").write_text("an older one")
    service("install", "--user", env=home)
    assert calls(tmp_path) == ["daemon-reload", "try-restart ascdump.service", "enable --now ascdump.service"]
    service("uninstall", "--user", env=home)
    units = "ascdump.service ascdump-prune.timer ascdump-prune.service"
    assert calls(tmp_path) == [f"stop {units}", f"disable {units}", "daemon-reload"]
    assert list(files_in(home["HOME"])) == [".config/systemd/user/ascdump.service.saved-1"]


def test_when_systemd_is_absent_or_fails(home):
    assert "--root DIR" in service("install", "--user", env=home | {"PATH": "/nowhere"}, status=2)
    assert "(No luck); log in" in service("install", "--user", env=home | {"FAIL": "show"}, status=2)
    assert not home["HOME"].exists()
    said = service("install", "--user", env=home | {"FAIL": "enable"}, status=2)
    assert "journalctl --user" in said and "The service runs" not in said


def test_from_a_wheel_in_an_awkward_place_with_no_checkout(tmp_path, root):
    place = tmp_path / "我的 100%i $HOME"
    venv.create(place, symlinks=True)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, env=os.environ | {"CC": "false"}, check=True, capture_output=True)
    [packages] = place.glob("lib/*/site-packages")
    shutil.unpack_archive(*tmp_path.glob("*.whl"), packages, "zip")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copy(ASCDUMP, place / "bin")
    with next(packages.glob("*.dist-info/RECORD")).open("a") as record:
        record.write("../../../bin/ascdump,,\n")

    def install(place, *flags):
        line = [place / "bin/python", place / "bin/ascdump", "service", "install", "--root", root, *flags]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    assert [install(place, *flags).stderr for flags in ((), ("--user",))] == ["", ""]
    units = list(root.rglob("*.service"))
    assert len(units) == 5
    for unit in units:
        programs = re.findall(r'(?m)^Exec\w+="(.*)" (?:run|config|prune)', unit.read_text())
        assert programs == [f"{tmp_path}/我的 100%%i $HOME/bin/ascdump"] * (1 if "prune" in unit.name else 2)
        assert_loads(unit)
    assert "install ascdump elsewhere" in install(place.rename(tmp_path / "o'brien")).stderr
