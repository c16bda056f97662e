"""A delivery: records packed into messages, with the cursors that produced them. It commits whole or not at all.

Most records come packed, and the others are packed as they are added. A message gets its `seq` only when it is sealed,
so a delivery that failed to commit can be sealed again.

A `records` message owns the `data` messages that hold its tensors' bytes, and names them in `data_seq`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import cast

from msgspec import Struct, field
from msgspec.msgpack import decode

from collector.model.messages import PackedList, Piece, Topic, encode, encode_message, owner_of, pack
from collector.model.packed import Item, Packed, unpack
from collector.model.records import Kind, Origin, Record, is_nonfinite

_SLICE = 256  # records packed in one call: a small part of a message, so that messages fill up
_ENVELOPE = 160  # what sealing adds to an origin, at most
_PIECE = 128  # what a piece adds to its bytes, at most
_MAX_DATA = 4 << 20  # a reader holds all the tensors of a message at once, so beyond this the next message starts

_kind = itemgetter("kind")


class PackedBatch(Struct):
    """One `records` message and its `data` messages. Once committed, `origin` has every identity field."""

    origin: Origin
    room: int
    kinds: Counter[Kind] = field(default_factory=Counter)
    #: Its asserts, its losses, and its tensors with a NaN or an infinity.
    problems: list[Record] = field(default_factory=list)
    packed: PackedList = field(default_factory=PackedList)
    data: list[PackedList] = field(default_factory=list)

    @property
    def records(self) -> list[Record]:
        """Decoded afresh, and without tensor bytes."""
        return decode(self.packed.raw(), type=list)

    def seal(self, seq: int, data_seq: int, time_us: int) -> Iterator[tuple[Topic, int, bytes]]:
        """Each message as (topic, number of records, payload)."""
        self.origin = self.origin | {"seq": seq, "time_us": time_us}
        own_data = (data_seq, data_seq + len(self.data) - 1) if self.data else None
        yield "records", self.packed.count, encode_message("records", self.origin, self.packed, own_data)
        for piece_seq, pieces in enumerate(self.data, data_seq):
            yield "data", 0, encode_message("data", self.origin | {"seq": piece_seq}, pieces)

    def takes(self, size: int) -> bool:
        return self.packed.size + size <= self.room and len(self.data) * self.room < _MAX_DATA

    def add_pieces(self, pieces: bytes, count: int) -> None:
        if not self.data or self.data[-1].size + len(pieces) > self.room:
            self.data.append(PackedList())
        self.data[-1].add(pieces, count)

    def add_bytes(self, tensor: Record) -> None:
        data, step = tensor["data"], self.room - _PIECE
        for offset in range(0, len(data) or 1, step):
            self.add_pieces(encode(Piece(offset, len(data), data[offset : offset + step], *owner_of(tensor))), 1)


class Delivery:
    """Made by `Store.delivery`."""

    def __init__(self, source: str, identity: Origin, max_message: int) -> None:
        self.source, self.epoch = source, identity["epoch"]
        #: None deletes a cursor.
        self.cursors: dict[str, bytes | None] = {}
        #: Bytes of records and tensors so far.
        self.size = 0
        self.batches: list[PackedBatch] = []
        self._identity: Origin = identity | {"source": source}
        self._max_message = max_message
        self._open: dict[tuple[object, ...], PackedBatch] = {}

    def add(self, origin: Origin, items: Iterable[Item]) -> None:
        """Records of one origin keep their order and share messages. Problems are kept, so must not change later."""
        for kind, group in groupby(items, type):
            if kind is Packed:
                self._add_packed(origin, cast(Iterable[Packed], group))
            else:
                records = unpack(group)
                for start in range(0, len(records), _SLICE):
                    self._add(origin, records[start : start + _SLICE])

    def _add_packed(self, origin: Origin, runs: Iterable[Packed]) -> None:
        batch = None
        for packed in runs:
            size = len(packed.records)
            if batch is None or not batch.takes(size):
                batch = self._batch(origin, size)
            if size > batch.room or len(packed.pieces) > batch.room:
                self.add(origin, packed.unpack())
                batch = None
                continue
            batch.packed.add(packed.records, packed.count)
            packed.count_into(batch.kinds)
            if packed.tensors:
                batch.add_pieces(packed.pieces, packed.tensors)
            self.size += size + len(packed.pieces)

    def _add(self, origin: Origin, records: list[Record]) -> None:
        kinds = Counter(map(_kind, records))
        tensors = [record for record in records if "data" in record] if "tensor" in kinds else []
        data_size = sum(len(tensor["data"]) for tensor in tensors)
        without_data = list(map(_without_data, records)) if tensors else records
        packed = pack(without_data)
        if len(records) > 1 and (len(packed) > self._batch(origin).room or data_size > _MAX_DATA):
            self._add(origin, records[: len(records) // 2])
            self._add(origin, records[len(records) // 2 :])
            return
        batch = self._batch(origin, len(packed))
        batch.packed.add(packed, len(records))
        batch.kinds.update(kinds)
        if kinds.keys() & {"assert", "loss", "tensor"}:
            batch.problems += [it for it in without_data if it["kind"] in ("assert", "loss") or is_nonfinite(it)]
        for tensor in tensors:
            batch.add_bytes(tensor)
        self.size += len(packed) + data_size

    def _batch(self, origin: Origin, size: int = 0) -> PackedBatch:
        """The one that takes `size` more bytes. A single record larger than the limit travels alone, and whole."""
        key = origin.get("run"), origin.get("device"), origin.get("rank")
        batch = self._open.get(key)
        if batch is None or (batch.packed.count and not batch.takes(size)):
            origin = self._identity | origin
            room = max(self._max_message - len(encode(origin)) - _ENVELOPE, 2 * _PIECE)
            batch = self._open[key] = PackedBatch(origin, room)
            self.batches.append(batch)
        return batch


def _without_data(record: Record) -> Record:
    if "data" in record:
        record = record.copy()
        del record["data"]
    return record
