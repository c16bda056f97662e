"""Reads a SIMT or AICPU ring.

r and w only grow, and records straddle the end. We read up to the first unfinished slot and no further. A consumer
zeroes what it has read, and packIdx counts finished records exactly.
"""

from collector.model.records import Record, loss, notice
from collector.wire import tlv
from collector.wire.bodies import dialect_of
from collector.wire.limits import BATCH_BYTES
from collector.wire.ring.block import Pointers, RingBlock, RingState, Taken
from collector.wire.slots import slots_from


def take(ring: RingState, block: RingBlock, now: Pointers, *, consuming: bool) -> Taken | None:
    """Advance `ring` over the finished records. None if they changed while we were copying them."""
    start = now.read if ring.read is None else max(ring.read, now.read)
    buf = _copy(block, start, max(start, min(now.write, now.read + block.length)))
    size, count, behind = _finished(block, buf)
    # The first copy may hold a final type beside a body read before it was written, or half zeroed by the consumer.
    parts = range(0, size, BATCH_BYTES)
    if not all(buf.startswith(_copy(block, start + at, start + min(size, at + BATCH_BYTES)), at) for at in parts):
        return None
    if not consuming and ((after := block.pointers()) is None or after.read > start):
        return None
    missed = None
    if ring.read is None or start > ring.read:
        consumed = max(ring.counted, now.pack_idx - count - behind)
        if ring.read is not None:
            text = "another consumer took these records before we read them"
            missed = loss("overrun", text, count=max(1, consumed - ring.counted), size=start - ring.read)
        ring.counted = consumed
    ring.counted += count
    ring.read, ring.unread = start + size, min(now.write - now.read, block.length)
    ring.laps = ring.read // block.length
    return Taken(missed, [buf[:size]] if size else [])


def unfinished(size: int) -> Record:
    return notice("unfinished", f"{size} bytes of the ring wait behind a record that a warp has not finished")


def is_untouched(block: RingBlock, now: Pointers) -> bool:
    """Whether no consumer has begun to zero the ring's first lap."""
    return now.read == 0 and any(block.ring(0, 8))


def ranges(block: RingBlock, start: int, end: int) -> list[tuple[int, int]]:
    """The ranges of the ring from `start` to `end`."""
    first = start % block.length
    last = first + end - start
    return [(first, last)] if last <= block.length else [(first, block.length), (0, last - block.length)]


def _copy(block: RingBlock, start: int, end: int) -> bytes:
    return b"".join([block.ring(*part) for part in ranges(block, start, end)])


def _finished(block: RingBlock, buf: bytes) -> tuple[int, int, int]:
    """The size and count of the records before the first unfinished slot, and the count of finished ones behind it."""
    framing = dialect_of(block.head.core_type).framing
    size = count = 0
    while True:
        bounds = framing.walk(buf, size)
        size, count = bounds[-1], count + len(bounds) - 1
        # The type alone says so: a warp may have written the slot's length already, or not yet.
        if size == len(buf) or tlv.U32.unpack_from(buf, size)[0] in (0, tlv.WAIT):
            slots = slots_from(framing, buf, size, block.length)
            return size, count, sum(slot.finished and slot.end <= len(buf) for slot in slots)
        # Damage would stall the device for ever if we waited on it, so it goes to the parser.
        found = framing.find(buf, size + 8, len(buf))
        size = len(buf) if found is None else found - found % 8
