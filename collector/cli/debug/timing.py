"""`ascdump timing`"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

import click

from collector.analysis.intervals import SOC_HZ, Interval
from collector.analysis.timing import CoreTime, Stage, Timing, TimingResult
from collector.analysis.trace import Trace
from collector.cli.labels_option import labels_option
from collector.cli.report import format_option, say, say_json, say_runs, say_table, say_warnings
from collector.cli.selection import Selection, selection_options
from collector.common.errors import AscdumpError
from collector.model.cores import run_of
from collector.model.labels import Labels

_TRACE_OPENING = '{"displayTimeUnit": "ns", "traceEvents": ['
_MOST_OUTLIERS = 5


@click.command()
@click.option(
    "--soc",
    type=click.Choice(list(SOC_HZ), case_sensitive=False),
    help="The chip, which gives the clock's rate: 50 MHz on A2 and A3, 1 GHz on 950.",
)
@click.option("--hz", type=float, metavar="RATE", help="The clock's rate, such as 50e6.")
@click.option("--trace", type=click.Path(path_type=Path), metavar="FILE", help="Also write a trace for Perfetto.")
@selection_options
@labels_option
@format_option
def command(
    selection: Selection, labels: Labels, output_format: str, soc: str | None, hz: float | None, trace: Path | None
) -> None:
    """Time each stage between two timestamps, and name the slow cores.

    With --desc, the stages run between the chosen timestamps only.
    """
    rate = _rate(soc, hz)
    runs: defaultdict[str, Timing] = defaultdict(lambda: Timing(labels, rate, selection.filter.matches))
    with _tracing(trace, rate, labels) as add_to_trace:
        for record in selection.records():
            if selection.filter.matches_core(record) and (interval := runs[run_of(record)].add(record)):
                add_to_trace(interval)
        selection.require_match("timestamp", "kernels write timestamps only if built with ASCENDC_TIME_STAMP_ON")
    results = {run: timing.result() for run, timing in runs.items()}
    if output_format == "json":
        say_json({"hz": rate, "runs": [{"run": run, **result} for run, result in results.items()]})
        return
    say_runs(results, _report)
    if not rate:
        say("For microseconds, give --soc or --hz.")


def _rate(soc: str | None, hz: float | None) -> float | None:
    if soc and hz is not None:
        raise click.UsageError("--soc and --hz both give the clock's rate; keep one")
    if hz is not None and not 1 <= hz <= 1e12:
        raise click.UsageError(f"--hz {hz:g} is no clock rate; write 50 MHz as 50e6")
    return SOC_HZ[soc] if soc else hz


@contextmanager
def _tracing(path: Path | None, hz: float | None, labels: Labels) -> Iterator[Callable[[Interval], object]]:
    if path is None:
        yield lambda _interval: None
        return
    if hz is None:
        raise click.UsageError("--trace needs the clock's rate; give --soc or --hz")
    trace, separators = Trace(hz, labels), chain(["\n"], repeat(",\n"))
    try:
        _refuse_other_files(path)
        with path.open("w") as file:
            file.write(_TRACE_OPENING)
            try:
                yield lambda interval: file.writelines(
                    next(separators) + json.dumps(event) for event in trace.events(interval, run_of(interval.end))
                )
            finally:
                file.write("\n]}\n")
    except OSError as error:
        raise AscdumpError(f"cannot write the trace {path}: {error.strerror}; choose another --trace") from error


def _refuse_other_files(path: Path) -> None:
    """`--trace DUMP`, with the trace's own name forgotten, must not destroy the dump."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_TRACE_OPENING)) not in (b"", _TRACE_OPENING.encode()):
                raise AscdumpError(f"{path} exists and is not an earlier trace; choose another --trace")


def _report(result: TimingResult) -> None:
    stages = result["stages"]
    if stages:
        times = ["p50", "p99", "max"]
        head = ["stage", "count", "cycles p50", *times[1:], *(["us p50", *times[1:]] if "us" in stages[0] else [])]
        say_table([*head, "max on", "slowest core"], map(_row, stages), right=range(1, len(head)))
    else:
        say("No launch has two timestamps on one core, so there is nothing to time.")
    if any("ratio" in stage["slowest"] for stage in stages):
        say()
        if not any(stage["outliers"] for stage in stages):
            say("No core stands out.")
    for stage in stages:
        if outliers := stage["outliers"]:
            more = f" and {len(outliers) - _MOST_OUTLIERS} more" if len(outliers) > _MOST_OUTLIERS else ""
            cores = ", ".join(map(_core, outliers[:_MOST_OUTLIERS]))
            say(f"{stage['name']} is slow on {cores}{more}, against the typical core's mean.", "yellow")
    say_warnings(result["warnings"])


def _row(stage: Stage) -> list[object]:
    cycles, about = stage["cycles"], "" if stage["exact"] else "~"
    us = [f"{value:.2f}" for value in stage.get("us", {}).values()]
    cells = [f"{about}{cycles['p50']}", f"{about}{cycles['p99']}", cycles["max"], *us]
    return [stage["name"], stage["count"], *cells, stage["max_on"], _core(stage["slowest"])]


def _core(time: CoreTime) -> str:
    return f"{time['core']} ({time['ratio']:.1f}x)" if "ratio" in time else time["core"]
