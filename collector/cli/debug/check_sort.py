"""`ascdump check-sort`"""

from pathlib import Path
from typing import get_args

import click

from collector.analysis.sort_call import Arch, load_call
from collector.analysis.sort_rules import CheckSort
from collector.cli.shared.report import answer
from collector.cli.shared.sources import question_options
from collector.common.errors import AscdumpError
from collector.model.labels import Labels
from collector.output.reports.check_sort import report
from collector.reading.selection import Selection


@click.command()
@click.argument("call_file", type=click.Path(path_type=Path), metavar="CALL.toml")
@click.option("--arch", type=click.Choice(get_args(Arch)), help="The arch, in place of the file's.")
@question_options(data=True)
def command(call_file: Path, arch: int | None, selection: Selection, labels: Labels, output_format: str) -> int:
    """Check a call of a sort API against its operand rules.

    \b
        api = "Sort32"
        arch = 2201
        repeat = 4
        dtype = "float16"
        dst = { position = "UB", addr = 0x400, count = 512 }
        src0 = { position = "UB", addr = 0, count = 128 }
        src1 = { desc = 3 }    # as dumped in SOURCE, by number or label

    The APIs are ProposalConcat, ProposalExtract, RpSort16, Sort32, Concat, Extract, MrgSort4 and MrgSort. For the last
    two, give valid_bit, stop_on_exhaustion, and in place of src0 a [[lists]] table for each list, with its length.
    Exits 1 if a rule is broken.
    """
    file = load_call(call_file, labels)
    if not (arch := arch or file.arch):
        raise AscdumpError(f"{call_file} names no arch; add a line such as arch = 2201, or give --arch")
    with CheckSort(labels, selection.filter, file, arch) as question:
        if file.dumps_needed:
            selection.feed(question)
            selection.require_match("tensor")
        result = question.result()
    answer(output_format, result, report(result))
    return 1 if result["broken"] else 0
