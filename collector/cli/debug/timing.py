"""`ascdump timing`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import click

from collector.analysis.intervals import SOC_HZ
from collector.analysis.job_timing import timing_of_jobs
from collector.analysis.trace import OPENING, Trace
from collector.answers.timing import clock_rate, slowdown_limit, time_runs, timing_change
from collector.cli.shared.options import path_option
from collector.cli.shared.report import answer, say
from collector.cli.shared.sources import answer_options, select
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.output.reports.timing import report
from collector.reading.inputs import Storage


@click.command()
@click.option(
    "--soc",
    type=click.Choice(list(SOC_HZ), case_sensitive=False),
    help="The chip, which gives the clock's rate: 50 MHz on A2 and A3, 1 GHz on 950.",
)
@click.option("--hz", type=float, metavar="RATE", help="The clock's rate, such as 50e6.")
@path_option("--trace", help="Also write a trace for Perfetto.")
@click.option("--built-in", is_flag=True, help="Let CANN's built-in stamps end stages too.")
@click.option("--baseline", metavar="SOURCE", multiple=True, help="An earlier run: give the change against it.")
@click.option(
    "--fail-over",
    metavar="PERCENT",
    help="Exit 1 if a stage or the whole launch is slower than the baseline by more, such as 5%, and it is not noise.",
)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@answer_options
def command(
    sources: tuple[str, ...],
    record_filter: Filter,
    storage: Storage,
    labels: Labels,
    output_format: str,
    soc: str | None,
    hz: float | None,
    trace: Path | None,
    built_in: bool,
    baseline: tuple[str, ...],
    fail_over: str | None,
) -> int:
    """Time each stage between two timestamps, and name the slow ranks and cores.

    Stages run between the kernel's own timestamps, or with --desc between the chosen ones.

    SOURCE is a dump file or folder, a log, a pack, jsonl or an archive; or a stored run, as run:NAME or run:latest.
    With none, every stored run is read.
    """
    rate, limit = clock_rate(soc, hz), slowdown_limit(fail_over, bool(baseline))
    if baseline and (trace or not sources):
        raise click.UsageError("--baseline needs a SOURCE to compare, and writes no --trace")
    selection = select(sources, record_filter, storage, data=False)
    if baseline:
        from collector.output.reports.timing_change import report as report_change

        old = select(baseline, record_filter, storage, data=False)
        change = timing_change(selection, old, labels, rate, built_in, limit)
        answer(output_format, change, report_change(change))
        return 0 if change["passed"] else 1
    cuts: dict[str, int] = {}
    with _tracing(trace, rate, labels, cuts) as tracer:
        question = time_runs(selection, labels, rate, tracer)
        cuts |= {run: timing.cut(built_in) for run, timing in question.runs.items()}
    result = timing_of_jobs(question, built_in)
    answer(output_format, {"hz": rate, **result}, report(result))
    if not rate and output_format == "text":
        say("For microseconds, give --soc or --hz.")
    return 0


@contextmanager
def _tracing(path: Path | None, hz: float | None, labels: Labels, cuts: dict[str, int]) -> Iterator[Trace | None]:
    if path is None:
        yield None
        return
    if hz is None:
        raise click.UsageError("--trace needs the clock's rate; give --soc or --hz")
    sizes: list[int] = []
    try:
        _refuse_other_files(path)
        with path.open("wb") as file, TemporaryFile() as kept:
            yield (trace := Trace(labels, lambda packed: sizes.append(kept.write(packed))))
            kept.seek(0)
            file.writelines(trace.file(map(kept.read, sizes), hz, cuts))
    except OSError as error:
        raise AscdumpError(f"cannot write the trace {path}: {error.strerror}; choose another --trace") from error


def _refuse_other_files(path: Path) -> None:
    """`--trace DUMP`, with the trace's own name forgotten, must not destroy the dump."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(OPENING)) not in (b"", OPENING):
                raise AscdumpError(f"{path} exists and is not an earlier trace; choose another --trace")
