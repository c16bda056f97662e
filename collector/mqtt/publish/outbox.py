"""Sends the store's unsent messages over one connection, `records` before `data`.

No message holds up the next. One that the broker refuses stays unsent, and is offered again from time to time. One
that is too large for the broker is passed over, and replay names it as gone.
"""

import asyncio
import logging
from collections import deque
from functools import partial

from msgspec import Struct, field

from collector.model.messages import TOPICS, Topic, topic_of
from collector.mqtt.publish.window import SendWindow
from collector.store import Delivery, Message, Store

log = logging.getLogger(__name__)

RETRY_S = 5.0
_READ_BYTES = 1 << 20
_QUEUE_BYTES = 8 << 20


class _Outgoing(Struct):
    topic: Topic
    path: str
    #: The first seq that has not been queued.
    next: int
    queue: deque[Message] = field(default_factory=deque)
    queued_bytes: int = 0
    in_flight: set[int] = field(default_factory=set)
    refused: deque[range] = field(default_factory=deque)

    def add(self, message: Message) -> None:
        self.queue.append(message)
        self.queued_bytes += len(message.payload)
        self.next = message.seq + 1

    @property
    def answered(self) -> int:
        """The broker has answered for everything up to here."""
        return min(self.in_flight, default=self.queue[0].seq if self.queue else self.next) - 1


class Outbox:
    def __init__(self, store: Store, window: SendWindow) -> None:
        self._store = store
        self.window = window
        path_of = partial(topic_of, store.host, store.collector)
        self._lanes = {topic: _Outgoing(topic, path_of(topic), store.sent[topic] + 1) for topic in TOPICS}
        self._committed = asyncio.Event()

    def answered(self, topic: Topic) -> int:
        return self._lanes[topic].answered

    async def run(self) -> None:
        self._store.listeners.append(self._on_commit)
        try:
            while True:
                self._committed.clear()
                while lane := next(filter(self._has_more, self._lanes.values()), None):
                    await (self._send_next(lane) if lane.queue else self._fill(lane))
                await self._committed.wait()
        finally:
            self._store.listeners.remove(self._on_commit)

    async def retry_refused(self) -> None:
        while True:
            await asyncio.sleep(RETRY_S)
            for lane in self._lanes.values():
                while lane.refused and await self._retry(lane):
                    pass

    def _has_more(self, lane: _Outgoing) -> bool:
        return bool(lane.queue) or lane.next <= self._store.spans[lane.topic].last

    def _on_commit(self, _: Delivery, messages: dict[Topic, list[Message]]) -> None:
        """While we keep up, messages go out without being read back from the disk."""
        for topic, lane in self._lanes.items():
            for message in messages[topic]:
                if message.seq == lane.next and lane.queued_bytes < _QUEUE_BYTES:
                    lane.add(message)
        self._committed.set()

    async def _fill(self, lane: _Outgoing) -> None:
        last = self._store.spans[lane.topic].last
        messages, go_on = await self._store.read(lane.topic, lane.next, last, _READ_BYTES)
        for message in messages:
            if message.seq >= lane.next:  # word of its commit may have come while we read
                lane.add(message)
        lane.next = max(lane.next, go_on)
        self._note_sent(lane)

    async def _send_next(self, lane: _Outgoing) -> None:
        seq, payload = lane.queue.popleft()
        lane.queued_bytes -= len(payload)
        if self.window.fits(payload):
            lane.in_flight.add(seq)
            await self.window.send(lane.path, payload, partial(self._on_answer, lane, seq))
            return
        self.window.counts["oversize"] += 1
        self._note_sent(lane)
        log.error(
            "a message of %d bytes on %s is too large for the broker, and readers will see a loss; raise the "
            "broker's packet limit, or lower store.max_message",
            len(payload),
            lane.path,
        )

    def _on_answer(self, lane: _Outgoing, seq: int, refusal: str | None) -> None:
        lane.in_flight.remove(seq)
        if refusal:
            joins = lane.refused and lane.refused[-1].stop == seq
            lane.refused.append(range(lane.refused.pop().start if joins else seq, seq + 1))
        self._note_sent(lane)

    async def _retry(self, lane: _Outgoing) -> bool:
        """Offers the oldest refused messages again. False if the broker still refuses."""
        oldest = lane.refused[0]
        messages, go_on = await self._store.read(lane.topic, oldest.start, oldest[-1], _READ_BYTES)
        taken = True
        for seq, payload in messages:
            if self.window.fits(payload) and not (taken := await self.window.deliver(lane.path, payload)):
                go_on = seq
                break
        if rest := range(go_on, lane.refused.popleft().stop):
            lane.refused.appendleft(rest)
        self._note_sent(lane)
        return taken

    def _note_sent(self, lane: _Outgoing) -> None:
        self._store.sent[lane.topic] = min(lane.answered, lane.refused[0].start - 1) if lane.refused else lane.answered
