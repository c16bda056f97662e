"""Gives the commands that answer a question their records: from dump files, or from the history on the broker."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from collector.cli.shared.options import Command, broker_options, filter_options, labels_option
from collector.cli.shared.report import format_option
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.reading.reader import Files
from collector.reading.selection import Selection

_ON_BROKER = "run:"


def select(
    sources: tuple[str, ...], record_filter: Filter, brokers: tuple[str, ...], config_path: Path | None, data: bool
) -> Selection:
    """`sources` are paths, or `run:NAME`. With none, it is all that the broker's collectors have stored."""
    runs = tuple(source.removeprefix(_ON_BROKER) for source in sources if source.startswith(_ON_BROKER))
    if sources and not runs:
        return Selection(Files(list(map(Path, sources))), record_filter)
    if len(runs) < len(sources):
        raise AscdumpError("files and runs on the broker cannot be read together; give one or the other")
    from collector.mqtt.subscribe.subscriber import Start
    from collector.reading.broker import BrokerReader
    from collector.settings import config

    broker, start = config.load(config_path, brokers).broker, Start(beginning=True)
    return Selection(
        BrokerReader(broker, record_filter.hosts, start=start, follow=False, data=data), record_filter, runs
    )


def question_options(*, data: bool) -> Callable[[Command], Command]:
    """Gives the command `selection`, `labels` and `output_format`. `data` says whether it needs tensors' bytes."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_selection(
            sources: tuple[str, ...],
            record_filter: Filter,
            brokers: tuple[str, ...],
            config_path: Path | None,
            **rest: Any,
        ) -> Any:
            return command(selection=select(sources, record_filter, brokers, config_path, data), **rest)

        with_selection.__doc__ = (
            f"{inspect.getdoc(command)}\n\nSOURCE is a dump file or folder, or run:NAME on the broker. "
            "With none, every run on the broker is read."
        )
        sources = click.argument("sources", metavar="[SOURCE]...", nargs=-1)
        return sources(filter_options(broker_options(labels_option(format_option(with_selection)))))

    return decorate
