"""Which files wait for a turn, now or later, and which are held open."""

import asyncio
import resource
import time
from collections import OrderedDict
from collections.abc import Callable

from collector.sources.folder.follower import Follower

_MAX_OPEN = min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)


class Turns:
    def __init__(self, on_queued: Callable[[], None]) -> None:
        #: Those that have just changed, and those with a backlog. The two queues take turns.
        self.fresh: OrderedDict[Follower, None] = OrderedDict()
        self.backlog: OrderedDict[Follower, None] = OrderedDict()
        self.open: set[Follower] = set()
        self._on_queued = on_queued

    @property
    def may_hold(self) -> bool:
        return len(self.open) < _MAX_OPEN

    def is_queued(self, follower: Follower) -> bool:
        return follower in self.fresh or follower in self.backlog

    def queue(self, follower: Follower, *, is_fresh: bool = False) -> None:
        cancel_timer(follower)
        if not self.is_queued(follower):
            (self.fresh if is_fresh else self.backlog)[follower] = None
        self._on_queued()

    def queue_at(self, follower: Follower, due: float) -> None:
        if (wait_s := due - time.monotonic()) <= 0:
            self.queue(follower)
        else:
            set_timer(follower, wait_s, lambda it: self.queue(it, is_fresh=True))

    def hold(self, follower: Follower, fd: int) -> None:
        follower.fd = fd
        self.open.add(follower)

    def release(self, follower: Follower) -> None:
        follower.close()
        self.open.discard(follower)

    def make_room(self, follower: Follower) -> None:
        if len(self.open) <= _MAX_OPEN:
            return
        if follower.is_live or not follower.is_reading:
            self.release(follower)
        elif follower in self.backlog:  # to start a workspace again costs more than to finish it
            self.backlog.move_to_end(follower, last=False)


def set_timer(follower: Follower, wait_s: float, action: Callable[[Follower], None]) -> None:
    cancel_timer(follower)
    follower.timer = asyncio.get_running_loop().call_later(wait_s, action, follower)


def cancel_timer(follower: Follower) -> None:
    if follower.timer:
        follower.timer.cancel()
        follower.timer = None
