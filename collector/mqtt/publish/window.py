"""The daemon's QoS 1 publishes on one connection: a bounded number in flight, and none that the broker cannot take.

An MQTT 5 broker may announce its packet limit. Others just hang up. So a message larger than any before it travels
alone, and a size that ends three connections in a row is taken to be over the limit. How far over is not known, so
new messages are then cut to a quarter of it.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

from collector.mqtt.link import Done, Link

log = logging.getLogger(__name__)

_MAX_MESSAGES = 20
_MAX_BYTES = 2 << 20  # an assert waits behind no more than this
_HEADER = 256  # what a packet adds to a payload, at most: the longest topic and the framing
_SURELY_FITS = 2048
_LIKELY_FITS = 64 << 10
_STRIKES = 3
_HANGS_UP_WITHIN_S = 5  # a connection that ends later did not end because of the message
_REMEMBER_S = 600


@dataclass
class SizeLimit:
    """What has been learnt of one broker's limit. It is forgotten after a while, in case it was raised."""

    #: What new messages are cut to. This is not forgotten, as learning it again would lose messages again.
    cut_to: int | None = None
    _limit: int | None = None
    _learnt_at: float = 0
    _suspect: int = 0
    _strikes: int = 0

    def get(self) -> int | None:
        return self._limit if time.monotonic() - self._learnt_at < _REMEMBER_S else None

    def passed(self, size: int) -> None:
        if size >= self._suspect:
            self._strikes = 0

    def hung_up(self, size: int) -> None:
        self._strikes = self._strikes + 1 if size == self._suspect else 1
        self._suspect = size
        if self._strikes >= _STRIKES:
            self._limit, self._learnt_at, self._strikes = size - 1, time.monotonic(), 0
            self.cut_to = min(max(size // 4, _SURELY_FITS), self.cut_to or size)


class Window:
    def __init__(self, link: Link, learnt: SizeLimit) -> None:
        self._link = link
        self._learnt = learnt
        self._max_messages = min(_MAX_MESSAGES, link.max_in_flight or _MAX_MESSAGES)
        self._messages = self._bytes = 0
        self._largest = _SURELY_FITS
        self._trial: tuple[int, float] | None = None  # the size that is travelling alone, and since when
        self._turn = asyncio.Lock()
        self._answered = asyncio.Event()
        self.refusals = 0

    @property
    def limit(self) -> int | None:
        """The largest payload that may be sent."""
        announced = self._link.max_packet and self._link.max_packet - _HEADER
        return min(filter(None, (announced, self._learnt.get())), default=None)

    @property
    def cut_to(self) -> int | None:
        """The size that new messages should keep to."""
        return min(filter(None, (self.limit, self._learnt.cut_to)), default=None)

    def fits(self, payload: bytes) -> bool:
        return len(payload) <= (self.limit or len(payload))

    def has_spare(self, payload: bytes) -> bool:
        """Whether a message could go out beside the window: nobody waits for it, and the size risks nothing."""
        return not self._turn.locked() and len(payload) <= max(self._largest, _LIKELY_FITS) and self.fits(payload)

    async def send(self, topic: str, payload: bytes, done: Done = lambda _: None, *, retain: bool = False) -> None:
        """Returns once the message is on its way. Senders take turns."""
        size = len(payload)

        def answered(refusal: str | None) -> None:
            self._messages -= 1
            self._bytes -= size
            self._largest, self._trial = max(self._largest, size), None
            self._learnt.passed(size)
            self._answered.set()
            if refusal:
                self.refusals += 1
                log.error("the broker refused a publish to %s (%s); check its access rules", topic, refusal)
            done(refusal)

        async with self._turn:
            while self._messages and not self._has_room(size):
                self._answered.clear()
                await self._answered.wait()
            if size > self._largest:
                self._trial = (size, time.monotonic())
            self._messages += 1
            self._bytes += size
            self._link.send(topic, payload, answered, retain=retain)

    async def deliver(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        """Returns once the broker has answered: whether it took the message."""
        answers: asyncio.Queue[str | None] = asyncio.Queue()
        await self.send(topic, payload, answers.put_nowait, retain=retain)
        return await answers.get() is None

    def lost(self) -> None:
        if self._trial and time.monotonic() - self._trial[1] < _HANGS_UP_WITHIN_S:
            self._learnt.hung_up(self._trial[0])

    def _has_room(self, size: int) -> bool:
        alone = self._trial or size > self._largest
        return not alone and self._messages < self._max_messages and self._bytes + size <= _MAX_BYTES
