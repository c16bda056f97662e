"""How commands print their answers, and what they have to say besides."""

import json
import os
from contextlib import suppress

import click

from collector.cli.shared.progress import without_bar
from collector.common.text import escape
from collector.output.reports.parts import Report, with_colours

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
    with without_bar(for_good=True):
        click.echo(click.style(line, fg=colour, bold=True) if colour and not os.environ.get("NO_COLOR") else line)


def tell(message: str) -> None:
    """One line on stderr, under our name."""
    with suppress(OSError), without_bar():  # there is nowhere left to say so
        click.echo(f"ascdump: {escape(message)}", err=True)


def say_json(document: object) -> None:
    with without_bar(for_good=True):
        click.echo(json.dumps(document, allow_nan=False))


def answer(output_format: str, document: object, report: Report) -> None:
    if output_format == "json":
        say_json(document)
    else:
        for line, colour in with_colours(report):
            say(line, colour)
