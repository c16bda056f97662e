"""The collectors that a broker knows of, and their cores: the retained topics, with no records."""

import math
import time
from dataclasses import dataclass, field

from collector.model.messages import HEARTBEAT_S, CoreStatus
from collector.model.records import Origin
from collector.mqtt.subscribe.subscriber import BrokerState, CaughtUp, Cores, Event, Status, Subscriber
from collector.settings.config import Broker


@dataclass
class Collector:
    status: Status | None = None
    rings: dict[str, list[CoreStatus]] = field(default_factory=dict)
    #: When its status came, by the monotonic clock.
    heard_at: float = 0

    @property
    def is_online(self) -> bool:
        return bool(self.status and self.status.online)

    @property
    def is_silent(self) -> bool:
        """It or its connection has stalled. The broker takes much longer to notice."""
        return self.is_online and time.monotonic() - self.heard_at > 3 * HEARTBEAT_S


class Fleet:
    def __init__(self, broker: Broker, host: str | None = None, most: float = math.inf) -> None:
        self._broker, self._host, self._most = broker, host, most
        self.connection = BrokerState(False, "connecting")
        self.collectors: dict[tuple[str, str], Collector] = {}
        #: Whether every collector has had the time to be heard of.
        self.is_known = False
        self.skipped = 0

    @property
    def statuses(self) -> list[Status]:
        """By host and collector."""
        return [it.status for _, it in sorted(self.collectors.items()) if it.status]

    def sources(self, status: Status) -> dict[str, list[CoreStatus]]:
        return {name: self.collectors[status.host, status.collector].rings.get(name, []) for name in status.sources}

    async def listen(self, *, follow: bool = False, wait: bool = False) -> None:
        """Until all is known, unless it is to `follow`. Without `wait`, it raises AscdumpError if no broker answers."""
        subscriber = Subscriber(self._broker, host=self._host, follow=follow, records=False, cores=True, wait=wait)
        async with subscriber:
            async for event in subscriber:
                self.skipped = subscriber.skipped
                self.take(event)

    def take(self, event: Event) -> None:
        match event:
            case CaughtUp():
                self.is_known = True
            case BrokerState():
                self.connection = event
            case Status():
                collector = self._collector(event.host, event.collector)
                collector.status, collector.heard_at = event, time.monotonic()
                collector.rings = {name: rows for name, rows in collector.rings.items() if name in event.sources}
            case Cores():
                self._collector(event.host, event.collector).rings[event.source] = event.cores

    def extents(self) -> dict[tuple[str, str], tuple[str, int, int]]:
        """Of each store that can be asked. While these stay the same, so do the indexes."""
        online = (it for it in self.statuses if it.online)
        return {(it.host, it.collector): (it.epoch, it.records.oldest, it.records.last) for it in online}

    def rings_of(self, origin: Origin) -> list[CoreStatus]:
        collector = self.collectors.get((origin.get("host", ""), origin.get("collector", "")))
        rows = collector.rings.get(origin.get("source", ""), []) if collector else []
        return [row for row in rows if (row["run"], row.get("device")) == (origin.get("run"), origin.get("device"))]

    def _collector(self, host: str, name: str) -> Collector:
        if (host, name) not in self.collectors and len(self.collectors) >= self._most:
            del self.collectors[min(self.collectors, key=lambda key: self.collectors[key].is_online)]
        return self.collectors.setdefault((host, name), Collector())
