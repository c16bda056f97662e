"""What is known of one run on one device. Every record counts here, however few of them a page shows."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from collector.analysis.timing import TimingResult
from collector.analysis.where import Where, WhereResult
from collector.model.labels import Labels
from collector.model.records import BLOCK_HEAD, CoreType, Origin, Record, is_nonfinite
from collector.web.log import Log
from collector.web.query import core_of
from collector.web.stages import Stages
from collector.web.tensors import Tensors

_MOST_CORES = 512
_ANSWER_EVERY_S = 1.0
_ANSWER_SHARE = 0.05  # of the server's time, at most

#: Scalar cores go by their id alone, since the device may call one `aic` at first and `aiv` later.
_Key = int | tuple[str, int]


@dataclass(slots=True)
class CoreCounts:
    core_type: CoreType
    core_id: int
    records: int = 0
    losses: int = 0
    asserts: int = 0
    #: Tensors with a NaN or an infinity.
    nonfinite: int = 0
    last_us: int = 0
    #: When we read its latest record, by our own monotonic clock.
    read_at: float = 0


class Answers(NamedTuple):
    where: WhereResult
    timing: TimingResult


def run_id(origin: Origin) -> str:
    name = "/".join(origin.get(key, "") for key in ("host", "collector", "source", "run"))  # type: ignore[misc]
    return f"{name}@{origin['device']}" if "device" in origin else name


class Run:
    def __init__(self, origin: Origin, labels: Labels) -> None:
        self.id, self.origin = run_id(origin), origin
        self.log, self.tensors, self.stages = Log(labels), Tensors(labels), Stages(labels)
        self.cores: dict[_Key, CoreCounts] = {}
        #: Of `records`, `asserts`, `nonfinite` and `losses`; of records that are `unmapped`; and of `doubts`, the
        #: losses that may be another run's.
        self.counts: Counter[str] = Counter()
        self.loss_reasons: Counter[str] = Counter()
        #: Whether the run began before the history that we read.
        self.partial = False
        self.last_us = origin["time_us"]
        self.rate = 0.0
        self._where = Where(labels)
        self._counted = 0
        self._answers = Answers(self._where.result(), self.stages.timing.result())
        self._answered, self._answer_at = 0, 0.0

    def add(self, records: list[Record], time_us: int, now: float) -> None:
        self.last_us = max(self.last_us, time_us)
        self.counts["records"] += len(records)
        lines: list[Record] = []
        timed: list[Record] = []
        by_core: defaultdict[_Key | None, list[Record]] = defaultdict(list)
        for (core_type, core_id), same_core in groupby(records, core_of):
            stretch = list(same_core)
            key = None if core_id is None else core_id if core_type in ("aiv", "aic") else (core_type or "", core_id)
            if core := self._core(key, stretch[0]):
                core.records += len(stretch)
                core.last_us, core.read_at = time_us, now
            elif key is not None:
                self.counts["unmapped"] += len(stretch)
                continue
            for record in stretch:
                if (kind := record["kind"]) == "printf":
                    lines.append(record)
                elif kind in ("timestamp", "meta"):
                    timed.append(record)
                elif kind != "tensor":
                    timed.append(record)
                    lines.append(record)
                    self._count_problem(record, core)
                elif self._add_tensor(record, core):
                    lines.append(record)
            by_core[key] += stretch
        for of_core in by_core.values():
            for record in telling(of_core):
                self._where.add(record | {"time_us": time_us})
        self.log.add(lines, time_us, now)
        self.stages.add(timed)

    def tick(self, now: float, elapsed: float, *, live: bool) -> None:
        self.log.flush(now)
        self.rate = (self.counts["records"] - self._counted) / elapsed if live else 0
        self._counted = self.counts["records"]

    def answers(self) -> Answers:
        """Shared by all browsers, and about a second old at most unless they are slow to work out."""
        if self._answered != self.counts["records"] and (began := time.monotonic()) >= self._answer_at:
            self._answers = Answers(self._where.result(), self.stages.timing.result())
            self._answered = self.counts["records"]
            self._answer_at = began + max(_ANSWER_EVERY_S, (time.monotonic() - began) / _ANSWER_SHARE)
        return self._answers

    def _core(self, key: _Key | None, record: Record) -> CoreCounts | None:
        if key is None or "core_type" not in record:
            return None
        if core := self.cores.get(key):
            core.core_type = record["core_type"]
        elif len(self.cores) < _MOST_CORES:
            core = self.cores[key] = CoreCounts(record["core_type"], record["core_id"])
            self.partial |= record.get("n", 0) > 0
        return core

    def _add_tensor(self, record: Record, core: CoreCounts | None) -> bool:
        """Returns whether it holds a NaN or an infinity."""
        nonfinite = is_nonfinite(record)
        self.tensors.add(record, nonfinite=nonfinite, pin=nonfinite and not (core and core.nonfinite))
        if nonfinite:
            self.counts["nonfinite"] += 1
            if core:
                core.nonfinite += 1
        return nonfinite

    def _count_problem(self, record: Record, core: CoreCounts | None) -> None:
        if record["kind"] == "assert":
            self.counts["asserts"] += 1
            if core:
                core.asserts += 1
        elif record["kind"] == "loss":
            self.counts["losses"] += 1
            self.counts["doubts"] += "host" in record
            self.loss_reasons[record["reason"]] += 1
            if core:
                core.losses += 1


def telling(records: list[Record]) -> list[Record]:
    """Of one core's records, those that decide what `Where` answers. Feeding it the rest would triple our work.

    They are the problems, a first record and line of each block, and all from the end of the last line but one.
    """
    start, has_line = len(records) - 1, False
    while start and records[start]["kind"] in ("loss", "notice"):
        start -= 1
    for index in range(start, -1, -1):
        if records[index]["kind"] == "printf":
            start, text = index, records[index]["text"]
            if has_line and text.endswith("\n"):
                break
            has_line = has_line or bool(BLOCK_HEAD.sub("", text).strip())
    chosen, seen = [], set()
    for record in records[:start]:
        kind = record["kind"]
        sort = kind, record.get("core_type"), record.get("block_idx")
        if sort not in seen or kind in ("assert", "loss", "notice") or is_nonfinite(record):
            seen.add(sort)
            chosen.append(record)
    return chosen + records[start:]
