"""`ascdump check-sort`"""

from pathlib import Path
from typing import get_args

import click

from collector.analysis.dumps import collect_dumps
from collector.analysis.sort_call import Arch, SortCall, find_operands, load_call, resolve_call
from collector.analysis.sort_rules import Breach, check_call
from collector.cli.labels_option import labels_option
from collector.cli.report import format_option, say, say_json, say_table, say_warnings
from collector.cli.selection import Selection, selection_options
from collector.common.errors import AscdumpError
from collector.model.cores import counted
from collector.model.labels import Labels


@click.command()
@click.argument("call_file", type=click.Path(path_type=Path), metavar="CALL.toml")
@click.option("--arch", type=click.Choice(get_args(Arch)), help="The arch, in place of the file's.")
@selection_options
@labels_option
@format_option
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
    dumped, warnings = {}, []
    if file.dumps_needed:
        with collect_dumps(selection.records(data=True), selection.filter.matches) as dumps:
            selection.require_match("tensor")
            dumped, warnings = find_operands(file, dumps), dumps.warnings(labels)
    call = resolve_call(file, arch, dumped)
    breaches = check_call(call)
    broken = sum(breach["verdict"] == "broken" for breach in breaches)
    if output_format == "json":
        say_json({"api": call.api, "arch": arch, "broken": broken, "rules": breaches, "warnings": warnings})
    else:
        _report(call, breaches, broken)
        say_warnings(warnings)
    return 1 if broken else 0


def _report(call: SortCall, breaches: list[Breach], broken: int) -> None:
    verdict = f"breaks {counted(broken, 'rule')}" if broken else "breaks no rule"
    unproven = f"; {len(breaches) - broken} could not be checked" if broken < len(breaches) else ""
    colour = "red" if broken else "yellow" if unproven else "green"
    say(f"{call.api} on arch {call.arch} {verdict}{unproven}.", colour)
    if breaches:
        say()
        rows = [[breach["operand"], breach["rule"], breach["verdict"], breach["text"]] for breach in breaches]
        say_table(["operand", "rule", "verdict", "why"], rows)
