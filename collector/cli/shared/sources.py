"""Gives the commands that answer a question their records: from files, or from the daemons' stores."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from collector.cli.shared.options import Command, Decorator, broker_options, filter_options, labels_option, stacked
from collector.cli.shared.progress import show_progress
from collector.cli.shared.report import format_option, tell
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.reading.inputs import Storage, open_reader, with_jobs
from collector.reading.selection import Selection


def select(sources: tuple[str, ...], record_filter: Filter, storage: Storage, data: bool) -> Selection:
    reader = open_reader(sources, storage, record_filter := with_jobs(record_filter, sources), data=data, tell=tell)
    if "-" not in sources:  # a pipe's job may be using the terminal
        show_progress("reading", reader.progress)
    return Selection(reader, record_filter)


def storage_options(command: Command) -> Command:
    """Gives the command a `storage` argument."""

    @wraps(command)
    def with_storage(brokers: tuple[str, ...], config_path: Path | None, state_dir: Path | None, **rest: Any) -> Any:
        if brokers and state_dir:
            raise click.UsageError("--state-dir and --broker each say where runs are stored, so give only one")
        return command(storage=Storage(brokers, config_path, state_dir), **rest)

    return click.option(
        "--state-dir",
        type=click.Path(path_type=Path, readable=False),
        metavar="DIR",
        help="Read this daemon's store directly, with no broker. The daemon need not run.",
    )(broker_options(with_storage))


#: For a question that takes its sources in a way of its own.
answer_options = stacked(filter_options, storage_options, labels_option, format_option)


def question_options(*, data: bool | Callable[[Labels], bool]) -> Decorator:
    """Gives the command `selection`, `labels` and `output_format`. `data` says whether it needs tensors' bytes."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_selection(sources: tuple[str, ...], record_filter: Filter, storage: Storage, **rest: Any) -> Any:
            needs_data = data(rest["labels"]) if callable(data) else data
            return command(selection=select(sources, record_filter, storage, needs_data), **rest)

        with_selection.__doc__ = (
            f"{inspect.getdoc(command)}\n\nSOURCE is a dump file or folder, a log, a pack, jsonl or an archive; or "
            "a stored run, as run:NAME or run:latest. With none, every stored run is read."
        )
        sources = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
        return sources(answer_options(with_selection))

    return decorate
