"""A source's way into the store: its records and changed states, committed together and in order."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from collector.model.cores import core_key
from collector.model.packed import Item
from collector.model.records import Origin, Record, loss, notice
from collector.sources.checkpoint import Checkpoints
from collector.store import Delivery, Store, StoreFull
from collector.wire import CoreState

log = logging.getLogger(__name__)

_COMMIT_BYTES = 2 << 20
_COMMIT_S = 0.1
_RETRY_S = 0.5


class Intake:
    """Commit only while every changed state is resumable: it is saved as it stands then."""

    def __init__(self, store: Store, source: str) -> None:
        self._store, self._source = store, source
        self._checkpoints = Checkpoints(store.cursors(source))
        self._delivery = store.delivery(source)
        self._changed: dict[str, object] = {}
        self._committing: asyncio.Task[None] | None = None
        self.turned_at = self._taken_at = time.monotonic()
        #: When the oldest input appeared that is read and not yet taken, and that is being committed.
        self._read_since = self._committing_since = math.inf

    @property
    def size(self) -> int:
        return self._delivery.size

    @property
    def is_full(self) -> bool:
        return self.size >= _COMMIT_BYTES

    @property
    def is_due(self) -> bool:
        """Whether to commit although there is more to read."""
        return self.is_full or time.monotonic() - self._taken_at > _COMMIT_S

    @property
    def uncommitted_since(self) -> float:
        """The earliest time given to `has_read` whose records are not in the store yet, or else infinity."""
        is_committing = self._committing and not self._committing.done()
        return min(self._read_since, self._committing_since if is_committing else math.inf)

    def has_read(self, since: float) -> None:
        """Input that has waited since then is now added."""
        self._read_since = min(self._read_since, since)

    def load(self, state_type: Any, wanted: Callable[[str], bool] = bool) -> dict[str, Any]:
        """The saved states of the `wanted` keys. One that cannot be read is dropped, with a notice."""
        states = self._checkpoints.load(state_type, wanted)
        for key, why in self._checkpoints.unreadable.items():
            self.announce_unreadable(why)
            self.save(key, None)
        return states

    def announce_unreadable(self, why: str) -> None:
        text = f"a saved position of source {self._source} cannot be read ({why}), so its input is read afresh"
        log.error("%s", text)
        self.add({}, [notice("may_repeat", text)])

    def add(self, origin: Origin, items: Iterable[Item]) -> None:
        self._delivery.add(origin, items)

    def save(self, key: str, state: object) -> None:
        """None forgets the key."""
        self._changed[key] = state

    async def turn(self) -> None:
        """Lets everything else run, and shows the watchdog that the source is alive."""
        self.turned_at = time.monotonic()
        await asyncio.sleep(0)

    async def commit_or_wait(self) -> None:
        """For input that can wait for room. It returns once the commit has begun, so decoding overlaps the disk."""
        if self._committing:
            await self._committing
            self._committing = None
        self._committing_since, self._read_since = self._read_since, math.inf
        if self._changed or self._delivery.batches:
            self._committing = asyncio.create_task(self._commit_when_there_is_room(self._take()))

    async def flush(self) -> None:
        """As `commit_or_wait`, but it returns once all is in the store."""
        await self.commit_or_wait()
        await self.commit_or_wait()

    async def commit_or_shed(self, cores_of: Callable[[Origin], Iterable[CoreState]]) -> None:
        """For input that must be drained. Records with no room become a loss for each core, in the next commit.

        `cores_of` gives the cores of a run and device that is still being decoded.
        """
        if not (self._changed or self._delivery.batches or self._delivery.cursors):
            return
        changed, delivery = self._changed, self._take()
        try:
            await self._store.commit(delivery)
        except StoreFull:
            for origin, records in _by_run(delivery):
                self.add(origin, _as_losses(records, cores_of(origin) if "run" in origin else ()))
            self._delivery.cursors = delivery.cursors
            self._encode(changed)  # again, since the losses have changed the cores' numbers

    def close(self) -> None:
        """What is not committed is read again after a restart, since its cursors were not committed either."""
        if self._committing:
            self._committing.cancel()

    def _encode(self, states: dict[str, object]) -> None:
        for key, state in states.items():
            self._checkpoints.save(key, state, self._delivery.cursors)

    def _take(self) -> Delivery:
        self._encode(self._changed)
        delivery, self._delivery = self._delivery, self._store.delivery(self._source)
        self._changed, self._taken_at = {}, time.monotonic()
        return delivery

    async def _commit_when_there_is_room(self, delivery: Delivery) -> None:
        while True:
            try:
                return await self._store.commit(delivery)
            except StoreFull:
                self.turned_at = time.monotonic()
                await asyncio.sleep(_RETRY_S)


def _by_run(delivery: Delivery) -> Iterable[tuple[Origin, list[Record]]]:
    runs: dict[tuple[str | None, int | None], tuple[Origin, list[Record]]] = {}
    for batch in delivery.batches:
        key = batch.origin.get("run"), batch.origin.get("device")
        runs.setdefault(key, (batch.origin, []))[1].extend(batch.records)
    return runs.values()


def _as_losses(records: list[Record], cores: Iterable[CoreState]) -> list[Record]:
    """Each core's records as one loss, which takes the `n` of the first so that the numbering has no gap."""
    live = {core.key: core for core in cores if core.type}
    kept: list[Record] = []
    losses: dict[str, Record] = {}
    for record in records:
        if "core_id" not in record:
            kept.append(record)
            continue
        core = live.get(key := core_key(record["core_type"], record["core_id"]), CoreState())
        if key not in losses:
            text = "the collector's store was full, and these were dropped so as not to hold up the kernel"
            stand_in = CoreState(record["core_type"], record["core_id"], record["n"])
            kept.append(losses.setdefault(key, stand_in.number(loss("store_full", text, count=0))))
            core.n, core.losses = stand_in.n, core.losses + 1
        is_loss = record["kind"] == "loss"
        losses[key]["count"] += record.get("count", 1) if is_loss else record["kind"] != "notice"
        core.losses -= is_loss
    return kept
