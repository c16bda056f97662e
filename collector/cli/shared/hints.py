"""The flags that say where a desc's dumps lie in a larger array. Each goes over the label's key of its name."""

from typing import get_args

import click

from collector.cli.shared.options import parse_shape, stacked
from collector.model.labels import Coverage, Tiling

hint_options = stacked(
    click.option("--golden-shape", callback=parse_shape, metavar="N,N,...", help="The whole array's shape."),
    click.option("--golden-dtype", metavar="DTYPE", type=str.lower, help="A raw file's type, if not the dumps'."),
    click.option("--tile", callback=parse_shape, metavar="N,N,...", help="A whole tile's shape, for flat dumps."),
    click.option(
        "--origin",
        metavar="FORMULA",
        help="Where each tile begins, such as 'block % 4 * 64, i * 32'. i counts a block's dumps in a launch.",
    ),
    click.option(
        "--origin-printf",
        metavar="TEXT",
        help="The printf before each dump that tells where it begins, such as 'row={row} col={col}'.",
    ),
    click.option(
        "--tiling",
        type=click.Choice(get_args(Tiling), case_sensitive=False),
        help="That tiles are row-major, and that blocks take a stretch each, or one each in turn.",
    ),
)
coverage_option = click.option(
    "--coverage",
    type=click.Choice(get_args(Coverage), case_sensitive=False),
    help="Whether the kernel dumps the whole golden array or a part. By default the gaps tell.",
)
