"""`alert`: each failed assert, and the first NaN of each run and device. They wait out a broker's absence."""

import asyncio
from collections import deque

from collector.daemon.dashboards.flat import flat_json
from collector.model.records import Origin, Record
from collector.mqtt.publish.publisher import Publisher
from collector.output.summary import summarise

_PER_SECOND = 20
_MOST_WAITING = 256
_MOST_RUNS = 4096
_LONGEST_TEXT = 1000


class Alerts:
    def __init__(self, publisher: Publisher) -> None:
        self.dropped = 0
        self._publisher = publisher
        self._waiting: deque[bytes] = deque()
        self._woken = asyncio.Event()
        self._with_nan: dict[tuple[object, ...], None] = {}

    def add(self, origin: Origin, problems: list[Record]) -> None:
        run = origin["source"], origin.get("run"), origin.get("device")
        for record in problems:
            if record["kind"] == "assert":
                self._raise("assert", origin, record)
            elif record["kind"] == "tensor" and record["stats"]["nan"] and run not in self._with_nan:
                self._with_nan[run] = None
                if len(self._with_nan) > _MOST_RUNS:
                    del self._with_nan[next(iter(self._with_nan))]
                self._raise("nan", origin, record)

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while self._waiting:
                if self._publisher.address:
                    self.dropped += not self._publisher.offer("alert", self._waiting.popleft(), urgent=True)
                await asyncio.sleep(1 / _PER_SECOND)

    def _raise(self, alert: str, origin: Origin, record: Record) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            self.dropped += 1
            return
        text = summarise(record).strip()[:_LONGEST_TEXT]
        self._waiting.append(flat_json(origin, record | {"text": text}, alert=alert))
        self._woken.set()
