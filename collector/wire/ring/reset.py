"""Tells that a new process has initialised a ring again, which mostly leaves no empty state for us to see."""

import zlib

from collector.wire.ring import scalar, simt
from collector.wire.ring.block import Pointers, RingBlock, RingState

_MARKED_BYTES = 4096


def has_happened(ring: RingState, block: RingBlock, now: Pointers, *, consuming: bool) -> bool:
    if ring.read is None:
        return False
    if now.pack_idx < ring.pack_idx or ring.length != block.length or (block.has_slots and now.write < ring.read):
        return True
    if consuming:
        # r is ours, so it can be behind us only if `release` found other bytes than we read.
        return now.read != ring.read and now.read in (0, ring.unreleased and ring.unreleased.start)
    # The new process may already have written as much as the old one, but within a lap it cannot undo the past.
    if ring.laps and not block.has_slots:
        return False
    rewritten = now.read == ring.released and mark(ring, block) != ring.mark
    if block.has_slots:
        return now.read < ring.released or (rewritten and simt.is_untouched(block, now))
    return (rewritten or now.read < ring.released or now.write < ring.read) and scalar.is_first_lap(block, now)


def mark(ring: RingState, block: RingBlock) -> int:
    """A checksum of the last bytes that we read, if they are of the ring's first lap."""
    end = ring.read or 0
    return 0 if ring.laps else zlib.crc32(block.ring(max(0, end - _MARKED_BYTES), end))
