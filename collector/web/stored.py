"""Reads one job from the stores as the commands do, and goes on following it if it may still be running."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.index import CaughtUp, Index, Start, key_in_index
from collector.reading.broker import BrokerReader, Daemons
from collector.reading.history import History
from collector.reading.listing import ListedJob
from collector.reading.reader import Reader
from collector.reading.store import StateFolder, StoreReader


class Following(Reader):
    """A reader of stores that says when its history is read, and that another thread can end."""

    def __init__(
        self, reader: BrokerReader | StoreReader, on_caught_up: Callable[[], object], closed: threading.Event
    ) -> None:
        super().__init__(reader.name, reader.why_empty)
        self._reader, self._on_caught_up, self._closed = reader, on_caught_up, closed
        #: For each epoch, the latest message that was read.
        self.read_to: dict[str, int] = {}

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    def __iter__(self) -> Iterator[Batch]:
        with closing(self._reader.events()) as events:
            for event in events:
                if self._closed.is_set():
                    return
                if isinstance(event, CaughtUp):
                    self._on_caught_up()
                elif isinstance(event, Batch):
                    if "seq" in event.origin:
                        self.read_to[event.origin["epoch"]] = event.origin["seq"]
                    yield event


class StoredJob(Reader):
    """To `History` it is the stores, as if they held this job alone."""

    def __init__(
        self,
        stores: StateFolder | Daemons,
        indexes: Sequence[Index],
        job: ListedJob,
        follow: Callable[[BrokerReader | StoreReader], Following] | None,
    ) -> None:
        super().__init__(stores.name, stores.why_empty)
        self.job, self._stores, self._follow = job, stores, follow
        self._origins = {key_in_index(run.origin): run.origin for run in job.runs}
        self._indexes = [
            replace(index, runs=[run.summary for run in job.runs if run.origin["epoch"] == index.epoch], remarks=[])
            for index in indexes
        ]
        self._source: Reader | None = None

    def history(self) -> Reader:
        return History(self, [self.job.name], EVERYTHING, tell=lambda _: None, data=True)

    def indexes(self, backlog_s: float | None = None, since_s: float = 0) -> list[Index]:
        return self._indexes

    def reader(self, start: Start, **options: Any) -> Reader:
        source = self._stores.reader(start, follow=bool(self._follow), backlog_s=None, **options)
        self._source = self._follow(source) if self._follow else source
        return self

    def __iter__(self) -> Iterator[Batch]:
        """Under the names in the index, though the host may have had another at the time."""
        for batch in self._source or ():
            if "run" not in batch.origin:
                yield batch
            elif listed := self._origins.get(key_in_index(batch.origin)):
                batch.origin["host"], batch.origin["collector"] = listed["host"], listed["collector"]
                yield batch

    def holds(self, job: ListedJob) -> bool:
        """Whether it reads all that the index has of the job by now."""
        if {key_in_index(run.origin) for run in job.runs} != self._origins.keys():
            return False
        return bool(self._follow) or _last_seqs(job) == _last_seqs(self.job)

    @property
    def skipped(self) -> int:
        return self._source.skipped if isinstance(self._source, Following) else 0

    def unread(self, job: ListedJob) -> dict[tuple[str, str], int]:
        """By host and collector, how many messages it is short of the last that `job` lists."""
        if not isinstance(self._source, Following):
            return {}
        return {
            (origin["host"], origin["collector"]): count
            for origin, summary, _ in sorted(job.runs, key=lambda run: run.summary.last_seq)
            if (count := summary.last_seq - self._source.read_to.get(origin["epoch"], 0)) > 0
        }


def _last_seqs(job: ListedJob) -> list[int]:
    return [run.summary.last_seq for run in job.runs]
