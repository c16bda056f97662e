"""Shortcuts through `lap`, for the usual laps, in which it is plain where the re-send lies.

They give the same readings at a fraction of the cost. None means only that the lap is not such a one.
"""

import numpy as np

from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.stream.lap import Limits, Reading
from collector.wire.stream.plan import Gaps
from collector.wire.stream.track import Offsets, contains, decodes, is_mix
from collector.wire.view import BytesView


def usual_readings(buf: bytes, old: bytes, limits: Limits) -> list[Reading] | None:
    """`buf` is the file from the lap's start, up to two rings of it, and `old` is the lap before."""
    words = min(len(buf), len(old)) // 8
    differs = np.frombuffer(buf, "<u8", words) != np.frombuffer(old, "<u8", words)
    differing = np.append(differs.nonzero()[0] * 8, len(old))
    walker = Walker(tlv.SCALAR, buf, len(old), impatient=False)
    if limits.first_r == limits.last_r <= len(buf):
        return _with_known_r(walker, old, differing, limits)
    return _ended_by_skip(walker, old, differing, limits)


def _with_known_r(walker: Walker, old: bytes, differing: Offsets, limits: Limits) -> list[Reading] | None:
    """The re-send begins within an old record, so the new records break off at w."""
    buf, r, first = walker.buf, limits.last_r, walker.follow(0)
    before, w = first.bounds[max(0, len(first.bounds) - 2)], first.last
    if first.stop is not Stop.BROKEN or w >= r:
        return _ended_by_skip(walker, old, differing, limits)
    differs_before, differs_after = differing[differing.searchsorted([before, w])]
    if differs_before >= w or differs_after < r or w > limits.last_w or not decodes(BytesView(buf), before):
        return None
    last, end = walker.follow(r), len(old) + r - w
    if len(buf) == r:  # only the next append can show whether the record before w was torn
        torn = Reading(Gaps([(before, r)]), (before, before), r, None, torn_at=before)
        return [Reading(Gaps([(w, r)]), (w, w), r, None), torn]
    if len(buf) < r + w - before or _may_be_torn(buf, old, before, w, r):
        return None
    if last.stop is Stop.SKIP and last.reach == end <= len(buf):
        return [Reading(Gaps([(w, r), (last.last, end)]), (w, w), last.last, end)]
    is_open = last.stop is Stop.END and last.last == len(buf) < end - 8
    return [Reading(Gaps([(w, r)]), (w, w), last.last, None)] if is_open else None


def _ended_by_skip(walker: Walker, old: bytes, differing: Offsets, limits: Limits) -> list[Reading] | None:
    """The SKIP gives the size of the re-send, and just one stretch of that size equals the lap before."""
    if len(walker.buf) <= (length := len(old)):
        return None
    first = last = walker.follow(0)
    old_bounds = np.array(tlv.SCALAR.walk(old, 0))
    if old_bounds[-1] + 8 < length and not old.startswith(tlv.U32.pack(tlv.SKIP), old_bounds[-1]):
        return None
    if first.stop is Stop.BROKEN and first.last < length:
        equal_until = differing[differing.searchsorted(first.last)]
        last = walker.follow(int(old_bounds[old_bounds.searchsorted(equal_until, "right") - 1]))
    size = last.reach - length
    if last.stop is not Stop.SKIP or not 0 < size < length or last.reach > len(walker.buf):
        return None

    bounds = np.array([*first.bounds, length])
    [fits] = contains(old_bounds, bounds[:-1] + size).nonzero()
    ws, ends = bounds[fits], np.minimum(bounds[fits + 1], length)
    is_clean = differing[differing.searchsorted(ws)] >= ws + size
    is_clean_after = ~is_clean & (ends < ws + size) & (differing[differing.searchsorted(ends)] >= ws + size)
    leading = zip(ws[is_clean_after].tolist(), ends[is_clean_after].tolist(), strict=True)
    if is_clean.sum() != 1 or any(_may_be_torn(walker.buf, old, w, end, w + size) for w, end in leading):
        return None
    r = (w := int(ws[is_clean][0])) + size
    if w > limits.last_w or not limits.first_r <= r <= limits.last_r or r not in last.bounds:
        return None
    return [Reading(Gaps([(w, r), (last.last, last.reach)]), (w, w), last.last, last.reach)]


def _may_be_torn(buf: bytes, old: bytes, start: int, end: int, r: int) -> bool:
    return is_mix(buf[start + 8 : end], buf[r + 8 : r + end - start], [old[start + 8 : end]])
