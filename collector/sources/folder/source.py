"""Follows every dump file below a folder, giving the files turns so that no backlog starves the others.

All state changes in the one loop of `_work`, between turns, so that whatever it commits is resumable.
"""

import asyncio
import math
import os
import resource
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from collector.common.backports import TaskGroup, timeout
from collector.model.messages import CoreStatus
from collector.model.runs import origin_of
from collector.sources.files import Shrank
from collector.sources.folder.access import open_file
from collector.sources.folder.catalog import Catalog, run_of
from collector.sources.folder.follower import Follower
from collector.sources.folder.pace import Patience
from collector.sources.folder.recent import RecentCores
from collector.sources.folder.tree import Tree, join
from collector.sources.intake import Intake
from collector.store import Store

_MAX_OPEN = min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
_RETRY_S = 2.0
_EXAMINED_AT_ONCE = 256


class FolderSource:
    def __init__(
        self, name: str, path: Path, store: Store, patience: Patience | None = None, logs: Sequence[str] = ()
    ) -> None:
        self.name, self._root = name, path
        self._intake = Intake(store, name)
        self._catalog = Catalog(path, store, self._intake, patience or Patience(), logs)
        self._tree = Tree(path, self, set(self._catalog.folders))
        self._recent = RecentCores(self._catalog)
        #: Paths to look at, and whether a scan rather than an event found them.
        self._suspects: OrderedDict[str, bool] = OrderedDict.fromkeys(
            (follower.path for follower in self._catalog if not follower.state.settled), True
        )
        #: Those that have just changed, and those with a backlog. The two queues take turns.
        self._fresh: OrderedDict[Follower, None] = OrderedDict()
        self._backlog: OrderedDict[Follower, None] = OrderedDict()
        self._open: set[Follower] = set()
        #: Those that left their path, and when. A whole scan has to miss them before they count as gone.
        self._missing: dict[Follower, float] = {}
        self._scanned_from: float | None = None
        self._woken = asyncio.Event()
        #: Since when the suspects have waited, and each file that has something unread.
        self._suspected_since = time.monotonic()
        self._unread_since: dict[Follower, float] = {}

    @property
    def turned_at(self) -> float:
        return self._intake.turned_at

    @property
    def behind_since(self) -> float:
        waiting = self._suspected_since if self._suspects else math.inf, *self._unread_since.values()
        return min(self._tree.behind_since, self._intake.uncommitted_since, *waiting)

    def cores(self) -> list[CoreStatus]:
        return self._recent.rows()

    async def run(self) -> None:
        try:
            async with TaskGroup() as tasks:
                tasks.create_task(self._tree.run())
                await self._work()
        finally:
            self._intake.close()
            for follower in list(self._open):
                self._close(follower)

    def touched(self, path: str) -> None:
        self._suspect(path, by_scan=False)

    def listed(self, folder: str, files: dict[str, os.stat_result]) -> None:
        known = self._catalog.folders.get(folder, {})
        # What has gone comes first, since that decides the run of what is new.
        names = [name for name, it in known.items() if name not in files or not it.state.looks_like(files[name])]
        for name in names + sorted(files.keys() - known.keys()):
            self._suspect(join(folder, name), by_scan=True)

    def scanned(self, began_at: float) -> None:
        self._scanned_from = began_at
        self._woken.set()

    def _suspect(self, path: str, by_scan: bool) -> None:
        if not self._suspects:
            self._suspected_since = min(self._tree.behind_since, time.monotonic())
        self._suspects[path] = by_scan and self._suspects.get(path, True)
        self._woken.set()

    async def _work(self) -> None:
        while True:
            self._woken.clear()
            for _ in range(min(len(self._suspects), _EXAMINED_AT_ONCE)):
                self._examine(*self._suspects.popitem(last=False))
            if self._scanned_from and not self._suspects:
                self._tidy(self._scanned_from)
            for queue in (self._fresh, self._backlog):
                if queue:
                    await self._give_turn(queue.popitem(last=False)[0])
            busy = self._suspects or self._fresh or self._backlog
            if not busy or self._intake.is_due:
                await self._intake.commit_or_wait()
            await self._intake.turn()
            if not busy:
                with suppress(TimeoutError):
                    async with timeout(1):
                        await self._woken.wait()

    def _examine(self, path: str, by_scan: bool) -> None:
        follower = self._catalog.at(path)
        try:
            fd = open_file(self._root, path)
        except OSError as error:
            self._tree.complain(path, error)
            return
        try:
            if follower and (fd is None or not follower.state.is_open_as(fd)):
                self._lose(follower)
                follower = None
            if fd is not None and (follower := follower or self._catalog.identify(path, fd)):
                self._missing.pop(follower, None)
                self._consider(follower, fd, by_scan)
        except OSError as error:
            self._tree.complain(path, error)
        finally:
            if fd is not None:
                os.close(fd)

    def _consider(self, follower: Follower, fd: int, by_scan: bool) -> None:
        status = os.fstat(fd)
        changed, follower.size_seen = not follower.state.looks_like(status), status.st_size
        if follower.state.settled and not changed and follower.state.decoder:
            return
        if follower.state.decoder or not (follower.state.settled or follower.is_provisional):  # or it is no dump
            self._unread_since.setdefault(follower, self._suspected_since)
        if follower.fd is None and len(self._open) < _MAX_OPEN:
            self._hold(follower, os.dup(fd))
        if follower.is_live or time.time() - status.st_mtime > follower.quiet_s:
            self._queue(follower, self._backlog if by_scan else self._fresh)
        elif changed:
            self._queue_at(follower, follower.pace.quiet_at(time.monotonic(), follower.quiet_s))

    def _lose(self, follower: Follower) -> None:
        self._catalog.remove(follower)
        self._missing[follower] = time.monotonic()
        if follower.fd is not None:
            self._queue(follower, self._fresh)

    def _tidy(self, scanned_from: float) -> None:
        self._scanned_from = None
        for follower in [it for it, since in self._missing.items() if since < scanned_from]:
            del self._missing[follower]
            self._catalog.bury(follower)
            self._queue(follower, self._backlog)
        self._catalog.forget_old()

    async def _give_turn(self, follower: Follower) -> None:
        if self._yields_to_earlier(follower):
            return
        try:
            if follower.fd is None and not self._reopen(follower):
                raise Shrank
            due = await follower.take_turn(time.monotonic())
        except Shrank:
            self._abandon(follower)
            return
        except OSError as error:
            self._tree.complain(follower.path, error)
            self._close(follower)
            self._queue_at(follower, time.monotonic() + _RETRY_S)
            return
        state = follower.state
        if state.decoder:
            state.activity.note(state.decoder)
            self._recent.note(follower)
        self._note_progress(follower, due)
        if due is not None:
            self._queue_at(follower, 0 if state.gone_at else due)
            self._make_room(follower)
        elif follower.is_live and state.birth_ns and not state.gone_at and len(self._open) < _MAX_OPEN:
            # Not where there are no birth times, as on NFS: there an open file would keep its folder from going.
            _set_timer(follower, follower.pace.patience.linger_s, self._close, follower)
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

    def _yields_to_earlier(self, follower: Follower) -> bool:
        """A core's `aic` file is read before its `aiv` file, so that its records stay in order."""
        if follower.state.decoder or follower.state.gone_at or not (path := self._catalog.earlier_path(follower)):
            return False
        if self._catalog.at(path) is None or path in self._suspects:
            self._examine(path, self._suspects.pop(path, True))
        earlier = self._catalog.at(path)
        if earlier is None or not earlier.is_live:
            return False
        if not (earlier in self._fresh or earlier in self._backlog or earlier.is_holding):
            return False
        earlier.pace.hold_until = 0  # no more is expected, so nothing need wait
        self._queue(earlier, self._backlog)
        self._queue(follower, self._backlog)
        return True

    def _reopen(self, follower: Follower) -> bool:
        if self._catalog.at(follower.path) is not follower or (fd := open_file(self._root, follower.path)) is None:
            return False
        self._hold(follower, fd)
        if not follower.state.is_open_as(fd):
            self._release(follower)
        return follower.fd is not None

    def _abandon(self, follower: Follower) -> None:
        """Its bytes are out of reach, at least under this name."""
        if follower.fd is not None or follower.state.gone_at:
            for records, _, part in follower.write_off():
                origin = follower.state.origin(part) if follower.state.run else origin_of(run_of(follower))
                self._intake.add(origin, records)
            self._catalog.remove(follower)
            self._missing.pop(follower, None)
            self._catalog.bury(follower)
        elif follower not in self._missing:
            self._lose(follower)
        self._close(follower)
        self.touched(follower.path)

    def _make_room(self, follower: Follower) -> None:
        if len(self._open) <= _MAX_OPEN:
            return
        if follower.is_live or not follower.is_reading:
            self._release(follower)
        elif follower in self._backlog:  # to start a workspace again costs more than to finish it
            self._backlog.move_to_end(follower, last=False)

    def _queue(self, follower: Follower, queue: OrderedDict[Follower, None]) -> None:
        _cancel_timer(follower)
        if follower not in self._fresh and follower not in self._backlog:
            queue[follower] = None
        self._woken.set()

    def _queue_at(self, follower: Follower, due: float) -> None:
        if (wait_s := due - time.monotonic()) <= 0:
            self._queue(follower, self._backlog)
        else:
            _set_timer(follower, wait_s, self._queue, follower, self._fresh)

    def _hold(self, follower: Follower, fd: int) -> None:
        follower.fd = fd
        self._open.add(follower)

    def _release(self, follower: Follower) -> None:
        follower.close()
        self._open.discard(follower)

    def _close(self, follower: Follower) -> None:
        self._intake.has_read(self._unread_since.pop(follower, math.inf))
        _cancel_timer(follower)
        self._release(follower)


def _set_timer(follower: Follower, wait_s: float, action: Callable[..., None], *arguments: object) -> None:
    _cancel_timer(follower)
    follower.timer = asyncio.get_running_loop().call_later(wait_s, action, *arguments)


def _cancel_timer(follower: Follower) -> None:
    if follower.timer:
        follower.timer.cancel()
        follower.timer = None
