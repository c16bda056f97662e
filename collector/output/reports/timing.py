"""The readable form of each job's stages."""

from collector.analysis.job_timing import JobsTiming, JobTiming
from collector.analysis.timing import CoreTime, Stage, stands_out
from collector.model.cores import name_and_count
from collector.output.reports.parts import Report, each_job, table_lines, warnings, warnings_of_ranks

_MOST_OUTLIERS = 5


def report(result: JobsTiming) -> Report:
    runs = {it["run"]: it for it in result["runs"]}

    def of_job(job: JobTiming) -> Report:
        yield from _stages(job["stages"], job["passed_over"])
        own = {runs[run]["rank"] or 0: runs[run]["warnings"] for run in job["runs"]}
        yield from warnings_of_ranks(own) if len(own) > 1 else warnings(*own.values())

    return each_job(result["jobs"], of_job)


def _stages(stages: list[Stage], passed_over: list[str]) -> Report:
    if stages:
        times = ["p50", "p99", "max"]
        head = ["stage", "count", "cycles p50", *times[1:], *(["us p50", *times[1:]] if "us" in stages[0] else [])]
        slowest = ["slowest rank"] * ("ranks" in stages[0]) + ["slowest core"]
        yield from table_lines([*head, "max on", *slowest], map(_row, stages), right=range(1, len(head)))
    else:
        yield "No launch has two timestamps on one core, so there is nothing to time."
    if any("ratio" in stage["slowest"] for stage in stages):
        yield ""
        if not any(stage["outliers"] or _slow_ranks(stage) for stage in stages):
            yield "No core stands out."
    for stage in stages:
        for what, outliers in (("rank", _slow_ranks(stage)), ("core", stage["outliers"])):
            if names := name_and_count(list(map(_core, outliers)), _MOST_OUTLIERS):
                yield f"{stage['title']} is slow on {names}, against the typical {what}'s mean.", "yellow"
    if passed_over:
        yield f"Built-in stamps are passed over: {', '.join(passed_over)}. To time them too, give --built-in."


def _slow_ranks(stage: Stage) -> list[CoreTime]:
    return list(filter(stands_out, stage.get("ranks", [])))


def _row(stage: Stage) -> list[object]:
    cycles, about = stage["cycles"], "" if stage["exact"] else "~"
    us = [f"{value:.2f}" for value in stage.get("us", {}).values()]
    cells = [f"{about}{cycles['p50']}", f"{about}{cycles['p99']}", cycles["max"], *us]
    return [
        stage["title"],
        stage["count"],
        *cells,
        stage["max_on"],
        *map(_core, stage.get("ranks", [])[:1]),
        _core(stage["slowest"]),
    ]


def _core(time: CoreTime) -> str:
    return f"{time['core']} ({time['ratio']:.1f}x)" if "ratio" in time else time["core"]
