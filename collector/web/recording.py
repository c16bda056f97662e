"""All that one reader has given, kept on disk, so that any question can be put to it later.

The reader has a thread of its own, and waits for each batch to be taken. Everything else runs on the event loop.
"""

import asyncio
import secrets
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from collector.analysis.nonfinite import finding_in
from collector.analysis.question import Consumer
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.launches import PrintedLaunches
from collector.model.records import Origin, Record
from collector.reading.listing import Listing
from collector.reading.reader import Reader
from collector.web.answers import Answers
from collector.web.query import RecordId, run_id
from collector.web.shelf import Places, Shelf, counter_of

Asked = TypeVar("Asked", bound=Consumer)

_BATCH_BYTES, _FINDING_BYTES = 4 << 30, 512 << 20
_MOST_QUESTIONS = 24
#: A question that was asked this lately takes new batches as they come, which spares unpacking them.
_WARM_S = 5.0
_TURN_S = 0.02
#: After this long without output, a core is at rest.
QUIET_S = 2.0


@dataclass
class DeviceRun:
    """One device of a run."""

    origin: Origin
    places: Places
    #: The lowest and the highest that its records have.
    launches: tuple[int, int] | None = None
    #: When each core last wrote while we followed it, by the monotonic clock.
    heard: dict[Writer, float] = field(default_factory=dict)
    #: Each core's first tensor with a NaN or an infinity, which outlasts its batch: its `n`, and its key.
    findings: dict[Writer, tuple[int | None, int]] = field(default_factory=dict)
    #: Whether a daemon's history was joined after the run's start.
    is_partial: bool = False

    @property
    def id(self) -> str:
        return run_id(self.origin)


class _Shelved(NamedTuple):
    run: str
    #: From its lowest to its highest. None if it has a loss or a notice, which may be about any.
    launches: range | None


@dataclass
class _Question:
    consumer: Consumer
    runs: Collection[str]
    shares_batches: bool
    #: The only one that it is about.
    launch: int | None
    next_key: int = 0
    asked_at: float = 0

    def wants(self, batch: _Shelved) -> bool:
        return batch.run in self.runs and (
            self.launch is None or batch.launches is None or self.launch in batch.launches
        )


class TimeSlice:
    """Lets a long task give way to the others."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _TURN_S

    async def take(self) -> None:
        if time.monotonic() > self._until:
            await asyncio.sleep(0.001)
            self._until = time.monotonic() + _TURN_S


class Recording:
    def __init__(self, labels: Labels, chosen: Filter, listing: Listing | None = None) -> None:
        self.labels, self.chosen, self.listing = labels, chosen, listing
        #: Tells it from another reading of the same runs.
        self.id = secrets.token_hex(6)
        self.runs: dict[str, DeviceRun] = {}
        self.answers = Answers(labels, chosen)
        #: Set once all that was there at first is read, or cannot be.
        self.caught_up, self.closed = asyncio.Event(), threading.Event()
        self.has_ended = False
        self.error: str | None = None
        self.records, self.heard_at = 0, -QUIET_S
        self._batches, self._findings = Shelf(_BATCH_BYTES), Shelf(_FINDING_BYTES)
        self._shelved: deque[_Shelved] = deque()
        self._questions: dict[object, _Question] = {}

    @property
    def is_whole(self) -> bool:
        return not self._batches.first

    @property
    def is_at_rest(self) -> bool:
        return self.caught_up.is_set() and time.monotonic() - self.heard_at > QUIET_S

    def read(self, reader: Reader) -> None:
        threading.Thread(target=self._read, args=(reader, asyncio.get_running_loop()), daemon=True).start()

    def _read(self, reader: Reader, loop: asyncio.AbstractEventLoop) -> None:
        def hand_over(work: Coroutine[Any, Any, None]) -> None:
            if loop.is_closed():
                work.close()
                raise CancelledError
            asyncio.run_coroutine_threadsafe(work, loop).result()

        printed, error = PrintedLaunches(self.chosen.launch_pattern), None
        with suppress(CancelledError):
            try:
                for batch in reader.by_run():
                    printed.number(batch)
                    hand_over(self.add(batch))
            except AscdumpError as refusal:
                error = str(refusal)
            except CancelledError:
                raise
            except Exception as bug:
                hand_over(self._end(reader, f"ascdump failed on this input ({bug!r}); please report this"))
                raise
            hand_over(self._end(reader, error))

    async def _end(self, reader: Reader, error: str | None) -> None:
        for run, writer, time_us in reader.last_writes():
            self.answers.note_time(run, writer, time_us)
            if self.listing:
                self.listing.note_time(run, time_us)
        self.error = error or (None if self.runs else f"{reader.name} holds no records; {reader.why_empty}")
        self.has_ended = True
        self.caught_up.set()

    async def add(self, batch: Batch) -> None:
        if not batch.size:
            return
        name, now = run_id(batch.origin), time.monotonic()
        run = self.runs.get(name) or self.runs.setdefault(name, DeviceRun(batch.origin, Places(self._batches)))
        key = self._batches.put(batch.dumps())
        numbers = batch.launches
        launches = range(min(numbers, default=0), max(numbers, default=-1) + 1)
        self._shelved.append(
            shelved := _Shelved(name, launches if batch.kinds.isdisjoint(("loss", "notice")) else None)
        )
        while len(self._shelved) > self._batches.end - self._batches.first:
            self._shelved.popleft()
        if numbers:
            run.launches = min(numbers.union(run.launches or ())), max(numbers.union(run.launches or ()))
        self.records += batch.size
        run.places.add(batch, key)
        known = set(self.answers.cores[run.id])
        self.answers.add(batch)
        self._note(run, batch.outline, known, now)
        if self.listing:
            self.listing.add(batch)
        for question in self._questions.values():
            if question.next_key == key and question.shares_batches and now - question.asked_at < _WARM_S:
                question.next_key += 1
                if question.wants(shelved):
                    question.consumer.add(batch)

    def _note(self, run: DeviceRun, batch: Batch, known: set[Writer], now: float) -> None:
        cores = self.answers.cores[run.id]
        for writer, records in batch.by_writer.items():
            key = writer.key._replace(device=-1)
            if self.caught_up.is_set():
                self.heard_at = run.heard[key] = now
            if writer.is_core and "seq" in batch.origin and key in cores and key not in known:
                run.is_partial |= records[0].get("n", 0) > 0
            if key in cores and cores[key].counts["nonfinite"] and key not in run.findings:
                found = next((it for it in records if finding_in(it, self.labels)), None)
                if found:
                    run.findings[key] = found.get("n"), self._findings.put(msgspec.msgpack.encode(found))

    def runs_of(self, names: Collection[str]) -> list[DeviceRun]:
        """The devices of these runs."""
        return [run for run in self.runs.values() if run_of(run.origin) in names]

    def record(self, run: DeviceRun, wanted: RecordId) -> Record | None:
        key = run.places.find(*wanted)
        packed = None if key is None else self._batches.get(key)
        records: list[Record] = Batch.loads(packed).records if packed else []
        findings = (self._findings.get(key) for n, key in run.findings.values() if n == wanted.n)
        records += map(msgspec.msgpack.decode, filter(None, findings))
        return next(
            (it for it in records if it.get("n") == wanted.n and counter_of(writer_of(it)) == wanted.core), None
        )

    async def ask(
        self,
        name: object,
        runs: Collection[str],
        make: Callable[[], Asked],
        *,
        shares: bool = True,
        launch: int | None = None,
    ) -> Asked:
        """The question of this name about these `run_id`s, once it has had all their batches.

        One that changes its records `shares` none with the others. One about a `launch` is spared the rest.
        """
        key = name, launch, *runs
        question = self._questions.pop(key) if key in self._questions else _Question(make(), set(runs), shares, launch)
        self._questions[key] = question
        if len(self._questions) > _MOST_QUESTIONS:
            del self._questions[next(iter(self._questions))]
        turns, batches = TimeSlice(), self._batches
        while (at := max(question.next_key, batches.first)) < batches.end:
            question.next_key = at + 1
            if question.wants(self._shelved[at - batches.first]) and (packed := batches.get(at)):
                question.consumer.add(Batch.loads(packed))
            await turns.take()
        question.asked_at = time.monotonic()
        return cast(Asked, question.consumer)

    async def answers_in(self, launch: int | None, runs: Collection[str]) -> Answers:
        if launch is None:
            return self.answers
        return await self.ask("answers", runs, lambda: Answers(self.labels, self.filter(launch)), launch=launch)

    def filter(self, launch: int | None) -> Filter:
        return self.chosen if launch is None else replace(self.chosen, launches=(range(launch, launch + 1),))

    async def packed(self, runs: Collection[str]) -> AsyncIterator[bytes]:
        """The batches that it has now, for `Batch.loads`."""
        turns = TimeSlice()
        for key, (owner, _) in enumerate(list(self._shelved), self._batches.first):
            if owner in runs and (packed := self._batches.get(key)):
                yield packed
            await turns.take()
