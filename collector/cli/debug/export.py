"""`ascdump export`"""

from pathlib import Path

import click

from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.model.cores import counted
from collector.model.labels import Labels
from collector.output.reports.parts import warnings
from collector.reading.selection import Selection


@click.command()
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where to write.")
@click.option("--raw", is_flag=True, help="Write each tensor's exact bytes as .bin, in storage order.")
@question_options(data=True)
def command(selection: Selection, labels: Labels, output_format: str, out: Path, raw: bool) -> None:
    """Write tensors as .npy, text by core, and timestamps as CSV.

    DIR/index.csv lists the tensors. Types that numpy lacks are widened exactly. Nothing is ever overwritten.
    """
    from collector.analysis.export import Export

    with Export(labels, selection.filter, out, raw) as question:
        selection.feed(question)
        selection.require_match()
        result = question.result()
    tensors, texts = counted(result["tensors"], "tensor"), counted(result["texts"], "text record")
    wrote = f"Wrote {tensors}, {texts} and {counted(result['timestamps'], 'timestamp')} to {out}"
    answer(output_format, {"out": str(out), **result}, [wrote, *warnings(result["warnings"])])
