"""A run's tensors: totals for each desc, the latest dumps' statistics, and as many of their bytes as there is room for.

Each core's first dump with a NaN or an infinity is the last to be forgotten.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from collector.model.cores import writer_of
from collector.model.labels import Labels
from collector.model.records import Record, is_told
from collector.web.query import Chosen
from collector.web.shelf import Shelf

_MOST_DESCS = 500
_MOST_POINTS = 2000
_RECORD_BYTES = 1100


@dataclass
class _Totals:
    dtype: str
    shape: list[int]
    title: str
    dumps: Counter[str] = field(default_factory=Counter)
    nonfinite: Counter[str] = field(default_factory=Counter)


class Tensors:
    def __init__(self, labels: Labels) -> None:
        self.records: Shelf[Record] = Shelf()
        self.data: Shelf[bytes] = Shelf()
        self.count = 0
        self._labels = labels
        self._descs: dict[int, _Totals] = {}
        self._unlisted = 0

    def add(self, record: Record, *, nonfinite: bool, pin: bool) -> None:
        """Takes the bytes out of the record."""
        self.count += 1
        data, totals = record.pop("data", None), self._descs.get(record["desc"])
        if not totals:
            if len(self._descs) >= _MOST_DESCS:
                self._unlisted += 1
                return
            desc, shape = record["desc"], record.get("logical_shape") or record.get("shape", [record["count"]])
            names = ", ".join(filter(None, [record.get("operand"), self._labels.name(desc, "tensor")]))
            title = (
                (f"{names} (desc {desc})" if names else f"desc {desc}")
                if is_told(record, "desc")
                else names or "no desc"
            )
            totals = self._descs[desc] = _Totals(record["dtype"], shape, title)
        totals.dumps[str(writer_of(record))] += 1
        if nonfinite:
            totals.nonfinite[str(writer_of(record))] += 1
        self.records.put(self.count, record, _RECORD_BYTES, pin=pin)
        if data is not None:
            self.data.put(self.count, data, len(data), pin=pin)

    def find(self, number: int) -> Record | None:
        """With its bytes, if they are still kept."""
        record, data = self.records.get(number), self.data.get(number)
        return record if record is None or data is None else record | {"data": data}

    def panel(self, cores: Chosen, desc: int | None) -> dict[str, object]:
        """The descs, and the dumps of one: the chosen, or else the first with a NaN or an infinity, or the first."""

        def total(counts: Counter[str]) -> int:
            return sum(count for core, count in counts.items() if core in cores)

        descs = {
            desc: {
                "title": it.title,
                "dtype": it.dtype,
                "shape": it.shape,
                "dumps": count,
                "nonfinite": total(it.nonfinite),
            }
            for desc, it in sorted(self._descs.items())
            if (count := total(it.dumps))
        }
        desc = desc if desc in descs else min(descs, key=lambda it: not descs[it]["nonfinite"], default=None)
        kept = (it for it in self.records.newest_first() if it[1]["desc"] == desc and str(writer_of(it[1])) in cores)
        dumps = sorted(islice(kept, _MOST_POINTS))
        return {
            "descs": [{"desc": it, **descs[it]} for it in descs],
            "unlisted": self._unlisted,
            "desc": desc,
            "with_padding": desc is not None and bool(self._labels.tensor(desc).layout),
            "partial": len(dumps) == _MOST_POINTS or self.records.dropped > 0,
            "dumps": [
                {
                    "number": number,
                    "core": writer_of(record).name,
                    "block": record.get("block_idx"),
                    **record.get("stats", {}),
                }
                for number, record in dumps
            ],
        }
