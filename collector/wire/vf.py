"""Decodes the 2 KiB buffer in which a vector function stages its records. It names no core.

0: u32 magic    4: u32 capacity    8: u32 bytes written    14: u8 dropped    then the records, from 2048 - capacity
"""

import struct
import zlib
from collections.abc import Iterator

from msgspec import field
from typing_extensions import Self

from collector.model.records import Record, loss
from collector.wire.bodies import SCALAR
from collector.wire.core import CoreState
from collector.wire.decoder import Decoded, Decoder, Ending, Progress
from collector.wire.parser import parse
from collector.wire.view import View

_HEAD = struct.Struct("<III2xB")
_MAGIC = 0xF0A00B0F
_SIZE = 2048
_CAPACITIES = (2028, 2024)


def _is_vf_buffer(start: bytes) -> bool:
    return len(start) >= 24 and _HEAD.unpack_from(start)[0] == _MAGIC and _HEAD.unpack_from(start)[1] in _CAPACITIES


class VfDecoder(Decoder, tag="vf"):
    core: CoreState = field(default_factory=CoreState)
    #: Of the buffer that we last decoded, so that the same one yields its records once.
    crc: int | None = None

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        return cls() if _is_vf_buffer(view.read(0, 24)) else None

    def progress(self, size: int) -> list[Progress]:
        return [Progress(self.core, {})]

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        buf = view.read(0, _SIZE)
        if not _is_vf_buffer(buf):
            return
        _, capacity, written, dropped = _HEAD.unpack_from(buf)
        start = _SIZE - capacity
        end = start + written if written <= capacity else start
        if self.crc == zlib.crc32(buf[:end]) or (end > len(buf) and ending < Ending.SNAPSHOT):
            return
        self.crc = zlib.crc32(buf[:end])
        records: list[Record] = [record for part in parse(self.core, SCALAR, buf[start:end]) for record in part]
        records += self.core.finish()
        if written > capacity:
            records += self.core.report(loss("corrupt", "the buffer claims more bytes than it can hold"))
        elif end > len(buf):
            records += self.core.report(loss("truncated", "the file ends within the buffer", size=end - len(buf)))
        if dropped:
            records += self.core.report(loss("overflow", "the staging buffer filled up, and records were dropped"))
        yield Decoded(records)
