"""The jobs that there are, from the stores' indexes, and those of them that a user names."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from collector.analysis.nonfinite import finding_in
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import counted, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.model.index import Index, key_in_index
from collector.model.jobs import jobs_of
from collector.model.labels import Labels
from collector.model.messages import RunSummary, encode
from collector.model.records import Origin
from collector.model.runs import name_ranks

#: What retention has left.
Stored = Literal["whole", "part", "nothing"]
LATEST = re.compile(r"(?:(?P<name>.*)/)?latest(?:~(?P<before>[0-9]{1,6}))?", re.DOTALL)


class ListedRun(NamedTuple):
    origin: Origin
    summary: RunSummary
    stored: Stored = "whole"


class JobSummary(TypedDict):
    job: str
    began_us: int
    last_us: int
    hosts: list[str]
    ranks: list[int]
    runs: list[str]
    records: int
    bytes: int
    asserts: int
    nan: int
    inf: int
    losses: int
    failed: bool
    stored: Stored
    #: What retention took, in words.
    removed: str | None


class ListedJob(NamedTuple):
    name: str
    runs: list[ListedRun]

    @property
    def began_us(self) -> int:
        return min(run.summary.first_us for run in self.runs)

    @property
    def stored(self) -> Stored:
        states = {run.stored for run in self.runs}
        return states.pop() if len(states) == 1 else "part"

    @property
    def removed(self) -> str | None:
        """Such as `ranks 0-7, and the start of rank 8`."""
        gone, cut = ([run for run in self.runs if run.stored == state] for state in ("nothing", "part"))
        sure, unsure = [run for run in cut if run.summary.first_seq], [run for run in cut if not run.summary.first_seq]
        parts = {"{}": gone, "the start of {}": sure, "perhaps the start of {}": unsure}
        return ", and ".join(words.format(name_runs(runs)) for words, runs in parts.items() if runs) or None

    def summary(self) -> JobSummary:
        counts = [run.summary for run in self.runs]
        return {
            "job": self.name,
            "began_us": self.began_us,
            "last_us": max(it.last_us for it in counts),
            "hosts": sorted({run.origin["host"] for run in self.runs if "host" in run.origin}),
            "ranks": [it.rank for it in counts if it.rank is not None],
            "runs": [run_of(run.origin) for run in self.runs],
            "records": sum(it.records for it in counts),
            "bytes": sum(it.bytes for it in counts),
            "asserts": sum(it.asserts for it in counts),
            "nan": sum(it.nan for it in counts),
            "inf": sum(it.inf for it in counts),
            "losses": sum(it.losses for it in counts),
            "failed": any(it.asserts or it.nan or it.losses for it in counts),
            "stored": self.stored,
            "removed": self.removed,
        }


def name_runs(runs: Sequence[ListedRun]) -> str:
    """Those of one job."""
    ranks = [run.summary.rank for run in runs if run.summary.rank is not None]
    return name_ranks(ranks) if ranks else "the run"


def jobs_in(indexes: Iterable[Index]) -> list[ListedJob]:
    """In the order in which their collection began. Some have nothing stored any more."""
    return _grouped(
        ListedRun(
            index.origin_of(run),
            run,
            "whole" if run.first_seq >= index.oldest else "part" if run.last_seq >= index.oldest else "nothing",
        )
        for index in indexes
        for run in index.runs
    )


class Listing:
    """The same for input that has no index: a question."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._runs: dict[str, ListedRun] = {}

    def add(self, batch: Batch) -> None:
        origin = batch.origin
        if (key := run_of(origin)) not in self._runs:
            self._runs[key] = ListedRun(origin, RunSummary("", origin["run"], origin.get("rank"), 1, 1, 0, 0))
        findings = filter(None, (finding_in(tensor, self._labels) for tensor in batch.nonfinite))
        self._runs[key].summary.count(batch.counts, findings, len(encode(batch.records)))
        self.note_time(key, origin.get("time_us", 0))

    def note_time(self, run: str, time_us: int) -> None:
        if listed := self._runs.get(run):
            listed.summary.first_us = min(listed.summary.first_us or time_us, time_us)
            listed.summary.last_us = max(listed.summary.last_us, time_us)

    def result(self) -> list[ListedJob]:
        return _grouped(self._runs.values())


def _grouped(runs: Iterable[ListedRun]) -> list[ListedJob]:
    by_key = {run_of(run.origin): run for run in runs}
    jobs = jobs_of(run.origin for run in by_key.values())
    return sorted((ListedJob(job.name, [by_key[key] for key in job.runs]) for job in jobs), key=lambda it: it.began_us)


class Choice:
    """The runs that some names stand for. No name at all stands for every run.

    A name is a pattern for whole parts of a run's path, which may begin with the host, collector and source; or a
    job's name; or it ends in `latest` or `latest~N`, and no run has such a path.
    """

    def __init__(self, names: Sequence[str], record_filter: Filter, jobs: Sequence[ListedJob]) -> None:
        self._filter, self._patterns = record_filter, Filter(runs=tuple(names))
        #: The job that each `latest` turned out to be.
        self.latest: dict[str, ListedJob] = {}
        for name in names:
            if (parts := LATEST.fullmatch(name)) and not self._matching(name, jobs):
                self.latest[name] = self._latest(name, parts["name"], int(parts["before"] or 0), jobs)
        whole = [*self.latest.values(), *(job for job in jobs if job.name in names)]
        self._of_jobs = {key_in_index(run.origin) for job in whole for run in job.runs}
        #: Each with only its chosen runs.
        self.jobs = list(jobs)
        if names or record_filter != EVERYTHING:
            narrowed = (ListedJob(job.name, [run for run in job.runs if self.holds(run.origin)]) for job in jobs)
            self.jobs = [job for job in narrowed if job.runs]

    def holds(self, origin: Origin) -> bool:
        is_of_job = "run" not in origin or key_in_index(origin) in self._of_jobs
        return (is_of_job or self._patterns.matches_origin({"run": run_of(origin)})) and self._filter.matches_origin(
            origin
        )

    def _matching(self, name: str | None, jobs: Sequence[ListedJob]) -> list[ListedJob]:
        """Ranks are left out of account, or `latest` would be another job for a rank that the latest lacks."""
        named, narrowed = Filter.parse(run=[name] if name else []), Filter(self._filter.hosts, self._filter.runs)
        return [
            job
            for job in jobs
            if any(named.matches_origin({"run": run_of(it)}) and narrowed.matches_origin(it) for it, *_ in job.runs)
        ]

    def _latest(self, asked: str, name: str | None, before: int, jobs: Sequence[ListedJob]) -> ListedJob:
        if before >= len(found := self._matching(name, jobs)):
            have = counted(len(found), "job") + (f" named {name}" if name else "")
            raise AscdumpError(f"there is no run:{asked} among {have}; 'ascdump runs' lists them")
        return found[-1 - before]
