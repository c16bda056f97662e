"""The daemon's publishes on one connection: a bounded number in flight, and none above the broker's limit.

The limit is what the broker announces, or `broker.max_packet`. A broker with a limit that neither states just hangs
up. So that this cannot stop the outbox, a message gets three tries, and is then passed over like one that is too large.
"""

import asyncio
import logging
from collections import Counter

from collector.mqtt.link import Done, Link

log = logging.getLogger(__name__)

_MAX_MESSAGES = 20
_MAX_BYTES = 2 << 20  # an assert waits behind no more than this
_MAX_OFFERED = 1 << 20
_HEADER = 256  # what a packet adds to a payload, at most: the longest topic and the framing
_TRIES = 3
_ALWAYS_RETRIED = 2048  # no limit is this low


class SendWindow:
    def __init__(self, link: Link, hang_ups: Counter[int | str], counts: Counter[str]) -> None:
        """`hang_ups` outlives the connection. It counts by a payload's hash, or by the topic that it is retained on."""
        self.link, self._hang_ups, self.counts = link, hang_ups, counts
        #: The largest payload that may be sent.
        self.limit = link.max_packet and link.max_packet - _HEADER
        self._max_messages = min(_MAX_MESSAGES, link.max_in_flight or _MAX_MESSAGES)
        self._unanswered: list[tuple[bytes, str | None]] = []
        self._turn = asyncio.Lock()
        self._answered = asyncio.Event()
        self._offered = 0

    def fits(self, payload: bytes, retained_on: str | None = None) -> bool:
        return len(payload) <= (self.limit or len(payload)) and self._tries(payload, retained_on) < _TRIES

    def offer(self, topic: str, payload: bytes, urgent: bool) -> bool:
        """Sends at QoS 0, beside the window. Unless it is urgent, only while nobody waits for the window."""
        is_busy = self._offered > _MAX_OFFERED or self._turn.locked()
        if (self._offered > 2 * _MAX_OFFERED if urgent else is_busy) or not self.fits(payload):
            return False
        cost = len(payload) + 1024  # which bounds their number too

        def written(_: str | None) -> None:
            self._offered -= cost

        self._offered += cost
        self.link.send(topic, payload, written, qos=0)
        return True

    async def send(self, topic: str, payload: bytes, done: Done = lambda _: None, *, retain: bool = False) -> None:
        """Returns once the message is on its way. Senders take turns."""
        message = payload, topic if retain else None

        def answered(refusal: str | None) -> None:
            self._unanswered.remove(message)
            if self._hang_ups:
                del self._hang_ups[message[1] or hash(payload)]
            self._answered.set()
            if refusal:
                self.counts["refused"] += 1
                log.error("the broker refused a publish to %s (%s); check its access rules", topic, refusal)
            done(refusal)

        async with self._turn:
            # One that is tried again travels alone, so that it is not blamed for another.
            alone = self._tries(*message)
            while self._unanswered and (alone or not self._has_room(len(payload))):
                await self._next_answer()
            self._unanswered.append(message)
            self.link.send(topic, payload, answered, retain=retain)
            if alone:
                await self._next_answer()

    async def deliver(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Returns once the broker has answered: whether it took the message."""
        answers: asyncio.Queue[str | None] = asyncio.Queue()
        await self.send(topic, payload, answers.put_nowait, retain=retain)
        return await answers.get() is None

    def on_hang_up(self) -> None:
        """It counts against the oldest message without an answer, since a broker answers in order."""
        for payload, retained_on in [it for it in self._unanswered if len(it[0]) > _ALWAYS_RETRIED][:1]:
            self._hang_ups[retained_on or hash(payload)] += 1
            if not self.fits(payload, retained_on):
                log.error(
                    "the broker hung up %d times on a message of %d bytes; if it has a packet limit, give that as "
                    "broker.max_packet",
                    _TRIES,
                    len(payload),
                )

    def _tries(self, payload: bytes, retained_on: str | None) -> int:
        return self._hang_ups[retained_on or hash(payload)] if self._hang_ups else 0

    def _has_room(self, size: int) -> bool:
        in_flight = sum(len(payload) for payload, _ in self._unanswered)
        return len(self._unanswered) < self._max_messages and in_flight + size <= _MAX_BYTES

    async def _next_answer(self) -> None:
        self._answered.clear()
        await self._answered.wait()
