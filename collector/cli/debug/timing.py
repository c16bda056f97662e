"""`ascdump timing`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import click

from collector.analysis.intervals import SOC_HZ
from collector.analysis.job_timing import timing_of_jobs
from collector.analysis.question import EachRun
from collector.analysis.timing import Timing
from collector.analysis.trace import OPENING, Trace
from collector.cli.shared.report import answer, say
from collector.cli.shared.sources import question_options
from collector.common.errors import AscdumpError
from collector.model.labels import Labels
from collector.output.reports.timing import report
from collector.reading.selection import Selection


@click.command()
@click.option(
    "--soc",
    type=click.Choice(list(SOC_HZ), case_sensitive=False),
    help="The chip, which gives the clock's rate: 50 MHz on A2 and A3, 1 GHz on 950.",
)
@click.option("--hz", type=float, metavar="RATE", help="The clock's rate, such as 50e6.")
@click.option("--trace", type=click.Path(path_type=Path), metavar="FILE", help="Also write a trace for Perfetto.")
@click.option("--built-in", is_flag=True, help="Let CANN's built-in stamps end stages too.")
@question_options(data=False)
def command(
    selection: Selection,
    labels: Labels,
    output_format: str,
    soc: str | None,
    hz: float | None,
    trace: Path | None,
    built_in: bool,
) -> None:
    """Time each stage between two timestamps, and name the slow ranks and cores.

    Stages run between the kernel's own timestamps, or with --desc between the chosen ones.
    """
    rate = _rate(soc, hz)
    cuts: dict[str, int] = {}
    with _tracing(trace, rate, labels, cuts) as tracer:
        question = EachRun(lambda: Timing(labels, selection.filter, rate, tracer))
        selection.feed(question)
        selection.require_match("timestamp", "kernels write timestamps only if built with ASCENDC_TIME_STAMP_ON")
        cuts |= {run: timing.cut(built_in) for run, timing in question.runs.items()}
    result = timing_of_jobs(question, built_in)
    answer(output_format, {"hz": rate, **result}, report(result))
    if not rate and output_format == "text":
        say("For microseconds, give --soc or --hz.")


def _rate(soc: str | None, hz: float | None) -> float | None:
    if soc and hz is not None:
        raise click.UsageError("--soc and --hz both give the clock's rate; keep one")
    if hz is not None and not 1 <= hz <= 1e12:
        raise click.UsageError(f"--hz {hz:g} is no clock rate; write 50 MHz as 50e6")
    return SOC_HZ[soc] if soc else hz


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
