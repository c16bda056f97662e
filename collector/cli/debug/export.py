"""`ascdump export`"""

from pathlib import Path
from typing import Any

import click

from collector.cli.shared.hints import hint_options
from collector.cli.shared.options import path_option
from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.common.errors import AscdumpError
from collector.model.cores import counted
from collector.model.labels import Labels
from collector.output.reports.parts import warnings
from collector.reading.selection import Selection


@click.command()
@path_option("--out", required=True, metavar="DIR", help="Where to write.")
@click.option("--raw", is_flag=True, help="Write each tensor's exact bytes as .bin, in storage order.")
@click.option("--assemble", is_flag=True, help="Write one array for each desc, with every tile in its place.")
@path_option("--golden", help="Assemble, and find the tiles' places in this golden data.")
@hint_options
@question_options(data=True)
def command(
    selection: Selection,
    labels: Labels,
    output_format: str,
    out: Path,
    raw: bool,
    assemble: bool,
    golden: Path | None,
    **hints: Any,
) -> None:
    """Write tensors as .npy, text by core, and timestamps as CSV.

    DIR/index.csv lists the tensors. Types that numpy lacks are widened exactly. Nothing is ever overwritten.
    """
    from collector.analysis.export import Export

    if assemble or golden or any(hints.values()):
        if raw:
            raise AscdumpError("an assembled array is not raw; leave out --raw, or --assemble and its hints")
        _assemble(selection, labels.overridden(**hints), output_format, out, golden)
        return
    with Export(labels, selection.filter, out, raw) as question:
        selection.feed(question)
        selection.require_match()
        result = question.result()
    tensors, texts = counted(result["tensors"], "tensor"), counted(result["texts"], "text record")
    wrote = f"Wrote {tensors}, {texts} and {counted(result['timestamps'], 'timestamp')} to {out}"
    answer(output_format, {"out": str(out), **result}, [wrote, *warnings(result["warnings"])])


def _assemble(selection: Selection, labels: Labels, output_format: str, out: Path, golden: Path | None) -> None:
    from collector.analysis.golden.export import AssembledExport

    with AssembledExport(labels, selection.filter, out, golden) as question:
        selection.feed(question)
        selection.require_match("tensor")
        selection.require_bytes()
        result = question.result()
    wrote = [f"Wrote {out / it['file']}, {it['shape']}, from tiles {it['how']}" for it in result["arrays"]]
    answer(output_format, {"out": str(out), **result}, [*wrote, *warnings(result["warnings"])])
