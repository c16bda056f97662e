"""The one subscriber: every collector's records, in order and once each, with what is missing replayed or reported.

    async with Subscriber(config.broker, start=Start(since_s=600)) as subscriber:
        async for event in subscriber:
            if isinstance(event, Batch):
                ...

The caller sets the pace. Messages are held undecoded up to a bound; the rest are dropped, and fetched again by replay
when their turn comes.
"""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from typing_extensions import Self

from collector.common.backports import timeout
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.index import BACKLOG_S, CaughtUp, Index, Start, namesakes
from collector.model.messages import HEARTBEAT_S, Cores, Status, encode, topic_of
from collector.model.records import Origin
from collector.mqtt import credentials
from collector.mqtt.dialer import Dialer
from collector.mqtt.link import Incoming, Link, LinkError
from collector.mqtt.subscribe.lane import Budget
from collector.mqtt.subscribe.router import Router
from collector.mqtt.subscribe.stream import ASK_EVERY_S, Stream, Subscription
from collector.settings.config import Broker

__all__ = ["Batch", "BrokerState", "CaughtUp", "Cores", "Event", "Start", "Status", "Subscriber"]

_TICK_S = 0.1
_QUIET_S = 0.2  # without a new collector for this long, the retained `status` messages are all in
_GRACE_S = 3
_MAX_FETCHING = 8
_MAX_OUTAGE_S = 30  # for a reader that does not follow


@dataclass(frozen=True)
class BrokerState:
    connected: bool
    #: The broker's address, or why there is no connection.
    detail: str


Event = Batch | CaughtUp | BrokerState | Status | Cores


class Subscriber:
    def __init__(
        self,
        broker: Broker,
        *,
        host: str | None = None,
        collector: str | None = None,
        start: Start | None = None,
        follow: bool = True,
        records: bool = True,
        data: bool = False,
        cores: bool = False,
        wait: bool = False,
        backlog_s: float | None = BACKLOG_S,
        index: bool = False,
        wanted: Callable[[Origin], bool] = bool,
    ) -> None:
        """
        `host` and `collector` are exact names. Without `follow`, iteration ends after CaughtUp. `records`, `data`
        (tensors with their bytes) and `cores` say what to receive, besides Status and BrokerState. Without `wait`,
        entering raises AscdumpError if no broker answers.

        Without `follow`, a daemon that is still reading is waited for up to `backlog_s`; with None, that is not even
        mentioned. With `index`, no records are read, but `indexes` are.
        The batches of a run that is not `wanted` come empty, at little cost, so that its flood delays no other.
        """
        self._broker, self._wait = broker, wait
        self._subscription = Subscription(secrets.token_hex(8), start or Start(), follow, time.monotonic(), Budget())
        self._subscription.wait_s, self._subscription.wants_index = None if follow else backlog_s, index
        self._subscription.wanted = wanted
        self._router = Router(self._subscription, records, data)
        is_on = {"records": records and not index, "data": data, f"replay/{self._subscription.client}": records}
        is_on["cores/+"] = cores
        leaves = [*(leaf for leaf, on in is_on.items() if on), "status"]
        self._topics = [topic_of(host or "+", collector or "+", leaf) for leaf in leaves]
        self._dialer = Dialer(broker, f"ascdump-{self._subscription.client}")
        self._link: Link | None = None
        self._link_changed_at = time.monotonic()
        self._connection: deque[BrokerState] = deque(maxlen=2)
        self._queued: dict[Stream, None] = {}  # those that wait for their turn to ask
        self._woken = asyncio.Event()

    @property
    def skipped(self) -> int:
        """Malformed and foreign messages so far."""
        return self._subscription.skipped

    @property
    def indexes(self) -> list[Index]:
        """One for each store that was heard of."""
        streams = self._router.streams
        shared = {collector: epoch for collector, epoch in streams if collector in self._router.namesakes}
        return [
            replace(it.index, remarks=[*it.index.remarks, namesakes(it.index.name)])
            if shared.get(collector) == epoch
            else it.index
            for (collector, epoch), it in streams.items()
        ]

    async def __aenter__(self) -> Self:
        credentials.check(self._broker)
        try:
            await self._connect_first()
        except LinkError as error:
            if not self._wait:
                remedy = "check the address, the login and that it runs"
                if not self._broker.urls:
                    remedy = "start 'ascdump run', or name your broker with --broker"
                raise AscdumpError(f"{error}; {remedy}") from None
            self._set_link(None, str(error))
        self._keeper = asyncio.create_task(self._stay_connected())
        return self

    async def __aexit__(self, *_: object) -> None:
        link = self._link
        self._keeper.cancel()
        await asyncio.wait([self._keeper])
        if link:
            await link.close()

    async def __aiter__(self) -> AsyncIterator[Event]:
        caught_up, tick_at = False, 0.0
        while self._subscription.follow or not caught_up:
            await self._drain()
            if (now := time.monotonic()) >= tick_at:
                tick_at = now + _TICK_S * (1 + len(self._router.streams) // 100)
                self._tick(now)
                # A live flood may never leave us idle.
                if self._subscription.follow and not caught_up and (caught_up := self._is_caught_up(now)):
                    yield CaughtUp()
            if event := self._next_event(now):
                yield event
            elif not caught_up and (caught_up := self._is_caught_up(now)):
                yield CaughtUp()
            else:
                self._woken.clear()
                with suppress(TimeoutError):
                    async with timeout(tick_at - now):
                        await self._woken.wait()

    async def _drain(self) -> None:
        """Reads ahead of a slow caller. Left in the broker's queue, live messages would crowd out our replays."""
        for _ in range(100):
            self._woken.clear()
            await asyncio.sleep(0)
            await asyncio.sleep(0)  # what the first turn of the loop found readable, the second has read
            if not self._woken.is_set():
                return

    def _tick(self, now: float) -> None:
        if self._keeper.done():
            self._keeper.result()
        if not (self._link or self._subscription.follow or self._wait) and now - self._link_changed_at > _MAX_OUTAGE_S:
            raise AscdumpError("the broker went away before all history was read; try again when it is back")
        self._router.active.update(dict.fromkeys(self._router.streams.values()))
        self._router.fetching = {stream: at for stream, at in self._router.fetching.items() if now - at < ASK_EVERY_S}

    def _next_event(self, now: float) -> Event | None:
        if self._connection:
            return self._connection.popleft()
        if report := self._router.next_report():
            return report
        active = self._router.active
        while self._link and self._queued and len(self._router.fetching) < _MAX_FETCHING:
            self._ask(self._link, _pop_first(self._queued), now)
        while active:
            stream = _pop_first(active)
            batch = stream.take()
            if not batch and self._link and stream not in self._queued:
                self._ask(self._link, stream, now)
                batch = stream.take()  # if it gave up
            if batch:
                active[stream] = None  # at the back, so that collectors take turns
                return batch
        return None

    def _ask(self, link: Link, stream: Stream, now: float) -> None:
        if not stream.wants_to_ask(now):
            return
        if len(self._router.fetching) >= _MAX_FETCHING:
            self._queued[stream] = None
            return
        if stream.answers:  # a silent daemon must not keep the others waiting
            self._router.fetching[stream] = now
        topic = topic_of(stream.host, stream.collector, "replay")
        link.send(topic, encode(stream.ask(now)), lambda refusal: stream.on_request_refused() if refusal else None)

    def _is_caught_up(self, now: float) -> bool:
        # Some brokers hand out no retained messages through a wildcard. There, collectors are found by heartbeat.
        found_all_at = self._link_changed_at + 1.25 * HEARTBEAT_S
        if self._router.found_at:
            found_all_at = max(self._router.found_at, self._link_changed_at) + _QUIET_S
        for found_at in self._router.namesakes.values():  # the broker retains the word of only one
            found_all_at = max(found_all_at, found_at + 1.25 * HEARTBEAT_S)
        streams = self._router.streams.values()
        return bool(self._link) and now > found_all_at and all(stream.caught_up for stream in streams)

    async def _connect_first(self) -> None:
        """In `ascdump run & ascdump tail`, the embedded broker needs a moment."""
        patient = self._subscription.follow and not self._wait
        while patient and time.monotonic() - self._subscription.started_at < _GRACE_S:
            with suppress(LinkError):
                return await self._connect()
            await asyncio.sleep(_QUIET_S)
        return await self._connect()

    async def _connect(self) -> None:
        link = await self._dialer.connect()
        link.on_message = self._on_message
        try:
            await link.listen(*self._topics)
        except BaseException:
            link.abort()
            raise
        self._set_link(link, str(link.address))
        for stream in self._router.streams.values():
            stream.on_reachable()

    async def _stay_connected(self) -> None:
        while True:
            if link := self._link:
                try:
                    await link.until_lost()
                except LinkError as error:
                    self._set_link(None, f"lost the broker at {link.address}: {error}")
            await self._dialer.pause()
            with suppress(LinkError):
                await self._connect()

    def _set_link(self, link: Link | None, detail: str) -> None:
        self._link, self._link_changed_at = link, time.monotonic()
        self._connection.append(BrokerState(link is not None, detail))
        self._woken.set()

    def _on_message(self, message: Incoming) -> None:
        self._router.route(message, time.monotonic())
        self._woken.set()


def _pop_first(streams: dict[Stream, None]) -> Stream:
    del streams[stream := next(iter(streams))]
    return stream
