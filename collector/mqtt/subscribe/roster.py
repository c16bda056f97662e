"""The collectors that a broker knows of, and their cores: the retained topics, with no records."""

import asyncio
from collections.abc import AsyncIterator

from collector.model.messages import CoreStatus
from collector.mqtt.subscribe.subscriber import BrokerState, CaughtUp, Cores, Status, Subscriber
from collector.settings.config import Broker


class Roster:
    def __init__(self, broker: Broker, host: str | None = None) -> None:
        self._broker, self._host = broker, host
        #: By host and collector.
        self.statuses: dict[tuple[str, str], Status] = {}
        #: Why the broker is out of reach, while it is.
        self.outage: str | None = None
        self._cores: dict[tuple[str, str, str], list[CoreStatus]] = {}
        self._complete = asyncio.Event()

    def sources(self, status: Status) -> dict[str, list[CoreStatus]]:
        return {name: self._cores.get((status.host, status.collector, name), []) for name in status.sources}

    async def fetch(self) -> None:
        """Raises AscdumpError if no broker answers."""
        await self._listen(follow=False)

    async def follow(self, every_s: float) -> AsyncIterator[None]:
        """Yields once the picture is complete, and then at that interval."""
        listening = asyncio.create_task(self._listen(follow=True))
        try:
            while not listening.done():
                if self._complete.is_set():
                    yield
                await asyncio.wait([listening], timeout=every_s if self._complete.is_set() else every_s / 10)
            listening.result()
        finally:
            listening.cancel()

    async def _listen(self, *, follow: bool) -> None:
        async with Subscriber(self._broker, host=self._host, follow=follow, records=False, cores=True) as subscriber:
            async for event in subscriber:
                match event:
                    case Status():
                        self.statuses[event.host, event.collector] = event
                    case Cores():
                        self._cores[event.host, event.collector, event.source] = event.cores
                    case BrokerState():
                        self.outage = None if event.connected else event.detail
                    case CaughtUp():
                        self._complete.set()
