"""Records as readers give them and questions take them."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from collector.model.cores import Writer, writer_of
from collector.model.records import Kind, Origin, Record


class _Fields(NamedTuple):
    origin: Origin
    records: list[Record]


class Batch(_Fields):
    """Some records of one run and device. A reader's own `loss` or `notice` has no `seq`, and may name no run.

    Its properties are worked out once, for every question that gets it.
    """

    @cached_property
    def kinds(self) -> set[Kind]:
        return set(map(itemgetter("kind"), self.records))

    @property
    def counts(self) -> Counter[Kind]:
        """A passage counts as the printfs that it holds."""
        if self.kinds == {"printf"}:
            return Counter({"printf": len(self.records) + sum(it["count"] - 1 for it in self.having("count"))})
        return Counter(map(itemgetter("kind"), self.records))

    def of_kind(self, *kinds: Kind) -> list[Record]:
        return [] if self.kinds.isdisjoint(kinds) else [record for record in self.records if record["kind"] in kinds]

    def having(self, field: str) -> list[Record]:
        return [record for record in self.records if field in record]

    @cached_property
    def doubtful(self) -> list[Record]:
        return self.having("doubtful")

    @cached_property
    def nonfinite(self) -> list[Record]:
        """The tensors with a NaN or an infinity, which are all that can be findings."""
        if "tensor" not in self.kinds:
            return []
        return [it for it in self.records if "stats" in it and (it["stats"]["nan"] or it["stats"]["inf"])]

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
        return self if len(records) == len(self.records) else Batch(self.origin, records)

    @cached_property
    def by_writer(self) -> dict[Writer, list[Record]]:
        """Each writer's records in order, under the name that it has last."""
        device, names, records = self.origin.get("device", -1), {}, defaultdict[Writer, list[Record]](list)
        for writer, stretch in self.stretches:
            names[key := writer.key] = writer
            records[key] += stretch
        return {name if device < 0 else name._replace(device=device): records[key] for key, name in names.items()}
