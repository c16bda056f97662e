"""The output options of `tail` and `decode`, and standard output as a pipe."""

import os
import select
import sys
from functools import wraps
from typing import Any

import click

from collector.cli.shared.options import Command, labels_option, stacked
from collector.cli.shared.stdout import ReaderLeft, write_all
from collector.model.labels import Labels
from collector.output.base import Data, Formatter
from collector.output.jsonl import JsonLines
from collector.output.text import Text
from collector.output.vendor import VendorConsole

_options = stacked(
    click.option(
        "--format",
        "format_",
        type=click.Choice(["text", "jsonl", "vendor"]),
        default="text",
        show_default=True,
        help="For people, one JSON record a line, or as the CANN console prints it.",
    ),
    click.option(
        "--data",
        type=click.Choice(["none", "hex", "values"]),
        default="none",
        show_default=True,
        help="What to show of a tensor besides its summary.",
    ),
    click.option("--collapse", is_flag=True, help="Fold the same line from many cores into one."),
    click.option(
        "--color",
        type=click.Choice(["auto", "always", "never"]),
        default="auto",
        help="By default, colour is on at a terminal unless NO_COLOR is set.",
    ),
    labels_option,
)


def output_options(command: Command) -> Command:
    """Gives the command a `formatter` argument."""

    @wraps(command)
    def with_formatter(
        *args: Any, format_: str, data: Data, collapse: bool, color: str, labels: Labels, **kwargs: Any
    ) -> Any:
        if collapse and format_ != "text":
            raise click.UsageError("--collapse folds text only, so leave out --format")
        formatter: Formatter
        if format_ == "jsonl":
            formatter = JsonLines(data)
        elif format_ == "vendor":
            formatter = VendorConsole(at_terminal=sys.stdout.isatty())
        else:
            colour = color == "always" or (color == "auto" and wants_colour())
            formatter = Text(data, labels, colour=colour, collapse=collapse)
        formatter.needs_data = format_ == "vendor" or data != "none"
        return command(*args, formatter=formatter, **kwargs)

    return _options(with_formatter)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(data: bytes) -> None:
    """Records are no verdict, so `| head` is a success."""
    if sys.stdout.encoding.lower() != "utf-8" and sys.stdout.isatty():  # parts of UTF-8 are controls in Latin-1
        data = data.decode().encode(sys.stdout.encoding, "backslashreplace")
    try:
        write_all(sys.stdout.fileno(), data)
    except ReaderLeft:
        raise click.exceptions.Exit(0) from None


def exit_if_reader_left() -> None:
    """So that `| head` ends even when nothing more is printed."""
    poller = select.poll()
    poller.register(sys.stdout, 0)
    if any(events & select.POLLERR for _, events in poller.poll(0)):
        raise click.exceptions.Exit(0)
