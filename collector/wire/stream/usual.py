"""A shortcut through `lap`, for the usual laps, in which it is plain where the re-send lies. native/lap.c finds it."""

from collector.wire import loop, tlv
from collector.wire.bodies import SCALAR
from collector.wire.parser import is_readable
from collector.wire.stream.lap import Limits, Reading
from collector.wire.stream.plan import Gaps
from collector.wire.view import View

# The last two are of a file that ends in old bytes. If it is plain where they begin, only the record before them may be
# torn. If not, the next append will decide at less cost than a search now, and nothing could go out before it anyway.
_UNUSUAL, _ONE_READING, _ENDS_IN_RESEND, _UNDECIDED = range(4)


def only_reading(buf: bytes, old: bytes, limits: tuple[int, int, int]) -> tuple[int, int, int, int] | None:
    """The `w`, `r`, `until` and `end` of a lap that is over, has a re-send, and has no other reading."""
    if not loop.compiled:
        return None
    finding, before, w, r, until, end = loop.compiled.resend(buf, old, *limits, True)
    return (w, r, until, end) if finding == _ONE_READING and end and is_readable(SCALAR, buf[before:w]) else None


def new_until(buf: bytes, old: bytes, limits: tuple[int, int, int]) -> int | None:
    """If a lap that has a re-send ends in old bytes so far: up to where its records are surely new and whole."""
    finding, before, *_ = loop.compiled.resend(buf, old, *limits, True)
    return before if finding in (_ENDS_IN_RESEND, _UNDECIDED) else None


def usual_readings(lap: View, old: bytes, limits: Limits, *, resends: bool, may_wait: bool) -> list[Reading] | None:
    """What the whole search would give, or None if the lap is not a usual one. `old` is the lap before."""
    if not loop.compiled:
        return None
    buf = lap.read(0, 2 * len(old) + tlv.CHECKED_BYTES)
    finding, before, w, r, until, end = loop.compiled.resend(buf, old, *limits, resends)
    if finding in (_ENDS_IN_RESEND, _UNDECIDED) and may_wait:
        size = len(buf)
        return [Reading(Gaps([], [(before, size)]), (before, size), size, None, unfinished=True)]
    if finding in (_UNUSUAL, _UNDECIDED) or not is_readable(SCALAR, buf[before:w]):
        return None
    if finding == _ONE_READING:
        return [Reading(Gaps([(w, r), (until, end)] if end else [(w, r)]), (w, w), until, end or None)]
    readings = [
        Reading(Gaps([(w, r)]), (w, w), r, None),
        Reading(Gaps([(before, r)]), (before, before), r, None, torn_at=before),
    ]
    if r < limits.last_r:
        readings.append(Reading(Gaps([(w, r)], [(before, r)]), (before, w), w, None, unfinished=True))
    return readings
