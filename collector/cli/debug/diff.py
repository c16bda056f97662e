"""`ascdump diff`"""

from contextlib import suppress
from typing import Any

import click

from collector.cli.shared.hints import coverage_option, hint_options
from collector.cli.shared.options import layout_options
from collector.cli.shared.report import answer
from collector.cli.shared.sources import answer_options, select
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.reading.inputs import Storage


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
@coverage_option
@layout_options
@answer_options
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
    passes if |A - B| <= atol + rtol * |B|. Exits 1 on a difference.
    """
    from collector.answers.diff import diff, golden_at, is_golden
    from collector.output.reports.diff import report

    labels = labels.overridden(**label_flags)
    if is_golden(a):
        raise AscdumpError(f"{a} holds no dumps; give the run first, and golden data second")
    run = select((a,), record_filter, storage, data=True)
    result = diff(run, golden_at(b) or select((b,), record_filter, storage, data=True), labels)
    answer(output_format, result, report(result, labels))
    return 0 if result["equal"] else 1
