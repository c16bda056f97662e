"""Answers replay requests from the store.

The reader sets the pace: an answer is bounded, and ends by saying where to go on. One request is answered at a time,
in turns with live traffic, and only ever under our own `replay/`. A request that finds no room is dropped, and its
sender asks again.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator

from collector.model.messages import MALFORMED, End, Gone, Request, RunSummary, decode_request, encode, topic_of
from collector.mqtt.link import Incoming
from collector.mqtt.publish.window import SendWindow
from collector.store import Message, Store

log = logging.getLogger(__name__)

MAX_MESSAGES = 200  # well within a broker's default queue
MAX_BYTES = 1 << 20
_MAX_BYTES_A_SECOND = 64 << 20
_MAX_CLIENTS, _MAX_REQUESTS_A_CLIENT = 64, 32
_MAX_REQUEST = 1024
_MAX_RUNS = 1000


class Replay:
    def __init__(self, store: Store, window: SendWindow, on_other_epoch: Callable[[], None]) -> None:
        self._store = store
        self._window = window
        self._on_other_epoch = on_other_epoch
        self.topic = topic_of(store.host, store.collector, "replay")
        #: By client, in the order of their turns, and then by topic and start: asking again replaces a request.
        self._waiting: dict[str, dict[tuple[str, int | None], Request]] = {}
        self._asked = asyncio.Event()

    def on_request(self, message: Incoming) -> None:
        if message.retained or message.topic != self.topic:
            return
        try:
            request = decode_request(message.payload[:_MAX_REQUEST], self.topic.removesuffix("replay"))
        except MALFORMED as error:
            log.warning("ignored a request on %s (%s); docs/replay.md gives its form", self.topic, str(error))
            return
        if request.client in self._waiting or len(self._waiting) < _MAX_CLIENTS:
            own, key = self._waiting.setdefault(request.client, {}), (request.topic, request.first)
            if key in own or len(own) < _MAX_REQUESTS_A_CLIENT:
                own[key] = request
                self._asked.set()

    async def run(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            while self._waiting:
                own = self._waiting.pop(next(iter(self._waiting)))
                request = own.pop(next(iter(own)))
                if own:
                    self._waiting[request.client] = own  # at the back, so that one client cannot crowd out the rest
                await self._answer(request)

    async def _answer(self, request: Request) -> None:
        topic = f"{self.topic}/{request.client}"
        messages, end = await self._look_up(request)
        for message in messages:
            await self._window.send(topic, message.payload)
        await self._window.send(topic, encode(end))
        self._window.counts["replayed"] += len(messages)
        await asyncio.sleep(sum(len(message.payload) for message in messages) / _MAX_BYTES_A_SECOND)

    async def _look_up(self, request: Request) -> tuple[list[Message], End]:
        store, topic = self._store, request.topic
        messages: list[Message] = []
        gone: list[Gone] = []
        behind_s = store.behind_s()  # first, so that all that it vouches for is in the answer
        go_on, skip = 1, 0
        if request.epoch not in (None, store.epoch):
            self._on_other_epoch()  # that store is no more, or is a namesake's
        elif request.first is None:
            go_on, skip = await store.locate(topic, request.age_s, request.records)
        else:
            first = max(request.first, 1)
            last = max(first, store.spans[topic].oldest) + MAX_MESSAGES - 1
            last = last if request.last is None else min(last, request.last)
            stored, go_on = await store.read(topic, first, last, MAX_BYTES)
            messages = [message for message in stored if self._window.fits(message.payload)]
            gone = list(self._gone(first, go_on, stored, store.spans[topic].oldest))
        rows = None if request.runs is None else await store.runs(request.runs, _MAX_RUNS)
        span = store.spans[topic]
        end = End(id=request.id, topic=topic, epoch=store.epoch, next=go_on, last=span.last, skip=skip, gone=gone)
        if behind_s and request.first is None:
            end.behind_s = behind_s
        if rows is not None:
            end.oldest = span.oldest
            self._add_runs(end, rows, f"{self.topic}/{request.client}")
        return messages, end

    def _add_runs(self, end: End, rows: list[tuple[int, RunSummary]], topic: str) -> None:
        """As many as fit."""
        end.runs = [run for _, run in rows]
        if len(rows) == _MAX_RUNS:
            end.more_runs = rows[-1][0]
        while len(end.runs) > 1 and not (
            self._window.fits(payload := encode(end), topic) and len(payload) <= self._store.limits.max_message
        ):
            del end.runs[len(end.runs) // 2 :]
            end.more_runs = rows[len(end.runs) - 1][0]

    def _gone(self, first: int, go_on: int, stored: list[Message], oldest: int) -> Iterator[Gone]:
        for seq, payload in (*stored, Message(go_on, b"")):
            if first < seq:
                yield Gone(first, seq - 1, "retention" if first < oldest else "corrupt")
            if not self._window.fits(payload):
                yield Gone(seq, seq, "oversize")
            first = seq + 1
