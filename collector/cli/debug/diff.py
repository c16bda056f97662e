"""`ascdump diff`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from collector.cli.label_flags import layout_options
from collector.cli.labels_option import labels_option
from collector.cli.options import broker_options, filter_options
from collector.cli.report import format_option, say_json
from collector.cli.selection import Selection
from collector.common.errors import AscdumpError
from collector.model.cores import name_numbers
from collector.model.filters import Filter
from collector.model.labels import Labels

if TYPE_CHECKING:
    from collector.analysis.dealing import Tiling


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
    from collector.analysis.diff import compare, one_run_each, pair_runs
    from collector.analysis.dumps import collect_dumps
    from collector.analysis.golden import Golden
    from collector.cli.debug.diff_report import report

    labels = labels.overridden(**label_flags)
    run, reference = (Selection((source,), record_filter, brokers, config_path) for source in (a, b))
    if _is_golden(run):
        raise AscdumpError(f"{a} holds no dumps; give the run first, and golden data second")
    against_golden = _is_golden(reference)
    if not against_golden and Path(b).is_file() and Path(b).stat().st_size and not reference.holds_dumps():
        raise AscdumpError(f"{b} holds no dumps; if it is golden data, save it as .npy, or name raw values .bin")
    with collect_dumps(run.records(data=True), record_filter.matches) as dumps:
        if against_golden:
            run.require_match("tensor")
            one_run_each(dumps, "A")
            files, ignored = _golden_files(Path(b), dumps.descs(), record_filter, labels)
            golden = Golden(dumps, files, labels, tiling)
            # Which core would have written a dump that is not there, nobody can say.
            result = compare(golden.pairs(with_missing=not record_filter.cores), labels, rtol, atol)
            if not result["descs"]:
                raise AscdumpError(f"{b} has no golden file for the chosen cores' tensors; widen the filters")
            notes, warnings = golden.notes, dumps.warnings(labels) + ignored
        else:
            run.require_run()
            with collect_dumps(reference.records(data=True), record_filter.matches) as expected:
                reference.require_run()
                if not reference.matched("tensor"):
                    run.require_match("tensor")
                result = compare(pair_runs(dumps, expected, labels), labels, rtol, atol)
                notes, warnings = [], _attribute(dumps.warnings(labels), expected.warnings(labels))
    result["warnings"][:0] = warnings
    if output_format == "json":
        say_json({**result, "golden": notes})
    else:
        report(result, notes, labels)
    return 0 if result["equal"] else 1


def _attribute(in_a: list[str], in_b: list[str]) -> list[str]:
    return [
        f"in {'B' if warning not in in_a else 'A and B' if warning in in_b else 'A'}, {warning}"
        for warning in dict.fromkeys(in_a + in_b)
    ]


def _is_golden(source: Selection) -> bool:
    """Dump files end in .bin too, so only the content tells."""
    from collector.analysis.golden_file import GOLDEN_SUFFIXES, golden_candidates

    if not source.paths:
        return False
    [path] = source.paths
    may_be_golden = bool(golden_candidates(path)) if path.is_dir() else path.suffix in GOLDEN_SUFFIXES
    return may_be_golden and ((path.suffix == ".npy" and not path.is_dir()) or not source.holds_dumps())


def _golden_files(path: Path, descs: list[int], wanted: Filter, labels: Labels) -> tuple[dict[int, Path], list[str]]:
    """The file for each wanted desc, and warnings about whatever is left out of the comparison."""
    from collector.analysis.golden_file import golden_candidates, golden_files

    if not path.is_dir():
        desc = descs[0] if len(descs) == 1 else labels.desc_named(path.stem)
        if desc is None or desc not in descs:
            raise AscdumpError(f"A has descs {name_numbers(descs)}; say with --desc which one {path} is for")
        return {desc: path}, []
    named = golden_files(path, labels)
    files = {desc: file for desc, file in named.items() if wanted.matches_content({"kind": "tensor", "desc": desc})}
    if not files:
        raise AscdumpError(
            f"{path} has no golden file for desc {name_numbers(descs)}; name each after its desc, as in "
            f"{descs[0]}.npy, or after its name in --labels"
        )
    warnings = []
    if uncovered := [desc for desc in descs if desc not in files]:
        warnings.append(f"not compared, for lack of a golden file: desc {name_numbers(uncovered)}")
    if unused := [file.name for file in golden_candidates(path) if file not in named.values()]:
        warnings.append(f"not compared, as no desc or label has that name: {', '.join(unused)}")
    return files, warnings
