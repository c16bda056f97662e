"""Reads the runs that a user names from daemons' stores. Indexes tell where those lie, and what is gone of them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.model.filters import Filter
from collector.model.index import BACKLOG_S, Index, Start, key_in_index
from collector.model.records import Origin, as_readers_own, loss
from collector.reading.listing import LATEST, Choice, jobs_in, name_runs
from collector.reading.reader import Reader


class Stores(Protocol):
    """Those of the daemons on a broker, or the one in a state folder."""

    name: str
    why_empty: str

    def indexes(self, backlog_s: float | None = ..., since_s: float = ...) -> list[Index]:
        """A daemon that is still reading is waited for up to `backlog_s`. `since_s` gives their `recent_from`."""

    def reader(self, start: Start, *, data: bool, wanted: Callable[[Origin], bool], launches: bool) -> Reader: ...


class History(Reader):
    def __init__(
        self,
        stores: Stores,
        names: Sequence[str],
        record_filter: Filter,
        *,
        tell: Callable[[str], None],
        data: bool = False,
        backlog_s: float | None = BACKLOG_S,
    ) -> None:
        super().__init__(stores.name, stores.why_empty)
        self._stores, self._names, self._filter, self._data, self._tell = stores, names, record_filter, data, tell
        self._backlog_s = backlog_s

    @cached_property
    def _indexes(self) -> list[Index]:
        indexes = self._stores.indexes(self._backlog_s)
        for remark in (remark for index in indexes for remark in index.remarks if remark["reason"] == "namesake"):
            self._tell(remark["text"])
        if any(map(LATEST.fullmatch, self._names)):
            for remark in (remark for index in indexes if not index.is_known for remark in index.remarks):
                self._tell(f"the latest job may be another, as {remark['text']}")
        return [index for index in indexes if index.is_known]

    @cached_property
    def choice(self) -> Choice:
        choice = Choice(self._names, self._filter, jobs := jobs_in(self._indexes))
        for name, job in choice.latest.items():
            self._tell(f"run:{name} is {job.name}")
        if self._names and choice.jobs and all(job.stored == "nothing" for job in choice.jobs):
            remedy = "read its dump files, and raise store.max_size or store.max_age"
            raise AscdumpError(
                f"retention has removed {name_runs(choice.jobs[-1].runs)} of {choice.jobs[-1].name}; {remedy}"
            )
        stored = (run.origin for job in jobs for run in job.runs if run.stored != "nothing")
        self.passed_over = dict.fromkeys(run_of(origin) for origin in stored if not choice.holds(origin))
        return choice

    def __iter__(self) -> Iterator[Batch]:
        """A daemon that gave no index is read from its beginning."""
        runs = [run for job in self.choice.jobs for run in job.runs if run.stored != "nothing"]
        self.holes.first_seqs = {key_in_index(run.origin): run.summary.first_seq for run in runs}
        spans = {}
        for index in self._indexes:
            own = [run.summary for run in runs if run.origin["epoch"] == index.epoch]
            first = min((run.first_seq or 1 for run in own), default=index.last + 1)
            spans[index.epoch] = range(first, max((run.last_seq for run in own), default=index.last) + 1)
            if index.remarks:
                yield Batch(index.origin, index.remarks)
        headless = {run_of(run.origin) for run in runs if run.stored != "whole"}
        start = Start(beginning=True, spans=spans)
        for batch in self._stores.reader(
            start, data=self._data, wanted=self._is_wanted, launches=self.numbers_launches
        ):
            if run_of(batch.origin) in headless:  # launches may have gone with its start
                for record in batch.records:
                    record.pop("launch", None)
            yield batch

    def by_run(self) -> Iterator[Batch]:
        """Each run of a job is told what its job lacks."""
        cut = [job for job in self.choice.jobs if len(job.runs) > 1 and job.stored != "whole"]
        removed = {key_in_index(run.origin): job for job in cut for run in job.runs}
        seen: dict[object, Origin] = {}
        for batch in super().by_run():
            if (key := key_in_index(batch.origin)) not in seen:
                seen[key] = as_readers_own(batch.origin)
                if job := removed.get(key):
                    yield Batch(seen[key], [loss("retention", f"retention removed {job.removed} of its job")])
            yield batch
        for job in self.choice.jobs:
            if unread := [run for run in job.runs if run.stored != "nothing" and key_in_index(run.origin) not in seen]:
                for origin in filter(None, (seen.get(key_in_index(run.origin)) for run in job.runs)):
                    yield Batch(origin, [loss("unavailable", f"nothing could be read of {name_runs(unread)}")])

    def _is_wanted(self, origin: Origin) -> bool:
        if not (is_wanted := self.choice.holds(origin)):
            self.passed_over[run_of(origin)] = None
        return is_wanted
