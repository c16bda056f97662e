"""`alert`: each failed assert, and the first NaN of each run and device. They wait out a broker's absence."""

import asyncio
import re
from collections import deque

from collector.daemon.dashboards.flat import flat_json
from collector.model.records import Origin, Record
from collector.mqtt.publish.publisher import Publisher
from collector.output.summary import summarise
from collector.store.delivery import PackedBatch

_PER_SECOND = 20
_MOST_WAITING = 256
_MOST_RUNS = 4096
_LONGEST_TEXT = 1000
# In msgpack, a `nan` or `inf` count that is not 0. Text can look like it too, which costs only a needless decoding.
_NONFINITE = re.compile(rb"\xa3(?:nan|inf)[^\x00]")


def problems_in(batch: PackedBatch) -> list[Record]:
    """Its asserts, and its tensors with a NaN or an infinity. A batch with neither is not decoded."""
    if not (batch.kinds["assert"] or (batch.kinds["tensor"] and any(map(_NONFINITE.search, batch.items.parts)))):
        return []
    return [
        record
        for record in batch.records()
        if record["kind"] == "assert" or ("stats" in record and (record["stats"]["nan"] or record["stats"]["inf"]))
    ]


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
            elif record["stats"]["nan"] and run not in self._with_nan:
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
