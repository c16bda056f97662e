"""Reads what the collectors on a broker have stored, and what they go on to collect."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from typing import Any

from collector.common.backports import Runner
from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.index import BACKLOG_S, Index
from collector.model.records import Origin
from collector.mqtt.subscribe.subscriber import CaughtUp, Event, Start, Subscriber
from collector.reading.launches import Launches
from collector.reading.reader import Reader
from collector.settings.config import NAME, Broker

_IDLE_S = 0.1


class Daemons:
    """Those on a broker whose hosts match."""

    name, why_empty = "the broker", "is 'ascdump run' running?"

    def __init__(self, broker: Broker, hosts: tuple[str, ...] = ()) -> None:
        self._broker, self._hosts = broker, hosts

    def indexes(self, backlog_s: float | None = BACKLOG_S, since_s: float = 0) -> list[Index]:
        start = Start(since_s=since_s)
        asking = BrokerReader(self._broker, self._hosts, start=start, follow=False, index=True, backlog_s=backlog_s)
        deque(asking, maxlen=0)
        return [index for index in asking.indexes if Filter(self._hosts).matches_origin(index.origin)]

    def reader(self, start: Start, *, follow: bool = False, **options: Any) -> "BrokerReader":
        return BrokerReader(self._broker, self._hosts, start=start, follow=follow, **options)


class BrokerReader(Reader, Subscriber):
    """Those who follow it live iterate asynchronously, or over `events`, and get the subscriber's other events too."""

    def __init__(
        self,
        broker: Broker,
        hosts: tuple[str, ...] = (),
        wanted: Callable[[Origin], bool] = bool,
        launches: bool = True,
        **options: Any,
    ) -> None:
        Reader.__init__(self, Daemons.name, Daemons.why_empty)
        # One host by its exact name is worth a narrower subscription: the rest of a fleet then never reaches us.
        host = hosts[0] if len(hosts) == 1 and NAME.fullmatch(hosts[0]) else None
        Subscriber.__init__(self, broker, host=host, wanted=wanted, **options)
        self._hosts, self._wanted, self.numbers_launches = Filter(hosts), wanted, launches

    def __aiter__(self) -> AsyncIterator[Event]:
        source = super().__aiter__()
        return _with_launches(source, self._subscription.follow) if self.numbers_launches else source

    def __iter__(self) -> Iterator[Batch]:
        batches = (it for it in events(self) if isinstance(it, Batch) and self._hosts.matches_origin(it.origin))
        return (batch for batch in batches if self._wanted(batch.origin))

    def events(self) -> Generator[Event | None, None, None]:
        return events(self)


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
                    for batch in launches.add(event, time.monotonic(), is_live=is_live and follow):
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
