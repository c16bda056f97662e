"""What is known of one run on one device. Every record counts here, however few of them a page shows."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, cast

from collector.analysis.question import Question
from collector.analysis.timing import Timing
from collector.analysis.trace import Trace
from collector.analysis.where import Where
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Origin, Record, is_nonfinite
from collector.web.log import Log
from collector.web.query import Chosen, Query
from collector.web.shelf import Shelf
from collector.web.tensors import Tensors

_MOST_CORES = 512
_ANSWER_EVERY_S = 1.0
_ANSWER_SHARE = 0.05  # of the server's time, at most


@dataclass(slots=True)
class CoreCounts:
    writer: Writer
    #: Of `records`, `asserts`, `losses`, and `nonfinite` tensors.
    counts: Counter[str]
    last_us: int = 0
    #: When we read its latest record, by our own monotonic clock.
    read_at: float = 0


def run_id(origin: Origin) -> str:
    return f"{run_of(origin)}@{origin['device']}" if "device" in origin else run_of(origin)


class Run:
    def __init__(self, origin: Origin, labels: Labels, chosen: Filter) -> None:
        self.id, self.origin, self._chosen = run_id(origin), origin, chosen
        self.log, self.tensors, self.intervals = Log(labels), Tensors(labels), Shelf[bytes]()
        self.trace = Trace(labels, lambda packed: self.intervals.put(self.counts["records"], packed, len(packed)))
        self.timing = Timing(labels, trace=self.trace)
        self._questions: dict[str, Question] = {"where": Where(labels), "timing": self.timing}
        self.cores: dict[Writer, CoreCounts] = {}
        #: As for a core; and of records that are `unmapped`, and `doubts`, the losses that may be another run's.
        self.counts: Counter[str] = Counter()
        self.loss_reasons: Counter[str] = Counter()
        #: Whether the run began before the history that we read.
        self.partial = False
        self.last_us = origin["time_us"]
        self.rate = 0.0
        self._counted = 0
        self._answers: dict[str, Any] = {}
        self._answered, self._answer_at = -1, 0.0

    def add(self, batch: Batch, now: float) -> None:
        if "device" in batch.origin:  # the heading names it, so the cores need not
            batch = Batch(cast(Origin, {key: it for key, it in batch.origin.items() if key != "device"}), batch.records)
        self.last_us = max(self.last_us, batch.origin["time_us"])
        if not self.counts["records"] and "seq" in batch.origin:
            self.partial |= any(record.get("n", 0) > 0 for record in batch.records[:1])
        if self._chosen.narrows_runs:
            batch = Batch(batch.origin, self._chosen.select(*batch))
        self.counts["records"] += len(batch.records)
        if unmapped := {writer.key for writer, its in batch.by_writer.items() if not self._count(writer, its, now)}:
            batch = Batch(batch.origin, [record for record in batch.records if writer_of(record).key not in unmapped])
        for question in self._questions.values():
            question.add(batch)
        if batch.kinds != {"printf"}:
            batch = Batch(batch.origin, [it for it in batch.records if it["kind"] == "printf" or self._note(it, batch)])
        self.log.add(batch, now)

    def tick(self, now: float, elapsed: float, *, live: bool) -> None:
        self.log.flush(now)
        self.rate = (self.counts["records"] - self._counted) / elapsed if live else 0
        self._counted = self.counts["records"]

    def answers(self) -> dict[str, Any]:
        """Shared by all browsers, and about a second old at most unless they are slow to work out."""
        if self._answered != self.counts["records"] and (began := time.monotonic()) >= self._answer_at:
            self._answers = {name: question.result() for name, question in self._questions.items()}
            self._answered = self.counts["records"]
            self._answer_at = began + max(_ANSWER_EVERY_S, (time.monotonic() - began) / _ANSWER_SHARE)
        return self._answers

    def chosen(self, query: Query) -> Chosen:
        """A vector core goes by its earlier name too."""
        matches = query.filter().matches_writer
        writers = [core.writer for core in self.cores.values() if matches(core.writer)]
        earlier = {str(it._replace(core_type="aic")): it for it in writers if it.is_core and it.core_type == "aiv"}
        return earlier | {str(writer): writer for writer in writers}

    def _count(self, writer: Writer, records: list[Record], now: float) -> bool:
        """Returns whether there is room for the writer."""
        if not (core := self.cores.get(writer.key)):
            if len(self.cores) >= _MOST_CORES and not writer.is_nobody:
                self.counts["unmapped"] += len(records)
                return False
            core = self.cores[writer.key] = CoreCounts(writer, Counter())
            self.partial |= writer.is_core and records[0].get("n", 0) > 0
        core.writer, core.last_us, core.read_at = writer, self.last_us, now
        core.counts["records"] += len(records)
        return True

    def _note(self, record: Record, batch: Batch) -> bool:
        """Returns whether the record is one for the log."""
        if (kind := record["kind"]) in ("timestamp", "meta"):
            return False
        of_core = self.cores[writer_of(record).key].counts
        problem = "nonfinite" if is_nonfinite(record) else {"assert": "asserts", "loss": "losses"}.get(kind)
        if kind == "tensor":
            self.tensors.add(record, nonfinite=bool(problem), pin=bool(problem) and not of_core["nonfinite"])
        elif kind == "loss":
            self.counts["doubts"] += "seq" not in batch.origin
            self.loss_reasons[record["reason"]] += 1
        if problem:
            self.counts[problem] += 1
            of_core[problem] += 1
        return kind != "tensor" or bool(problem)
