"""`view/...`: live copies of chosen records, on topics named after their kind, core or desc.

A commit only queues its batches. The copying is done later in short turns, within a fixed share of the
daemon's time, and the oldest batches are dropped when it cannot keep up.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from collector.common.backports import timeout
from collector.daemon.dashboards.flat import flat_json
from collector.model.batch import Batch
from collector.model.labels import Labels
from collector.model.messages import encode_message
from collector.model.records import Origin, Record
from collector.mqtt.publish.publisher import Publisher
from collector.output.lines import IDLE_S
from collector.output.text import Text
from collector.settings.config import ViewTable
from collector.store.delivery import PackedBatch

_SHARE = 0.1
_TURN_S = 0.002
_SEND_S = 50e-6  # what a message costs after we have handed it over
_MAX_QUEUED = 4 << 20
_MAX_PAYLOAD = 60 << 10
_RECORDS_A_STEP = 500
_MOST_TEXT_TOPICS = 4096
_PATIENCE_S = 0.05  # for `records` to leave room

#: A topic below `view/`, and a payload.
_Message = tuple[str, bytes]


class Views:
    def __init__(self, publisher: Publisher, views: Iterable[ViewTable]) -> None:
        #: Records that were never looked at, and messages that were not sent.
        self.dropped = 0
        self._publisher = publisher
        self._queue: deque[PackedBatch] = deque()
        self._queued = 0
        self._woken = asyncio.Event()
        self._copiers: dict[ViewTable, _Copier] = {}
        self._spent = self._flush_at = 0.0
        self.use(views)

    def use(self, views: Iterable[ViewTable]) -> None:
        self._copiers = {view: self._copiers.get(view) or _Copier(view) for view in views}

    def add(self, batch: PackedBatch) -> None:
        if any(copier.may_want(batch) for copier in self._copiers.values()):
            self._queue.append(replace(batch, data=[]))
            self._queued += _cost(batch)
            while self._queued > _MAX_QUEUED:
                self.dropped += self._next().packed.count
            self._woken.set()

    async def run(self) -> None:
        while True:
            if not self._queue:
                self._woken.clear()
                with suppress(TimeoutError):
                    async with timeout(IDLE_S if self._copiers else None):
                        await self._woken.wait()
            if self._queue:
                batch = self._next()
                if self._publisher.address:
                    await self._publish(self._copies(batch))
                else:
                    self.dropped += batch.packed.count
            if (now := time.monotonic()) >= self._flush_at:
                self._flush_at = now + IDLE_S / 2
                await self._publish(message for copier in list(self._copiers.values()) for message in copier.flush())

    def _next(self) -> PackedBatch:
        self._queued -= _cost(batch := self._queue.popleft())
        return batch

    def _copies(self, batch: PackedBatch) -> Iterator[_Message | None]:
        """None is a chance to rest, for a view that looks at much and copies little."""
        records = batch.records
        for copier in [copier for copier in self._copiers.values() if copier.may_want(batch)]:
            for start in range(0, len(records), _RECORDS_A_STEP):
                yield from copier.copy(batch.origin, records[start : start + _RECORDS_A_STEP])
                yield None

    async def _publish(self, messages: Iterator[_Message | None]) -> None:
        began = time.thread_time()
        for message in messages:
            sent = not message or self._offer(message)
            self._spent += time.thread_time() - began + _SEND_S
            if self._spent > _TURN_S or not sent:
                rest, self._spent = self._spent * (1 / _SHARE - 1), 0
                await asyncio.sleep(rest if sent else max(rest, _PATIENCE_S))
            if message and not sent:
                self.dropped += not self._offer(message)
            began = time.thread_time()

    def _offer(self, message: _Message) -> bool:
        return self._publisher.offer(f"view/{message[0]}", message[1])


def _cost(batch: PackedBatch) -> int:
    return batch.packed.size + 1024


class _Copier:
    def __init__(self, view: ViewTable) -> None:
        self._view, self._filter = view, view.filter()
        self._texts: dict[str, Text] = {}

    def may_want(self, batch: PackedBatch) -> bool:
        kinds = self._filter.kinds and self._filter.kinds | {"loss", "notice"}
        return not (kinds and kinds.isdisjoint(batch.kinds)) and self._filter.matches_origin(batch.origin)

    def copy(self, origin: Origin, records: list[Record]) -> Iterator[_Message]:
        by_topic: defaultdict[str, list[Record]] = defaultdict(list)
        for record in self._filter.select(origin, records):
            parts = record["kind"], record.get("core_type"), record.get("core_id"), record.get("desc")
            by_topic[_topic(self._view.topic, *parts)].append(record)
        for topic, chosen in by_topic.items():
            yield from ((topic, payload) for payload in self._payloads(topic, origin, chosen))

    def flush(self) -> Iterator[_Message]:
        """Lines that a core began and did not finish in time."""
        crowded = len(self._texts) > _MOST_TEXT_TOPICS
        for topic, text in self._texts.items():
            yield from ((topic, lines) for lines in _whole_lines(text.flush(None if crowded else time.monotonic())))
        if crowded:
            self._texts.clear()

    def _payloads(self, topic: str, origin: Origin, records: list[Record]) -> Iterator[bytes]:
        if self._view.format == "json":
            return (flat_json(origin, record) for record in records)
        if self._view.format == "msgpack":
            return _packed(origin, records)
        if topic not in self._texts:
            self._texts[topic] = Text("none", Labels(), colour=False)
        return _whole_lines(self._texts[topic].format(Batch(origin, records), time.monotonic()))


@lru_cache(maxsize=4096)
def _topic(template: str, kind: str, core_type: str | None, core_id: int | None, desc: int | None) -> str:
    core = "none" if core_type is None or core_id is None else f"{core_type}{core_id}"
    return template.format(kind=kind, core=core, desc="none" if desc is None else desc)


def _packed(origin: Origin, records: list[Record]) -> Iterator[bytes]:
    payload, half = encode_message("records", origin, records), len(records) // 2
    if len(payload) <= _MAX_PAYLOAD or not half:
        yield payload
    else:
        yield from _packed(origin, records[:half])
        yield from _packed(origin, records[half:])


def _whole_lines(text: bytes) -> Iterator[bytes]:
    """Without the last newline, since `mosquitto_sub` adds one."""
    while text:
        end = text.rfind(b"\n", 0, _MAX_PAYLOAD)
        end = text.index(b"\n") if end < 0 else end
        yield text[:end]
        text = text[end + 1 :]
