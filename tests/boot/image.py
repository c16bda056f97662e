"""A small Debian with systemd, and this checkout's wheel installed in it. Making it needs root."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT, needs

#: A space and a % both mean something to systemd.
VENV = "/opt/asc dump 100%i"
USER = "dev"

_BASE = Path(sys.prefix, "guest")
_PACKAGES = "systemd-sysv,dbus,libpam-systemd,python3-venv"
_SHELL = """[Service]
ExecStart=/bin/sh -c 'stty raw -echo; echo ready; cat | sh 2>&1'
StandardInput=tty
TTYPath=/dev/ttyS1
"""


def build(folder):
    """The kernel and the disk. All but our own wheel is kept for the next time."""
    if not (_BASE / "done").exists():
        _build_base()
    tree, disk = folder / "tree", folder / "disk"
    _run("cp", "-a", _BASE / "tree", tree)
    _install_wheel(tree)
    units = tree / "etc/systemd/system"
    (units / "shell.service").write_text(_SHELL)
    (units / "multi-user.target.wants/shell.service").symlink_to("../shell.service")
    (tree / "etc/hostname").write_text("guest\n")
    _run(needs("mkfs.ext4"), "-q", "-d", tree, disk, "1G")
    shutil.rmtree(tree)
    return next(_BASE.glob("boot/vmlinuz-*")), disk


def _build_base():
    shutil.rmtree(_BASE, ignore_errors=True)
    tree = _BASE / "tree"
    _run(needs("debootstrap"), "--variant=minbase", f"--include={_PACKAGES}", "bookworm", tree)
    # The cloud kernel has NVMe and ext4 built in, so it boots with no modules and no initrd.
    kernel = "$(apt-cache depends linux-image-cloud-amd64 | grep -o 'linux-image-[0-9].*')"
    _in(tree, f"apt-get update && cd /tmp && apt-get download {kernel}")
    [package] = tree.glob("tmp/linux-image-*.deb")
    _run("dpkg", "--extract", package, _BASE)
    package.unlink()
    _in(tree, f"useradd --create-home {USER} && python3 -m venv '{VENV}' && systemctl mask getty.target")
    _in(tree, "apt-get clean && rm -r /var/lib/apt/lists/*")
    _install_wheel(tree, with_dependencies=True)
    _in(tree, f"'{VENV}/bin/pip' uninstall --yes ascend-dump-collector")
    (_BASE / "done").touch()


def _install_wheel(tree, with_dependencies=False):
    """As on a host with no internet."""
    wheels = tree / "wheels"
    _run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", wheels)
    [wheel] = wheels.iterdir()
    if with_dependencies:
        target = ("--python-version=3.11", "--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64")
        target += ("--platform=linux_x86_64", "--only-binary=:all:")
        _run(sys.executable, "-m", "pip", "download", *target, "--dest", wheels, wheel)
    _in(tree, f"'{VENV}/bin/pip' install --no-index --find-links /wheels /wheels/{wheel.name} && rm -r /wheels")


def _in(tree, line):
    _run(needs("chroot"), tree, "env", "-i", "PATH=/usr/sbin:/usr/bin", "sh", "-c", line)


def _run(*command):
    subprocess.run(command, check=True, cwd=ROOT)
