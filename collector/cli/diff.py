"""`ascdump diff`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from collector.analysis.cores import name_numbers
from collector.cli.label_flags import layout_options
from collector.cli.labels_option import labels_option
from collector.cli.options import broker_options, filter_options
from collector.cli.report import format_option, say_json
from collector.cli.selection import Selection
from collector.errors import AscdumpError
from collector.filters import Filter
from collector.labels import Labels

if TYPE_CHECKING:
    from collector.analysis.diff import DiffResult
    from collector.analysis.dumps import Dumps
    from collector.analysis.golden import Tiling


def _check_tolerance(_context: click.Context, _parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise click.BadParameter(f"{value} is not a finite number of 0 or more")
    return value


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--rtol", type=float, callback=_check_tolerance, help="Relative tolerance, in place of the dtype's.")
@click.option("--atol", type=float, callback=_check_tolerance, help="Absolute tolerance, in place of the dtype's.")
@click.option(
    "--tiling",
    type=click.Choice(["contiguous", "interleaved"]),
    default="contiguous",
    help="How blocks share a golden array's tiles: a stretch each (the default), or one each in turn.",
)
@layout_options
@filter_options
@broker_options
@labels_option
@format_option
def command(
    a: str,
    b: str,
    rtol: float | None,
    atol: float | None,
    tiling: "Tiling",
    record_filter: Filter,
    brokers: tuple[str, ...],
    config_path: Path | None,
    labels: Labels,
    output_format: str,
    **label_flags: Any,
) -> int:
    """Find the first tensor that differs between two runs, or from golden data.

    A is a run: a dump file or folder, or run:NAME on the broker. B is the reference: another run, a golden .npy or
    raw .bin file, or a folder of such files named after descs (2.npy, or y.npy for the label y).

    Dumps are matched by logical block, desc and occurrence. A value passes if |A - B| <= atol + rtol * |B|. Exits 1 on
    a difference.
    """
    from collector.analysis.diff import compare, pair_runs
    from collector.analysis.dumps import collect_dumps
    from collector.cli.diff_report import report

    labels = labels.overridden(**label_flags)
    run, reference = (Selection((source,), record_filter, brokers, config_path) for source in (a, b))
    if _is_golden(run, labels):
        raise AscdumpError(f"{a} holds no dumps; give the run first, and golden data second")
    against_golden = _is_golden(reference, labels)
    with collect_dumps(run.records(data=True), record_filter.matches) as dumps:
        warnings = [f"in A, {warning}" for warning in dumps.warnings(labels)]
        if against_golden:
            run.require_match("tensor")
            result, notes = _against_golden(dumps, Path(b), record_filter, labels, tiling, rtol, atol)
        else:
            with collect_dumps(reference.records(data=True), record_filter.matches) as expected:
                if not reference.matched("tensor"):
                    run.require_match("tensor")
                result, notes = compare(pair_runs(dumps, expected, labels), labels, rtol, atol), []
                warnings += [f"in B, {warning}" for warning in expected.warnings(labels)]
    result["warnings"][:0] = warnings
    if output_format == "json":
        say_json({**result, "golden": notes})
    else:
        report(result, notes, labels)
    return 0 if result["equal"] else 1


def _is_golden(source: Selection, labels: Labels) -> bool:
    from collector.analysis.golden_file import GOLDEN_SUFFIXES, golden_files

    if not source.paths:
        return False
    [path] = source.paths
    looks_golden = golden_files(path, labels) if path.is_dir() else path.suffix in GOLDEN_SUFFIXES
    return path.suffix == ".npy" or (bool(looks_golden) and not source.holds_dumps())


def _against_golden(
    dumps: "Dumps", path: Path, wanted: Filter, labels: Labels, tiling: "Tiling", rtol: float | None, atol: float | None
) -> tuple["DiffResult", list[str]]:
    from collector.analysis.diff import compare, one_run_each
    from collector.analysis.golden import Golden
    from collector.analysis.golden_file import golden_files

    one_run_each(dumps, "A")
    files = golden_files(path, labels) if path.is_dir() else {_desc_of(path, dumps.descs(), labels): path}
    files = {desc: file for desc, file in files.items() if wanted.matches_content({"kind": "tensor", "desc": desc})}
    golden = Golden(dumps, files, labels, tiling)
    # Which core would have written a dump that is not there, nobody can say.
    result = compare(golden.pairs(with_missing=not wanted.cores), labels, rtol, atol)
    if not result["descs"]:
        raise AscdumpError(f"{path} has no golden file for the chosen tensors; name each after its desc, as in 2.npy")
    return result, golden.notes


def _desc_of(file: Path, descs: list[int], labels: Labels) -> int:
    named = descs[0] if len(descs) == 1 else labels.desc_named(file.stem)
    if named is None or named not in descs:
        raise AscdumpError(f"A has descs {name_numbers(descs)}; say with --desc which one {file} is for")
    return named
