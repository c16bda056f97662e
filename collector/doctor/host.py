"""Checks of CANN, the decoder, the memory and the disks."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from collector.doctor.diagnosis import USE_THE_CONSOLE, Diagnosis
from collector.wire import loop

_HOME_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
_ROOTS = ("/usr/local", os.environ.get("HOME", ""))
_USUAL_HOMES = [f"{root}/Ascend/{name}" for root in _ROOTS for name in ("cann", "ascend-toolkit/latest")]
_VERSION_FILES = (
    "*-linux/ascend_toolkit_install.info",
    "ascend_toolkit_install.info",
    "version.cfg",
    "share/info/runtime/version.info",
    "runtime/version.info",
    "compiler/version.info",
    "version.info",
)
#: `version=8.0.RC2`, or `runtime_running_version=[7.3.0.1.231:8.0.RC2]`, where the release comes second.
_VERSION = re.compile(r"^\w*version=\[?(?:[^:\n]*:)?(([0-9]{1,4})\.([0-9]{0,4})[\w.-]*)", re.IGNORECASE | re.MULTILINE)
_FIRST_WITH_FILES = (9, 0)
_FIRST_WITH_RINGS_IN_EVERY_BUILD = (9, 1)
#: Each turns on a toolchain's `cce::printf`.
_CCE_PRINT_VARIABLES = ("TRITON_DEVICE_PRINT", "TL_PTO_DEBUG")
_CGROUP = Path("/sys/fs/cgroup")
#: A cgroup's use and limit, in version 2 and in version 1.
_CGROUP_FILES = (("memory.current", "memory.max"), ("memory/memory.usage_in_bytes", "memory/memory.limit_in_bytes"))
_DROPS_ABOVE = 0.85


class Cann(NamedTuple):
    version: str
    release: tuple[int, int]
    found_in: Path


def find_cann() -> Cann | None:
    homes = [home for name in _HOME_VARIABLES if (home := os.environ.get(name))] or _USUAL_HOMES
    for path in (path for home in homes for pattern in _VERSION_FILES for path in Path(home).glob(pattern)):
        with suppress(OSError):
            if path.is_file() and (version := _VERSION.search(path.read_text(errors="replace"))):
                return Cann(version[1], (int(version[2]), int(version[3] or 0)), path)
    return None


def writes_files(cann: Cann | None) -> bool:
    """As far as its version tells."""
    return cann is None or cann.release >= _FIRST_WITH_FILES


def check_cann(cann: Cann | None, *, silent: bool) -> Diagnosis:
    if cann is None:
        text = "CANN's version was not found; stream files need 9.0 or later, and the console works with any"
        return Diagnosis("note", text, "source CANN's set_env.sh, which sets ASCEND_HOME_PATH, and ask again")
    if writes_files(cann):
        return Diagnosis("ok", f"CANN {cann.version} can write stream files")
    text = f"CANN {cann.version} (from {cann.found_in}) is too old to write stream files; it has only the console"
    return Diagnosis("problem" if silent else "note", text, USE_THE_CONSOLE)


def check_kernels(cann: Cann | None, *, silent: bool) -> Iterator[Diagnosis]:
    """Why a job may print and yet write no stream files. Only its author can tell which of these holds."""
    if variable := next((name for name in _CCE_PRINT_VARIABLES if os.environ.get(name, "0") not in ("", "0")), None):
        yield Diagnosis("note", f"{variable} prints through cce::printf, which writes no stream files", USE_THE_CONSOLE)
    elif silent:
        text = "cce::printf writes no stream files; PTO's TPRINT, Triton's device_print, tilelang and catlass use it"
        yield Diagnosis("note", text, USE_THE_CONSOLE)
    if silent and (cann is None or cann.release < _FIRST_WITH_RINGS_IN_EVERY_BUILD):
        text = "on CANN 9.0.x, operator projects and the legacy CMake build use the linear workspace, so write no files"
        yield Diagnosis("note", text, f"rebuild with CANN 9.1 or later, or {USE_THE_CONSOLE}")
    if silent:
        text = "a worker that is forked after ACL has loaded writes no stream files"
        yield Diagnosis("note", text, "use 'ascdump exec --tap', or multiprocessing.set_start_method('spawn')")


def check_decoder() -> Diagnosis:
    return Diagnosis("ok", "the decoder is compiled") if loop.compiled else Diagnosis("note", loop.MISSING, loop.REMEDY)


def check_memory(*, uses_files: bool) -> Diagnosis:
    """By the runtime's own rule, in which the page cache counts as used."""
    total, free = (os.sysconf(name) * os.sysconf("SC_PAGE_SIZE") for name in ("SC_PHYS_PAGES", "SC_AVPHYS_PAGES"))
    whose, used = "this host's", total - free
    for names in _CGROUP_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or its limit is "max"
            cgroup_used, limit = (int((_CGROUP / name).read_text()) for name in names)
            if 0 < limit < total:
                whose, used, total = "this container's", cgroup_used, limit
    text = f"{used / total:.0%} of {whose} memory is in use, with the page cache"
    if used <= _DROPS_ABOVE * total:
        return Diagnosis("ok", text)
    return Diagnosis(
        "problem" if uses_files else "note",
        f"{text}; above {_DROPS_ABOVE:.0%} the runtime drops output from stream files when many cores print at once",
        f"use 'ascdump exec --tap', free some memory or drop the page cache, or {USE_THE_CONSOLE}",
    )


def check_disks(folders: Iterable[Path]) -> Iterator[Diagnosis]:
    """Each file system once. A folder that is not there yet is judged by the one that will hold it."""
    seen = set()
    for folder in folders:
        existing = next(filter(os.path.exists, (folder, *folder.parents)))
        with suppress(OSError):
            if (device := existing.stat().st_dev) not in seen:
                seen.add(device)
                yield _judge_disk(folder, *shutil.disk_usage(existing)[::2])


def _judge_disk(folder: Path, total: int, free: int) -> Diagnosis:
    if total and free < max(min(total // 20, 5 << 30), 64 << 20):
        remedy = "remove old runs with 'ascdump prune', or lower store.max_size"
        return Diagnosis("problem", f"the disk of {folder} is nearly full: {free >> 20} MiB are free", remedy)
    return Diagnosis("ok", f"the disk of {folder} has {free / (1 << 30):.1f} GiB free")
