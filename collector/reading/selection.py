"""Puts a question to the part of a reader's records that the user chose, and says why if that is nothing."""

from collections import Counter, defaultdict

from collector.analysis.question import Consumer
from collector.common.errors import AscdumpError, NoOutput
from collector.model.batch import Batch
from collector.model.cores import Writer, counted, name_numbers, name_writers, run_of
from collector.model.filters import Filter
from collector.model.labels import in_both_bases
from collector.model.launches import LaunchesSeen, PrintedLaunches
from collector.model.records import Kind, is_readers_own, is_told
from collector.model.runs import name_ranks, origin_of
from collector.reading.reader import Reader

_MOST_DESCS_LISTED, _MOST_RUNS_LISTED = 12, 3


class Selection:
    def __init__(self, reader: Reader, record_filter: Filter) -> None:
        self.reader, self.filter = reader, record_filter
        self._census = _Census()
        self._matched: set[Kind] = set()
        #: Every run that was read, and whether it is among the chosen.
        self._runs: dict[str, bool] = {}
        self._doubt: str | None = None
        self._has_bytes, self._launches = False, LaunchesSeen(record_filter.launches)

    def feed(self, *questions: Consumer, launches: bool = True) -> None:
        """Gives them whole runs, since launches and occurrences are told by records that the filter leaves out."""
        self.reader.numbers_launches = launches or bool(self.filter.launches or self.filter.launch_pattern)
        printed = PrintedLaunches(self.filter.launch_pattern)
        for batch in self.reader.by_run():
            if (run := run_of(batch.origin)) not in self._runs:
                self._runs[run] = self.filter.matches_origin(batch.origin)
            if self._runs[run]:
                printed.number(batch)
                self._launches.add(batch)
                self._census.add(batch)
                self._matched |= (chosen := self.filter.narrow(batch)).kinds
                self._has_bytes = self._has_bytes or chosen.has_bytes
                for question in questions:
                    question.add(batch)
                if is_readers_own(batch.origin):
                    self._doubt = self._doubt or next((it.get("text") for it in batch.of_kind("loss")), None)

    def matched(self, kind: Kind | None = None) -> bool:
        return kind in self._matched if kind else bool(self._matched - {"loss", "notice"})

    def require_run(self) -> None:
        """After `feed`."""
        if not any(self._runs.values()):
            raise no_run(self.reader, [*self.reader.passed_over, *self._runs], self.filter)

    def require_bytes(self) -> None:
        """After `feed`. Bytes that were lost are a `loss`, which the question reports."""
        if self.matched("tensor") and not (self._has_bytes or self.matched("loss")):
            raise AscdumpError(f"{self.reader.name} has no tensor's bytes; save jsonl with --data hex, or use a pack")

    def require_match(self, kind: Kind | None = None, why_none: str = "") -> None:
        """After `feed`: an answer about nothing is no answer, so say what there was instead."""
        if kind == "tensor":
            self.require_bytes()
        if self.matched(kind):
            return
        self.require_run()
        is_all = all(self._runs.values()) and not self.reader.passed_over
        holds = f"{self.reader.name if is_all else 'the chosen run'} holds {self._census}"
        if self._doubt:
            holds += f", and may be incomplete, as {self._doubt}"
        if kind and not self._census.kinds[kind]:
            raise NoOutput(f"there is no {kind}: {holds}; {why_none or 'check that the kernel dumps one'}")
        raise NoOutput(f"no {kind or 'record'} matches: {holds}; {self._launches.advice() or 'widen the filters'}")


def no_run(reader: Reader, others: list[str], chosen: Filter) -> NoOutput:
    """Why none of the runs that were asked for came. `others` are those that there were."""
    if unread := reader.holes.unread():
        remedy = "check the name and that its daemon runs, or read the dump files"
        return NoOutput(f"no run was found, and {unread[0].get('text', 'records were lost')}; {remedy}")
    if not others:
        return NoOutput(f"{reader.name} holds no records; {reader.why_empty}")
    ranks = {origin["rank"] for run in others if "rank" in (origin := origin_of(run.partition("#")[0]))}
    if chosen.ranks and not any(rank in wanted for rank in ranks for wanted in chosen.ranks):
        if ranks:
            return NoOutput(f"no run matches: {reader.name} holds {name_ranks(ranks)}; choose one of those")
        remedy = "leave out --rank, or give the folder that holds those named rank-N"
        return NoOutput(f"no run matches: no run in {reader.name} has a rank; {remedy}")
    runs = counted(len(others), "run") + (", such as" if len(others) > _MOST_RUNS_LISTED else ":")
    latest = ", ".join(others[-_MOST_RUNS_LISTED:])
    return NoOutput(f"no run matches: {reader.name} holds {runs} {latest}; check the name and --host")


class _Census:
    """What the input holds, in a few words."""

    def __init__(self) -> None:
        self.kinds: Counter[Kind] = Counter()
        self._cores: set[Writer] = set()
        self._descs: defaultdict[Kind, set[int]] = defaultdict(set)

    def add(self, batch: Batch) -> None:
        self._cores.update(writer for writer in batch.outline.by_writer if not writer.is_nobody)
        self.kinds.update(batch.counts)
        for kind in batch.kinds & {"tensor", "timestamp"}:
            descs = self._descs[kind] | {it["desc"] for it in batch.outline.of_kind(kind) if is_told(it, "desc")}
            for passage in batch.passages:
                descs.update([it["desc"] for it, _ in passage.forms] if kind == "tensor" else passage.descs)
            self._descs[kind] = set(sorted(descs)[: _MOST_DESCS_LISTED + 1])

    def __str__(self) -> str:
        kinds = ", ".join(f"{count} {kind}{self._name_descs(kind)}" for kind, count in self.kinds.most_common())
        return f"{kinds} records" + (f" on {name_writers(self._cores)}" if self._cores else "")

    def _name_descs(self, kind: Kind) -> str:
        if not (descs := sorted(self._descs[kind])):
            return ""
        names = ", ".join(map(in_both_bases, descs)) if kind == "timestamp" else name_numbers(descs)
        return f" (desc {names}{', ...' * (len(descs) > _MOST_DESCS_LISTED)})"
