"""Follows every dump file below a folder, giving the files turns so that no backlog starves the others.

All state changes in the one loop of `_work`, between turns, so that whatever it commits is resumable.
"""

import asyncio
import math
import os
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from collector.common.backports import TaskGroup, timeout
from collector.common.ticks import until_tick
from collector.model.messages import CoreStatus
from collector.model.runs import origin_of
from collector.sources.files import Shrank
from collector.sources.folder.access import FolderPlace, join, open_file, opening, place_of
from collector.sources.folder.catalog import Catalog
from collector.sources.folder.follower import Follower
from collector.sources.folder.lineage import run_of
from collector.sources.folder.near import Stamps
from collector.sources.folder.pace import Patience
from collector.sources.folder.recent import RecentCores
from collector.sources.folder.shelves import Shelves
from collector.sources.folder.tree import Tree
from collector.sources.folder.turns import Turns, cancel_timer, set_timer
from collector.sources.intake import Intake
from collector.store import Store

_RETRY_S = 2.0
_EXAMINED_AT_ONCE = 256
_WOKEN_AT_ONCE = 16


class _Clue(Enum):
    """Why a path is suspected."""

    SCAN = auto()
    #: Its file was written to, and nothing else has happened there.
    WRITE = auto()
    EVENT = auto()


class FolderSource:
    def __init__(
        self,
        name: str,
        path: Path,
        store: Store,
        patience: Patience | None = None,
        logs: Sequence[str] = (),
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`clock` says when quiet folders are shelved, and gone files forgotten."""
        self.name, self._root, self._clock = name, path, clock
        self._intake, self._patience = Intake(store, name), patience or Patience()
        self._catalog = Catalog(path, store, self._intake, self._patience, logs, clock)
        self._known, self._lineage = self._catalog.known, self._catalog.lineage
        self._shelves = Shelves(name, store, self._catalog)
        self._tree = Tree(path, self)
        self._recent = RecentCores(self._known)
        #: Shelved folders to wake, each with its files if they have been listed.
        self._stirred: dict[str, dict[str, os.stat_result] | None] = {}
        #: Paths to look at.
        self._suspects: OrderedDict[str, _Clue] = OrderedDict.fromkeys(
            (follower.path for follower in self._known if not follower.state.settled), _Clue.SCAN
        )
        #: Those that left their path, and when. A whole scan has to miss them before they count as gone.
        self._missing: dict[Follower, float] = {}
        self._scanned_from: float | None = None
        self._has_scanned = False
        self._unsaved_stamps: Stamps | None = None
        self._woken = asyncio.Event()
        self._turns = Turns(self._woken.set)
        #: Since when the suspects have waited, and each file that has something unread.
        self._suspected_since = time.monotonic()
        self._unread_since: dict[Follower, float] = {}

    @property
    def turned_at(self) -> float:
        return self._intake.turned_at

    @property
    def behind_since(self) -> float:
        waiting = self._suspected_since if self._has_suspects else math.inf, *self._unread_since.values()
        return min(self._tree.behind_since, self._intake.uncommitted_since, *waiting)

    @property
    def _has_suspects(self) -> bool:
        return bool(self._suspects or self._stirred)

    @property
    def _is_work_waiting(self) -> bool:
        return bool(self._has_suspects or self._turns.fresh or self._turns.backlog)

    def cores(self) -> list[CoreStatus]:
        return self._recent.rows()

    async def run(self) -> None:
        try:
            async with TaskGroup() as tasks:
                tasks.create_task(self._tree.run(await self._shelves.near()))
                await self._work()
        finally:
            self._intake.close()
            for follower in list(self._turns.open):
                self._close(follower)

    def touched(self, path: str, *, is_write: bool = False) -> None:
        self._suspect(path, _Clue.WRITE if is_write else _Clue.EVENT)

    async def listed(self, folder: str, files: dict[str, os.stat_result]) -> bool:
        if folder in self._known.folders:
            return self._compare(folder, files)
        if differs := await self._shelves.differs(folder, files):
            self._stir(folder, files)
        return differs

    def scanned(self, began_at: float, stamps: Stamps | None) -> None:
        self._scanned_from, self._unsaved_stamps = began_at, stamps or self._unsaved_stamps
        self._has_scanned = True
        self._woken.set()

    def awake(self) -> list[str]:
        return [path for path, folder in self._known.folders.items() if folder.files]

    async def shelved(self) -> AsyncIterator[list[str]]:
        after = None
        while shelves := await self._shelves.page(after):
            for after, shelf in shelves.items():
                if shelf is None or (shelf.forgets_at or math.inf) < self._clock():
                    self._stir(after, None)
            yield [folder for folder, shelf in shelves.items() if shelf and shelf.digest]

    def _compare(self, folder: str, files: dict[str, os.stat_result]) -> bool:
        known = self._known.folders[folder].files
        # What has gone comes first, since that decides the run of what is new.
        names = [name for name, it in known.items() if name not in files or self._is_news(it, files[name])]
        names += sorted(files.keys() - known.keys())
        for name in names:
            self._suspect(join(folder, name), _Clue.SCAN)
        return bool(names)

    def _is_news(self, follower: Follower, status: os.stat_result) -> bool:
        if self._turns.is_queued(follower):
            seen = follower.state.inode, follower.size_seen, follower.mtime_seen
            return seen != (status.st_ino, status.st_size, status.st_mtime_ns)
        return not follower.state.looks_like(status)

    def _stir(self, folder: str, files: dict[str, os.stat_result] | None) -> None:
        self._note_work()
        self._stirred[folder] = self._stirred.get(folder) if files is None else files

    def _suspect(self, path: str, clue: _Clue) -> None:
        self._note_work()
        self._suspects[path] = clue if self._suspects.get(path, clue) is clue else _Clue.EVENT

    def _note_work(self) -> None:
        if not self._has_suspects:
            self._suspected_since = min(self._tree.behind_since, time.monotonic())
        self._woken.set()

    async def _work(self) -> None:
        while True:
            self._woken.clear()
            if self._stirred:
                await self._wake(list(islice(self._stirred, _WOKEN_AT_ONCE)))
            await self._examine(list(islice(self._suspects, _EXAMINED_AT_ONCE)))
            if self._has_scanned and not self._has_suspects:  # or what has gone might be about to turn up
                self._bury_the_missing()
                if await self._shelves.put_away_quiet(self._clock(), self._is_busy, self._recent):
                    self._woken.set()
            for queue in (self._turns.fresh, self._turns.backlog):
                if queue:
                    await self._give_turn(queue.popitem(last=False)[0])
            busy = self._is_work_waiting
            if not busy and self._unsaved_stamps:  # by now, all that was found in those folders has its cursor
                self._shelves.save_near(self._unsaved_stamps)
                self._unsaved_stamps = None
            if not busy or self._intake.is_due:
                await self._intake.commit_or_wait()
            await self._intake.turn()
            if not busy:
                with suppress(TimeoutError):
                    async with timeout(until_tick(1)):
                        await self._woken.wait()

    async def _wake(self, folders: list[str]) -> None:
        await self._shelves.wake(folders)
        for folder in folders:
            if (files := self._stirred[folder]) is not None:
                self._compare(folder, files)
            del self._stirred[folder]

    async def _examine(self, suspects: list[str]) -> None:
        """A file that is new at its path waits until the folders that it may have come from are awake."""
        if not suspects:
            return
        await self._shelves.wake(path.rpartition("/")[0] for path in suspects)
        places: dict[str, FolderPlace] = {}
        if newcomers := {path: it for path in suspects if (it := self._look_at(path, places, None))}:
            await self._shelves.recall(newcomers.values())
            places.clear()
            for path, recalled in newcomers.items():
                self._look_at(path, places, recalled)

    def _look_at(
        self, path: str, places: dict[str, FolderPlace], recalled: tuple[int, int] | None
    ) -> tuple[int, int] | None:
        """Returns what to recall by, if the file is new and that is yet to be done. It is then still a suspect."""
        follower, clue = self._known.at(path), self._suspects[path]
        try:
            if clue is _Clue.WRITE and follower and follower.fd is not None and follower.state.is_intact(follower.fd):
                self._consider(follower, follower.fd, by_scan=False)  # it is not opened again for each append
                del self._suspects[path]
                return None
            with opening(self._root, path) as fd:
                if follower and (fd is None or not follower.state.is_open_as(fd)):
                    self._lose(follower, fd)
                    follower = None
                if fd is not None and follower is None:
                    folder = path.rpartition("/")[0]
                    place = places.get(folder) or places.setdefault(folder, place_of(self._root, folder))
                    if recalled is None or recalled[1] != place.folder_id:
                        return os.fstat(fd).st_mtime_ns, place.folder_id
                    follower = self._catalog.identify(path, fd, place)
                if fd is not None and follower:
                    self._missing.pop(follower, None)
                    self._consider(follower, fd, by_scan=clue is _Clue.SCAN)
        except OSError as error:
            self._tree.complain(path, error)
        del self._suspects[path]
        return None

    def _consider(self, follower: Follower, fd: int, by_scan: bool) -> None:
        state, status = follower.state, os.fstat(fd)
        changed, follower.size_seen, follower.mtime_seen = (
            not state.looks_like(status),
            status.st_size,
            status.st_mtime_ns,
        )
        folder = self._known.folders[follower.folder]
        folder.awake_until = max(folder.awake_until, min(status.st_mtime, self._clock()) + self._patience.shelve_s)
        if state.settled and not changed and (state.decoder or state.gzipped):
            return
        if state.decoder or not (state.settled or follower.is_provisional):  # or it is no dump
            self._unread_since.setdefault(follower, self._suspected_since)
        # A copy that is given up must not be read under its temporary name.
        if follower.fd is None and self._turns.may_hold and not follower.is_provisional:
            self._turns.hold(follower, os.dup(fd))
        changed_at = status.st_ctime if follower.is_provisional else status.st_mtime  # `cp -p` sets the latter back
        if follower.is_live or time.time() - changed_at > follower.quiet_s:
            self._turns.queue(follower, is_fresh=not by_scan)
        elif changed or not (state.settled or follower.timer):
            self._turns.queue_at(follower, follower.pace.quiet_at(time.monotonic(), follower.quiet_s))

    def _lose(self, follower: Follower, successor: int | None = None) -> None:
        state = follower.state
        state.is_overwritten = successor is not None and state.is_inode_of(successor)
        state.is_away = state.is_unmounted()
        self._catalog.remove(follower)
        self._missing[follower] = time.monotonic()
        if follower.fd is not None:
            self._turns.queue(follower, is_fresh=True)

    def _bury_the_missing(self) -> None:
        scanned_from, self._scanned_from = self._scanned_from, None
        for follower in [it for it, since in self._missing.items() if since < scanned_from] if scanned_from else ():
            # One that was only moved out of our sight has not ended, so half a record in it is not skipped.
            if follower.fd is not None and _has_a_name(follower.fd):
                if not follower.state.settled and not follower.state.is_away:
                    continue
                self._close(follower)
            if follower.fd is None and self._lineage.has_heir(follower):
                continue
            del self._missing[follower]
            self._catalog.bury(follower)
            if follower.state.is_away:
                self._close(follower)
                self._tree.warn(f"{os.fsdecode(follower.state.mount)} is not mounted", "its files go on when it is")
            else:
                self._turns.queue(follower)

    def _is_busy(self, follower: Follower) -> bool:
        is_queued = self._turns.is_queued(follower) or follower in self._missing
        return is_queued or follower.fd is not None or follower.timer is not None or self._lineage.has_heir(follower)

    async def _give_turn(self, follower: Follower) -> None:
        if await self._yields_to_earlier(follower):
            return
        try:
            if follower.fd is None and not self._reopen(follower):
                raise Shrank
            if not follower.is_reading and self._lineage.awaits_relative(follower):
                self._intake.has_read(self._unread_since.pop(follower, math.inf))
                self._turns.queue_at(follower, time.monotonic() + self._patience.hold_s)
                return
            due = await follower.take_turn(time.monotonic(), is_alone=not self._is_work_waiting)
        except Shrank:
            self._abandon(follower)
            return
        except OSError as error:
            self._tree.complain(follower.path, error)
            self._close(follower)
            self._turns.queue_at(follower, time.monotonic() + _RETRY_S)
            return
        state = follower.state
        if state.decoder:
            state.activity.note(state.decoder)
            self._recent.note(follower)
        self._note_progress(follower, due)
        if due is not None:
            self._turns.queue_at(follower, 0 if state.gone_at else due)
            self._turns.make_room(follower)
        elif follower.is_live and state.birth_ns and not state.gone_at and self._turns.may_hold:
            # Not where there are no birth times, as on NFS: there an open file would keep its folder from going.
            set_timer(follower, follower.pace.patience.linger_s, self._close)
        else:
            self._close(follower)

    def _note_progress(self, follower: Follower, due: float | None) -> None:
        """A file that never stops growing is caught up with whenever a turn reaches what was its end."""
        since = self._unread_since.get(follower, math.inf)
        if due is None or follower.read_to_at > since:
            self._intake.has_read(self._unread_since.pop(follower, math.inf))
            if follower.is_holding:
                self._unread_since[follower] = max(since, time.monotonic() - follower.pace.patience.max_hold_s)
            elif due == 0:
                self._unread_since[follower] = follower.read_to_at

    async def _yields_to_earlier(self, follower: Follower) -> bool:
        """A core's `aic` file is read before its `aiv` file, so that its records stay in order."""
        if follower.state.decoder or follower.state.gone_at or not (path := self._catalog.earlier_path(follower)):
            return False
        if self._known.at(path) is None or path in self._suspects:
            self._suspect(path, _Clue.SCAN)
            await self._examine([path])
        earlier = self._known.at(path)
        if earlier is None or not earlier.is_live:
            return False
        if not (self._turns.is_queued(earlier) or earlier.is_holding):
            return False
        earlier.pace.hold_until = 0  # no more is expected, so nothing need wait
        self._turns.queue(earlier)
        self._turns.queue(follower)
        return True

    def _reopen(self, follower: Follower) -> bool:
        if not self._known.is_placed(follower) or (fd := open_file(self._root, follower.path)) is None:
            return False
        self._turns.hold(follower, fd)
        if not follower.state.is_open_as(fd):
            self._turns.release(follower)
        return follower.fd is not None

    def _abandon(self, follower: Follower) -> None:
        """Its bytes are out of reach, at least under this name."""
        if follower.fd is not None or follower.state.gone_at:
            follower.state.is_overwritten |= follower.fd is not None
            for records, _, part in follower.write_off():
                origin = follower.state.origin(part) if follower.state.run else origin_of(run_of(follower))
                self._intake.add(origin, records)
            self._catalog.remove(follower)
            self._missing.pop(follower, None)
            self._catalog.bury(follower)
        elif follower not in self._missing:
            self._lose(follower)
        self._close(follower)
        self._turns.fresh.pop(follower, None)
        self.touched(follower.path)

    def _close(self, follower: Follower) -> None:
        self._intake.has_read(self._unread_since.pop(follower, math.inf))
        cancel_timer(follower)
        self._turns.release(follower)


def _has_a_name(fd: int) -> bool:
    with suppress(OSError):
        return os.fstat(fd).st_nlink > 0
    return False
