"""A pack: records with their origins and tensor bytes, and labels, in one compressed file.

    MAGIC  version  size frame  size frame ...        version and size are 32 bits, big-endian

A frame is one of the structs below, as msgpack and then zlib, whose checksum confines damage to the frame. `Opening`
is the first and `Closing` the last. Add fields freely. Anything else takes a new version, and a reader for each
earlier one, tested on a file that it wrote.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw, Struct

from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of
from collector.model.messages import MALFORMED, decode_records, encode
from collector.model.records import Origin, Record, loss
from collector.wire.view import View

MAGIC = b"\x89ascdump\0\r\n\x1a"
VERSION = 1

_FRAME_BYTES = 1 << 20
#: Unpacked: the largest tensor, and room to spare.
_MAX_FRAME = 272 << 20
_LEVEL = 3


class Opening(Struct, tag="opening"):
    #: What a labels file holds.
    labels: dict[str, Any] = {}


class Contents(Struct, tag="contents"):
    batches: list[tuple[Origin, Raw]]


class Closing(Struct, tag="closing"):
    #: For runs that were files: when each core last wrote, as run, core type, core id and microseconds.
    last_writes: list[tuple[str, str, int, int]] = []


_decode = msgspec.msgpack.Decoder(Opening | Contents | Closing).decode


class PackWriter:
    def __init__(self, file: BinaryIO, labels: dict[str, Any]) -> None:
        self._file = file
        self._batches: list[tuple[Origin, Raw]] = []
        self._size = 0
        file.write(MAGIC + VERSION.to_bytes(4, "big"))
        self._write(Opening(labels))

    def add(self, batch: Batch) -> None:
        origin, records = batch
        if len(packed := encode(records)) > 4 * _FRAME_BYTES and (half := len(records) // 2):
            self.add(Batch(origin, records[:half]))
            self.add(Batch(origin, records[half:]))
        elif records:
            self._batches.append((origin, Raw(packed)))
            self._size += len(packed)
            if self._size >= _FRAME_BYTES:
                self._flush()

    def finish(self, last_writes: list[tuple[str, Writer, int]]) -> None:
        self._flush()
        self._write(Closing([(run, core.core_type, core.core_id, time_us) for run, core, time_us in last_writes]))

    def _flush(self) -> None:
        self._write(Contents(self._batches))
        self._batches, self._size = [], 0

    def _write(self, frame: Struct) -> None:
        packed = zlib.compress(encode(frame), _LEVEL)
        self._file.write(len(packed).to_bytes(4, "big") + packed)


def is_pack(content: View) -> bool:
    return content.read(0, len(MAGIC)) == MAGIC


class PackReader:
    def __init__(self, content: View, name: str) -> None:
        self._content, self._name, self._offset = content, name, len(MAGIC) + 4
        if (version := int.from_bytes(content.read(len(MAGIC), 4), "big")) > VERSION:
            raise AscdumpError(
                f"{name} is a pack of version {version} and this ascdump knows up to {VERSION}; upgrade ascdump"
            )
        if not isinstance(opening := self._next_frame(), Opening):
            raise self._unreadable()
        self.labels = opening.labels
        #: Known once it is read to its end.
        self.last_writes: list[tuple[str, Writer, int]] = []

    def __iter__(self) -> Iterator[Batch]:
        """Nothing tells whose records a damaged frame held, so each run gets the loss."""
        origins: dict[str, Origin] = {}
        damage: list[Record] = []
        while not isinstance(frame := self._next_frame(), Closing):
            if (batches := _batches_in(frame)) is None:
                is_last = not self._content.read(self._offset, 1)
                damage = [loss("corrupt", f"a part of {self._name} is damaged; copy it again")]
                if is_last:
                    damage = [loss("truncated", f"{self._name} ends early or is damaged; copy it again")]
                yield from (Batch(origin, [damage[0].copy()]) for origin in origins.values())
                if is_last:
                    break
            for batch in batches or ():
                if damage and run_of(batch.origin) not in origins:
                    yield Batch(batch.origin, [damage[0].copy()])
                origins[run_of(batch.origin)] = batch.origin
                yield batch
        else:
            self.last_writes = [(run, Writer(-1, kind, core), at) for run, kind, core, at in frame.last_writes]
        if damage and not origins:
            raise self._unreadable()

    def _next_frame(self) -> object:
        """None if it is damaged."""
        size = int.from_bytes(self._content.read(self._offset, 4), "big")
        start, self._offset = self._offset + 4, self._offset + 4 + size
        if not 0 < size <= _MAX_FRAME:
            self._offset = 1 << 62  # where the next begins is unknown
            return None
        inflater = zlib.decompressobj()
        with suppress(zlib.error, *MALFORMED):
            unpacked = inflater.decompress(self._content.read(start, size), _MAX_FRAME)
            return _decode(unpacked) if inflater.eof else None
        return None

    def _unreadable(self) -> AscdumpError:
        return AscdumpError(f"{self._name} is a pack that is cut short or damaged at its start; copy it again")


def _batches_in(frame: object) -> list[Batch] | None:
    with suppress(*MALFORMED):
        if isinstance(frame, Contents):
            return [Batch(origin, decode_records(records)) for origin, records in frame.batches]
    return None
