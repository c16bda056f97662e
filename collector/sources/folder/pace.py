"""When a followed file is read, and what its end is then taken to mean. Time is an argument.

A file that grows is read at once. Anything else may be a copy in progress: it is read once it has been quiet for a
moment, and what it then lacks is a loss only after a much longer quiet.
"""

from typing import NamedTuple

from collector.wire import Ending

#: A copy that keeps changing is read after this many times its quiet.
_MAX_RESTLESS = 6


class Patience(NamedTuple):
    #: After this long without a change, a file is taken to end where a write did.
    hold_s: float = 0.8
    #: How long a record in doubt waits for the end of its lap, which would decide it.
    max_hold_s: float = 10.0
    #: After this long without a change, a copy that is cut short is taken to stay so.
    give_up_s: float = 10.0
    #: A file that grows stays open this long after its last bytes, so that one that is appended to and deleted at once
    #: is still read to its end.
    linger_s: float = 10.0
    #: How long a file with a temporary name may lie unchanged before that is taken to be its name.
    rename_s: float = 600.0
    #: After this long without a change, a folder's cursors may leave memory.
    shelve_s: float = 60.0
    #: How long the cursor of a file that has gone is kept, in case it turns up again.
    remember_s: float = 30 * 86400.0


class Pace:
    def __init__(self, patience: Patience) -> None:
        self.patience = patience
        #: Until when records in doubt wait, if any do.
        self.hold_until: float | None = None
        self._changed_at: float | None = None
        self._held_since = 0.0
        self._unread_since: float | None = None

    def quiet_at(self, now: float, quiet_s: float) -> float:
        """When to read a copy that has just changed. One that never rests is read too."""
        if self._unread_since is None:
            self._unread_since = now
        return min(now + quiet_s, self._unread_since + _MAX_RESTLESS * quiet_s)

    def begin_read(self, now: float, *, changed: bool, grows: bool) -> Ending:
        if changed or self._changed_at is None:
            self._changed_at = now
        self._unread_since = None
        if not grows:
            return Ending.FINAL if now >= self.give_up_at else Ending.OPEN
        if changed or self.hold_until is None or now < self.hold_until:  # new bytes may settle the doubt
            return Ending.OPEN
        return Ending.OVERDUE if now >= self._held_since + self.patience.max_hold_s else Ending.IDLE

    @property
    def give_up_at(self) -> float:
        return (self._changed_at or 0) + self.patience.give_up_s

    def hold(self, now: float, ending: Ending) -> float:
        """Records are in doubt after a read with `ending`. Returns when to read with the next one."""
        self._held_since = now if self.hold_until is None else self._held_since
        self.hold_until = self._held_since + self.patience.max_hold_s
        if ending is Ending.OPEN:
            self.hold_until = min(self.hold_until, (self._changed_at or 0) + self.patience.hold_s)
        return self.hold_until
