"""The jobs that there are, as `ascdump runs` lists them, and the recordings of those that somebody has opened."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from collector.common.backports import TaskGroup, timeout
from collector.common.errors import AscdumpError
from collector.model.cores import run_of
from collector.model.filters import Filter
from collector.model.index import JUST_AFTER_US, Index, Start
from collector.model.labels import Labels
from collector.model.records import Record
from collector.mqtt import credentials
from collector.mqtt.subscribe.fleet import Fleet
from collector.reading.broker import BrokerReader, Daemons
from collector.reading.listing import JobSummary, ListedJob, Listing, jobs_in
from collector.reading.reader import Reader
from collector.reading.store import StateFolder, StoreReader
from collector.settings.config import Broker
from collector.web.recording import Recording
from collector.web.stored import Following, StoredJob

_TICK_S = 0.25
_MOST_COLLECTORS = 1024
_LIST_EVERY_S, _LIST_SHARE = 0.5, 0.05
_RATE_OVER_S = 1.5
#: A job that nobody looks at stays open for this long, and only so many do.
_UNSEEN_S, _MOST_UNSEEN = 120.0, 3
_SEEN_WITHIN_S = _RETRY_S = 3.0
#: What is read of a daemon that is too old to have an index.
LATEST_RECORDS = 100_000


class LibraryJob(NamedTuple):
    job: ListedJob
    summary: JobSummary
    #: Records a second, of late.
    rate: float
    #: When the rate was worked out, and the job's records then.
    counted: tuple[float, int]
    #: The job as it was listed before that, all of which a follower should have read by now.
    earlier: ListedJob | None


@dataclass
class _Open:
    recording: Recording
    source: StoredJob
    opened_at: float = field(default_factory=time.monotonic)
    seen_at: float = 0


class Library:
    def __init__(
        self, labels: Labels, chosen: Filter, golden: Sequence[Path] = (), *, from_start: bool = False
    ) -> None:
        """`from_start` is for daemons that have no index."""
        self.latest = Start(beginning=from_start, last_records=LATEST_RECORDS)
        self.labels, self.golden, self._chosen = labels, golden, chosen
        #: The newest first.
        self.entries: list[LibraryJob] = []
        #: Set once the list is known to be whole, as far as it can be.
        self.listed = asyncio.Event()
        #: Where the jobs are, and what keeps some from being listed.
        self.name, self.warnings = "", list[str]()
        #: By host and collector, why it may hold more than is listed.
        self.remarks: dict[tuple[str, str], list[Record]] = {}
        self.source: Literal["broker", "store", "files"] = "files"
        self.fleet: Fleet | None = None
        self.progress: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self.holder_of: Callable[[str], str | None] = lambda _run: None
        self._by_run: dict[str, LibraryJob] = {}
        #: By epoch, since two daemons may have one name.
        self._indexes: dict[str, Index] = {}
        self._stores_of: Callable[[tuple[str, ...]], StateFolder | Daemons] | None = None
        #: The recordings that list their own jobs.
        self._unindexed: dict[object, Recording] = {}
        #: Those of them whose history had been read when jobs were last listed.
        self._are_live: list[Recording] = []
        self._open: list[_Open] = []
        self._wanted_at = time.monotonic()

    async def read_files(self, reader: Reader) -> None:
        self.name, self.progress, self.holder_of = reader.name, reader.progress, reader.holder_of
        recording = self.add_recording(reader.name)
        recording.read(reader)
        await recording.caught_up.wait()
        self.warnings = [recording.error] if recording.error else []
        self.list_jobs()
        self.listed.set()

    def add_recording(self, name: str) -> Recording:
        """For input that has no index."""
        self._unindexed[name] = Recording(self.labels, self._chosen, Listing(self.labels))
        return self._unindexed[name]

    async def watch_folder(self, folder: StateFolder) -> None:
        self.source, self.name, self._stores_of = "store", folder.name, lambda _hosts: folder
        await self._keep_listing(folder, time.monotonic)

    async def watch_broker(self, broker: Broker) -> None:
        self.source, self.name, self._stores_of = "broker", Daemons.name, partial(Daemons, broker)
        credentials.check(broker)  # the task group would wrap its error
        self.fleet = fleet = Fleet(broker, most=_MOST_COLLECTORS)
        async with TaskGroup() as tasks:
            tasks.create_task(fleet.listen(follow=True, wait=True))
            await self._keep_listing(
                Daemons(broker), lambda: fleet.is_known and fleet.connection.connected and fleet.extents()
            )

    def stores(self) -> StateFolder | Daemons | None:
        return self._stores_of(()) if self._stores_of else None

    async def _keep_listing(self, stores: StateFolder | Daemons, state: Callable[[], object]) -> None:
        """The indexes are asked for while somebody looks, if the stores' `state` has changed. False is for unknown."""
        listed_for: object = None
        due = 0.0
        while True:
            if (
                (now := time.monotonic()) >= due
                and now - self._wanted_at < _SEEN_WITHIN_S
                and (new := state()) is not False
            ):
                began, failed = time.thread_time(), False
                if new != listed_for:
                    indexes, spent, self.warnings = await asyncio.to_thread(_indexes_of, stores if new else None)
                    began, failed = time.thread_time() - spent, bool(self.warnings)
                    self._take(indexes)
                    listed_for = None if failed else new
                self.list_jobs()
                self.listed.set()
                due = time.monotonic() + max(
                    _RETRY_S * failed, _LIST_EVERY_S, (time.thread_time() - began) / _LIST_SHARE
                )
            self._close_unseen(now)
            await asyncio.sleep(_TICK_S)

    def _take(self, indexes: list[Index]) -> None:
        """A daemon that does not answer keeps the index that it gave last."""
        online = self.fleet.extents() if self.fleet else {}
        heard, answered = {it.epoch for it in indexes}, {it.name for it in indexes if it.is_known}
        self._indexes = {key: it for key, it in self._indexes.items() if key in heard or it.name not in answered}
        self.remarks |= {(it.host, it.collector): [] for it in indexes}
        for index in indexes:
            self.remarks[index.host, index.collector] += index.remarks
            if index.is_known:
                self._indexes[index.epoch] = index
                if before_its_upgrade := self._unindexed.pop(index.epoch, None):
                    before_its_upgrade.closed.set()
            elif online.get((index.host, index.collector), [""])[0] == index.epoch:
                self.warnings += (texts := [remark["text"] for remark in index.remarks])
                if any("keeps no index" in text for text in texts) and index.epoch not in self._unindexed:
                    self._follow_unindexed(index)

    def _follow_unindexed(self, index: Index) -> None:
        assert self._stores_of
        recording = self.add_recording(index.epoch)
        reader = self._stores_of((index.host,)).reader(self.latest, follow=True, data=True, collector=index.collector)  # type: ignore[call-arg]
        recording.read(_following(recording, asyncio.get_running_loop(), reader))

    def list_jobs(self) -> None:
        jobs = [job for job in jobs_in(self._indexes.values()) if job.stored != "nothing"]
        for recording in self._unindexed.values():
            jobs += (own := recording.listing.result() if recording.listing else [])
            if recording not in self._are_live:  # what it has gained is history, and makes no rate
                for run in (run for job in own for run in job.runs):
                    self._by_run.pop(run_of(run.origin), None)
        self._are_live = [it for it in self._unindexed.values() if it.caught_up.is_set()]
        self.entries = [self._entry(job) for job in sorted(jobs, key=lambda job: job.began_us)][::-1]
        self._by_run = {run: entry for entry in self.entries for run in entry.summary["runs"]}

    def _entry(self, job: ListedJob) -> LibraryJob:
        summary, now = job.summary(), time.monotonic()
        if not (before := next(filter(None, map(self._by_run.get, summary["runs"])), None)):
            return LibraryJob(job, summary, 0, (now, summary["records"]), None)
        (then, records), new = before.counted, summary["records"] - before.counted[1]
        # A daemon's news come with its heartbeat, so a little while without any says nothing.
        if now - then < _RATE_OVER_S * (1 if new else 2):
            return before._replace(job=job, summary=summary)
        rate = max(summary["records"] - records, 0) / (now - then) if now - then < 4 * _SEEN_WITHIN_S else 0
        return LibraryJob(job, summary, rate, (now, summary["records"]), before.job)

    @property
    def skipped(self) -> int:
        """Malformed and foreign messages. Each open job's reader sees the same ones."""
        return max([self.fleet.skipped if self.fleet else 0, *(it.source.skipped for it in self._open)])

    def find(self, run: str) -> LibraryJob | None:
        """The job of a `run_id`, or with none the newest."""
        self._wanted_at = time.monotonic()
        if not run:
            return self.entries[0] if self.entries else None
        return self._by_run.get(run) or self._by_run.get(re.sub("@[0-9]+$", "", run))

    async def wait_for(self, run: str, patience_s: float) -> LibraryJob | None:
        """For a request that comes with no page open, when the list may be old."""
        if time.monotonic() - self._wanted_at > _SEEN_WITHIN_S and self._stores_of:
            self.listed.clear()
        self._wanted_at = time.monotonic()
        with suppress(TimeoutError):
            async with timeout(patience_s if self._stores_of else None):
                await self.listed.wait()
        return self.find(run)

    def open(self, job: ListedJob) -> Recording:
        """When a job gains a rank it is read anew, and the earlier recording serves until then."""
        names = {run_of(run.origin) for run in job.runs}
        if own := next((it for it in self._unindexed.values() if it.runs_of(names)), None):
            return own
        now = time.monotonic()
        opened = [it for it in self._open if any(run_of(run.origin) in names for run in it.source.job.runs)]
        if not opened or (opened[-1].recording.caught_up.is_set() and self._is_outdated(opened[-1], job, now)):
            opened.append(self._start(job))
            self._open.append(opened[-1])
        shown = next((it for it in reversed(opened) if it.recording.caught_up.is_set()), opened[-1])
        for it in opened:
            it.seen_at = now
        for it in opened[: opened.index(shown)]:
            self._close(it)
        return shown.recording

    async def read(self, job: ListedJob) -> Recording:
        """The same, once its history is read. Asking again keeps it open."""
        while not (recording := self.open(job)).caught_up.is_set():
            with suppress(TimeoutError):
                async with timeout(_TICK_S):
                    await recording.caught_up.wait()
        return recording

    def unread(self, entry: LibraryJob, recording: Recording) -> dict[tuple[str, str], int]:
        source = next((it.source for it in self._open if it.recording is recording), None)
        return source.unread(entry.earlier) if source and entry.earlier and entry.rate else {}

    def _is_outdated(self, opened: _Open, job: ListedJob, now: float) -> bool:
        return now - opened.opened_at > _RETRY_S if opened.recording.error else not opened.source.holds(job)

    def _start(self, job: ListedJob) -> _Open:
        assert self._stores_of
        summary, recording = job.summary(), Recording(self.labels, self._chosen)
        stores = self._stores_of(tuple(summary["hosts"]))
        # Following reads all that came after it, so an old job is not followed. If it wakes, it is opened again.
        is_recent = summary["last_us"] > max(entry.summary["last_us"] for entry in self.entries) - JUST_AFTER_US
        if isinstance(stores, StateFolder):
            follows = is_recent and not stores.visitor.reads_a_copy
        else:
            online = self.fleet.extents() if self.fleet else {}
            follows = is_recent or any((it["host"], it["collector"]) not in online for it, *_ in job.runs)
        follow = partial(_following, recording, asyncio.get_running_loop()) if follows else None
        source = StoredJob(stores, list(self._indexes.values()), job, follow)
        recording.read(source.history())
        return _Open(recording, source)

    def _close_unseen(self, now: float) -> None:
        unseen = sorted((it for it in self._open if now - it.seen_at > _SEEN_WITHIN_S), key=lambda it: -it.seen_at)
        for place, it in enumerate(unseen):
            if place >= _MOST_UNSEEN or now - it.seen_at > _UNSEEN_S:
                self._close(it)

    def _close(self, opened: _Open) -> None:
        opened.recording.closed.set()
        self._open.remove(opened)


def _following(recording: Recording, loop: asyncio.AbstractEventLoop, reader: BrokerReader | StoreReader) -> Following:
    return Following(reader, lambda: loop.call_soon_threadsafe(recording.caught_up.set), recording.closed)


def _indexes_of(stores: StateFolder | Daemons | None) -> tuple[list[Index], float, list[str]]:
    """With the CPU time that it took, and why it failed."""
    began = time.thread_time()
    try:
        return stores.indexes(None) if stores else [], time.thread_time() - began, []
    except AscdumpError as error:
        return [], 0, [str(error)]
