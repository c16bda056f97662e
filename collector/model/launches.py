"""Which launch a record belongs to: by timestamps, by the heads of a linear workspace, or by the user's own line.

Launches count from 0 within a run and device. A record gets no `launch` where that cannot be known.
"""

import re
from collections import deque
from typing import Any

from msgspec import Struct, field

from collector.model.batch import Batch
from collector.model.cores import NOBODY, Writer, run_of
from collector.model.passages import Passage
from collector.model.records import Record, without_head
from collector.model.timeline import Timeline, Visit

_MOST_DEVICES = 1024
_LONGEST_LINE = 1000


class _Surveyed(Struct):
    """A core, as far as it has been looked ahead at."""

    #: How many records the kernel wrote before its first stamp. So many before any launch's may be that launch's.
    early: int = 0
    next_n: int | None = None
    visit: Visit | None = None
    lost: bool = False
    #: The `n` of each launch's first stamp that is still to be numbered, if any records are `early`.
    openings: deque[int] = field(default_factory=deque)


class _Position(Struct):
    """A writer, as far as it has been numbered."""

    launch: int | None = None
    #: The stamp or head that told the launch.
    told_by: Record = field(default_factory=lambda: Record(kind="meta"))
    next_n: int | None = None


class DeviceLaunches:
    """Each batch of one run and device goes to `survey`, and to `number` once `timeline` has the visits around it."""

    def __init__(self, cores_may_be_missing: bool) -> None:
        self.timeline = Timeline(cores_may_be_missing)
        #: False once launches may have passed unseen, or where the records have their numbers already.
        self._counts = True
        #: The cores that were seen from their first record on, and how many lines the runtime put first.
        self._begun: dict[int | None, int] = {}
        self._surveyed: dict[int, _Surveyed] = {}
        self._positions: dict[Writer, _Position] = {}
        #: The launch of the latest head, the writers that it has, and its first head of each core type.
        self._headed = -1
        self._writers: set[Writer] = set()
        self._kernel: dict[str, Record] = {}

    @property
    def cores(self) -> int:
        return len(self._surveyed)

    def survey(self, batch: Batch) -> list[Visit]:
        """The visits that it has stamps of."""
        if not self._counts:
            return []
        for record in [records[0] for _, records in batch.outline.stretches]:
            if record.get("n") == 0 and record.get("core_type") not in ("simt", "aicpu"):
                self._begun[record.get("core_id")] = int("CANN Version" in record.get("text", ""))
        if not self._surveyed and batch.kinds.isdisjoint(("timestamp", "loss")):
            return []
        visits: list[Visit] = []
        for writer, records, passage in batch.parts:
            if writer.is_core and writer.core_type in ("aic", "aiv"):
                visits += self._survey(writer.core_id, records, passage)
        return visits if self._counts else []

    def _survey(self, core_id: int, records: list[Record], passage: Passage | None) -> list[Visit]:
        core = self._surveyed.setdefault(core_id, _Surveyed())
        core.lost |= core.next_n not in (None, records[0].get("n"))
        core.next_n = _next_n(records, passage)
        if passage and passage.cycles:
            records = [*records, records[-1] | {"cycle": passage.cycles[-1]}]
        #: By entry: the visit, and the cycle of its latest stamp.
        visits: dict[int, tuple[Visit, int]] = {}
        visit = core.visit
        for record in [it for it in records if "entry" in it or it["kind"] == "loss"]:
            if record["kind"] == "loss":
                core.lost = True
            elif record["kind"] == "timestamp" and "doubtful" not in record:
                if not visit or record["entry"] != visit.entry:
                    visit = core.visit = self._enter(core, record)
                core.lost, visits[record["entry"]] = False, (visit, record["cycle"])
        return [Visit(visit.entry, max(visit.entry, cycle), *visit[2:]) for visit, cycle in visits.values()]

    def _enter(self, core: _Surveyed, stamp: Record) -> Visit:
        core_id, entry, block = stamp["core_id"], stamp["entry"], stamp.get("block_idx", -1)
        # An entry that goes back is of another device or process, which shares the file.
        is_sound = entry >= (core.visit.entry if core.visit else 0) and max(core_id, block) < 1 << 32
        if core_id not in self._begun or not is_sound or "launch" in stamp:
            self._counts = False
        elif not (core.visit or core.lost):
            core.early = stamp.get("n", 0) - self._begun[core_id]
        elif core.early:
            core.openings.append(stamp.get("n", 0))
        self.timeline.latest[core_id] = entry
        return Visit(entry, entry, core_id, stamp["core_type"], block, core.lost)

    def number(self, batch: Batch) -> None:
        if not self._counts or not (self.timeline.latest or self._writers or "meta" in batch.kinds):
            return
        are_whole = True
        for writer, records, passage in batch.parts if self.timeline.latest else batch.expanded().parts:
            position = self._positions.get(writer.key) or self._positions.setdefault(writer.key, _Position())
            skips = writer.is_core and position.next_n not in (None, records[0].get("n"))
            position.next_n = _next_n(records, passage)
            if self.timeline.latest and writer.core_type in ("aic", "aiv"):
                position.launch = None if skips else position.launch
                if core := self._surveyed.get(writer.core_id):
                    self._by_stamps(position, core, records)
                    if passage and not self._number_as_whole(position, core, records[-1], passage):
                        self._by_stamps(position, core, passage.records)
                        are_whole = False
            elif not self.timeline.latest:
                self._counts &= not skips
                self._by_heads(position, writer, records)
        if not are_whole:
            batch.expanded()

    def _by_stamps(self, at: _Position, core: _Surveyed, records: list[Record]) -> None:
        launch, entry, block = at.launch, at.told_by.get("entry"), at.told_by.get("block_idx")
        for record in records:
            if "doubtful" in record:
                continue
            if "entry" in record and record["kind"] == "timestamp":
                if record["entry"] != entry or launch is None:
                    at.told_by, entry, block = record, record["entry"], record.get("block_idx")
                    launch = self.timeline.launch_at(entry)
                    while core.openings and core.openings[0] <= record.get("n", 0):
                        core.openings.popleft()
            elif (
                record["kind"] == "loss"
                or record.get("block_idx", block) != block
                or (core.openings and record.get("n", 0) >= core.openings[0] - core.early)
            ):
                launch = None
            if launch is not None:
                record["launch"] = launch
        at.launch = launch

    def _number_as_whole(self, at: _Position, core: _Surveyed, leader: Record, passage: Passage) -> bool:
        """It is of its leader's launch, unless some of its records may be the next one's, or another block's."""
        if at.launch is None:
            return True
        if leader["block_idx"] != at.told_by.get("block_idx"):
            return False
        if core.openings and passage.last_n >= core.openings[0] - core.early:
            return False
        passage.launch = at.launch
        return True

    def _by_heads(self, at: _Position, writer: Writer, records: list[Record]) -> None:
        for record in records:
            if record["kind"] == "meta":
                self._counts &= record.get("core_id") in self._begun and "launch" not in record
                at.launch, at.told_by = self._launch_of(writer, record), record
            elif record["kind"] == "loss" and (record["reason"] == "store_full" or writer.is_nobody):
                self._counts &= record["reason"] not in ("store_full", "overflow")
            if self._counts and at.launch is not None and record.get("op") == at.told_by.get("op"):
                record["launch"] = at.launch

    def _launch_of(self, writer: Writer, head: Record) -> int:
        """A launch has one head on each of its cores, and they all describe the same kernel."""
        like = self._kernel.get(writer.core_type)
        if like:
            same = all(like.get(name) == head.get(name) for name in ("op", "block_num", "mix"))
        else:
            same = any(it.get("op") == head.get("op") and (it["mix"] or head["mix"]) for it in self._kernel.values())
        if not same or writer in self._writers:
            self._headed, self._writers, self._kernel = self._headed + 1, set(), {}
        self._writers.add(writer)
        self._kernel.setdefault(writer.core_type, head)
        return self._headed


def _next_n(records: list[Record], passage: Passage | None) -> int:
    return (passage.last_n if passage else records[-1].get("n", 0)) + 1


class LaunchesSeen:
    """For saying why a choice of launches found nothing."""

    def __init__(self, wanted: tuple[range, ...]) -> None:
        self._wanted, self._is_missed = wanted, False
        self._is_found = not wanted
        self._ends: list[int] = []

    def add(self, batch: Batch) -> None:
        if not self._is_found:
            seen = batch.launches
            self._is_found = any(launch in wanted for launch in seen for wanted in self._wanted)
            self._is_missed = not self._is_found
            self._ends = [end(seen.union(self._ends)) for end in (min, max)] if seen else self._ends

    def advice(self) -> str:
        """Empty unless they are why."""
        if self._is_missed and self._ends:
            return f"there is no such launch among {self._ends[0]} to {self._ends[1]}; choose one of those"
        return "no record's launch is known; number them by a line of yours, with --launch-pattern" * self._is_missed


def device_key(batch: Batch) -> tuple[str, int | None]:
    return run_of(batch.origin), batch.origin.get("device")


def forget_oldest(devices: dict[Any, Any]) -> None:
    """For readers that follow a fleet for weeks."""
    if len(devices) > _MOST_DEVICES:
        del devices[next(iter(devices))]


class _Printed(Struct):
    launch: int | None = None
    #: What it has printed since its last newline.
    unfinished: str = ""


class PrintedLaunches:
    """Where the data tells no launch, a line that matches gives its number to what its writer goes on to write.

    A line that names no writer, as the host's own do, holds for every writer that prints no such line itself.
    """

    def __init__(self, pattern: re.Pattern[str] | None) -> None:
        self._pattern = pattern
        #: None for a device whose data tells its launches.
        self._devices: dict[tuple[str, int | None], dict[Writer, _Printed] | None] = {}

    def number(self, batch: Batch) -> None:
        if self._pattern is None:
            return
        if batch.having("launch"):
            self._devices[device_key(batch)] = None
        writers = self._devices.setdefault(device_key(batch), {})
        forget_oldest(self._devices)
        if writers is None:
            return
        for writer, records in batch.stretches:
            own, host = (writers.get(it) or writers.setdefault(it, _Printed()) for it in (writer.key, NOBODY))
            for record in records:
                if record["kind"] == "loss":
                    own.launch, own.unfinished = None, ""
                elif record["kind"] == "printf" and "doubtful" not in record:
                    self._read(self._pattern, own, without_head(record["text"]))
                if (launch := host.launch if own.launch is None else own.launch) is not None:
                    record["launch"] = launch

    @staticmethod
    def _read(pattern: re.Pattern[str], own: _Printed, text: str) -> None:
        *whole, rest = (own.unfinished + text).split("\n")
        own.unfinished = rest[-_LONGEST_LINE:]
        for line in (*whole, rest):
            if (match := pattern.search(line)) and re.fullmatch(r"[0-9]{1,18}", number := (match[1] or "").strip()):
                own.launch = int(number)
