"""One core's block of a ring workspace, and what we remember of it.

    0: head | 56: read info, with r at 64 | 80: the ring, L bytes | 80 + L: write info, with w and packIdx

The device writes a record, then moves w, then packIdx. The consumer owns r.
"""

import struct
from typing import NamedTuple

from collector.model.cores import core_key
from collector.model.records import Record
from collector.wire import tlv
from collector.wire.core import CoreState, Stored
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, RingHead, read_head
from collector.wire.limits import MAX_BLOCKS
from collector.wire.view import View

READ_OFFSET_AT = 64
RING_AT = 80
INFO = struct.Struct("<IIQQ")
_READ_INFO, _WRITE_INFO = tlv.HEAD.pack(tlv.READ_INFO, 16), tlv.HEAD.pack(tlv.WRITE_INFO, 16)


def block_length(view: View) -> int | None:
    """The length of the blocks, if `view` is a ring workspace. If its first head is damaged, its last one tells."""
    if length := _length_at(view, 0):
        return length
    if view.size < BLOCK_OVERHEAD or view.read(view.size - INFO.size, 8) != _WRITE_INFO:
        return None
    lengths = (view.size // count for count in range(2, MAX_BLOCKS + 1) if view.size % count == 0)
    return next((length for length in lengths if _length_at(view, view.size - length) == length), None)


def _length_at(view: View, at: int) -> int | None:
    start = view.read(at, HEAD_BYTES + 8)
    head = read_head(start)
    return head.ring_length + BLOCK_OVERHEAD if head and start[HEAD_BYTES:] == _READ_INFO else None


class Pointers(NamedTuple):
    read: int
    write: int
    pack_idx: int


class RingBlock:
    def __init__(self, view: View, head: RingHead) -> None:
        self.view, self.head, self.length = view, head, head.ring_length
        self.key = core_key(head.core_type, head.core_id)
        #: Whether it follows the SIMT ring's rules.
        self.has_slots = head.core_type in ("simt", "aicpu")

    def ring(self, start: int, end: int) -> bytes:
        return self.view.read(RING_AT + start, end - start)

    def pointers(self) -> Pointers | None:
        """None if they cannot be right. We wait a little for them to stand still; if they never do, r may be stale."""
        later = self.view.read(RING_AT + self.length, INFO.size)
        for _ in range(4):
            earlier, read_info = later, self.view.read(HEAD_BYTES, INFO.size)
            if (later := self.view.read(RING_AT + self.length, INFO.size)) == earlier:
                break
        read_type, _, read, _ = INFO.unpack(read_info)
        write_type, _, write, pack_idx = INFO.unpack(later)
        typed = (read_type, write_type) == (tlv.READ_INFO, tlv.WRITE_INFO)
        return self.if_possible(Pointers(read, write, pack_idx)) if typed else None

    def if_possible(self, pointers: Pointers) -> Pointers | None:
        read, write, pack_idx = pointers
        in_range = read <= write < 1 << 63 if self.has_slots else max(read, write) <= self.length
        return pointers if in_range and read % 8 == write % 8 == 0 and pack_idx < 1 << 63 else None


class Unreleased(Stored, array_like=True):
    """Space that we have read as the consumer, and have yet to hand back."""

    start: int
    crc: int


class RingState(Stored):
    core: CoreState
    length: int
    #: Where our next record starts; None until we have looked.
    read: int | None = None
    write: int = 0
    pack_idx: int = 0
    #: The steps of packIdx that we have seen as TLVs or reported as lost.
    counted: int = 0
    #: Steps that may be missing from `counted` because packIdx was lagging when we took it on trust.
    slack: int = 0
    laps: int = 0
    #: The consumer's r at the last look, and a checksum of what we read last. Both serve to tell a reset.
    released: int = 0
    mark: int = 0
    #: The unread bytes at the last look.
    unread: int = 0
    unreleased: Unreleased | None = None
    quarantined: bool = False

    def offsets(self) -> dict[str, int | float]:
        pointers = {"read_offset": self.read or 0, "write_offset": self.write, "pack_idx": self.pack_idx}
        return {**pointers, "ring_length": self.length, "fill": self.unread / self.length, "laps": self.laps}


class Taken(NamedTuple):
    """What a look found: perhaps a loss, and then runs of whole records."""

    missed: Record | None
    pieces: list[bytes]
