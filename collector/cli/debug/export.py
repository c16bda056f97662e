"""`ascdump export`"""

from collections.abc import Iterator
from pathlib import Path

import click

from collector.cli.labels_option import labels_option
from collector.cli.report import format_option, say, say_json, say_warnings
from collector.cli.selection import Selection, selection_options
from collector.model.cores import counted
from collector.model.labels import Labels
from collector.model.records import Record


@click.command()
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where to write.")
@click.option("--raw", is_flag=True, help="Write each tensor's exact bytes as .bin, in storage order.")
@selection_options
@labels_option
@format_option
def command(selection: Selection, labels: Labels, output_format: str, out: Path, raw: bool) -> None:
    """Write tensors as .npy, text by core, and timestamps as CSV.

    DIR/index.csv lists the tensors. Types that numpy lacks are widened exactly. Nothing is ever overwritten.
    """
    from collector.analysis.export import export

    def records() -> Iterator[Record]:
        yield from selection.records(data=True)
        selection.require_match()

    result = export(records(), out, labels, selection.filter.matches, raw)
    if output_format == "json":
        say_json({"out": str(out), **result})
        return
    tensors, texts = counted(result["tensors"], "tensor"), counted(result["texts"], "text record")
    say(f"Wrote {tensors}, {texts} and {counted(result['timestamps'], 'timestamp')} to {out}")
    say_warnings(result["warnings"])
