"""Gives every reader's records their `launch`.

A stamped launch has a number only once the other cores have told of the launches before it, and input comes a core at a
time. So from a launch's first stamp on, batches are held back, in order, in a temporary database. Output with no
timestamps never is.
"""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from collector.common.scratch import keeping, scratch_database
from collector.model.batch import Batch
from collector.model.index import JUST_AFTER_US
from collector.model.launches import DeviceLaunches, device_key, forget_oldest
from collector.model.records import Origin, as_readers_own, notice
from collector.model.timeline import IDLE, Visit

#: The runtime polls every 200 ms, so by then the other cores have had their turn.
LIVE_WAIT_S = 0.5
#: A daemon that starts late reads one core's file after the other.
_STORED_WAIT_US = 60_000_000
_MOST_IN_MEMORY, _RECORD_BYTES = 64 << 20, 700
#: SQLite's integers are signed, and a cycle is not.
_SIGN = 1 << 63
_SCHEMA = """
    CREATE TABLE held (id INTEGER PRIMARY KEY, batch);
    CREATE TABLE visit (device, entry, last, core_id, core_type, block, after_loss);
    CREATE INDEX by_entry ON visit (device, entry, core_id);
"""
_RENUMBERED = "a core has told late of an earlier launch, so the launch numbers just before this were too low"


class _Held(NamedTuple):
    row: int
    device: DeviceLaunches
    #: The latest entry among its visits, or -1.
    entry: int
    epoch: str
    time_us: int
    arrived: float
    #: Unless it is in the database.
    batch: Batch | None
    weight: int


class Launches:
    def __init__(self) -> None:
        self._devices: dict[tuple[str, int | None], DeviceLaunches] = {}
        self._held: deque[_Held] = deque()
        self._latest_us: dict[str, int] = {}
        #: For each epoch: the latest seq, and when the message after the latest gap was collected.
        self._read: dict[str, tuple[int, int | None]] = {}
        self._new_core_at = 0.0
        self._in_memory = 0
        #: How many batches it has taken, and how many it has given back.
        self.taken = self.given = 0

    @cached_property
    def _database(self) -> sqlite3.Connection:
        return scratch_database(_SCHEMA)

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()

    def add(self, batch: Batch, now: float = 0, *, is_live: bool = False) -> list[Batch]:
        """The batch, unless it has to wait. A live one does not wait long, so it may do that in memory."""
        key = device_key(batch)
        follows_gap = self._follows_gap(batch.origin)
        device = self._devices[key] = self._devices.pop(key) if key in self._devices else DeviceLaunches(follows_gap)
        forget_oldest(self._devices)
        self.taken, cores = self.taken + 1, device.cores
        if not (visits := device.survey(batch)) and not self._held:
            device.number(batch)
            self.given += 1
            return [batch]
        if device.cores > cores:
            self._new_core_at = now
        epoch, time_us = batch.origin.get("epoch", ""), batch.origin.get("time_us", 0)
        self._latest_us[epoch] = time_us
        kept = batch if is_live and self._in_memory < _MOST_IN_MEMORY else None
        self._in_memory += (weight := _weight(batch) if kept else 0)
        entry = max(visits)[0] if visits else -1
        self._held.append(_Held(self.taken, device, entry, epoch, time_us, now, kept, weight))
        rows = [(id(device), entry - _SIGN, end - _SIGN, *rest) for entry, end, *rest in visits]
        with keeping("records"):
            if not kept:
                self._database.execute("INSERT INTO held VALUES (?, ?)", (self.taken, batch.dumps()))
            self._database.executemany("INSERT INTO visit VALUES (?,?,?,?,?,?,?)", rows)
        return []

    def _follows_gap(self, origin: Origin) -> bool:
        """Whether a run that is first seen in this message may have begun in messages that were not read."""
        if not origin.keys() >= {"seq", "epoch", "time_us"}:
            return False
        seq, gap_us = self._read.get(origin["epoch"], (0, None))
        gap_us = gap_us if origin["seq"] == seq + 1 else origin["time_us"]
        self._read[origin["epoch"]] = origin["seq"], gap_us
        return gap_us is not None and origin["time_us"] - gap_us < JUST_AFTER_US

    def all(self) -> Iterator[Batch]:
        return self._release(list(self._held))

    def stored(self) -> Iterator[Batch]:
        """Those that their daemon collected long before its latest."""
        latest = self._latest_us
        return self._release(list(takewhile(lambda it: latest[it.epoch] - it.time_us > _STORED_WAIT_US, self._held)))

    def live(self, now: float) -> Iterator[Batch]:
        """Those that have waited long enough. While new cores keep turning up, more are to be expected."""
        before = now - LIVE_WAIT_S
        return self._release(list(takewhile(lambda it: max(it.arrived, self._new_core_at) <= before, self._held)))

    def _release(self, due: list[_Held]) -> Iterator[Batch]:
        horizons: dict[DeviceLaunches, int] = {}
        for held in due:
            horizons[held.device] = max(horizons.get(held.device, -1), held.entry)
        with keeping("records"):
            renumbered = {device for device, entry in horizons.items() if entry >= 0 and self._settle(device, entry)}
            for held in due:
                held.device.number(batch := self._take(self._held.popleft()))
                if held.device in renumbered:
                    renumbered.remove(held.device)
                    yield Batch(as_readers_own(batch.origin), [notice("renumbered", _RENUMBERED)])
                self.given += 1
                yield batch

    def _take(self, held: _Held) -> Batch:
        if held.batch:
            self._in_memory -= held.weight
            return held.batch
        [(packed,)] = self._database.execute("SELECT batch FROM held WHERE id = ?", (held.row,))
        self._database.execute("DELETE FROM held WHERE id = ?", (held.row,))
        return Batch.loads(packed)

    def _settle(self, device: DeviceLaunches, horizon: int) -> bool:
        """Adds the visits up to the launch at `horizon` to the timeline. Returns whether numbers have changed."""
        which, bounds = (
            "FROM visit WHERE device = ? AND entry <= ?",
            (id(device), min(horizon + IDLE - _SIGN, _SIGN - 1)),
        )
        changed = False
        query = f"SELECT entry, max(last), core_id, core_type, block, after_loss {which} GROUP BY entry, core_id"
        for entry, end, *rest in self._database.execute(f"{query} ORDER BY entry, core_id", bounds):
            changed |= device.timeline.add(Visit(entry + _SIGN, end + _SIGN, *rest))
        self._database.execute(f"DELETE {which}", bounds)
        return changed


def _weight(batch: Batch) -> int:
    """Roughly, in bytes of memory."""
    records = batch.outline.records
    packed = sum(2 * len(it.packed.records) + len(it.packed.pieces) for it in batch.passages)
    return packed + _RECORD_BYTES * len(records) + sum([len(it["data"]) for it in records if "data" in it])


def with_launches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """For input that ends, and in which each run comes in one piece. Records that have a `launch` keep it."""
    with closing(Launches()) as launches:
        run = None
        for batch in batches:
            if run != (run := batch.origin.get("run")):
                yield from launches.all()
            yield from launches.add(batch)
        yield from launches.all()
