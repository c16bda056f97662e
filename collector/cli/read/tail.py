import time
from contextlib import closing
from pathlib import Path

import click

from collector.cli.shared.options import broker_options, filter_options
from collector.cli.shared.printing import exit_if_reader_left, output_options, write
from collector.cli.shared.report import tell
from collector.model.filters import Filter
from collector.model.launches import PrintedLaunches
from collector.mqtt.subscribe.subscriber import Batch, CaughtUp, Connection, Start, Status
from collector.output.base import Formatter
from collector.reading.broker import BrokerReader, events, latest
from collector.settings import config

_TICK_S = 0.1
_COUNT_SKIPPED_EVERY_S = 10


@click.command("tail")
@click.option("--from-start", is_flag=True, help="Start with all that the collectors have stored.")
@click.option("--since", metavar="AGE", type=config.parse_seconds, help="Start so long ago, such as 30s, 10m or 2h.")
@click.option(
    "-n", "count", metavar="N", type=click.IntRange(0, 10**9), help="Start with the last N records that match."
)
@click.option("--no-follow", is_flag=True, help="Print what is stored, and end. Alone, it implies --from-start.")
@output_options
@filter_options
@broker_options
def command(
    from_start: bool,
    since: float | None,
    count: int | None,
    no_follow: bool,
    formatter: Formatter,
    record_filter: Filter,
    brokers: tuple[str, ...],
    config_path: Path | None,
) -> None:
    """Print records as they are collected, on this host or any other.

    Each record is printed once, and in order within its core. What the broker drops is fetched again from the
    collector; what is gone for good shows as a loss.
    """
    starts = from_start + (since is not None) + (count is not None)
    if starts > 1:
        raise click.UsageError("--from-start, --since and -n each say where to start, so give only one")
    broker = config.load(config_path, brokers).broker
    start = Start(beginning=from_start or (no_follow and not starts), since_s=since or 0)
    try:
        if count:
            began = time.monotonic()
            found = latest(broker, record_filter, formatter.needs_data, count)
            for origin, record in found.records:
                write(formatter.format(origin, [record], now=0))
            if no_follow:
                return
            start = Start(since_s=time.monotonic() - began, after=found.read_to)
        reader = BrokerReader(broker, record_filter.hosts, start=start, follow=not no_follow, data=formatter.needs_data)
        _print(reader, formatter, record_filter, _News(following=not no_follow))
    finally:
        write(formatter.flush())


def _print(reader: BrokerReader, formatter: Formatter, record_filter: Filter, news: "_News") -> None:
    # Only waiting counts as idle: the rest of a line is not late because a pager kept us from reading it.
    waited_s = tick_at = 0.0
    live, printed = False, PrintedLaunches(record_filter.launch_pattern)
    with closing(events(reader)) as stream:
        waiting_since = time.monotonic()
        for event in stream:
            waited_s += time.monotonic() - waiting_since
            match event:
                case Batch(origin, records):
                    printed.number(event)
                    write(formatter.format(origin, record_filter.select(origin, records), waited_s))
                case Connection():
                    news.on_connection(event)
                case Status() if record_filter.matches_origin({"host": event.host}):
                    news.on_status(event)
                case CaughtUp():
                    live = True
                    news.on_caught_up()
            if waited_s >= tick_at:
                tick_at = waited_s + _TICK_S
                if live or event is None:
                    write(formatter.flush(waited_s))
                exit_if_reader_left()
                news.on_skipped(reader.skipped, _COUNT_SKIPPED_EVERY_S)
            waiting_since = time.monotonic()
    news.on_skipped(reader.skipped, 0)


class _News:
    """What is not a record goes to stderr, and only when it changes."""

    def __init__(self, following: bool) -> None:
        self._announce_connection = following
        self._states: dict[str, str] = {}
        self._skipped, self._skipped_at = 0, float("-inf")

    def on_connection(self, connection: Connection) -> None:
        if not connection.connected:
            tell(f"{connection.detail}; trying again")
        elif self._announce_connection:
            tell(f"connected to the broker at {connection.detail}")
        self._announce_connection = True

    def on_status(self, status: Status) -> None:
        name = f"{status.host}/{status.collector}"
        state = "is offline" if not status.online else "has a full disk" if status.full else "is collecting"
        if self._states.get(name, state if not (status.online and status.full) else "") != state:
            tell(f"{name} {state}")
        self._states[name] = state

    def on_caught_up(self) -> None:
        if all(state == "is offline" for state in self._states.values()):
            tell("no collector is online; start 'ascdump run' with this broker, or check --host")

    def on_skipped(self, skipped: int, every_s: float) -> None:
        if skipped > self._skipped and time.monotonic() - self._skipped_at >= every_s:
            self._skipped, self._skipped_at = skipped, time.monotonic()
            tell(f"skipped {skipped} malformed or foreign message{'s' * (skipped != 1)} so far")
