"""Notices changes below a watched folder: at once through inotify, and by scanning for what that misses.

inotify misses writes from other NFS clients, whatever happens before a new folder is watched, and everything while
its queue is full or its limits are reached. So events are only hints, and the scans are the truth.
"""

import asyncio
import logging
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from asyncinotify import Event, Inotify, Mask, Watch

from collector.common.backports import TaskGroup, timeout
from collector.sources.folder.access import means_absent, open_folder

log = logging.getLogger(__name__)

_MASK = Mask.MODIFY | Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.ATTRIB | Mask.ONLYDIR | Mask.EXCL_UNLINK
_SCAN_PAUSE_S = 1.0
_NO_ROOT_PAUSE_S = 0.2
_ROOT_CHECK_S = 0.5
#: The share of a core that scanning may take, however many finished runs lie in the folder.
_SCAN_DUTY = 0.002
_MAX_DEPTH = 32


class Listener(Protocol):
    """Paths are relative to the root."""

    def touched(self, path: str) -> None: ...

    def listed(self, folder: str, files: dict[str, os.stat_result]) -> None:
        """All the regular files in `folder`; none if it has gone."""

    def scanned(self, began_at: float) -> None:
        """Every folder has been listed since then."""


class Tree:
    def __init__(self, root: Path, listener: Listener, folders: set[str]) -> None:
        """`folders` are those that the listener remembers."""
        self._root, self._listener, self._folders = root, listener, folders
        self._inotify: Inotify | None = None
        self._watched: dict[Watch, str] = {}
        self._problems: set[tuple[str, str]] = set()
        self._must_scan = asyncio.Event()
        #: Since when a whole scan has been called for, and events have waited for the scans of new folders.
        self._unscanned_since, self._unheard_since = time.monotonic(), math.inf
        self._is_in_new_folder = False

    @property
    def behind_since(self) -> float:
        """When the oldest change may have happened that we know of and have not told the listener."""
        return min(self._unscanned_since, self._unheard_since)

    async def run(self) -> None:
        try:
            self._inotify = Inotify(cache_size=64)
        except OSError as error:
            self._no_events(error)
        try:
            async with TaskGroup() as tasks:
                tasks.create_task(self._scan_now_and_then())
                tasks.create_task(self._notice_a_new_root())
                if self._inotify:
                    async for event in self._inotify:
                        await self._on_event(event)
        finally:
            if self._inotify:
                self._inotify.close()

    def complain(self, path: str, error: OSError) -> None:
        """Says it once."""
        if isinstance(error, PermissionError):
            remedy = "the runtime makes its files private, so run as the job's user or with CAP_DAC_READ_SEARCH"
        else:
            remedy = "it is read as soon as it appears" if means_absent(error) else "check the file system"
        self._warn(f"cannot read {self._root / path}: {error.strerror}", remedy)

    async def _on_event(self, event: Event) -> None:
        if Mask.Q_OVERFLOW in event.mask:
            self._call_for_scan()
        elif event.watch and Mask.IGNORED in event.mask:
            if self._watched.pop(event.watch, None) == "":  # the root has gone, and a new one may get its inode
                self._call_for_scan()
        elif event.watch in self._watched and event.name:
            path = join(self._watched[event.watch], str(event.name))
            if Mask.ISDIR in event.mask:
                self._unheard_since, self._is_in_new_folder = min(self._unheard_since, time.monotonic()), True
                await self._scan(path)
                self._is_in_new_folder = False
                asyncio.get_running_loop().call_soon(self._after_waiting_events)
            else:
                self._listener.touched(path)

    def _after_waiting_events(self) -> None:
        if not self._is_in_new_folder:
            self._unheard_since = math.inf

    def _call_for_scan(self) -> None:
        self._unscanned_since = min(self.behind_since, time.monotonic())
        self._must_scan.set()

    async def _scan_now_and_then(self) -> None:
        while True:
            self._must_scan.clear()
            began_at, expected = time.monotonic(), set(self._folders)
            reached, cost_s = await self._scan("")
            if "" in reached:  # a root that is missing may only be unmounted, so nothing below it counts as gone
                for folder in expected - reached:
                    self._list(folder)
                self._listener.scanned(began_at)
            if not self._must_scan.is_set():
                self._unscanned_since = math.inf
            with suppress(TimeoutError):
                async with timeout(max(_SCAN_PAUSE_S, cost_s / _SCAN_DUTY) if reached else _NO_ROOT_PAUSE_S):
                    await self._must_scan.wait()

    async def _notice_a_new_root(self) -> None:
        """No event tells of it while we hold a file of the old one, and in a large tree the next scan is far off."""
        known = None
        while True:
            with suppress(OSError):
                status = self._root.stat()
                if known and not os.path.samestat(status, known):
                    self._call_for_scan()
                known = status
            await asyncio.sleep(_ROOT_CHECK_S)

    async def _scan(self, top: str) -> tuple[set[str], float]:
        """The folders that could be listed, and the CPU time that it took."""
        reached, cost_s, waiting = set(), 0.0, [top]
        while waiting:
            folder, started = waiting.pop(), time.thread_time()
            if (subfolders := self._list(folder)) is not None:
                reached.add(folder)
                waiting += sorted(subfolders, reverse=True)
            cost_s += time.thread_time() - started
            await asyncio.sleep(0)
        return reached, cost_s

    def _list(self, folder: str) -> list[str] | None:
        """Tells the listener of its files, and returns its subfolders. None if it cannot be listed."""
        if folder.count("/") >= _MAX_DEPTH:
            self._warn(f"folders more than {_MAX_DEPTH} deep in {self._root} are not read", "watch one further down")
            return None
        try:
            fd = open_folder(self._root, folder, os.O_RDONLY)
            try:
                self._watch(folder)  # first, so that no change falls between the listing and the events
                files, subfolders = _entries(fd)
            finally:
                os.close(fd)
        except OSError as error:
            if folder and means_absent(error):
                self._folders.discard(folder)
                self._listener.listed(folder, {})
            else:
                self.complain(folder, error)
            return None
        self._folders.add(folder)
        self._listener.listed(folder, files)
        return [join(folder, name) for name in subfolders]

    def _watch(self, folder: str) -> None:
        if self._inotify:
            try:
                mask = _MASK | Mask.DONT_FOLLOW if folder else _MASK
                self._watched[self._inotify.add_watch(self._root / folder, mask)] = folder
            except OSError as error:
                if not means_absent(error):
                    self._no_events(error)

    def _no_events(self, error: OSError) -> None:
        self._warn(
            f"changes in {self._root} are noticed late, by scanning, because inotify failed ({error.strerror})",
            "remove old runs, or raise fs.inotify.max_user_watches and max_user_instances",
        )

    def _warn(self, problem: str, remedy: str) -> None:
        if (problem, remedy) not in self._problems:
            self._problems.add((problem, remedy))
            log.warning("%s; %s", problem, remedy)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _entries(fd: int) -> tuple[dict[str, os.stat_result], list[str]]:
    files, subfolders = {}, []
    with os.scandir(fd) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            elif entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    files[entry.name] = entry.stat(follow_symlinks=False)
    return files, subfolders
