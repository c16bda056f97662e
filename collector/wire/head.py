"""The 56 bytes that open a ring block, and a stream file.

0: u32 block length    4: u32 core id    12: u32 ring length    16: u16 magic    18: u16 flag
"""

import struct
from typing import NamedTuple

from collector.model.records import CoreType
from collector.wire.core import CORE_TYPES
from collector.wire.limits import MAX_BLOCK, MIN_BLOCK

HEAD_BYTES = 56
#: The head, the read info before the ring and the write info after it.
BLOCK_OVERHEAD = 104
MAGIC = b"\x86\xae"
_FIELDS = struct.Struct("<II4xI2sH")


class RingHead(NamedTuple):
    core_type: CoreType
    core_id: int
    ring_length: int


def read_head(buf: bytes, at: int = 0) -> RingHead | None:
    if at + _FIELDS.size > len(buf):
        return None
    block_length, core_id, ring_length, magic, flag = _FIELDS.unpack_from(buf, at)
    sized = MIN_BLOCK <= block_length <= MAX_BLOCK and ring_length == block_length - BLOCK_OVERHEAD
    if magic != MAGIC or not sized or ring_length % 8 or flag >= len(CORE_TYPES):
        return None
    return RingHead(CORE_TYPES[flag], core_id, ring_length)


def find_head(buf: bytes, start: int) -> int | None:
    at = start + 15
    while (at := buf.find(MAGIC, at + 1)) >= 0:
        if read_head(buf, at - 16):
            return at - 16
    return None
