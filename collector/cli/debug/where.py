"""`ascdump where`"""

import click

from collector.analysis.nonfinite import needs_bytes
from collector.answers.where import where
from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.model.labels import Labels
from collector.output.reports.job_where import report
from collector.reading.selection import Selection


@click.command()
@question_options(data=needs_bytes)
def command(selection: Selection, labels: Labels, output_format: str) -> None:
    """Name what went wrong first, and show where each rank and core was last seen.

    The first NaN or assert of a job comes on top, with how it spread. A rank or core that was last seen somewhere else
    than the rest may be stuck there, but its output alone cannot prove that.
    """
    result = where(selection, labels)
    answer(output_format, result, report(result))
