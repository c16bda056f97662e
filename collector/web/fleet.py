"""Every collector and run that the broker tells of, within fixed budgets of memory."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from collector.common.backports import TaskGroup
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels
from collector.model.messages import CoreStatus
from collector.model.records import Record
from collector.mqtt.subscribe.subscriber import Batch, CaughtUp, Connection, Cores, Event, Status
from collector.reading.broker import BrokerReader
from collector.reading.holes import Holes
from collector.web.run import Run, run_id
from collector.web.shelf import trim

_MOST_RUNS = 256
_MOST_COLLECTORS = 1024
_TICK_S = 1.0
_TRIM_EVERY_S = 0.1
_LINE_BYTES = 64 << 20
_TENSOR_BYTES = 128 << 20
_STATS_BYTES = 32 << 20
_INTERVAL_BYTES = 16 << 20


@dataclass
class Collector:
    status: Status | None = None
    rings: dict[str, list[CoreStatus]] = field(default_factory=dict)
    #: The latest losses and notices that belong to no run.
    remarks: deque[Record] = field(default_factory=lambda: deque(maxlen=3))
    #: The epoch and seq of the last message that we read.
    read: tuple[str, int] = ("", 0)
    #: What had been sent by the heartbeat before the last, and so should have been read by now.
    due: int = 0

    @property
    def behind(self) -> int:
        """How many messages this server has yet to read."""
        return max(0, self.due - self.read[1]) if self.status and self.status.epoch == self.read[0] else 0


class Fleet:
    def __init__(self, labels: Labels, chosen: Filter = EVERYTHING) -> None:
        self.labels, self._chosen = labels, chosen
        self.connection = Connection(False, "connecting")
        self.caught_up = False
        self.skipped = self.forgotten_runs = 0
        self.collectors: dict[tuple[str, str], Collector] = {}
        self.runs: dict[str, Run] = {}
        self._holes, self._trim_at = Holes(), 0.0

    async def follow(self, reader: BrokerReader) -> None:
        async with TaskGroup() as tasks:
            tasks.create_task(self._keep_time(reader))
            async for event in reader:
                self.take(event, time.monotonic())

    def take(self, event: Event, now: float) -> None:
        match event:
            case Batch():
                self._take_batch(event)
                self._add(self._holes.place(event), now)
            case CaughtUp():
                self.caught_up = True
                self._add(self._holes.at_end(), now)
            case Connection():
                self.connection = event
            case Status():
                collector = self._collector(event.host, event.collector)
                before, collector.status = collector.status, event
                collector.due = before.records.sent if before and before.epoch == event.epoch else 0
                collector.rings = {name: rows for name, rows in collector.rings.items() if name in event.sources}
            case Cores():
                self._collector(event.host, event.collector).rings[event.source] = event.cores

    def find(self, wanted: str) -> Run | None:
        """With no name, the run that began last."""
        if wanted:
            return self.runs.get(wanted)
        return max(self.runs.values(), key=lambda run: run.origin["time_us"], default=None)

    def lags(self, run: Run) -> bool:
        """Whether some of its output may be collected and not read yet."""
        collector = self.collectors.get((run.origin["host"], run.origin["collector"]))
        return not self.caught_up or bool(collector and collector.behind)

    def rings_of(self, run: Run) -> list[CoreStatus]:
        origin = run.origin
        collector = self.collectors.get((origin["host"], origin["collector"]))
        rows = collector.rings.get(origin["source"], []) if collector else []
        return [row for row in rows if (row["run"], row.get("device")) == (origin.get("run"), origin.get("device"))]

    def _take_batch(self, batch: Batch) -> None:
        origin, records = batch
        collector = self._collector(origin["host"], origin["collector"])
        if "seq" in origin:
            collector.read = origin["epoch"], origin["seq"]
        if "run" not in origin:
            # That a collector is late in answering shows in its state, which unlike a notice is taken back.
            collector.remarks.extend(record for record in records if record.get("reason") not in (None, "delayed"))

    def _add(self, batches: Iterable[Batch], now: float) -> None:
        for batch in batches:
            if (key := run_id(batch.origin)) not in self.runs:
                if len(self.runs) >= _MOST_RUNS:
                    self._holes.forget(self.runs.pop(min(self.runs.values(), key=lambda run: run.last_us).id).origin)
                    self.forgotten_runs += 1
                self.runs[key] = Run(batch.origin, self.labels, self._chosen)
            self.runs[key].add(batch, now)
        if now >= self._trim_at:
            self._trim_at = now + _TRIM_EVERY_S
            self._trim()

    def _collector(self, host: str, name: str) -> Collector:
        if (host, name) not in self.collectors and len(self.collectors) >= _MOST_COLLECTORS:
            online = {key: bool(it.status and it.status.online) for key, it in self.collectors.items()}
            del self.collectors[min(online, key=online.__getitem__)]
        return self.collectors.setdefault((host, name), Collector())

    def _trim(self) -> None:
        runs = self.runs.values()
        trim([run.log.shelf for run in runs], _LINE_BYTES)
        trim([run.tensors.data for run in runs], _TENSOR_BYTES)
        trim([run.tensors.records for run in runs], _STATS_BYTES)
        trim([run.intervals for run in runs], _INTERVAL_BYTES)

    async def _keep_time(self, reader: BrokerReader) -> None:
        while True:
            before, live = time.monotonic(), self.caught_up
            await asyncio.sleep(_TICK_S)
            now, self.skipped = time.monotonic(), reader.skipped
            for run in self.runs.values():
                run.tick(now, now - before, live=live)
