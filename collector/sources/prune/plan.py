"""Which jobs go. A job goes or stays with all its ranks, since a rank's fault shows only beside the others."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from collector.model.jobs import jobs_of
from collector.model.records import Origin
from collector.model.runs import origin_of
from collector.settings.config import Prune
from collector.sources.prune.survey import RunFiles
from collector.sources.prune.writers import StillWriting

Hold = Literal["running", "unknown", "uncollected", "unpublished", "failed"]


@dataclass
class JobFiles:
    name: str
    runs: list[RunFiles]
    #: What spares it, if it is due to go, and that in words.
    hold: Hold | None = None
    why: str = ""

    @property
    def size(self) -> int:
        return sum(run.size for run in self.runs)

    @property
    def written_at(self) -> float:
        return max(run.written_at for run in self.runs)


def jobs_in(runs: Iterable[RunFiles]) -> list[JobFiles]:
    """The oldest first."""
    by_key: dict[str, RunFiles] = {}
    origins: list[Origin] = []
    for run in runs:
        origin = origin_of(str(run.root / run.path))
        origin["time_us"] = int(run.written_at * 1e6)
        origins.append(origin)
        by_key[origin["run"]] = run
    jobs = (JobFiles(job.name, [by_key[it["run"]] for it in job.runs.values()]) for job in jobs_of(origins))
    return sorted(jobs, key=lambda job: job.written_at)


def due(
    jobs: list[JobFiles], policy: Prune, writer_of: Callable[[RunFiles], StillWriting | None], now: float
) -> Iterator[JobFiles]:
    """Those past the age, and the oldest while the total is past the size. One that is held frees nothing."""
    total = sum(job.size for job in jobs)
    for job in jobs:
        is_old = policy.max_age is not None and now - job.written_at > policy.max_age
        if is_old or (policy.max_size is not None and total > policy.max_size):
            job.hold, job.why = _hold(job, policy, writer_of, now)
            total -= 0 if job.hold else job.size
            yield job


def _hold(
    job: JobFiles, policy: Prune, writer_of: Callable[[RunFiles], StillWriting | None], now: float
) -> tuple[Hold | None, str]:
    age_s, writers = now - job.written_at, sorted(filter(None, map(writer_of, job.runs)), reverse=True)
    if writers and writers[0].is_certain:
        return "running", writers[0].why
    if not all(run.is_collected for run in job.runs):
        return "uncollected", "the daemon has not read all of it"
    if not all(run.is_published for run in job.runs):
        return "unpublished", "the broker has not taken all of it"
    if policy.keep_failed is not None and age_s <= policy.keep_failed and any(run.has_failed for run in job.runs):
        until = time.strftime("%Y-%m-%d", time.localtime(job.written_at + min(policy.keep_failed, 10**10)))
        return "failed", f"it failed, and is kept until {until}"
    if writers and (policy.assume_ended is None or age_s < policy.assume_ended):
        return "unknown", writers[0].why
    return None, ""
