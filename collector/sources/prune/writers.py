"""Whether a run has ended. Silence does not show it, since a hung job is silent too: its process has to be gone.

The runtime keeps no file open and writes no process id. But a run's writer began before its files last changed, and has
CANN loaded, or the folder in its environment, or the lock that `ascdump exec` gave it.
"""

import fcntl
import os
import re
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from collector.settings.watched import VARIABLES
from collector.sources.folder.access import ancestors, open_folder
from collector.sources.prune.survey import Inode, RunFiles, inode_of

_PROC = Path("/proc")
#: For a clock that was corrected since a process began.
_SLACK_S = 60
_CANN = re.compile(rb"/lib(runtime|ascendcl)\.so")
_LOCAL = frozenset(("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "ramfs", "overlay"))
#: The kernel's fixed number for the host's own.
_FIRST_PID_NAMESPACE = 0xEFFFFFFC


class StillWriting(NamedTuple):
    #: Otherwise we cannot tell.
    is_certain: bool
    why: str


@dataclass
class _Process:
    name: str
    user: int
    began_at: float
    #: The folders that it has locked, and the files that it has open for writing.
    holds: set[Inode] = field(default_factory=set)
    dump_paths: set[Inode] = field(default_factory=set)
    has_cann: bool = False
    is_hidden: bool = False


class Writers:
    """This host's processes, as they are now. `daemon_lock` is the file by which the daemon is known among them."""

    def __init__(self, daemon_lock: Path) -> None:
        found = (_process(it) for it in _PROC.iterdir() if it.name.isdecimal() and int(it.name) != os.getpid())
        lock = inode_of(daemon_lock.stat()) if daemon_lock.exists() else None
        processes = [it for it in found if it and lock not in it.holds]
        self._holders: dict[Inode, list[_Process]] = {}
        for process in processes:
            for inode in process.holds:
                self._holders.setdefault(inode, []).append(process)
        self._suspects = [it for it in processes if it.dump_paths or it.has_cann or it.is_hidden]
        self._in_use = {inode for it in processes for inode in it.dump_paths}

    def is_named(self, folder: Inode) -> bool:
        """Whether a process has it as its ASCEND_DUMP_PATH."""
        return folder in self._in_use

    def of(self, run: RunFiles) -> StillWriting | None:
        """None if it has ended."""
        for process in (it for inode in run.inodes for it in self._holders.get(inode, ())):
            if process.began_at < run.changed_at + _SLACK_S:
                return StillWriting(True, f"{process.name} is running")
        if not run.is_appended:  # it is written once, and then closed
            return None
        doubt = None
        for process in self._suspects:
            if process.user == run.owner and process.began_at < run.changed_at + _SLACK_S:
                is_ours = not process.dump_paths.isdisjoint(run.inodes)
                if is_ours and process.has_cann:
                    return StillWriting(True, f"{process.name} is running")
                doubt = doubt or self._doubt(process, is_ours)
        if self._is_locked_unseen(run):
            return StillWriting(True, "a job that cannot be seen from here holds its folder")
        doubt = doubt or self._out_of_sight(run)
        return StillWriting(False, doubt) if doubt else None

    def _doubt(self, process: _Process, is_ours: bool) -> str | None:
        if is_ours:
            return f"{process.name} has its folder as ASCEND_DUMP_PATH"
        if process.is_hidden:
            return f"{process.name} cannot be inspected"
        # A job may set the variable for itself, which does not show. One that `exec` started is taken at its word.
        if process.has_cann and self._holders.keys().isdisjoint(process.dump_paths):
            return f"{process.name} uses CANN, and may be its job"
        return None

    def _is_locked_unseen(self, run: RunFiles) -> bool:
        for folder in (run.folder, *ancestors(run.folder)):
            with suppress(OSError):
                fd = open_folder(run.root, folder, os.O_RDONLY)
                try:
                    if inode_of(os.fstat(fd)) not in self._holders:
                        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return True
                finally:
                    os.close(fd)
        return False

    def _out_of_sight(self, run: RunFiles) -> str | None:
        folder = run.root.resolve() / run.folder
        mount = next((it for it in (folder, *folder.parents) if it in self._mounts), None)
        if mount is None or self._mounts[mount] not in _LOCAL:
            return f"its job may be on another host, since it lies on {self._mounts.get(mount or folder, 'a mount')}"
        if mount != mount.parent and (_PROC / "self/ns/pid").stat().st_ino != _FIRST_PID_NAMESPACE:
            return "its job may be outside this container"
        return None

    @cached_property
    def _mounts(self) -> dict[Path, str]:
        """The type of each."""
        rows = map(bytes.split, (_PROC / "self/mounts").read_bytes().splitlines())
        unescaped = partial(re.sub, rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]))
        return {Path(os.fsdecode(unescaped(row[1]))): row[2].decode() for row in rows}


def _process(proc: Path) -> _Process | None:
    """None if it has ended, or is the kernel's."""
    try:
        head, _, rest = (proc / "stat").read_bytes().rpartition(b") ")
        age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - int(rest.split()[19]) / os.sysconf("SC_CLK_TCK")
        name = f"process {proc.name} ({os.fsdecode(head.partition(b' (')[2])})"
        process = _Process(name, proc.stat().st_uid, time.time() - age_s)
        try:
            _inspect(proc, process)
        except PermissionError:
            # Programs such as ssh-agent hide even from their owner, by giving these files to root. No job does.
            process.is_hidden = (proc / "environ").stat().st_uid == process.user
    except (FileNotFoundError, ProcessLookupError):
        return None
    return process


def _inspect(proc: Path, process: _Process) -> None:
    process.has_cann = bool(_CANN.search((proc / "maps").read_bytes()))
    for entry in os.fsdecode((proc / "environ").read_bytes()).split("\0"):
        name, _, path = entry.partition("=")
        if name in VARIABLES and path:
            with suppress(OSError):  # as the process sees it, which may be in a container
                seen = proc / ("root" if path.startswith("/") else "cwd") / path.lstrip("/")
                process.dump_paths.add(inode_of(seen.stat()))
    for link in (proc / "fd").iterdir():
        with suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR or b"FLOCK" in (proc / "fdinfo" / link.name).read_bytes():
                process.holds.add(inode_of(link.stat()))
