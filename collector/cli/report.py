"""How commands print their answers, and what they have to say besides."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from collector.common.text import escape

_Result = TypeVar("_Result")

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="A readable report (the default), or one JSON document.",
)


def say(line: str = "", colour: str | None = None) -> None:
    """Whatever is in `line` is shown as text."""
    line = escape(line)
    click.echo(click.style(line, fg=colour, bold=True) if colour and not os.environ.get("NO_COLOR") else line)


def tell(message: str) -> None:
    """One line on stderr, under our name."""
    click.echo(f"ascdump: {escape(message)}", err=True)


def ago(time_us: int) -> str:
    seconds = max(0, time.time() - time_us / 1e6)
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"


def say_json(document: object) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def say_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", "yellow")


def say_runs(results: dict[str, _Result], report: Callable[[_Result], None]) -> None:
    """Each run's report, under the run's name if there are several."""
    for index, (run, result) in enumerate(results.items()):
        if index:
            say()
        if len(results) > 1:
            say(f"Run {run}", "cyan")
        report(result)


def say_table(head: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> None:
    for line in table_lines(head, rows, right):
        say(line)


def table_lines(head: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> Iterator[str]:
    """The columns numbered in `right` are aligned to the right."""
    from rich.cells import cell_len

    lines, right = [[escape(str(cell)) for cell in row] for row in (head, *rows)], set(right)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        yield "  ".join(gaps[at] + cell if at in right else cell + gaps[at] for at, cell in enumerate(line)).rstrip()
