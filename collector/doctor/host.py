"""Checks of CANN and of the disks."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from collector.doctor.finding import Finding

_HOME_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
_USUAL_HOMES = ("/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest")
_VERSION_FILES = (
    "*-linux/ascend_toolkit_install.info",
    "ascend_toolkit_install.info",
    "version.cfg",
    "share/info/runtime/version.info",
    "runtime/version.info",
    "version.info",
)
#: `version=8.0.RC2`, or `runtime_running_version=[7.3.0.1.231:8.0.RC2]`, where the release comes second.
_VERSION = re.compile(r"^\w*version=\[?(?:[^:\n]*:)?(([0-9]{1,4})\.[\w.-]+)", re.IGNORECASE | re.MULTILINE)
_FIRST_WITH_FILES = 9


def check_cann() -> Finding:
    homes = [home for name in _HOME_VARIABLES if (home := os.environ.get(name))] or _USUAL_HOMES
    for path in (path for home in homes for pattern in _VERSION_FILES for path in Path(home).glob(pattern)):
        with suppress(OSError):
            if path.is_file() and (version := _VERSION.search(path.read_text(errors="replace"))):
                if int(version[2]) >= _FIRST_WITH_FILES:
                    return Finding("ok", f"CANN {version[1]} can write stream files")
                return Finding(
                    "problem",
                    f"CANN {version[1]} (from {path}) is too old to write stream files",
                    "upgrade to CANN 9.0 or later, or read operator dumps with 'ascdump decode'",
                )
    text = "CANN's version was not found; stream files need 9.0 or later"
    return Finding("note", text, "source CANN's set_env.sh, which sets ASCEND_HOME_PATH, and ask again")


def check_disks(folders: Iterable[Path]) -> Iterator[Finding]:
    """Each file system once. A folder that is not there yet is judged by the one that will hold it."""
    seen = set()
    for folder in folders:
        existing = next(filter(os.path.exists, (folder, *folder.parents)))
        with suppress(OSError):
            if (device := existing.stat().st_dev) not in seen:
                seen.add(device)
                yield _judge_disk(folder, *shutil.disk_usage(existing)[::2])


def _judge_disk(folder: Path, total: int, free: int) -> Finding:
    if total and free < max(min(total // 20, 5 << 30), 64 << 20):
        remedy = "remove old runs, which nothing else does, or lower store.max_size"
        return Finding("problem", f"the disk of {folder} is nearly full: {free >> 20} MiB are free", remedy)
    return Finding("ok", f"the disk of {folder} has {free / (1 << 30):.1f} GiB free")
