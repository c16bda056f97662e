"""Reads an AIC or AIV ring.

r and w lie in 0..L. Records never straddle the end: a SKIP fills it, unless 0 or 8 bytes are left. The device never
writes into `[r, w)`, but what another consumer has released may be overwritten at any moment.
"""

from bisect import bisect_left
from typing import NamedTuple

from collector.model.records import loss
from collector.wire import tlv
from collector.wire.chain import Chain, Stop, Walker
from collector.wire.ring.block import Pointers, RingBlock, RingState, Taken

#: A VF flush moves w over all of its records, and only then packIdx.
_FLUSH_BYTES = 2048


class _Span(NamedTuple):
    start: int
    pieces: list[bytes]
    #: The steps that its records, shapes and SKIP took of packIdx.
    steps: int
    intact: bool
    #: How many of the last steps packIdx may have yet to count. It is far less than a lap, which it could hide.
    recent: int


def take(ring: RingState, block: RingBlock, now: Pointers, *, consuming: bool) -> Taken | None:
    """Advance `ring` to w. None if the device overwrote what we were copying; the next look will tell what is lost."""
    if ring.read is None:  # what was consumed before our first look is no loss
        span, missed = _span(block, now.read, now.write), None
    else:
        span, missed = _catch_up(ring, ring.read, block, now)
    if not consuming and span.pieces and not _survived(block, span, now):
        return None
    if ring.read is None or missed is not None or not span.intact:
        ring.counted, ring.slack = now.pack_idx, span.recent + 1
    elif span.steps or now.pack_idx != ring.pack_idx:
        ring.counted, ring.slack = max(ring.counted + span.steps, now.pack_idx), 0
    ring.laps += now.write < (span.start if ring.read is None else ring.read)
    ring.read, ring.unread = now.write, _distance(now.read, now.write, block.length)
    text = "the ring was overwritten before we read it"
    return Taken(loss("overrun", text, count=missed) if missed else None, span.pieces)


def is_first_lap(block: RingBlock, now: Pointers) -> bool:
    """Whether the records before w account for all of packIdx."""
    bounds = tlv.SCALAR.walk(block.ring(0, now.write), 0)
    return now.read <= now.write == bounds[-1] and len(bounds) - 1 == now.pack_idx


def ranges(block: RingBlock, start: int, end: int) -> list[tuple[int, int]]:
    """The ranges of the ring from `start` to `end`."""
    return [(start, end)] if start <= end else [(start, block.length), (0, end)]


def _catch_up(ring: RingState, read: int, block: RingBlock, now: Pointers) -> tuple[_Span, int | None]:
    """What is new since `read`, and how many steps of packIdx we missed if it does not all follow on."""
    steps = now.pack_idx - ring.counted
    span = _span(block, read, now.write)
    if span.intact:
        # A wrap with no room for a SKIP takes one step that leaves no trace.
        allowed = ring.slack + (read != now.write or now.read == now.write)
        unread = _distance(now.read, now.write, block.length) >= _distance(read, now.write, block.length)
        if steps - span.steps <= allowed and (unread or not _is_writing_over(block, now.write, read)):
            return span, None
    elif now.read == read or _leads_to(block, now, read):
        return span, None  # damage, which the parser reports
    del span  # a ring can be large
    if 0 < now.read <= now.write:  # this lap's start is still there, although the consumer has had it
        span = _span(block, 0, now.write)
        if span.intact and span.steps <= steps:
            return span, _beyond_wrap(steps - span.steps)
        del span
    span = _span(block, now.read, now.write)
    missed = max(0, steps - span.steps)
    return span, _beyond_wrap(missed) if now.read == 0 else missed


def _beyond_wrap(steps: int) -> int:
    """One step before offset 0 is the wrap's own. Of more we cannot say, as one writer wraps without a step."""
    return steps if steps > 1 else 0


def _leads_to(block: RingBlock, now: Pointers, offset: int) -> bool:
    """Whether `offset` is a boundary among the unread records."""
    within = _distance(now.read, offset, block.length) <= _distance(now.read, now.write, block.length)
    return within and _span(block, now.read, offset).intact


def _span(block: RingBlock, start: int, end: int) -> _Span:
    pieces, steps, intact, recent = [], 0, True, 0
    for first, last in ranges(block, start, end):
        buf = block.ring(first, last)
        walker = Walker(tlv.SCALAR, buf, block.length, impatient=True)
        chain = walker.follow(0)
        ends_lap = last == block.length
        if (size := _without_filler(chain, len(buf), ends_lap)) is None:
            intact, chain = False, walker.follow_past_damage(0)
            size = _without_filler(chain, len(buf), ends_lap)
        steps += len(chain.bounds) - 1 + (chain.stop is Stop.SKIP and chain.reach == len(buf))
        if size != 0:
            recent = len(chain.bounds) - bisect_left(chain.bounds, chain.last - min(_FLUSH_BYTES, block.length // 4))
            del chain
            pieces.append(buf[:size])
    return _Span(start, pieces, steps, intact, recent)


def _without_filler(chain: Chain, size: int, ends_lap: bool) -> int | None:
    """Where the records end, if `chain` accounts for all `size` bytes. The last 8 of a lap can be old data."""
    if ends_lap and size - 8 in chain.bounds[-2:]:
        return size - 8
    if chain.stop is Stop.SKIP:
        return chain.last if ends_lap and chain.reach == size else None
    return size if chain.last == size else None


def _survived(block: RingBlock, span: _Span, before: Pointers) -> bool:
    """Whether the device has stayed short of `span` since `before`."""
    now = block.pointers()
    if now is None or now.pack_idx < before.pack_idx:
        return False
    start, length = span.start, block.length
    if now != before:
        if not span.intact:  # only on a ring that stood still is that surely damage
            return False
        written = _span(block, before.write, now.write)
        room = length - _distance(start, before.write, length)
        if not written.intact or now.pack_idx - before.pack_idx > written.steps + 2:
            return False
        if now.write != before.write and _distance(before.write, now.write, length) >= room:
            return False
    still_unread = now == before and _distance(now.read, now.write, length) >= _distance(start, now.write, length)
    return still_unread or not _is_writing_over(block, now.write, start)


def _is_writing_over(block: RingBlock, write: int, offset: int) -> bool:
    """Whether a record that is being written at w reaches `offset`."""
    if not write < offset < block.length:
        return False
    code, length = tlv.HEAD.unpack(block.ring(write, write + 8))
    return code in tlv.SCALAR.types and length % 8 == 0 and offset < write + 8 + length <= block.length


def _distance(start: int, end: int, length: int) -> int:
    return end - start if start <= end else length - start + end
