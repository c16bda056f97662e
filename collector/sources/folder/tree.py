"""Notices changes below a watched folder: at once through inotify, and by scanning for what that misses.

inotify misses writes from other NFS clients, whatever happens before a new folder is watched, and everything while
its queue is full or its limits are reached. So events are only hints, and the scans are the truth. There are three,
each within its share of a core, so that finished runs slow down only the last:

    the awake folders   whose files are in memory
    the near folders    which changed last, and whatever is new in them
    the sweep           of everything
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from asyncinotify import Event, Inotify, Mask

from collector.common.backports import TaskGroup, timeout
from collector.common.ticks import until_tick
from collector.sources.folder.access import ancestors, join, means_absent, open_folder
from collector.sources.folder.near import Near, Stamps
from collector.sources.folder.state import Stamp

log = logging.getLogger(__name__)

_SCAN_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 300.0
_SWEEP_PAUSES = 60
_NO_ROOT_PAUSE_S = 0.2
_ROOT_CHECK_S = 0.5
#: The share of a core that each of the first two scans may take. The sweep has half as much.
_SCAN_DUTY = 0.001
#: What the listener's look into the store costs, on a thread whose time we do not see.
_LOOKUP_S = 0.0002
#: File times are coarse, so a folder that changed this lately may change again and keep its time.
_RACY_NS = 2 * 10**9
_MAX_DEPTH = 32
_MAX_PROBLEMS = 4096
#: Where rsync keeps files under their true names until it moves them into place.
_STAGING = frozenset((".~tmp~", ".rsync-partial"))


class Listener(Protocol):
    """Paths are relative to the root."""

    def touched(self, path: str, *, is_write: bool) -> None: ...

    async def listed(self, folder: str, files: dict[str, os.stat_result]) -> bool:
        """All the regular files in `folder`; none if it has gone. Returns whether that is news."""

    def scanned(self, began_at: float, stamps: Stamps | None) -> None:
        """Every near folder has been listed since then. `stamps` are for the next start, if they have changed."""

    def awake(self) -> list[str]:
        """The folders whose files it has in memory."""

    def shelved(self) -> AsyncIterator[list[str]]:
        """The other folders in which it knows files, a few at a time."""


class _Listing(NamedTuple):
    files: dict[str, os.stat_result]
    subfolders: list[str]


class Tree:
    def __init__(self, root: Path, listener: Listener) -> None:
        self._root, self._listener = root, listener
        self._near = Near(root, None, [])
        self._problems: dict[tuple[str, str], None] = {}
        self._must_scan = asyncio.Event()
        #: Since when a scan has been called for, and events have waited for the scans of new folders.
        self._unscanned_since, self._unheard_since = time.monotonic(), math.inf
        self._is_in_new_folder = False

    @property
    def behind_since(self) -> float:
        """When the oldest change may have happened that we know of and have not told the listener."""
        return min(self._unscanned_since, self._unheard_since)

    async def run(self, saved: Stamps) -> None:
        inotify = None
        try:
            inotify = Inotify(cache_size=64)
        except OSError as error:
            self._no_events(error)
        self._near = Near(self._root, inotify, saved)
        try:
            async with TaskGroup() as tasks:
                for job in (self._scan_near, self._scan_awake, self._sweep, self._notice_a_new_root):
                    tasks.create_task(job())
                if inotify:
                    async for event in inotify:
                        await self._on_event(event)
        finally:
            if inotify:
                inotify.close()

    def complain(self, path: str, error: OSError) -> None:
        """Says it once."""
        if isinstance(error, PermissionError):
            remedy = "the runtime makes its files private, so run as the job's user or with CAP_DAC_READ_SEARCH"
        else:
            remedy = "it is read as soon as it appears" if means_absent(error) else "check the file system"
        self.warn(f"cannot read {self._root / path}: {error.strerror}", remedy)

    def warn(self, problem: str, remedy: str) -> None:
        if (problem, remedy) not in self._problems:
            self._problems[problem, remedy] = None
            if len(self._problems) > _MAX_PROBLEMS:
                del self._problems[next(iter(self._problems))]
            log.warning("%s; %s", problem, remedy)

    async def _on_event(self, event: Event) -> None:
        watched, watch, mask = self._near.folder_of, event.watch, event.mask
        if mask == Mask.MODIFY and watch in watched and event.name:
            self._listener.touched(join(watched[watch], str(event.name)), is_write=True)
        elif Mask.Q_OVERFLOW in mask:
            self._call_for_scan()
        elif watch and Mask.IGNORED in mask:
            if watched.pop(watch, None) == "":  # the root has gone, and a new one may get its inode
                self._call_for_scan()
        elif watch in watched and event.name:
            path = join(watched[watch], str(event.name))
            if Mask.ISDIR not in mask:
                self._listener.touched(path, is_write=False)
            elif str(event.name) not in _STAGING:
                self._unheard_since, self._is_in_new_folder = min(self._unheard_since, time.monotonic()), True
                await self._walk([path, *(self._near.below(path) if mask & Mask.MOVE else ())])
                self._is_in_new_folder = False
                asyncio.get_running_loop().call_soon(self._after_waiting_events)

    def _after_waiting_events(self) -> None:
        if not self._is_in_new_folder:
            self._unheard_since = math.inf

    def _call_for_scan(self) -> None:
        self._unscanned_since = min(self.behind_since, time.monotonic())
        self._must_scan.set()

    async def _scan_near(self) -> None:
        while True:
            self._must_scan.clear()
            began_at, pause_s = time.monotonic(), _NO_ROOT_PAUSE_S
            if self._has_root():
                pause_s = _pause_after(await self._walk({"", *self._near.stamps, *self._listener.awake()}))
                # A walk that is under way has stamped folders whose subfolders it has yet to list.
                self._listener.scanned(began_at, None if self._is_in_new_folder else self._near.unsaved())
            if not self._must_scan.is_set():
                self._unscanned_since = math.inf
            with suppress(TimeoutError):
                async with timeout(pause_s):
                    await self._must_scan.wait()

    async def _scan_awake(self) -> None:
        cost_s = 0.0
        while True:
            await asyncio.sleep(_pause_after(cost_s))
            cost_s = 0.0
            for folder in self._listener.awake() if self._has_root() else ():
                cost_s += (await self._check(folder))[1]
                await asyncio.sleep(0)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_PAUSES * _SCAN_PAUSE_S)
            owed_s = 0.0
            async for cost_s in self._sweep_once():
                if (owed_s := owed_s + 2 * cost_s / _SCAN_DUTY) > 10 * _SCAN_PAUSE_S:
                    await asyncio.sleep(owed_s)
                    owed_s = 0.0

    async def _sweep_once(self) -> AsyncIterator[float]:
        """Yields the CPU time of each step."""
        waiting = [""]
        while waiting and self._has_root():
            subfolders, cost_s = await self._check(waiting.pop())
            waiting += subfolders
            yield cost_s + _LOOKUP_S
        async for folders in self._listener.shelved():
            started = time.thread_time()
            absent = [it for it in folders if not self._is_there(it)] if self._has_root() else []
            yield time.thread_time() - started + (1 + len(absent)) * _LOOKUP_S
            for folder in absent:
                await self._check(folder)

    async def _notice_a_new_root(self) -> None:
        """No event tells of it while we hold a file of the old one, and in a large tree the next scan is far off."""
        known = None
        while True:
            with suppress(OSError):
                status = self._root.stat()
                if known and not os.path.samestat(status, known):
                    self._call_for_scan()
                known = status
            await asyncio.sleep(until_tick(_ROOT_CHECK_S))

    async def _walk(self, folders: Iterable[str]) -> float:
        """Visits these, and what is new below them. Returns the CPU time that it took."""
        waiting, cost_s = sorted(folders, reverse=True), 0.0
        while waiting:
            folder, started = waiting.pop(), time.thread_time()
            listing = self._list(folder, is_near=True)
            cost_s += time.thread_time() - started
            if listing:
                waiting += listing.subfolders
                await self._listener.listed(folder, listing.files)
                cost_s += _LOOKUP_S
            await asyncio.sleep(0)
        return cost_s

    async def _check(self, folder: str) -> tuple[list[str], float]:
        """Lists a folder, which becomes near if it has changed. Returns its subfolders, and the CPU time taken."""
        started = time.thread_time()
        listing = self._list(folder, is_near=False)
        cost_s = time.thread_time() - started
        if listing and await self._listener.listed(folder, listing.files) and listing.files:
            for path in (it for it in (*ancestors(folder), folder) if it not in self._near.stamps):
                if again := self._list(path, is_near=True):  # its other subfolders are left to the sweep
                    await self._listener.listed(path, again.files)
        return listing.subfolders if listing else [], cost_s

    def _list(self, folder: str, *, is_near: bool) -> _Listing | None:
        """None if it cannot be listed, or need not be. Of a near folder, it gives only the subfolders that are new."""
        if folder.count("/") >= _MAX_DEPTH:
            self.warn(f"folders more than {_MAX_DEPTH} deep in {self._root} are not read", "watch one further down")
            return None
        try:
            fd = open_folder(self._root, folder, os.O_RDONLY)
            try:
                return self._list_near(folder, fd) if is_near else self._entries(folder, fd)
            finally:
                os.close(fd)
        except OSError as error:
            if folder and means_absent(error):
                self._near.drop(folder)
                return _Listing({}, [])
            self.complain(folder, error)
            return None

    def _list_near(self, folder: str, fd: int) -> _Listing | None:
        try:
            self._near.watch(folder)  # first, so that no change falls between the listing and the events
        except OSError as error:
            if not means_absent(error):
                self._no_events(error)
        status, was = os.fstat(fd), self._near.stamps.get(folder)
        if was and (was.device, was.inode) != (status.st_dev, status.st_ino):
            was = None
        if was and was.ctime_ns == status.st_ctime_ns and not was.has_files:
            return None
        files, subfolders = self._entries(folder, fd, changed_since_ns=was.ctime_ns if was else 0)
        ctime_ns = status.st_ctime_ns - (time.time_ns() - status.st_ctime_ns < _RACY_NS)
        active_ns = max([ctime_ns, *(it.st_ctime_ns for it in files.values())])
        self._near.note(folder, Stamp(status.st_dev, status.st_ino, ctime_ns, bool(files), active_ns))
        return _Listing(files, [it for it in subfolders if not was or it not in self._near.stamps])

    def _entries(self, folder: str, fd: int, changed_since_ns: int = 0) -> _Listing:
        files, subfolders, links = {}, [], []
        with os.scandir(fd) as entries:
            for entry in entries:
                try:
                    if entry.is_file(follow_symlinks=False):
                        files[entry.name] = entry.stat(follow_symlinks=False)
                    elif entry.is_symlink():
                        links.append(entry.name)
                    elif (
                        entry.is_dir(follow_symlinks=False)
                        and entry.name not in _STAGING
                        and (not changed_since_ns or entry.stat(follow_symlinks=False).st_ctime_ns >= changed_since_ns)
                    ):
                        subfolders.append(join(folder, entry.name))
                except FileNotFoundError:
                    continue
        if links:
            more = f" and {len(links) - 1} more beside it" * (len(links) > 1)
            self.warn(
                f"skipping the link {self._root / folder / min(links)}{more}, since the daemon follows none",
                "watch the folder that it leads to, or put the files themselves here",
            )
        return _Listing(files, sorted(subfolders, reverse=True))

    def _has_root(self) -> bool:
        """A root that is missing may only be unmounted, so nothing below it counts as gone."""
        try:
            os.close(open_folder(self._root, "", os.O_RDONLY))
        except OSError as error:
            self.complain("", error)
            return False
        return True

    def _is_there(self, folder: str) -> bool:
        with suppress(OSError):
            os.close(open_folder(self._root, folder))
            return True
        return False

    def _no_events(self, error: OSError) -> None:
        self.warn(
            f"changes in {self._root} are noticed late, by scanning, because inotify failed ({error.strerror})",
            "raise fs.inotify.max_user_watches and max_user_instances",
        )


def _pause_after(cost_s: float) -> float:
    return min(max(_SCAN_PAUSE_S, cost_s / _SCAN_DUTY), max(_SCAN_PAUSE_S, _LONGEST_PAUSE_S))
