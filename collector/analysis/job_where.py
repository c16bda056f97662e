"""`where` for whole jobs: what went wrong first, how it spread, and which ranks are not where the others are."""

from collections.abc import Callable

from typing_extensions import TypedDict

from collector.analysis.culprit import First, Onset, Wave, describe, earliest_of_each_kind, spread
from collector.analysis.dumps import Dumps
from collector.analysis.question import EachRun
from collector.analysis.ranks import Fold, Rank, fold
from collector.analysis.where import Where, WhereResult
from collector.model.batch import Batch
from collector.model.cores import MOST_BLOCKS
from collector.model.filters import Filter
from collector.model.jobs import Job
from collector.model.labels import Labels


class JobResult(TypedDict):
    job: str
    runs: list[str]
    #: The first NaN, assert and Inf, of those that it has. The one to look at comes first.
    firsts: list[First]
    spread: list[Wave]
    #: Odd ones first. Empty for a run with no rank.
    ranks: list[Fold]
    #: Ranks below the highest that have no records, though most have.
    silent_ranks: list[int]


class RunResult(WhereResult):
    run: str
    rank: int | None


class JobsResult(TypedDict):
    #: Of the last job that has any trouble.
    first: First | None
    jobs: list[JobResult]
    runs: list[RunResult]


def onsets_in(job: Job, runs: EachRun[Where]) -> list[Onset]:
    return [
        onset._replace(run=run, rank=origin.get("rank"))
        for run, origin in job.runs.items()
        for onset in runs.runs[run].onsets()
    ]


def where_of_jobs(
    each: EachRun[Where], labels: Labels, chosen: Filter, occurrence_of: Callable[[Onset], int | None] = lambda _: None
) -> JobsResult:
    seen: dict[str, WhereResult] = each.result()

    def of_job(job: Job) -> JobResult:
        onsets = onsets_in(job, each)
        firsts = [describe(tied, labels, occurrence_of) for tied in earliest_of_each_kind(onsets)]
        ranks = [
            Rank(origin["rank"], run, seen[run], each.runs[run].written())
            for run, origin in job.runs.items()
            if "rank" in origin
        ]
        culprit = firsts[0]["rank"] if firsts and not firsts[0]["tied_ranks"] else None
        return {
            "job": job.name,
            "runs": list(job.runs),
            "firsts": firsts,
            "spread": spread(onsets, labels),
            "ranks": fold(ranks, culprit) if ranks else [],
            "silent_ranks": [] if chosen.ranks else _silent({rank.number for rank in ranks}),
        }

    jobs = list(map(of_job, each.jobs()))
    return {
        "first": next((job["firsts"][0] for job in reversed(jobs) if job["firsts"]), None),
        "jobs": jobs,
        "runs": [{"run": run, "rank": each.origins[run].get("rank"), **it} for run, it in seen.items()],
    }


def _silent(ranks: set[int]) -> list[int]:
    """One host of many has only some of the ranks, so none is missed below the lowest unless most are there."""
    if not ranks or max(ranks) > MOST_BLOCKS:
        return []
    start = 0 if 4 * min(ranks) <= len(ranks) else min(ranks)
    silent = [rank for rank in range(start, max(ranks)) if rank not in ranks]
    return silent if len(silent) < len(ranks) else []


class JobWhere(Dumps):
    """It keeps the tensors' places, to number an occurrence as `show` does."""

    keeps_tensors, folds_passages = False, True

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        super().__init__(labels, chosen)
        self.each = EachRun(lambda: Where(labels, chosen))

    def add(self, batch: Batch) -> None:
        self.each.add(batch)
        super().add(batch)

    def result(self) -> JobsResult:
        return where_of_jobs(self.each, self.labels, self.chosen, self._occurrence)

    def _occurrence(self, onset: Onset) -> int | None:
        """Counts of dumps are too low where the run's start is missing."""
        return None if onset.dumps is None else self.occurrence_of(onset.run, onset.writer, onset.record)
