"""When a followed file is read, and what its end is then taken to mean. Time is an argument.

A file that grows is read at once. Anything else may be a copy in progress: it is read once it has been quiet for a
moment, and what it then lacks is a loss only after a much longer quiet.
"""

from typing import NamedTuple

from collector.wire import Ending

#: A copy that keeps changing is read after this many times its quiet.
_MAX_RESTLESS = 6


class Patience(NamedTuple):
    #: How long a record in doubt waits for the bytes that would decide it, and a copy for its next bytes.
    hold_s: float = 0.8
    #: While its file keeps growing it waits longer, since the end of the lap would decide it, but not for ever.
    max_hold_s: float = 5.0
    #: After this long without a change, a copy that is cut short is taken to stay so.
    give_up_s: float = 10.0
    #: A file that grows stays open this long after its last bytes, so that one that is appended to and deleted at once
    #: is still read to its end.
    linger_s: float = 10.0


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
        # New bytes may settle the doubt, so they are tried first.
        return Ending.IDLE if not changed and self.hold_until is not None and now >= self.hold_until else Ending.OPEN

    @property
    def give_up_at(self) -> float:
        return (self._changed_at or 0) + self.patience.give_up_s

    def hold(self, now: float) -> float:
        """Records are in doubt after a read. Returns when to stop waiting for more bytes."""
        self._held_since = now if self.hold_until is None else self._held_since
        self.hold_until = min(
            (self._changed_at or 0) + self.patience.hold_s, self._held_since + self.patience.max_hold_s
        )
        return self.hold_until
