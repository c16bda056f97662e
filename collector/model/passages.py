"""Nearly all records are plain: printfs, timestamps and finite tensors, with only the usual fields.

Most of those tell nothing new of their core or launch. In a message of plain records, compiled code finds the runs of
such records, and lays out what questions ask of them in columns. That is a passage, which is taken as a whole, with no
map for each record. Without the compiled code there are none.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from collector.model.packed import Packed, unpack_items
from collector.model.records import HEAD_OPENINGS, Record

try:
    from collector.model import _passages as compiled
except ImportError:
    compiled = None  # type: ignore[assignment]

#: Some records, and the passage that follows the last of them.
Led = tuple[list[Record], "Passage | None"]


class Items(NamedTuple):
    """What a msgpack list holds, and how many items its head announces."""

    packed: bytes
    length: int

    @classmethod
    def of(cls, *lists: msgspec.Raw) -> "Items":
        """Of all these together. If one has not the head that a daemon gives it, the length is -1."""
        views = [memoryview(it) for it in lists]
        lengths = [int.from_bytes(it[1:5], "big") for it in views if len(it) >= 5 and it[0] == 0xDD]
        return cls(b"".join([it[5:] for it in views]), sum(lengths) if len(lengths) == len(lists) else -1)


class Passage(msgspec.Struct, dict=True):
    """Plain records of the same core, block and poll as the record before them, their leader, and the one after.

    Each printf is one whole line, and all of them have a block head or none has. There are timestamps only if the
    leader is one: they have its `entry`, open no launch, and never go back.
    """

    packed: Packed
    last_n: int
    text: str
    _line_ns: bytes
    _descs: bytes
    _cycles: bytes
    #: Five doubles a tensor: its place in `forms`, its `n`, and its min, max and mean.
    figures: bytes
    _forms: list[tuple[bytes, int]]
    launch: int | None = None

    def as_tuple(self) -> tuple[Any, ...]:
        return astuple(self.packed), *astuple(self)[1:]

    @classmethod
    def of_tuple(cls, fields: tuple[Any, ...]) -> "Passage":
        return cls(Packed(*fields[0]), *fields[1:])

    @cached_property
    def records(self) -> list[Record]:
        return self._in_launch(self.packed.unpack())

    @property
    def has_heads(self) -> bool:
        return self.text.startswith(HEAD_OPENINGS)

    def texts_backwards(self) -> Iterator[str]:
        end = len(self.text)
        while end:
            yield self.text[(start := self.text.rfind("\n", 0, end - 1) + 1) : end]
            end = start

    @property
    def line_ns(self) -> memoryview:
        return memoryview(self._line_ns).cast("Q")

    @property
    def descs(self) -> memoryview:
        """Of the timestamps."""
        return memoryview(self._descs).cast("Q")

    @property
    def cycles(self) -> memoryview:
        return memoryview(self._cycles).cast("Q")

    @cached_property
    def forms(self) -> list[tuple[Record, int]]:
        """Of the tensors that differ only in address and values: the first, without its bytes, and how many."""
        examples = self._in_launch([msgspec.msgpack.decode(example) for example, _ in self._forms])
        return [(example, dumps) for example, (_, dumps) in zip(examples, self._forms, strict=True)]

    def _in_launch(self, records: list[Record]) -> list[Record]:
        if (launch := self.launch) is not None:
            for record in records:
                record["launch"] = launch
        return records


def are_plain(records: Items) -> bool:
    found = compiled and compiled.find(records.packed, b"", False)
    return bool(found and found[1][2] == records.length)


def in_passages(records: Items, pieces: Items | None = None) -> list[Led] | None:
    """None unless all are plain and, if there are `pieces`, each tensor has one that is whole."""
    packed, data = records.packed, pieces.packed if pieces else b""
    if not (found := compiled and compiled.find(packed, data, pieces is not None)):
        return None
    passages, last = found
    if last[2] != records.length or (pieces and last[3] != pieces.length):
        return None

    def unpacked(start: tuple[int, ...], end: tuple[int, ...]) -> list[Record]:
        return unpack_items(packed[start[0] : end[0]], end[2] - start[2], data[start[1] : end[1]], end[3] - start[3])

    led: list[Led] = []
    at = 0, 0, 0, 0
    for start, end, columns in passages:
        counts = len(columns[2]) // 8, len(columns[3]) // 8, end[3] - start[3]
        passage = Passage(Packed(packed[start[0] : end[0]], data[start[1] : end[1]], *counts), *columns)
        led.append((unpacked(at, start), passage))
        at = end
    return [*led, (unpacked(at, last), None)]
