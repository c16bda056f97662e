"""A delivery: records packed into messages, with the cursors that produced them. It commits whole or not at all.

Records are encoded as they are added, a list at a time: no Python loop runs over printf records. A message gets its
`seq` only when it is sealed, so a delivery that failed to commit can be sealed again.

A `records` message owns the `data` messages that hold its tensors' bytes, and names them in `data_seq`.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import cast

import msgspec

from collector.model.messages import Topic
from collector.model.records import Kind, Origin, Record

VERSION = 1

_SLICE = 256  # records encoded in one call: a small part of a message, so that messages fill up
_ENVELOPE = 160  # what sealing adds to an origin, at most
_PIECE = 128  # what a piece adds to its bytes, at most
_MAX_DATA = 4 << 20  # a reader holds all the tensors of a message at once, so beyond this the next message starts

_encode = msgspec.msgpack.Encoder().encode
_kind = itemgetter("kind")


class _Piece(msgspec.Struct, omit_defaults=True, gc=False):
    offset: int
    total: int
    data: bytes
    core_type: str | None = None
    core_id: int | None = None
    n: int | None = None


@dataclass
class _Items:
    """The items of a msgpack array, already encoded."""

    parts: list[bytes] = field(default_factory=list)
    count: int = 0
    size: int = 0

    def add(self, encoded: bytes, count: int) -> None:
        self.parts.append(encoded)
        self.count += count
        self.size += len(encoded)

    def array(self) -> bytes:
        return b"".join([b"\xdd", self.count.to_bytes(4, "big"), *self.parts])


@dataclass
class PackedBatch:
    """One `records` message and its `data` messages. Once committed, `origin` has every identity field."""

    origin: Origin
    room: int
    kinds: Counter[Kind] = field(default_factory=Counter)
    items: _Items = field(default_factory=_Items)
    data: list[_Items] = field(default_factory=list)

    def records(self) -> list[Record]:
        """Decoded anew and without tensor bytes. `kinds` tells whether that is worth it."""
        return cast("list[Record]", msgspec.msgpack.decode(self.items.array()))

    def seal(self, seq: int, data_seq: int, time_us: int) -> Iterator[tuple[Topic, int, bytes]]:
        """Each message as (topic, number of records, payload)."""
        self.origin = self.origin | {"seq": seq, "time_us": time_us}
        head = {"v": VERSION, **self.origin}
        link = {"data_seq": [data_seq, data_seq + len(self.data) - 1]} if self.data else {}
        yield "records", self.items.count, _encode({**head, **link, "records": msgspec.Raw(self.items.array())})
        for piece_seq, pieces in enumerate(self.data, data_seq):
            yield "data", 0, _encode({**head, "seq": piece_seq, "pieces": msgspec.Raw(pieces.array())})

    def takes(self, size: int) -> bool:
        return self.items.size + size <= self.room and len(self.data) * self.room < _MAX_DATA

    def add_bytes(self, tensor: Record) -> None:
        data, step = tensor["data"], self.room - _PIECE
        owner = tensor.get("core_type"), tensor.get("core_id"), tensor.get("n")
        for offset in range(0, len(data) or 1, step):
            piece = _encode(_Piece(offset, len(data), data[offset : offset + step], *owner))
            if not self.data or self.data[-1].size + len(piece) > self.room:
                self.data.append(_Items())
            self.data[-1].add(piece, 1)


class Delivery:
    """Made by `Store.delivery`."""

    def __init__(self, source: str, identity: Origin, max_message: int) -> None:
        self.source = source
        #: None deletes a cursor.
        self.cursors: dict[str, bytes | None] = {}
        #: Bytes of records and tensors so far.
        self.size = 0
        self.batches: list[PackedBatch] = []
        #: The number of `loss` records for each reason.
        self.losses: Counter[str] = Counter()
        self._identity: Origin = identity | {"source": source}
        self._max_message = max_message
        self._open: dict[tuple[object, ...], PackedBatch] = {}

    def add(self, origin: Origin, records: list[Record]) -> None:
        """Records of one origin keep their order and share messages. The records are not changed or kept."""
        for start in range(0, len(records), _SLICE):
            self._add(origin, records[start : start + _SLICE])

    def _add(self, origin: Origin, records: list[Record]) -> None:
        kinds = dict.fromkeys(map(_kind, records), len(records))  # twice as fast as counting, and mostly enough
        if len(kinds) > 1:
            kinds = Counter(map(_kind, records))
        tensors = [record for record in records if "data" in record] if "tensor" in kinds else []
        data_size = sum(len(tensor["data"]) for tensor in tensors)
        array = _encode(list(map(_without_data, records)) if tensors else records)
        encoded = array[1 if len(records) < 16 else 3 :]  # without the array's head

        key = (origin.get("run"), origin.get("device"), origin.get("rank"))
        batch = self._open.get(key) or self._start(key, origin)
        if len(records) > 1 and (len(encoded) > batch.room or data_size > _MAX_DATA):
            self._add(origin, records[: len(records) // 2])
            self._add(origin, records[len(records) // 2 :])
            return
        # A single record larger than the limit travels alone, and whole.
        if batch.items.count and not batch.takes(len(encoded)):
            batch = self._start(key, origin)

        batch.items.add(encoded, len(records))
        batch.kinds.update(kinds)
        for tensor in tensors:
            batch.add_bytes(tensor)
        if "loss" in kinds:
            self.losses.update(record["reason"] for record in records if record["kind"] == "loss")
        self.size += len(encoded) + data_size

    def _start(self, key: tuple[object, ...], origin: Origin) -> PackedBatch:
        origin = self._identity | origin
        if "run" in origin:  # it is named by a path, which need not be UTF-8
            origin["run"] = origin["run"].encode(errors="backslashreplace").decode()
        room = max(self._max_message - len(_encode(origin)) - _ENVELOPE, 2 * _PIECE)
        batch = self._open[key] = PackedBatch(origin, room)
        self.batches.append(batch)
        return batch


def _without_data(record: Record) -> Record:
    if "data" in record:
        record = record.copy()
        del record["data"]
    return record
