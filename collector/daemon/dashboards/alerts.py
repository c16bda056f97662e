"""`alert`: each failed assert, and the first NaN in each desc of a run and device.

They wait out a broker's absence.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache

from collector.analysis.nonfinite import finding_in, may_be_excused
from collector.daemon.dashboards.flat import flat_json
from collector.model.labels import Labels
from collector.model.messages import PackedList, decode_pieces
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
    def __init__(self, publisher: Publisher) -> None:
        self.dropped = 0
        self.labels = Labels()
        self._publisher = publisher
        self._waiting: deque[bytes] = deque()
        self._woken = asyncio.Event()
        self._with_nan: dict[tuple[object, ...], set[int]] = {}

    def add(self, origin: Origin, problems: list[Record], data: Sequence[PackedList] = ()) -> None:
        """`data` holds the tensors' bytes, which are unpacked only where a label may excuse a NaN."""
        run, unpacked = (origin["source"], origin.get("run"), origin.get("device")), cache(lambda: _bytes_in(data))
        for record in problems:
            if record["kind"] == "assert" and "doubtful" not in record:
                self._raise("assert", origin, record)
            elif record["kind"] == "tensor" and record["stats"]["nan"]:
                told = self._with_nan.get(run, set())
                if record["desc"] in told or len(told) >= _MOST_DESCS:
                    continue
                owner = record.get("core_type"), record.get("core_id"), record.get("n")
                has_bytes = may_be_excused(record, self.labels) and owner in unpacked()
                found = finding_in(record | {"data": b"".join(unpacked()[owner])} if has_bytes else record, self.labels)
                if found and found.nan:
                    self._with_nan[run] = told | {record["desc"]}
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
        text = summarise(record, self.labels).strip()[:_LONGEST_TEXT]
        self._waiting.append(flat_json(origin, record | {"text": text}, alert=alert))
        self._woken.set()


def _bytes_in(data: Sequence[PackedList]) -> dict[object, list[bytes]]:
    pieces: defaultdict[object, list[bytes]] = defaultdict(list)
    for piece in (piece for message in data for piece in decode_pieces(message.raw())):
        pieces[piece.core_type, piece.core_id, piece.n].append(piece.data)
    return pieces
