"""`ascdump show`"""

from typing import TYPE_CHECKING, Any, get_args

import click

from collector.cli.label_flags import layout_options
from collector.cli.labels_option import labels_option
from collector.cli.report import format_option, say_json
from collector.cli.selection import Selection, selection_options
from collector.common.errors import AscdumpError
from collector.model.cores import name_numbers
from collector.model.labels import Labels, RecordView
from collector.tensors.dtypes import BY_NAME

if TYPE_CHECKING:
    from collector.analysis.dumps import Dump, Dumps


@click.command()
@click.option("--block", type=click.IntRange(min=0), metavar="N", help="The logical block.")
@click.option("--occurrence", type=click.IntRange(min=0), metavar="N", help="Which of the block's dumps, from 0.")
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
@selection_options
@labels_option
@format_option
def command(
    selection: Selection,
    labels: Labels,
    output_format: str,
    block: int | None,
    occurrence: int | None,
    part: str | None,
    dtype: str | None,
    in_hex: bool,
    **label_flags: Any,
) -> int:
    """Print one tensor: sliced, as another dtype, in hex, or as sort records.

    Of several that match, it shows the lowest block's first. Exits 1 if sort records are out of order.
    """
    from collector.analysis.dumps import collect_dumps
    from collector.analysis.show import bits_of, show
    from collector.cli.debug.show_report import report

    with collect_dumps(selection.records(data=True), selection.filter.matches) as dumps:
        selection.require_match("tensor")
        dump, matching = _choose(dumps, block, occurrence)
        warnings = dumps.warnings(labels, dump.place.desc)
    if dtype and bits_of(dtype) != bits_of(dump.record["dtype"]):
        # A label's shape counts elements of the dumped width.
        labels = labels.without_shapes()
    shown = show(dump, labels.overridden(**label_flags).tensor(dump.place.desc), dtype, part, in_hex)
    shown.warnings += warnings
    if output_format == "json":
        say_json({**shown.document(), "matching": matching, "warnings": shown.warnings})
    else:
        report(shown, matching, labels)
    return 1 if shown.out_of_order else 0


def _choose(dumps: "Dumps", block: int | None, occurrence: int | None) -> tuple["Dump", int]:
    """The first dump that matches, and how many do."""
    first, matching, blocks, last_occurrence = None, 0, set(), 0
    for dump in dumps:
        if dump.selected:
            blocks.add(dump.place.block)
            if block in (None, dump.place.block):
                last_occurrence = max(last_occurrence, dump.place.occurrence)
                if occurrence in (None, dump.place.occurrence):
                    first = min(first or dump, dump, key=lambda dump: (dump.place[:4], dump.step))
                    matching += 1
    if first:
        return first, matching
    if not blocks:
        raise AscdumpError("the bytes of the matching tensors are no longer stored; read the dump files instead")
    if block is not None and block not in blocks:
        raise AscdumpError(f"block {block} has no matching tensor; choose from {name_numbers(sorted(blocks))}")
    raise AscdumpError(f"there is no occurrence {occurrence}; choose from 0 to {last_occurrence}")
