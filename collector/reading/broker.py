"""Reads what the collectors on a broker have stored, and what they go on to collect."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Generator, Iterator
from typing import Any, NamedTuple

from collector.common.backports import Runner
from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.records import Origin, Record
from collector.mqtt.subscribe.subscriber import CaughtUp, Event, Start, Subscriber
from collector.reading.launches import Launches
from collector.reading.reader import Reader
from collector.settings.config import NAME, Broker

_IDLE_S = 0.1
_WIDEN_BY = 16


class BrokerReader(Reader, Subscriber):
    """Those who follow it live iterate asynchronously, or over `events`, and get the subscriber's other events too."""

    def __init__(self, broker: Broker, hosts: tuple[str, ...] = (), **options: Any) -> None:
        Reader.__init__(self, "the broker", "is 'ascdump run' running?")
        # One host by its exact name is worth a narrower subscription: the rest of a fleet then never reaches us.
        host = hosts[0] if len(hosts) == 1 and NAME.fullmatch(hosts[0]) else None
        Subscriber.__init__(self, broker, host=host, **options)
        self._hosts = Filter(hosts)

    def __aiter__(self) -> AsyncIterator[Event]:
        return _with_launches(super().__aiter__(), self._subscription.follow)

    def __iter__(self) -> Iterator[Batch]:
        return (it for it in events(self) if isinstance(it, Batch) and self._hosts.matches_origin(it.origin))


async def _with_launches(source: AsyncIterator[Event], follow: bool) -> AsyncIterator[Event]:
    """`CaughtUp` waits for the batches before it, while other events pass them."""
    launches, is_live = Launches(), False
    caught_up_after: int | None = None
    coming: asyncio.Future[Event | None] | None = None
    try:
        while True:
            if coming or (is_live and launches.given < launches.taken):
                coming = coming or asyncio.ensure_future(anext(source, None))
                await asyncio.wait([coming], timeout=_IDLE_S / 2)
            if not coming or coming.done():
                event, coming = await (coming or anext(source, None)), None
                if isinstance(event, Batch):
                    for batch in launches.add(event, time.monotonic()):
                        yield batch
                elif isinstance(event, CaughtUp):
                    is_live, caught_up_after = True, launches.taken
                elif event is None:
                    return
                else:
                    yield event
            due = launches.stored() if not is_live else launches.live(time.monotonic()) if follow else launches.all()
            for batch in due:
                yield batch
            if caught_up_after is not None and launches.given >= caught_up_after:
                caught_up_after = None
                yield CaughtUp()
    finally:
        launches.close()
        if coming:
            coming.cancel()


def events(subscriber: Subscriber) -> Generator[Event | None, None, None]:
    """For callers that block, with a None for every short while in which nothing comes.

    The event loop turns only while the caller waits. So memory is bounded however slow the caller is, and what the
    broker dropped meanwhile is replayed.
    """
    ready: deque[Event] = deque()
    arrived, wanted = asyncio.Event(), asyncio.Event()

    async def pump() -> None:
        try:
            async with subscriber:
                async for event in subscriber:
                    ready.append(event)
                    wanted.clear()
                    arrived.set()
                    await wanted.wait()
        finally:
            arrived.set()

    async def turn() -> None:
        arrived.clear()
        wanted.set()
        timer = asyncio.get_running_loop().call_later(_IDLE_S, arrived.set)
        await arrived.wait()
        timer.cancel()

    with Runner() as runner:
        pumping = runner.get_loop().create_task(pump())
        while ready or not pumping.done():
            if not ready:
                runner.run(turn())
            yield ready.popleft() if ready else None
        pumping.result()


class Latest(NamedTuple):
    records: list[tuple[Origin, Record]]
    #: For each epoch, the last seq that was looked at.
    read_to: dict[str, int]


def latest(broker: Broker, record_filter: Filter, data: bool, count: int) -> Latest:
    """The last `count` records that pass the filter. The daemon cannot filter, so we look ever further back."""
    depth = count
    while True:
        search, start = _Search(record_filter, count), Start(last_records=depth)
        for batch in BrokerReader(broker, record_filter.hosts, start=start, follow=False, data=data):
            search.add(*batch)
        if not search.may_find_more(depth):
            return search.result()
        depth *= _WIDEN_BY


class _Search:
    def __init__(self, record_filter: Filter, count: int) -> None:
        self._filter, self._count = record_filter, count
        self._found: defaultdict[str, deque[tuple[int, Origin, Record]]] = defaultdict(lambda: deque(maxlen=count))
        self._unanswered: list[tuple[Origin, Record]] = []
        self._seen: Counter[str] = Counter()
        self._read_to: dict[str, int] = {}
        self._time_us: dict[str, int] = {}

    def add(self, origin: Origin, records: list[Record]) -> None:
        epoch = origin["epoch"]
        # A collector's order holds even where its clock stepped back.
        time_us = self._time_us[epoch] = max(origin.get("time_us", 0), self._time_us.get(epoch, 0))
        if "seq" in origin:
            self._read_to[epoch] = origin["seq"]
        self._seen[epoch] += len(records)
        for record in self._filter.select(origin, records)[-self._count :]:
            if record.get("reason") == "unavailable":  # it may stand for the very latest
                self._unanswered.append((origin, record))
            else:
                self._found[epoch].append((time_us, origin, record))

    def may_find_more(self, depth: int) -> bool:
        return any(seen >= depth and len(self._found[epoch]) < self._count for epoch, seen in self._seen.items())

    def result(self) -> Latest:
        found = sorted((item for items in self._found.values() for item in items), key=lambda item: item[0])
        return Latest([item[1:] for item in found[-self._count :]] + self._unanswered, self._read_to)
