"""The readable form of a run's stages."""

from collector.analysis.timing import CoreTime, Stage, TimingResult
from collector.output.reports.parts import Report, table_lines, warnings

_MOST_OUTLIERS = 5


def report(result: TimingResult) -> Report:
    stages = result["stages"]
    if stages:
        times = ["p50", "p99", "max"]
        head = ["stage", "count", "cycles p50", *times[1:], *(["us p50", *times[1:]] if "us" in stages[0] else [])]
        yield from table_lines([*head, "max on", "slowest core"], map(_row, stages), right=range(1, len(head)))
    else:
        yield "No launch has two timestamps on one core, so there is nothing to time."
    if any("ratio" in stage["slowest"] for stage in stages):
        yield ""
        if not any(stage["outliers"] for stage in stages):
            yield "No core stands out."
    for stage in stages:
        if outliers := stage["outliers"]:
            more = f" and {len(outliers) - _MOST_OUTLIERS} more" if len(outliers) > _MOST_OUTLIERS else ""
            cores = ", ".join(map(_core, outliers[:_MOST_OUTLIERS]))
            yield f"{stage['title']} is slow on {cores}{more}, against the typical core's mean.", "yellow"
    if result["passed_over"]:
        yield f"Built-in stamps are passed over: {', '.join(result['passed_over'])}. To time them too, give --built-in."
    yield from warnings(result["warnings"])


def _row(stage: Stage) -> list[object]:
    cycles, about = stage["cycles"], "" if stage["exact"] else "~"
    us = [f"{value:.2f}" for value in stage.get("us", {}).values()]
    cells = [f"{about}{cycles['p50']}", f"{about}{cycles['p99']}", cycles["max"], *us]
    return [stage["title"], stage["count"], *cells, stage["max_on"], _core(stage["slowest"])]


def _core(time: CoreTime) -> str:
    return f"{time['core']} ({time['ratio']:.1f}x)" if "ratio" in time else time["core"]
