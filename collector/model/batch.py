"""Records as readers give them and questions take them."""

import marshal
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, cast

import msgspec
from msgspec import UNSET

from collector.model.cores import Writer, writer_of
from collector.model.passages import Listed, Passage, Plain, are_plain, as_records, cut, decode_plain
from collector.model.records import Kind, Origin, Record, is_nonfinite


class Part(NamedTuple):
    """Some consecutive records of one writer, and the passage that follows them."""

    writer: Writer
    records: list[Record]
    passage: Passage | None = None


class Batch:
    """Some records of one run and device. A reader's own `loss` or `notice` has no `seq`, and may name no run.

    Its properties are worked out once, for every question that gets it. Those that give all the records turn its
    passages into records for good, so a question is always right to use them, and is faster with `parts` or `outline`.
    """

    __match_args__ = ("origin", "records")

    def __init__(self, origin: Origin, records: list[Record]) -> None:
        self.origin, self._records = origin, records
        #: Empty unless it has passages, and then `_records` are those that are in none.
        self._parts: list[Part] = []

    @classmethod
    def of(cls, origin: Origin, listed: Listed) -> "Batch":
        if not are_plain(listed):
            return cls(origin, cast("list[Record]", listed))
        pieces = list(cut(listed))
        if not any(passage for _, passage in pieces):
            return cls(origin, as_records(listed))
        return cls._of_pieces(origin, [(as_records(plain), passage) for plain, passage in pieces])

    @classmethod
    def _of_pieces(cls, origin: Origin, pieces: list[tuple[list[Record], Passage | None]]) -> "Batch":
        batch = cls(origin, [record for records, _ in pieces for record in records])
        batch._parts = [Part(writer_of(records[0]), records, passage) for records, passage in pieces]
        return batch

    def dumps(self) -> bytes:
        """For `loads` in this process."""
        pieces = [(it.records, it.passage and msgspec.msgpack.encode(it.passage.plain)) for it in self._parts]
        return marshal.dumps(cast(Any, (self.origin, [] if pieces else self._records, pieces)))

    @classmethod
    def loads(cls, dumped: bytes) -> "Batch":
        origin, records, pieces = marshal.loads(dumped)
        if not pieces:
            return cls(origin, records)
        return cls._of_pieces(origin, [(it, packed and Passage(decode_plain(packed))) for it, packed in pieces])

    def __iter__(self) -> Iterator[Any]:
        return iter((self.origin, self.records))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Batch) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"Batch{tuple(self)}"

    def expanded(self) -> "Batch":
        """Itself, with no passages any more."""
        if self._parts:
            self._records = []
            for _, records, passage in self._parts:
                self._records += records + as_records(passage.plain) if passage else records
            self._parts = []
        return self

    @property
    def records(self) -> list[Record]:
        return self.expanded()._records

    @property
    def parts(self) -> list[Part]:
        """Like `stretches`, but with the passages as they are."""
        return self._parts or [Part(*stretch) for stretch in self.stretches]

    @property
    def passages(self) -> list[Passage]:
        return [part.passage for part in self._parts if part.passage]

    @property
    def outline(self) -> "Batch":
        """Without its passages. Each stretch still has its first and last record, and all that are not plain."""
        return self._outline if self._parts else self

    @cached_property
    def _outline(self) -> "Batch":
        return Batch(self.origin, self._records)

    @property
    def encodable(self) -> list[Record | Plain]:
        """The records, for msgspec to encode."""
        records: list[Record | Plain] = [] if self._parts else [*self._records]
        for part in self._parts:
            records += part.records
            records += part.passage.plain if part.passage else ()
        return records

    @cached_property
    def size(self) -> int:
        return len(self._records) + sum(len(passage.plain) for passage in self.passages)

    @cached_property
    def kinds(self) -> set[Kind]:
        return set(map(itemgetter("kind"), self._records)).union(*(passage.counts for passage in self.passages))

    @property
    def counts(self) -> Counter[Kind]:
        counts = Counter(map(itemgetter("kind"), self._records))
        for passage in self.passages:
            counts.update(passage.counts)
        return counts

    @property
    def tensor_bytes(self) -> list[bytes]:
        """Of those that have theirs, in no order."""
        in_passages = [it.data for passage in self.passages for it in passage.tensors if it.data is not UNSET]
        return in_passages + [it["data"] for it in self.outline.of_kind("tensor") if "data" in it]

    @property
    def launches(self) -> set[int]:
        in_passages = {it.launch for passage in self.passages for it in passage.plain}
        return {it["launch"] for it in self._records if "launch" in it} | {it for it in in_passages if it is not UNSET}

    def of_kind(self, *kinds: Kind) -> list[Record]:
        return [] if self.kinds.isdisjoint(kinds) else [record for record in self.records if record["kind"] in kinds]

    def having(self, field: str) -> list[Record]:
        return [record for record in self.records if field in record]

    @cached_property
    def doubtful(self) -> list[Record]:
        return self.outline.having("doubtful")

    @cached_property
    def nonfinite(self) -> list[Record]:
        """The tensors with a NaN or an infinity, which are all that can be findings."""
        return list(filter(is_nonfinite, self.outline.of_kind("tensor")))

    @cached_property
    def stretches(self) -> list[tuple[Writer, list[Record]]]:
        """The records in order, cut wherever the writer changes. The writers name no device."""
        # Most batches are all of cores, or all of the host, and `writer_of` would be their greatest cost.
        with suppress(KeyError):
            of_cores = [list(stretch) for _, stretch in groupby(self.records, itemgetter("core_id", "core_type"))]
            return [(writer_of(stretch[0]), stretch) for stretch in of_cores]
        if not (self.having("core_id") or self.having("block_idx")):
            return [(writer_of(self.records[0]), self.records)]
        return [(writer, list(stretch)) for writer, stretch in groupby(self.records, writer_of)]

    def narrowed(self, records: list[Record]) -> "Batch":
        """With only these of its records. If they are all, what has been worked out is kept."""
        return self if len(records) == self.size else Batch(self.origin, records)

    @property
    def parts_by_writer(self) -> list[Part]:
        """Like `by_writer`, but with the passages as they are."""
        if not self._parts:
            return [Part(*pair) for pair in self.by_writer.items()]
        parts = defaultdict[Writer, list[Part]](list)
        for part in self._parts:
            parts[part.writer.key].append(part)
        named = zip(self._outline.by_writer, parts.values(), strict=True)
        return [Part(writer, records, passage) for writer, own in named for _, records, passage in own]

    @cached_property
    def by_writer(self) -> dict[Writer, list[Record]]:
        """Each writer's records in order, under the name that it has last."""
        device, names, records = self.origin.get("device", -1), {}, defaultdict[Writer, list[Record]](list)
        for writer, stretch in self.stretches:
            names[key := writer.key] = writer
            records[key] += stretch
        return {name if device < 0 else name._replace(device=device): records[key] for key, name in names.items()}
