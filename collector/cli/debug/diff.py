"""`ascdump diff`"""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import click

from collector.cli.shared.hints import hint_options
from collector.cli.shared.options import filter_options, labels_option, layout_options
from collector.cli.shared.report import answer, format_option
from collector.cli.shared.sources import select, storage_options
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Coverage, Labels
from collector.reading.inputs import Storage
from collector.reading.reader import Files, Reader


def _check_tolerance(_context: click.Context, _parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < float("inf"):
        raise click.BadParameter(f"{value} is not a finite number of 0 or more")
    return value


def _parse_share(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        if 0 <= (share := float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)) <= 1:
            return share
    raise click.BadParameter(f"{text!r} is no share between 0 and 1, such as 0.001 or 0.1%")


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--rtol", type=float, callback=_check_tolerance, help="Relative tolerance, in place of the dtype's.")
@click.option("--atol", type=float, callback=_check_tolerance, help="Absolute tolerance, in place of the dtype's.")
@click.option(
    "--mismatch-share",
    callback=_parse_share,
    metavar="SHARE",
    help="The share of a desc's values that may be out of tolerance, such as 0.1%.",
)
@hint_options
@click.option(
    "--coverage",
    type=click.Choice(get_args(Coverage), case_sensitive=False),
    help="Whether the kernel dumps the whole golden array or a part. By default the gaps tell.",
)
@layout_options
@filter_options
@storage_options
@labels_option
@format_option
def command(
    a: str,
    b: str,
    record_filter: Filter,
    storage: Storage,
    labels: Labels,
    output_format: str,
    **label_flags: Any,
) -> int:
    """Find the first tensor that differs between two runs, or from golden data.

    A is a run: a dump file or folder, a pack, or a stored run:NAME. B is the reference: another run, a golden .npy,
    .npz, .safetensors or raw .bin file, or a folder of such files named after descs (2.npy, or y.npy for the label y).

    Two runs' dumps are matched by logical block, desc and occurrence. In a golden array, or in a run that is tiled
    differently, they are placed by their GM addresses or their values; hints are needed only where that fails. A value
    passes if |A - B| <= atol + rtol * |B|. Exits 1 on a difference, and if nothing places the tiles.
    """
    from collector.analysis.check import Check
    from collector.analysis.diff import Diff
    from collector.analysis.golden.survey import LocatedDumps
    from collector.output.reports.check import failed_asserts
    from collector.output.reports.diff import report

    labels = labels.overridden(**label_flags)
    run, reference = (select((source,), record_filter, storage, data=True) for source in (a, b))
    if _is_golden(run.reader):
        raise AscdumpError(f"{a} holds no dumps; give the run first, and golden data second")
    against_golden = _is_golden(reference.reader)
    if not against_golden and Path(b).is_file() and Path(b).stat().st_size and not Files([Path(b)]).holds_dumps():
        raise AscdumpError(f"{b} holds no dumps; if it is golden data, save it as .npy, or name raw values .bin")
    whole_runs = Filter(record_filter.hosts, record_filter.runs, ranks=record_filter.ranks)
    asserts = {side: Check(labels, whole_runs) for side in "AB"}
    with (
        LocatedDumps(labels, record_filter) as expected,
        Diff(labels, record_filter, Path(b) if against_golden else expected) as question,
    ):
        run.feed(question, asserts["A"])
        run.require_run()
        run.require_bytes()
        if not against_golden:
            reference.feed(expected, asserts["B"])
            reference.require_run()
            reference.require_bytes()
        if not reference.matched("tensor"):
            run.require_match("tensor")
        result = question.result()
    result["warnings"][:0] = [text for side, found in asserts.items() for text in failed_asserts(found.result(), side)]
    answer(output_format, result, report(result, labels))
    return 0 if result["equal"] else 1


def _is_golden(source: Reader) -> bool:
    """Dump files end in .bin too, so only the content tells."""
    from collector.analysis.golden.arrays import GOLDEN_SUFFIXES, RAW_SUFFIXES, golden_candidates

    if not isinstance(source, Files):
        return False
    [path] = source.paths
    may_be_golden = bool(golden_candidates(path)) if path.is_dir() else path.suffix.lower() in GOLDEN_SUFFIXES
    return may_be_golden and (
        (path.suffix.lower() not in RAW_SUFFIXES and not path.is_dir()) or not source.holds_dumps()
    )
