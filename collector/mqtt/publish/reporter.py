"""The retained topics, `status` and `cores/<source>`. They go out when they change, and `status` as a heartbeat too."""

import asyncio
import math
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import cast

from msgspec import UNSET
from msgspec.structs import replace

from collector.common.backports import timeout
from collector.model.messages import (
    HEARTBEAT_S,
    TOPICS,
    Cores,
    CoresNow,
    CoreStatus,
    Extent,
    RingOffsets,
    Status,
    Topic,
    encode,
    topic_of,
)
from collector.mqtt.link import Will
from collector.mqtt.publish.window import SendWindow
from collector.store import Store

_INTERVAL_S = HEARTBEAT_S / 2
_SOONEST_S = 0.05


class Reporter:
    def __init__(self, store: Store, cores: CoresNow, rings: Collection[str], sent: Callable[[Topic], int]) -> None:
        self._store = store
        self._cores, self._rings, self._sent = cores, rings, sent
        self.status_topic = topic_of(store.host, store.collector, "status")
        self._told_cores: dict[str, list[CoreStatus]] = {}
        self._ring_offsets: dict[str, tuple[list[CoreStatus], list[RingOffsets]]] = {}
        self._told_status: Status | None = None
        self._told_at = 0.0
        self._is_wanted = asyncio.Event()
        self.online = True
        #: When another daemon of our name was last heard.
        self.namesake_at = -math.inf
        #: No `status` of ours, sent or left as a will, has an earlier time.
        self.earliest_us = math.inf

    @property
    def has_namesake(self) -> bool:
        return time.monotonic() - self.namesake_at < 3 * HEARTBEAT_S

    def repeat(self) -> None:
        """Sends `status` at once. The broker retains one for a name, so a reader may know only our namesake's."""
        self._is_wanted.set()

    def will(self) -> Will:
        return self.status_topic, encode(replace(self._status(self._cores()), online=False, rings={}))

    async def greet(self, window: SendWindow) -> None:
        """This broker may know nothing of us."""
        self._told_cores.clear()
        await self._send_status(window, self._status(self._cores()))

    async def run(self, window: SendWindow) -> None:
        while True:
            await self.report(window)
            await asyncio.sleep(_SOONEST_S)
            with suppress(TimeoutError):
                async with timeout(_INTERVAL_S - _SOONEST_S):
                    await self._is_wanted.wait()
                self._is_wanted.clear()
                self._told_status = None

    async def report(self, window: SendWindow) -> None:
        cores = self._cores()
        for name, rows in cores.items():
            if rows != self._told_cores.get(name):
                self._told_cores[name] = rows
                await self._send_cores(window, name, rows)
        status = self._status(cores)
        if replace(status, time_us=0) != self._told_status or time.monotonic() - self._told_at > 1.5 * _INTERVAL_S:
            await self._send_status(window, status)

    async def _send_cores(self, window: SendWindow, source: str, rows: list[CoreStatus]) -> None:
        host, collector = self._store.host, self._store.collector
        report = Cores(host=host, collector=collector, source=source, time_us=time.time_ns() // 1000, cores=rows)
        topic = topic_of(host, collector, f"cores/{source}")
        while not self._fits(window, topic, payload := encode(report)) and report.cores:
            report.cores = report.cores[: len(report.cores) // 2]
        await window.send(topic, payload, retain=True)

    async def _send_status(self, window: SendWindow, status: Status) -> None:
        self._told_status, self._told_at = replace(status, time_us=0), time.monotonic()
        if not self._fits(window, self.status_topic, payload := encode(status)):
            payload = encode(replace(status, rings={}))
        await window.deliver(self.status_topic, payload, retain=True)

    def _fits(self, window: SendWindow, topic: str, payload: bytes) -> bool:
        return window.fits(payload, topic) and len(payload) <= self._store.limits.max_message

    def _offsets_of(self, ring: str, rows: list[CoreStatus]) -> list[RingOffsets]:
        if ring not in self._ring_offsets or rows != self._ring_offsets[ring][0]:  # an idle host has hundreds
            self._ring_offsets[ring] = rows, list(map(_offsets, rows))
        return self._ring_offsets[ring][1]

    def _status(self, cores: Mapping[str, list[CoreStatus]]) -> Status:
        store = self._store
        records, data = (Extent(store.spans[t].oldest, store.spans[t].last, self._sent(t)) for t in TOPICS)
        self.earliest_us = min(self.earliest_us, now_us := time.time_ns() // 1000)
        return Status(
            host=store.host,
            collector=store.collector,
            online=self.online,
            epoch=store.epoch,
            time_us=now_us,
            records=records,
            data=data,
            full=store.full,
            sources=list(cores),
            rings={name: self._offsets_of(name, rows) for name, rows in cores.items() if name in self._rings},
            parent=store.parent or UNSET,
            namesake=self.has_namesake,
        )


def _offsets(core: CoreStatus) -> RingOffsets:
    return cast(RingOffsets, {key: core.get(key, 0) for key in RingOffsets.__annotations__})
