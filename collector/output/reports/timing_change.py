"""The readable form of a change in timing."""

from collector.analysis.timing_change import Change, ChangeResult, Mean, Measured
from collector.model.cores import counted
from collector.output.reports.parts import Report, table_lines, warnings

_COLOURS = {"slower": "red", "faster": "green", "unproven": "yellow"}


def report(result: ChangeResult) -> Report:
    changes, unit = [*result["stages"], result["launch"]], "us" if result["hz"] else "cycles"
    head = ["stage", f"old {unit}", f"new {unit}", "change", f"{result['confidence']:.0%} interval", "verdict"]
    title, *lines = table_lines(head, map(_row, changes), right=range(1, 5))
    yield title
    for line, change in zip(lines, changes, strict=True):
        yield (line, _COLOURS[change["verdict"]]) if change["verdict"] in _COLOURS else line
    yield ""
    yield f"Means of {_extent(result['old'])} in the baseline, and {_extent(result['new'])} in the new run."
    yield from warnings(result["warnings"])
    if (limit := result["fail_over"]) is not None:
        over = [f"{it['title']} ({_percent(it['change'])})" for it in changes if it["over_limit"]]
        if over:
            yield f"Failed: slower by over {limit * 100:g}%: {', '.join(over)}", "red"
        else:
            yield f"Passed: nothing is shown to be slower by over {limit * 100:g}%.", "green"


def _row(change: Change) -> list[str]:
    interval = "" if change["low"] is None else f"{_percent(change['low'])} to {_percent(change['high'])}"
    verdict = "within noise" if change["verdict"] == "noise" else change["verdict"]
    return [change["title"], _time(change["old"]), _time(change["new"]), _percent(change["change"]), interval, verdict]


def _time(mean: Mean | None) -> str:
    return "" if mean is None else f"{mean['cycles']:.1f}" if mean["us"] is None else f"{mean['us']:.2f}"


def _percent(share: float | None) -> str:
    return "" if share is None else ">+9999%" if share >= 100 else f"{share:+.1%}"


def _extent(extent: Measured) -> str:
    jobs = len(extent["jobs"])
    return counted(extent["launches"], "launch") + f" in {jobs} jobs" * (jobs > 1)
