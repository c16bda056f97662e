"""`ascdump where`"""

import click

from collector.analysis.question import EachRun
from collector.analysis.where import Where
from collector.cli.shared.report import answer_each_run
from collector.cli.shared.sources import question_options
from collector.model.labels import Labels
from collector.output.reports.where import report
from collector.reading.selection import Selection


@click.command()
@question_options(data=False)
def command(selection: Selection, labels: Labels, output_format: str) -> None:
    """Show where each core was last seen, the odd ones first.

    Asserts, and each core's first NaN or Inf, come on top. A core that was last seen somewhere else than the rest may
    be stuck there, but its output alone cannot prove that.
    """
    question = EachRun(lambda: Where(labels, selection.filter))
    selection.feed(question)
    selection.require_match()
    for run, core, time_us in selection.reader.last_writes():
        if run in question.runs:
            question.runs[run].note_time(core, time_us)
    answer_each_run(output_format, question.result(), report)
