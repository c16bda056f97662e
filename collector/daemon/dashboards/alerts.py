"""`alert`: each failed assert, and the first NaN in each desc of a run and device.

They wait out a broker's absence.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from collector.daemon.dashboards.flat import flat_json
from collector.daemon.faults import Fault
from collector.model.labels import Labels
from collector.model.records import Origin, Record
from collector.mqtt.publish.publisher import Publisher
from collector.output.summary import summarise

_PER_SECOND = 20
_MOST_WAITING = 256
_MOST_RUNS = 4096
#: A NaN that we cannot tell to be harmless must not hide one in another tensor. But one that spreads reaches them all.
_MOST_DESCS = 8
_LONGEST_TEXT = 1000


class Alerts:
    def __init__(self, publisher: Publisher, labels: Callable[[], Labels] = Labels) -> None:
        self.dropped = 0
        self._labels = labels
        self._publisher = publisher
        self._waiting: deque[bytes] = deque()
        self._woken = asyncio.Event()
        self._with_nan: dict[tuple[object, ...], set[int]] = {}

    def add(self, origin: Origin, fault: Fault, record: Record) -> None:
        if fault == "assert" or (fault == "nan" and self._is_first(origin, record["desc"])):
            self._raise(fault, origin, record)

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while self._waiting:
                if self._publisher.address:
                    self.dropped += not self._publisher.offer("alert", self._waiting.popleft(), urgent=True)
                await asyncio.sleep(1 / _PER_SECOND)

    def _is_first(self, origin: Origin, desc: int) -> bool:
        told = self._with_nan.setdefault((origin["source"], origin.get("run"), origin.get("device")), set())
        if len(self._with_nan) > _MOST_RUNS:
            del self._with_nan[next(iter(self._with_nan))]
        if is_first := desc not in told and len(told) < _MOST_DESCS:
            told.add(desc)
        return is_first

    def _raise(self, alert: str, origin: Origin, record: Record) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self.dropped += 1
            return
        text = summarise(record, self._labels()).strip()[:_LONGEST_TEXT]
        self._waiting.append(flat_json(origin, record | {"text": text}, alert=alert))
        self._woken.set()
