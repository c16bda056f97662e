"""The store as the event loop sees it.

One thread does all the SQL, in the order asked, because a commit can stall for half a second. A `seq` becomes visible
here only when its commit is on the disk, so none is ever published and then used again.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from typing_extensions import Self

from collector.model.messages import TOPICS, RunSummary, Topic
from collector.model.records import Origin, Record
from collector.settings.config import StoreLimits
from collector.store import files, opening, progress, space, witness
from collector.store.database import Database, StoredMessage
from collector.store.delivery import Delivery
from collector.store.files import StoreChanged, StoreDamaged, StoreFull
from collector.store.in_place import InPlace
from collector.store.index import Judge, by_statistics
from collector.store.tables import OWN_SOURCE, Message, StoredRange, Tables
from collector.store.witness import Testimony, Witness

log = logging.getLogger(__name__)
T = TypeVar("T")

#: How long readers have to fetch a message after it was sent, before a full disk may take it.
SETTLE_S = 60
_SWEEP_MESSAGES, _SWEEP_BYTES = 2000, 16 << 20
#: A store in a flood overshoots its limit each second, and would use again whatever it gave back.
_SHRINK_EVERY_S = 30
#: After a pause this long the files are looked at first. In a flood that is left to `upkeep`.
_PAUSE_S = 0.02
_ROW = 64  # what a row costs besides its payload


class Store:
    """A context manager. `upkeep` has to be called every second or so.

    Making one raises StoreFull if there is no room to open it. After StoreDamaged or StoreChanged, make another.
    """

    def __init__(
        self,
        state_dir: Path,
        host: str,
        collector: str,
        limits: StoreLimits | None = None,
        before: Testimony | None = None,
    ) -> None:
        """`before` is the `testimony` of one that this process had open, in case the whole folder has gone."""
        self.state_dir = state_dir
        self.host, self.collector = host, collector
        self.limits = limits or StoreLimits()
        #: The largest message that the broker takes, if it is known. New messages are cut to fit.
        self.broker_limit: int | None = None
        #: Called on the event loop after each commit, with the delivery and its messages. They must be quick.
        self.listeners: list[Callable[[Delivery, dict[Topic, list[Message]]], None]] = []
        #: For how long input has been waiting to be committed. Whoever runs the sources sets it.
        self.behind_s: Callable[[], float] = lambda: 0
        #: For the index of runs. Whoever knows the labels sets it; it is called on the store's thread.
        self.judge: Judge = by_statistics
        self._lock = files.lock(state_dir)
        try:
            self._database = self._open(witness.ask(state_dir) or before)
        except BaseException:
            self._lock.close()
            raise
        self._thread = ThreadPoolExecutor(1, "store")
        self._end: StoreDamaged | StoreChanged | None = None
        self._wanted = 0
        self._shrunk = (0.0, 0)  # when, and for which limit
        self.size, self._reusable = self._database.sizes()
        self.epoch, self.parent = self._database.epoch, self._database.parent
        self.spans: dict[Topic, StoredRange] = self._database.spans
        self.last_at_start = self.spans["records"].last
        self._witness = self._witness_of(self._database)
        self._in_place = InPlace(state_dir)
        self._worked_at = 0.0
        #: The broker has taken everything up to here. It is saved late, so a crash repeats a second's messages.
        self.sent = dict(self._database.sent)
        self._sent_before = deque([(time.monotonic(), dict.fromkeys(TOPICS, 0))])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        with suppress(StoreFull, StoreDamaged, StoreChanged):
            self._guarded(self._in_place.check)
            self._guarded(partial(self._database.save_sent, self.sent))
        self._database.close()
        self._in_place.remove_stray_log()
        self._witness.close()
        with self._lock:
            progress.note(self._lock.fileno(), progress.IntakeProgress(time.time(), self.behind_s(), running=False))
            if isinstance(self._end, StoreDamaged):
                # With no room, the next start makes the new one.
                with suppress(StoreFull), closing(self._open(self.testimony, self._end)) as new:
                    self._witness_of(new).close()

    @property
    def full(self) -> bool:
        """Whether the last commit was refused."""
        return self._wanted > 0

    @property
    def testimony(self) -> Testimony:
        return Testimony(self.epoch, self.spans["records"].last, is_copy=False)

    def delivery(self, source: str) -> Delivery:
        limit = min(self.limits.max_message, self.broker_limit or self.limits.max_message)
        return Delivery(source, self._identity(self.epoch), limit)

    def cursors(self, source: str) -> dict[str, bytes]:
        """As of every commit begun so far. It blocks, so it is for a source's start."""
        return self._thread.submit(self._guarded, partial(self._database.cursors, source)).result()

    async def look(self, look: Callable[[Tables], T]) -> T:
        """`look` runs on the store's thread, after every commit begun so far."""
        return await self._submit(partial(look, self._database))

    async def commit(self, delivery: Delivery) -> None:
        """Raises StoreFull, having changed nothing. Once begun, a commit goes on even if its caller is cancelled."""
        if delivery.batches or delivery.cursors:
            future = self._submit(partial(self._write, delivery))
            future.add_done_callback(partial(self._committed, delivery))
            await asyncio.shield(future)

    async def tell(self, remark: Record) -> None:
        """Gives readers a notice, if there is room."""
        delivery = self.delivery(OWN_SOURCE)
        delivery.add({}, [remark])
        with suppress(StoreFull):
            await self.commit(delivery)

    async def leave_epoch(self) -> None:
        """Others have had later messages than the store had at its start. Raises StoreChanged, once there is room."""
        while True:
            with suppress(StoreFull):
                await self._submit(self._branch)
            await asyncio.sleep(1)

    async def read(self, topic: Topic, first: int, last: int, max_bytes: int) -> tuple[list[Message], int]:
        """Messages from `first` on, and the seq to go on from. What lies before that and is not returned is gone."""
        last = min(last, self.spans[topic].last)
        if first > last:
            return [], first
        return await self._submit(partial(self._database.read, topic, first, last, max_bytes))

    async def locate(self, topic: Topic, age_s: float | None, records: int | None) -> tuple[int, int]:
        """The earlier of two starts, `age_s` ago and `records` from the end: a seq, and records of it to skip."""
        since_us = None if age_s is None else int((time.time() - age_s) * 1e6)
        return await self._submit(partial(self._database.locate, topic, since_us, records))

    async def runs(self, after: int, count: int) -> list[tuple[int, RunSummary]]:
        return await self._submit(partial(self._database.runs, after, count))

    def unsent(self, topic: Topic) -> range:
        return range(max(self.sent[topic] + 1, self.spans[topic].oldest), self.spans[topic].last + 1)

    async def unsent_age_s(self, topic: Topic) -> float:
        unsent = self.unsent(topic)
        time_us = await self._submit(partial(self._database.time_of, topic, unsent.start)) if unsent else 0
        return max(time.time() - time_us / 1e6, 0) if time_us else 0

    async def upkeep(self) -> None:
        """Saves how far the outbox is sent and the input is read, and applies retention."""
        noted = progress.IntakeProgress(time.time(), self.behind_s(), running=True)
        await self._submit(partial(self._show_progress, noted))
        now = time.monotonic()
        self._sent_before.append((now, dict(self.sent)))
        while now - self._sent_before[1][0] > SETTLE_S:
            self._sent_before.popleft()
        with suppress(StoreFull):
            while await self._submit(partial(self._sweep, dict(self.sent), self._sent_before[0][1])):
                self._take_spans()
            await self._submit(partial(self._save_notes, dict(self.sent)))
            await self._shrink(now)

    async def _shrink(self, now: float) -> None:
        limit = self.limits.max_size
        if limit == self._shrunk[1] and now - self._shrunk[0] < _SHRINK_EVERY_S:
            return
        wanted = space.excess(self.size, self._reusable, limit)
        while wanted > 0:
            is_new_limit, self._shrunk = limit != self._shrunk[1], (now, limit)
            if not (freed := await self._submit(partial(self._give_back, wanted))):
                if freed is None and is_new_limit:
                    log.warning(
                        "the store in %s cannot shrink to store.max_size until it is rewritten; free %d MiB for that",
                        self.state_dir,
                        (2 * self.size - files.spare_bytes(self.state_dir) >> 20) + 1,
                    )
                return
            wanted -= freed

    def _identity(self, epoch: str) -> Origin:
        return {"host": self.host, "collector": self.collector, "epoch": epoch}

    def _own_delivery(self, epoch: str) -> Delivery:
        return Delivery(OWN_SOURCE, self._identity(epoch), self.limits.max_message)

    def _witness_of(self, database: Database) -> Witness:
        return Witness(self.state_dir, database.epoch, database.spans["records"].last)

    def _open(self, before: Testimony | None, damage: StoreDamaged | None = None) -> Database:
        try:
            return opening.open_database(self.state_dir, self._own_delivery, before, damage)
        except StoreFull as fault:
            if files.lacks_room(self.state_dir, fault):
                raise
            raise files.unusable(self.state_dir, fault) from None
        except OSError as error:
            raise files.failure(self.state_dir, error) from None

    def _committed(self, delivery: Delivery, future: asyncio.Future[dict[Topic, list[Message]]]) -> None:
        if isinstance(error := future.exception(), StoreFull):
            if not self.full:
                log.error(
                    "the store in %s can take no more (%s); free some space, and collection goes on by itself. "
                    "Until then files and push wait, and what rings and the hook bring is counted as lost",
                    self.state_dir,
                    str(error),
                )
            self._wanted = 2 * delivery.size + (1 << 20)
        elif not error:
            if self.full:
                log.warning("the store has room again")
            self._wanted = 0
            self._take_spans()
            for listener in self.listeners:
                listener(delivery, future.result())

    def _take_spans(self) -> None:
        before, self.spans = self.spans, self._database.spans
        for topic, span in self.spans.items():
            if dropped := span.dropped - before[topic].dropped:
                log.error(
                    "retention removed %d %s messages that were never sent; bring the broker back, or raise "
                    "store.max_size and store.max_age",
                    dropped,
                    topic,
                )

    def _submit(self, job: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self._guarded, job)

    # The rest runs on the store's thread.

    def _guarded(self, job: Callable[[], T]) -> T:
        if self._end:
            raise self._end
        try:
            try:
                if time.monotonic() - self._worked_at > _PAUSE_S:
                    self._in_place.check()
                with files.disk_errors():
                    return job()
            except (StoreFull, StoreDamaged, OSError):
                self._in_place.check()  # it may be the true cause
                raise
        except (StoreDamaged, StoreChanged) as end:
            self._end = end
            raise
        finally:
            self._worked_at = time.monotonic()

    def _show_progress(self, noted: progress.IntakeProgress) -> None:
        self._in_place.check()
        progress.note(self._lock.fileno(), noted)

    def _save_notes(self, sent: dict[Topic, int]) -> None:
        self._database.save_sent(sent)
        self._database.note_clock()

    def _branch(self) -> None:
        what_happened = "went back in time, as the broker has word of later messages"
        opening.branch(self._database, self._own_delivery, self.last_at_start, what_happened)
        self._witness_of(self._database).close()
        raise StoreChanged("the store has a new epoch")

    def _write(self, delivery: Delivery) -> dict[Topic, list[Message]]:
        # Once in the log, and once more in the database unless that has pages to reuse.
        if files.spare_bytes(self.state_dir) + self._reusable < 2 * delivery.size:
            raise StoreFull("the disk is full")
        messages = self._database.write(delivery, judge=self.judge)
        if messages["records"]:
            self._in_place.has_log = True
            self._witness.note(messages["records"][-1].seq)
        self._reusable = max(self._reusable - delivery.size, 0)
        return messages

    def _give_back(self, wanted: int) -> int | None:
        """The bytes that the file has lost. None if it lacks the room to shrink."""
        used, free = self._database.sizes()
        self._in_place.has_log = False
        if not self._database.give_back(self.state_dir, used, wanted):
            return None
        self.size, self._reusable = self._database.sizes()
        return used + free - self.size - self._reusable

    def _sweep(self, sent: dict[Topic, int], settled: dict[Topic, int]) -> bool:
        """Removes some of the oldest messages of either topic. A full disk takes only those up to `settled`."""
        self.size, self._reusable = self._database.sizes()
        before_us, excess = (time.time() - self.limits.max_age) * 1e6, self.size - self.limits.max_size
        wanted = self._wanted and self._wanted - files.spare_bytes(self.state_dir) - self._reusable
        # By its time, a message from when the clock was behind seems older than it is.
        first_young = cache(lambda topic: self._database.locate(topic, int(before_us), None)[0])
        chosen: list[StoredMessage] = []
        freed = 0
        with self._database.oldest_first() as entries:
            for entry in islice(entries, _SWEEP_MESSAGES):
                gives_way = freed < wanted and entry.seq <= settled[entry.topic]
                is_old = entry.time_us < before_us and entry.seq < first_young(entry.topic)
                if freed >= _SWEEP_BYTES or not (is_old or freed < excess or gives_way):
                    break
                chosen.append(entry)
                freed += entry.size + _ROW
        if chosen:
            self._database.remove(chosen, sent)
        return bool(chosen)
