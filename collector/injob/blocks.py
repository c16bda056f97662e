"""Finds the unread bytes in the copy of a ring block that the runtime shows us.

    0: head, with the flag at 18 | 56: read info | 80: the ring, L bytes | 80 + L: write info, with packIdx last

This repeats a few facts of `collector.wire`, which a job should not have to import.
"""

import ctypes
import struct
from typing import NamedTuple

_HEAD_BYTES, _FLAG_AT, _RING_AT, _OVERHEAD = 56, 18, 80, 104
_SLOT_FLAGS = (2, 3)  # SIMT and AICPU
_SHAPE, _SKIP, _WAIT = 3, 10, 0xF0A55A0F
_TLV = struct.Struct("<II")


class Param(ctypes.Structure):
    _fields_ = (
        ("block", ctypes.c_void_p),
        ("length", ctypes.c_uint64),
        ("read", ctypes.c_uint64),
        ("write", ctypes.c_uint64),
        ("core_type", ctypes.c_uint32),
        ("core_id", ctypes.c_uint32),
        ("device", ctypes.c_uint32),
    )


class Unread(NamedTuple):
    """`parts` can point into the runtime's copy, which is valid only during the call."""

    head: bytes
    read: int
    write: int
    pack_idx: int
    #: Runs of whole records, from `read` on.
    parts: list[memoryview]
    #: Where `read` will be next time.
    end: int

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    @property
    def core(self) -> tuple[bytes, int]:
        """AIC and AIV are one family, since a core's flag can change from one to the other."""
        return self.head[4:8], max(self.head[_FLAG_AT], 1)

    def count_records(self) -> int:
        count = 0
        for part in self.parts:
            at = 0
            while at + 16 <= len(part):  # the last 8 bytes of a lap are old data
                code, length = _TLV.unpack_from(part, at)
                count += code not in (_SHAPE, _SKIP)
                at += 8 + max(length, 8)
        return count


def unread_of(param: Param) -> Unread | None:
    """None if there is nothing to take. Impossible offsets go on with no bytes, for the daemon to report."""
    read, write = param.read, param.write
    if not param.block or param.length <= _OVERHEAD or read == write:
        return None
    block = memoryview((ctypes.c_char * param.length).from_address(param.block)).cast("B")
    ring = block[_RING_AT : _RING_AT + len(block) - _OVERHEAD]
    if block[_FLAG_AT] in _SLOT_FLAGS and read < write:
        start, size = read % len(ring), min(write - read, len(ring))
        reserved = memoryview(b"".join([ring[start : start + size], ring[: max(0, start + size - len(ring))]]))
        if not (finished := _finished(reserved, len(ring))):
            return None
        parts, end = [reserved[:finished]], read + finished
    elif block[_FLAG_AT] in _SLOT_FLAGS or max(read, write) > len(ring):
        parts, end = [], write
    else:
        parts, end = [ring[read:write]] if read < write else [ring[read:], ring[:write]], write
    return Unread(bytes(block[:_HEAD_BYTES]), read, write, int.from_bytes(block[-8:], "little"), parts, end)


def _finished(reserved: memoryview, ring_length: int) -> int:
    """The size of the records before the first that a warp has not finished."""
    at = 0
    while at + 8 <= len(reserved):
        code, length = _TLV.unpack_from(reserved, at)
        if code in (0, _WAIT):
            break
        if length % 8 or not 16 <= length < ring_length or (at == 0 and 8 + length > len(reserved)):
            return len(reserved)  # damage, and to wait on it would stall the device for ever
        if at + 8 + length > len(reserved):
            break
        at += 8 + length
    return at
