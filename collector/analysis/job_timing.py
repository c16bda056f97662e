"""`timing` for whole jobs: each stage over all ranks, with the slow ranks and cores."""

from collections import defaultdict

from typing_extensions import TypedDict

from collector.analysis.histogram import Histogram
from collector.analysis.question import EachRun
from collector.analysis.timing import Stage, StageTimes, Timing, TimingResult, slowest_first, stands_out
from collector.model.jobs import Job


class JobTiming(TypedDict):
    job: str
    runs: list[str]
    #: With several ranks, a core is named as in `rank 13 aiv 5`.
    stages: list[Stage]
    passed_over: list[str]


class RunTiming(TimingResult):
    run: str
    rank: int | None


class JobsTiming(TypedDict):
    jobs: list[JobTiming]
    runs: list[RunTiming]


def timing_of_jobs(each: EachRun[Timing], built_in: bool) -> JobsTiming:
    results: dict[str, TimingResult] = each.result(built_in=built_in)
    return {
        "jobs": [
            {
                "job": job.name,
                "runs": (runs := list(job.runs)),
                "stages": _stages(job, each, built_in) if len(runs) > 1 else results[runs[0]]["stages"],
                "passed_over": list(dict.fromkeys(name for run in runs for name in results[run]["passed_over"])),
            }
            for job in each.jobs()
        ],
        "runs": [{"run": run, "rank": each.origins[run].get("rank"), **it} for run, it in results.items()],
    }


def _stages(job: Job, each: EachRun[Timing], built_in: bool) -> list[Stage]:
    by_stage: defaultdict[tuple[int, int], dict[str, StageTimes]] = defaultdict(dict)
    for run, origin in job.runs.items():
        for key, times in each.runs[run].stages(built_in).items():
            by_stage[key][f"rank {origin['rank']}"] = times
    return [_stage(each.runs[next(iter(job.runs))], key, ranks) for key, ranks in by_stage.items()]


def _stage(timing: Timing, key: tuple[int, int], of_rank: dict[str, StageTimes]) -> Stage:
    histogram = Histogram()
    for times in of_rank.values():
        histogram.merge(times.histogram)
    longest = max(of_rank, key=lambda rank: of_rank[rank].histogram.max)
    cores = slowest_first(
        (f"{rank} {core}", kind, mean) for rank, it in of_rank.items() for core, kind, mean in it.means()
    )
    ranks = slowest_first(
        (rank, "", sum(share["total_cycles"] for share in it.shares.values()) / it.histogram.count)
        for rank, it in of_rank.items()
    )
    stage = timing.describe(*key, histogram, f"{longest} {of_rank[longest].max_on}", cores)
    # A slow rank's cores are all slow, so of those only the ones that stand out within it are named.
    slow = {it["core"] for it in ranks if stands_out(it)}
    usual = {
        f"{rank} {it['core']}" for rank in slow for it in slowest_first(of_rank[rank].means()) if not stands_out(it)
    }
    stage["outliers"], stage["ranks"] = [it for it in stage["outliers"] if it["core"] not in usual], ranks
    return stage
