"""How the broker and its collectors are doing. Records come another way: see `library`."""

import time
from dataclasses import dataclass, field

from collector.model.messages import HEARTBEAT_S, CoreStatus
from collector.model.records import Origin
from collector.mqtt.subscribe.subscriber import BrokerState, CaughtUp, Cores, Event, Status, Subscriber

_MOST_COLLECTORS = 1024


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
    def __init__(self) -> None:
        self.connection = BrokerState(False, "connecting")
        self.collectors: dict[tuple[str, str], Collector] = {}
        #: Whether every collector has had the time to be heard of.
        self.is_known = False
        self.skipped = 0

    async def follow(self, subscriber: Subscriber) -> None:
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
        statuses = (it.status for it in self.collectors.values() if it.status and it.status.online)
        return {(it.host, it.collector): (it.epoch, it.records.oldest, it.records.last) for it in statuses}

    def rings_of(self, origin: Origin) -> list[CoreStatus]:
        collector = self.collectors.get((origin.get("host", ""), origin.get("collector", "")))
        rows = collector.rings.get(origin.get("source", ""), []) if collector else []
        return [row for row in rows if (row["run"], row.get("device")) == (origin.get("run"), origin.get("device"))]

    def _collector(self, host: str, name: str) -> Collector:
        if (host, name) not in self.collectors and len(self.collectors) >= _MOST_COLLECTORS:
            del self.collectors[min(self.collectors, key=lambda key: self.collectors[key].is_online)]
        return self.collectors.setdefault((host, name), Collector())
