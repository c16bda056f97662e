"""One core's block of a ring workspace, and what we remember of it.

    0: head | 56: read info, with r at 64 | 80: the ring, L bytes | 80 + L: write info, with w and packIdx

The device writes a record, then moves w, then packIdx. The consumer owns r.
"""

import struct
from typing import NamedTuple

from msgspec import Struct

from collector.records import Record
from collector.wire import tlv
from collector.wire.core import Core
from collector.wire.head import HEAD_BYTES, RingHead
from collector.wire.view import View

READ_OFFSET_AT = 64
RING_AT = 80
INFO = struct.Struct("<IIQQ")


class Pointers(NamedTuple):
    read: int
    write: int
    pack_idx: int


class Block(NamedTuple):
    view: View
    head: RingHead

    @property
    def length(self) -> int:
        return self.head.ring_length

    @property
    def has_slots(self) -> bool:
        """Whether it follows the SIMT ring's rules."""
        return self.head.core_type in ("simt", "aicpu")

    def ring(self, start: int, end: int) -> bytes:
        return self.view.read(RING_AT + start, end - start)

    def pointers(self) -> Pointers | None:
        """None if they cannot be right. packIdx is read first, so that it is never ahead of w."""
        later = self.view.read(RING_AT + self.length, INFO.size)
        for _ in range(4):
            earlier, read_info = later, self.view.read(HEAD_BYTES, INFO.size)
            if (later := self.view.read(RING_AT + self.length, INFO.size)) == earlier:
                break
        read_type, _, read, _ = INFO.unpack(read_info)
        write_type, _, write, _ = INFO.unpack(later)
        in_range = read <= write < 1 << 63 if self.has_slots else max(read, write) <= self.length
        if (read_type, write_type) != (tlv.READ_INFO, tlv.WRITE_INFO) or not in_range or read % 8 or write % 8:
            return None
        return Pointers(read, write, INFO.unpack(earlier)[3])


class Unreleased(Struct, array_like=True):
    """Space that we have read as the consumer, and have yet to hand back."""

    start: int
    crc: int


class Ring(Struct, omit_defaults=True):
    core: Core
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
    #: The unread bytes at the last look.
    unread: int = 0
    unreleased: Unreleased | None = None
    quarantined: bool = False


class Taken(NamedTuple):
    """What a look found: perhaps a loss, and then runs of whole records."""

    missed: Record | None
    pieces: list[bytes]
