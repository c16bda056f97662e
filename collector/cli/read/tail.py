import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

import click

from collector.cli.shared.options import search_options
from collector.cli.shared.printing import exit_if_reader_left, output_options, write
from collector.cli.shared.report import tell
from collector.cli.shared.sources import storage_options
from collector.model.cores import counted, run_of
from collector.model.filters import Filter
from collector.model.index import BACKLOG_S, namesakes
from collector.model.records import Origin
from collector.model.search import Search
from collector.mqtt.subscribe.subscriber import Batch, BrokerState, CaughtUp, Start, Status
from collector.output.base import Formatter
from collector.reading.history import History
from collector.reading.inputs import Storage, split_sources
from collector.reading.last import latest
from collector.reading.lead_in import LeadIn
from collector.reading.listing import Choice
from collector.reading.reader import Reader
from collector.reading.selection import no_run
from collector.settings import config

if TYPE_CHECKING:
    from collector.reading.broker import BrokerReader
    from collector.reading.store import StoreReader

_TICK_S = 0.1
_COUNT_SKIPPED_EVERY_S = 10


@click.command("tail")
@click.argument("runs", metavar="[run:NAME]...", nargs=-1)
@click.option("--from-start", is_flag=True, help="Start with all that the collectors have stored.")
@click.option("--since", metavar="AGE", type=config.parse_seconds, help="Start so long ago, such as 30s, 10m or 2h.")
@click.option(
    "-n", "count", metavar="N", type=click.IntRange(0, 10**9), help="Start with the last N records that match."
)
@click.option("--no-follow", is_flag=True, help="Print what is stored, and end. Alone, it implies --from-start.")
@output_options
@search_options
@storage_options
def command(
    runs: tuple[str, ...],
    from_start: bool,
    since: float | None,
    count: int | None,
    no_follow: bool,
    formatter: Formatter,
    search: Search,
    storage: Storage,
) -> None:
    """Print records as they are collected, on this host or any other.

    Each record is printed once, and in order within its core. What the broker drops is fetched again from the
    collector; what is gone for good shows as a loss. To see one job, name it as in run:latest.
    """
    starts = from_start + (since is not None) + (count is not None)
    if starts > 1:
        raise click.UsageError("--from-start, --since and -n each say where to start, so give only one")
    paths, names = split_sources(runs)
    if paths:
        raise click.UsageError(f"give stored runs as run:NAME, and files to 'ascdump decode {paths[0]}'")
    record_filter = search.chosen
    stores = storage.open(record_filter.hosts)
    backlog_s = BACKLOG_S if no_follow else None
    history = History(stores, names, record_filter, tell=tell, backlog_s=backlog_s if names else None)
    choice = history.choice if names else Choice([], record_filter, [])
    seen: dict[str, bool] = {}

    def is_chosen(origin: Origin) -> bool:
        if no_follow and "run" in origin:
            return seen.setdefault(run_of(origin), choice.holds(origin))
        return not names or choice.holds(origin)

    def is_wanted(origin: Origin) -> bool:
        return is_chosen(origin) and record_filter.matches_origin(origin)

    def look_back(start: Start) -> Reader:
        wait_s = backlog_s if start.last_records == count else 0 if no_follow else None
        return stores.reader(lead_in.before(start), data=formatter.needs_data, backlog_s=wait_s)

    beginning, began = from_start or (no_follow and not starts), time.monotonic()
    indexes = stores.indexes(None, since or 0) if not beginning and (since or count or record_filter.launches) else []
    start = Start(beginning, since_s=since + time.monotonic() - began if since else 0)
    lead_in = LeadIn(indexes, start, at_any_cost=bool(record_filter.launches))
    try:
        if count:
            found = latest(look_back, is_chosen, search, count)
            for origin, record in found.records:
                write(formatter.format(Batch(origin, [record]), now=0))
            start = Start(since_s=time.monotonic() - began, after=found.read_to)
        if not (count and no_follow):
            start, data = lead_in.before(start), formatter.needs_data
            reader = stores.reader(start, follow=not no_follow, data=data, wanted=is_wanted)
            _print(reader, formatter, search, lead_in, is_chosen, _News(not no_follow, on_broker=not storage.state_dir))
    finally:
        write(formatter.flush())
    if no_follow and (names or record_filter.runs or record_filter.ranks) and not any(seen.values()):
        _require_run(history, list(seen), record_filter)
    if advice := search.launches.advice():
        tell(advice)


def _require_run(history: History, seen: list[str], chosen: Filter) -> None:
    """A run may be silent since the chosen start, but its name may not be wrong."""
    if not history.choice.jobs:
        raise no_run(history, list(dict.fromkeys([*history.passed_over, *seen])), chosen)


def _print(
    reader: "BrokerReader | StoreReader",
    formatter: Formatter,
    search: Search,
    lead_in: LeadIn,
    is_chosen: Callable[[Origin], bool],
    news: "_News",
) -> None:
    # Only waiting counts as idle: the rest of a line is not late because a pager kept us from reading it.
    waited_s = tick_at = 0.0
    live = False
    with closing(reader.events()) as stream:
        waiting_since = time.monotonic()
        for event in stream:
            waited_s += time.monotonic() - waiting_since
            match event:
                case Batch(origin) if is_chosen(origin):
                    selected = search.select(event)
                    if not lead_in.holds(origin):
                        write(b"".join(formatter.format(batch, waited_s) for batch in selected))
                case BrokerState():
                    news.on_connection(event)
                case Status() if search.chosen.matches_origin({"host": event.host}):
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

    def __init__(self, following: bool, on_broker: bool) -> None:
        self._announce_connection, self._on_broker = following, on_broker
        self._states: dict[str, str] = {}
        self._shared: set[str] = set()
        self._skipped, self._skipped_at = 0, float("-inf")

    def on_connection(self, connection: BrokerState) -> None:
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
        if status.namesake and status.online and name not in self._shared:
            self._shared.add(name)
            tell(namesakes(name)["text"])

    def on_caught_up(self) -> None:
        if self._on_broker and all(state == "is offline" for state in self._states.values()):
            tell("no collector is online; start 'ascdump run' with this broker, or check --host")

    def on_skipped(self, skipped: int, every_s: float) -> None:
        if skipped > self._skipped and time.monotonic() - self._skipped_at >= every_s:
            self._skipped, self._skipped_at = skipped, time.monotonic()
            tell(f"skipped {counted(skipped, 'malformed or foreign message')} so far")
