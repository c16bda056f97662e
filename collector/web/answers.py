"""The questions behind the maps and the findings: `where`, `timing`, and how much each core wrote."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from collector.analysis.job_timing import JobsTiming, timing_of_jobs
from collector.analysis.job_where import JobsResult, where_of_jobs
from collector.analysis.nonfinite import finding_in
from collector.analysis.question import EachRun
from collector.analysis.timing import Timing
from collector.analysis.where import Where
from collector.model.batch import Batch
from collector.model.cores import Writer, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import is_readers_own
from collector.web.query import run_id

T = TypeVar("T")

_RENEW_EVERY_S = 0.5
_RENEW_SHARE = 0.015  # of the server's time, at most


@dataclass(slots=True)
class Core:
    #: With its latest name, and no device.
    writer: Writer
    #: Of `records`, `asserts`, `losses`, `doubtful` records, and `nonfinite` tensors that are findings. Of the losses,
    #: `doubts` are those that may be another run's.
    counts: Counter[str] = field(default_factory=Counter)
    last_us: int = 0
    #: Every name that it has written under.
    names: set[Writer] = field(default_factory=set)


class Answers:
    """Takes the records of any runs."""

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        self._labels, self._chosen = labels, chosen
        self._where = EachRun(lambda: Where(labels, chosen))
        self._timing = EachRun(lambda: Timing(labels, chosen))
        #: By `run_id`.
        self.cores: defaultdict[str, dict[Writer, Core]] = defaultdict(dict)
        self.loss_reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._batches = 0
        self._results: dict[object, tuple[int, float, Any]] = {}

    def add(self, batch: Batch) -> None:
        self._batches += 1
        self._where.add(batch)
        self._timing.add(batch)
        self._count(self._chosen.narrow(batch))

    def note_time(self, run: str, writer: Writer, time_us: int) -> None:
        if run in self._where.runs:
            self._where.runs[run].note_time(writer, time_us)

    def where(self, runs: Collection[str], *, at_once: bool) -> JobsResult:
        """Occurrences are left to the view of the tensor, since numbering them takes a database of all dumps."""
        return self._renewed(
            ("where", *runs),
            lambda: where_of_jobs(self._where.only(runs), self._labels, self._chosen),
            at_once,
        )

    def timing(self, runs: Collection[str], *, built_in: bool = False, at_once: bool) -> JobsTiming:
        return self._renewed((built_in, *runs), lambda: timing_of_jobs(self._timing.only(runs), built_in), at_once)

    def _renewed(self, key: object, work_out: Callable[[], T], at_once: bool) -> T:
        """Browsers share a result. While records pour in, it may be a little old, unless it is wanted `at_once`."""
        batches, renew_at, result = self._results.get(key, (-1, 0.0, None))
        if batches != self._batches and (at_once or time.monotonic() >= renew_at):
            began, result = time.thread_time(), work_out()
            pause = max(_RENEW_EVERY_S, (time.thread_time() - began) / _RENEW_SHARE)
            self._results[key] = self._batches, time.monotonic() + pause, result
        return cast(T, result)

    def _count(self, batch: Batch) -> None:
        cores = self.cores[run := run_id(batch.origin)]
        for writer, records, passage in batch.parts_by_writer:
            writer = writer._replace(device=-1) if writer.device >= 0 else writer
            core = cores.get(writer.key) or cores.setdefault(writer.key, Core(writer))
            core.writer, core.last_us = writer, records[-1].get("poll_us", batch.origin.get("time_us", 0))
            core.counts["records"] += len(records) + (passage.packed.count if passage else 0)
        for writer, _ in batch.outline.stretches:
            cores[writer.key].names.add(writer)
        for record in batch.doubtful:
            cores[writer_of(record).key].counts["doubtful"] += 1
        for record in batch.nonfinite:
            cores[writer_of(record).key].counts["nonfinite"] += bool(finding_in(record, self._labels))
        for record in batch.of_kind("assert", "loss"):
            if record["kind"] == "loss":
                is_doubt = is_readers_own(batch.origin)
                cores[writer_of(record).key].counts.update(losses=1, doubts=int(is_doubt))
                self.loss_reasons[run][record["reason"]] += 1
            elif "doubtful" not in record:
                cores[writer_of(record).key].counts["asserts"] += 1
