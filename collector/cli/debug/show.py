"""`ascdump show`"""

from typing import Any, get_args

import click

from collector.cli.shared.options import layout_options
from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.model.labels import Labels, RecordView
from collector.reading.selection import Selection
from collector.tensors.dtypes import BY_NAME


@click.command()
@click.option("--occurrence", type=click.IntRange(min=0), metavar="N", help="Which of the block's dumps, from 0.")
@click.option("--first-nan", is_flag=True, help="Go to the first NaN, which `where` names.")
@click.option("--slice", "part", metavar="SPEC", help="Part of the tensor, as in numpy: 0:4,7,::2.")
@click.option("--dtype", type=click.Choice(list(BY_NAME)), metavar="TYPE", help="Read the bytes as this type.")
@click.option("--hex", "in_hex", is_flag=True, help="Show each element's bits.")
@layout_options
@click.option("--records", type=click.Choice(get_args(RecordView)), help="Show sort records, and check their order.")
@click.option(
    "--run-length",
    type=click.IntRange(min=0),
    metavar="N",
    help="Records in each sorted run: 32 for score-index and 16 for proposals by default; 0 for all.",
)
@question_options(data=True)
def command(
    selection: Selection,
    labels: Labels,
    output_format: str,
    occurrence: int | None,
    first_nan: bool,
    part: str | None,
    dtype: str | None,
    in_hex: bool,
    **label_flags: Any,
) -> int:
    """Print one tensor: sliced, as another dtype, in hex, or as sort records.

    Of several that match, it shows the first of the lowest rank and block. Exits 1 if sort records are out of order.
    """
    from collector.analysis.show import Show, ShowOptions
    from collector.output.reports.show import report

    if first_nan and occurrence is not None:
        raise click.UsageError("--first-nan and --occurrence each choose the tensor, so give only one")
    with Show(
        labels, selection.filter, ShowOptions(occurrence, dtype, part, in_hex, first_nan), **label_flags
    ) as question:
        selection.feed(question)
        question.require_block()
        selection.require_match("tensor")
        shown = question.result()
    answer(output_format, shown.document() if output_format == "json" else None, report(shown, labels))
    return 1 if shown.out_of_order else 0
