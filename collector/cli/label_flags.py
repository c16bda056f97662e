"""Flags that say on the command line what a labels file can say about a tensor."""

from typing import get_args

import click

from collector.cli.options import Command
from collector.model.labels import LayoutName


def _parse_shape(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sizes = text.strip("[]() ").replace("x", ",").split(",")
    if len(sizes) > 8 or not all(size.strip().isdecimal() and int(size) for size in sizes):
        raise click.BadParameter(f"{text!r} is not a list of up to 8 sizes, such as 1,32,4,4")
    return tuple(map(int, sizes))


def layout_options(command: Command) -> Command:
    """Gives a command the arguments `layout` and `shape`."""
    layout = click.option(
        "--layout",
        type=click.Choice(get_args(LayoutName), case_sensitive=False),
        metavar="NAME",
        help="How the tensor is stored: NC1HWC0, FRACTAL_Z, NZ, ZZ or ZN.",
    )
    shape = click.option("--shape", callback=_parse_shape, metavar="N,N,...", help="The logical shape.")
    return layout(shape(command))
