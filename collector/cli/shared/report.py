"""How commands print their answers, and what they have to say besides."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import click

from collector.common.text import escape
from collector.output.reports.parts import Report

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
    with suppress(OSError):  # there is nowhere left to say so
        click.echo(f"ascdump: {escape(message)}", err=True)


def say_json(document: object) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def answer(output_format: str, document: object, report: Report) -> None:
    if output_format == "json":
        say_json(document)
    else:
        for line in report:
            say(*([line] if isinstance(line, str) else line))


def answer_each_run(
    output_format: str, results: Mapping[str, Any], report: Callable[[Any], Report], **about: object
) -> None:
    """Each run's report stands under the run's name, if there are several."""

    def reports() -> Report:
        for index, (run, result) in enumerate(results.items()):
            if index:
                yield ""
            if len(results) > 1:
                yield f"Run {run}", "cyan"
            yield from report(result)

    answer(output_format, {**about, "runs": [{"run": run, **result} for run, result in results.items()]}, reports())
