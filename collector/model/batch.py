"""Records as readers give them and questions take them."""

import marshal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, groupby, starmap
from operator import itemgetter
from typing import Any, NamedTuple, cast

from msgspec import Raw

from collector.model.cores import Writer, writer_of
from collector.model.messages import decode_records
from collector.model.packed import Item, Packed, unpack
from collector.model.passages import Items, Led, Passage, in_passages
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
    def decode(cls, origin: Origin, records: Raw, skip: int = 0) -> "Batch":
        """From a message's list, but for its first `skip` records. It raises what `decode_records` does."""
        led = None if skip else in_passages(Items.of(records))
        return cls.of(origin, led) if led else cls(origin, decode_records(records)[skip:])

    @classmethod
    def unpack(cls, origin: Origin, items: Sequence[Item]) -> "Batch":
        """From what a decoder yields."""
        led: list[Led] = []
        for is_packed, group in groupby(items, lambda item: type(item) is Packed):
            alike = list(group)
            found = _packed_in_passages(cast("list[Packed]", alike)) if is_packed else None
            led += found or [(unpack(alike), None)]
        return cls.of(origin, led)

    @classmethod
    def of(cls, origin: Origin, led: list[Led]) -> "Batch":
        batch = cls(origin, list(chain.from_iterable(records for records, _ in led)))
        if any(passage for _, passage in led):
            for records, passage in led:
                *before, last = _stretches(records)
                batch._parts += [*starmap(Part, before), Part(*last, passage)]
        return batch

    def dumps(self) -> bytes:
        """For `loads` in this process."""
        led = [(it.records, it.passage and it.passage.as_tuple()) for it in self._parts] or [(self._records, None)]
        return marshal.dumps(cast(Any, (self.origin, led)))

    @classmethod
    def loads(cls, dumped: bytes) -> "Batch":
        origin, led = marshal.loads(dumped)
        return cls.of(origin, [(records, passage and Passage.of_tuple(passage)) for records, passage in led])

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
                self._records += records + passage.records if passage else records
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

    @cached_property
    def size(self) -> int:
        return len(self._records) + sum(passage.packed.count for passage in self.passages)

    @cached_property
    def kinds(self) -> set[Kind]:
        return set(self.counts)

    @cached_property
    def counts(self) -> Counter[Kind]:
        counts = Counter(map(itemgetter("kind"), self._records))
        for passage in self.passages:
            passage.packed.count_into(counts)
        return counts

    @property
    def has_bytes(self) -> bool:
        """Whether any tensor has its own."""
        return any(it.packed.pieces for it in self.passages) or any("data" in it for it in self._records)

    @property
    def launches(self) -> set[int]:
        in_passages = {it.launch for it in self.passages if it.launch is not None}
        return in_passages | {it["launch"] for it in self._records if "launch" in it}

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
        return _stretches(self.records)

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


def _stretches(records: list[Record]) -> list[tuple[Writer, list[Record]]]:
    # Most batches are all of cores, or all of the host, and `writer_of` would be their greatest cost.
    with suppress(KeyError):
        of_cores = [list(stretch) for _, stretch in groupby(records, itemgetter("core_id", "core_type"))]
        return [(writer_of(stretch[0]), stretch) for stretch in of_cores]
    if not [record for record in records if "core_id" in record or "block_idx" in record]:
        return [(writer_of(records[0]), records)]
    return [(writer, list(stretch)) for writer, stretch in groupby(records, writer_of)]


def _packed_in_passages(packed: list[Packed]) -> list[Led] | None:
    records = Items(b"".join([it.records for it in packed]), sum(it.count for it in packed))
    return in_passages(records, Items(b"".join([it.pieces for it in packed]), sum(it.tensors for it in packed)))
