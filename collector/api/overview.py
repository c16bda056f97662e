"""What a run holds, on one screen."""

from collections import Counter, defaultdict
from itertools import islice

from collector.analysis.check import Check
from collector.analysis.dumps import form_of
from collector.model.batch import Batch
from collector.model.cores import Writer, counted, name_numbered, name_some, name_writers, run_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Origin
from collector.model.runs import name_ranks
from collector.output.reports.check import describe
from collector.output.reports.parts import Report, shortened, table_lines, warnings

_MOST_TENSORS, _MOST_FORMS, _MOST_FAULTS = 20, 2, 6


class Overview:
    def __init__(self, labels: Labels, chosen: Filter) -> None:
        self._labels, self._chosen, self._check = labels, chosen, Check(labels, chosen)
        self._origins: dict[str, Origin] = {}
        self._kinds: Counter[str] = Counter()
        self._cores: set[Writer] = set()
        self._launches: set[int] = set()
        self._forms = defaultdict[str, Counter[str]](Counter)

    def add(self, batch: Batch) -> None:
        self._check.add(batch)
        if (batch := self._chosen.narrow(batch)).records:
            self._origins.setdefault(run_of(batch.origin), batch.origin)
        self._kinds.update(batch.counts)
        self._cores.update(writer for writer in batch.by_writer if not writer.is_nobody)
        self._launches.update(batch.launches)
        for tensor in batch.of_kind("tensor"):
            self._forms[self._labels.describe(tensor["desc"], "tensor", tensor)][form_of(tensor)] += 1

    def report(self, name: str, notes: list[str]) -> Report:
        kinds = ", ".join(f"{count} {kind}" for kind, count in self._kinds.most_common())
        yield f"{name}: {kinds or 'no'} records", "cyan"
        yield from notes
        ranks = [origin["rank"] for origin in self._origins.values() if "rank" in origin]
        extent = [
            counted(len(self._origins), "run"),
            ranks and name_ranks(ranks),
            self._launches and name_numbered("launch", sorted(self._launches)),
            name_writers(self._cores),
        ]
        if self._origins:
            yield "; ".join(shortened(str(part)) for part in extent if part)
        result = self._check.result()
        for fault in islice((fault for job in result["jobs"] for fault in job["faults"]), _MOST_FAULTS):
            more = f", and {fault['count'] - 1} more" if fault["count"] > 1 else ""
            yield shortened(describe(fault["examples"][0], fault)) + more, "red"
        yield from warnings(result["warnings"])
        if self._forms:
            yield ""
            yield from table_lines(["tensor", "dumps", "form"], map(self._row, islice(self._forms, _MOST_TENSORS)), [1])
        if len(self._forms) > _MOST_TENSORS:
            yield f"and {len(self._forms) - _MOST_TENSORS} more"

    def _row(self, tensor: str) -> tuple[str, int, str]:
        forms = self._forms[tensor]
        return tensor, forms.total(), name_some([form for form, _ in forms.most_common()], _MOST_FORMS)
