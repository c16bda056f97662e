"""What an index does not tell of the latest runs: their devices, and each one's counts and rate.

That takes reading every job, so it goes on only while a client of `version1` looks.
"""

import asyncio
import threading
import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from collector.analysis.nonfinite import finding_in
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.model.records import Origin, Record, is_readers_own
from collector.reading.store import StateFolder
from collector.web.library import Library
from collector.web.query import run_id
from collector.web.stored import Following

MOST_REMARKS = 3
_TICK_S, _UNSEEN_S = 1.0, 120.0


@dataclass
class Counted:
    """One device of a run."""

    origin: Origin
    #: The same as a core's.
    counts: Counter[str] = field(default_factory=Counter)
    last_us: int = 0
    #: Records in the last second, and how many there were at its end.
    rate: int = 0
    ticked: int = 0


class Census:
    """The reader's thread counts, and the event loop only looks."""

    def __init__(self, library: Library) -> None:
        self._library, self._seen_at = library, 0.0
        self._counting: asyncio.Task[None] | None = None
        self.caught_up = True
        self._runs: dict[str, dict[str, Counted]] = {}
        self._remarks: dict[tuple[str, str], deque[Record]] = {}

    def keep_counting(self) -> None:
        self._seen_at, fleet = time.monotonic(), self._library.fleet
        is_due = (not self._counting or self._counting.done()) and (not fleet or fleet.connection.connected)
        if is_due and (stores := self._library.stores()):
            follow = not (isinstance(stores, StateFolder) and stores.visitor.reads_a_copy)
            reader = stores.reader(self._library.latest, follow=follow, backlog_s=None, launches=False)
            self.caught_up, self._runs = False, defaultdict(dict)
            self._remarks = defaultdict(lambda: deque(maxlen=MOST_REMARKS))
            closed = threading.Event()
            following = Following(reader, self._catch_up, closed)
            threading.Thread(target=self._read, args=(following, closed), daemon=True).start()
            self._counting = asyncio.create_task(self._keep_time(closed))
            self._counting.add_done_callback(lambda _: closed.set())

    def devices(self, origin: Origin) -> list[Counted]:
        return list(self._runs.get(run_of(origin), {}).values())

    def remarks(self, host: str, collector: str) -> list[Record]:
        """Its latest losses and notices that belong to no run."""
        return list(self._remarks.get((host, collector), ()))

    def _all(self) -> list[Counted]:
        return [it for devices in list(self._runs.values()) for it in list(devices.values())]

    async def _keep_time(self, closed: threading.Event) -> None:
        while (before := time.monotonic()) - self._seen_at < _UNSEEN_S and not closed.is_set():
            await asyncio.sleep(_TICK_S)
            for it in self._all() if self.caught_up else ():
                records = it.counts["records"]
                it.rate, it.ticked = round((records - it.ticked) / (time.monotonic() - before)), records

    def _catch_up(self) -> None:
        for it in self._all():
            it.ticked = it.counts["records"]
        self.caught_up = True

    def _read(self, reader: Following, closed: threading.Event) -> None:
        try:
            for batch in reader:
                if "run" not in batch.origin:
                    remarks = (it for it in batch.records if it.get("reason") not in (None, "delayed"))
                    self._remarks[batch.origin["host"], batch.origin["collector"]].extend(remarks)
                for placed in reader.holes.place(batch):
                    self._count(placed)
        except AscdumpError:  # the list of jobs meets the same trouble and tells of it, so just start again
            closed.set()
        self._catch_up()

    def _count(self, batch: Batch) -> None:
        origin, devices = batch.origin, self._runs[run_of(batch.origin)]
        it = devices.get(run_id(origin)) or devices.setdefault(run_id(origin), Counted(origin))
        losses = len(batch.of_kind("loss"))
        it.last_us = max(it.last_us, origin.get("time_us", 0))
        it.counts.update(
            records=batch.size,
            asserts=sum("doubtful" not in record for record in batch.of_kind("assert")),
            nonfinite=sum(bool(finding_in(record, self._library.labels)) for record in batch.nonfinite),
            losses=losses,
            doubts=losses * is_readers_own(origin),
        )
