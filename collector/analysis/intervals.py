"""The time between each writer's consecutive timestamps, never across launches or lost records."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from operator import sub
from typing import NamedTuple

from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.filters import Filter
from collector.model.labels import Labels, in_both_bases
from collector.model.passages import Passage
from collector.model.records import LAUNCH_STAMP, Record, opens_launch

#: The rate of the cycle counter, which the data does not give.
SOC_HZ = {"a2": 50e6, "a3": 50e6, "950": 1e9}
#: The two ways to cut a launch into stages, as bits: at the user's own stamps, or at the built-in ones too.
OWN, BUILT_IN = 1, 2
#: A kernel that counts in its descs would otherwise make stages without end.
MOST_STAGES = 1000
_BOTH = OWN | BUILT_IN
_MOST_UNNAMED_LAUNCHES = _MOST_OWN_DESCS = 4096
_KINDS_READ = frozenset({"timestamp", "meta", "loss", "notice"})


class Interval(NamedTuple):
    writer: Writer
    block: int | None
    #: The descs of its two stamps, and the cycle of the first.
    start: int
    end: int
    began: int
    cycles: int
    #: The cuts that it belongs to.
    cuts: int
    launch: int | None


#: The fields of an `Interval`.
_Fields = tuple[Writer, int | None, int, int, int, int, int, int | None]


def stage_name(start: int, end: int, labels: Labels) -> str:
    return " -> ".join(labels.name(desc, "timestamp") or f"{desc:#x}" for desc in (start, end))


def stage_title(start: int, end: int, labels: Labels) -> str:
    """Its name, with ids in decimal too."""
    return " -> ".join(labels.name(desc, "timestamp") or in_both_bases(desc) for desc in (start, end))


@dataclass(slots=True)
class _Launch:
    """One writer's launch so far: its latest stamp, the latest that is chosen, and the latest that is the user's."""

    latest: Record
    chosen: Record | None = None
    own: Record | None = None


class Intervals:
    """Takes all the records of one run. Stamps that are not `chosen` are passed over, but still end a launch."""

    def __init__(self, labels: Labels, chosen: Filter, *, keeps_breaks: bool = False) -> None:
        self._labels, self._chosen = labels, chosen
        self._launches: dict[Writer, _Launch] = {}
        #: Console text names no writer of a ring's stamps, so those go by `entry`, the cycle at which it began.
        self._unnamed: dict[int, _Launch] = {}
        self._latest_entry = 0
        #: The entries that several cores have.
        self.shared_entries: set[int] = set()
        self.built_in_seen: set[int] = set()
        #: Those seen so far that are neither built in nor open a launch.
        self._own_descs: set[int] = set()
        #: The device and cycle of the stamps on either side of a doubtful one or a loss. They have no bound, so
        #: they are kept only on request.
        self.breaks = deque[tuple[int, int]](maxlen=None if keeps_breaks else 0)
        self._broken: set[Writer] = set()

    def add(self, batch: Batch) -> list[Interval]:
        """The intervals that its stamps end."""
        return list(map(Interval._make, self.add_as_rows(batch)))

    def add_as_rows(self, batch: Batch) -> Iterator[_Fields]:
        """The same, faster, for a caller that unpacks each one at once."""
        rows: list[Iterable[_Fields]] = []
        device = batch.origin.get("device", -1)
        for writer, records, passage in () if batch.kinds.isdisjoint(_KINDS_READ) else batch.parts:
            writer = writer if device < 0 else writer._replace(device=device)
            rows.append(self._add_each(writer, records))
            if passage and passage.cycles:
                rows.append(self._add_following(writer, records[-1], passage))
        return chain.from_iterable(rows)

    def _add_each(self, writer: Writer, records: list[Record]) -> list[_Fields]:
        launch, intervals = None, list[_Fields]()
        for record in [record for record in records if record["kind"] in _KINDS_READ]:
            # Most stamps are the user's own, and follow another such in the same launch.
            if (
                launch
                and record.get("desc") in self._own_descs
                and "doubtful" not in record
                and record["kind"] == "timestamp"
                and (last := launch.latest).get("entry") == record.get("entry")
                and (cycles := record["cycle"] - last["cycle"]) >= 0
            ):
                launch.latest = launch.chosen = launch.own = record
                block, number = record.get("block_idx"), record.get("launch")
                intervals.append((writer, block, last["desc"], record["desc"], last["cycle"], cycles, _BOTH, number))
            else:
                launch = self._add(writer, record, intervals)
        return intervals

    def _add_following(self, writer: Writer, leader: Record, passage: Passage) -> Iterable[_Fields]:
        """The same for the stamps of a passage, all at once if they are the user's own."""
        launch, descs, cycles = self._launches[writer.key], passage.descs.tolist(), passage.cycles.tolist()
        if launch.own is not leader or self._chosen.narrows_runs or not self._own_descs.issuperset(descs):
            stamps = [leader | {"desc": desc, "cycle": cycle} for desc, cycle in zip(descs, cycles, strict=True)]
            return self._add_each(writer, stamps)
        starts, began = [leader["desc"], *descs], [leader["cycle"], *cycles]
        columns = repeat(writer), repeat(leader["block_idx"]), starts, descs, began, map(sub, cycles, began)
        launch.latest = launch.chosen = launch.own = leader | {"desc": descs[-1], "cycle": cycles[-1]}
        return zip(*columns, repeat(_BOTH), repeat(passage.launch), strict=False)

    def _add(self, writer: Writer, record: Record, intervals: list[_Fields]) -> _Launch | None:
        """Returns the launch, if the record is a stamp that the next can simply be paired with."""
        key, is_nobody, select = writer.key, writer.is_nobody, self._chosen.narrows_runs
        if record["kind"] == "timestamp" and "doubtful" in record:
            self._break(key)  # if it is real, a stage across it is not
        elif record["kind"] == "timestamp":
            launch = self._of_unnamed(record) if is_nobody else self._of_writer(key, record)
            if launch and (not select or self._chosen.matches(record)):
                self._cut(launch, writer, record, intervals)
                return launch if launch.own is record and not (select or is_nobody) else None
        elif record["kind"] == "loss" and is_nobody:
            self._launches.clear()
            self._unnamed.clear()
        elif record["kind"] == "loss":
            self._break(key)
        elif opens_launch(record):
            self._launches.pop(key, None)
        return None

    def _break(self, key: Writer) -> None:
        self._broken.add(key)
        if launch := self._launches.pop(key, None):
            self.breaks.append((key.device, launch.latest["cycle"]))

    def _of_writer(self, key: Writer, stamp: Record) -> _Launch | None:
        launch = self._launches.get(key)
        if launch and launch.latest.get("entry") == stamp.get("entry") and not opens_launch(stamp):
            if stamp["cycle"] >= launch.latest["cycle"]:
                launch.latest = stamp
                return launch
            if "entry" in stamp:
                return None  # A launch's clock cannot go back: the runtime sent this stamp twice.
        if key in self._broken and not opens_launch(stamp):
            self.breaks.append((key.device, stamp["cycle"]))
        self._broken.discard(key)
        launch = self._launches[key] = _Launch(stamp)
        return launch

    def _of_unnamed(self, stamp: Record) -> _Launch | None:
        """Stamps come a core's poll at a time, so of those that share an entry, only neighbours can be paired."""
        if "entry" not in stamp:
            return None
        launch = self._unnamed.pop(entry := stamp["entry"], None)
        if launch and (opens_launch(stamp) or stamp["cycle"] < launch.latest["cycle"]):
            self.shared_entries.add(entry)
            launch = None
        if launch is None or (entry in self.shared_entries and entry != self._latest_entry):
            launch = _Launch(stamp)
        launch.latest, self._latest_entry, self._unnamed[entry] = stamp, entry, launch
        if len(self._unnamed) > _MOST_UNNAMED_LAUNCHES:
            del self._unnamed[next(iter(self._unnamed))]
        return launch

    def _cut(self, launch: _Launch, writer: Writer, stamp: Record, intervals: list[_Fields]) -> None:
        desc, chosen, own = stamp["desc"], launch.chosen, launch.own
        launch.chosen = stamp
        if self._labels.is_built_in(desc) and not self._chosen.descs:
            self.built_in_seen.add(desc)
            starts = [(chosen, BUILT_IN)]
        else:
            launch.own = stamp
            if desc != LAUNCH_STAMP and len(self._own_descs) < _MOST_OWN_DESCS:
                self._own_descs.add(desc)
            starts = [(own, _BOTH)] if own is chosen else [(own, OWN), (chosen, BUILT_IN)]
        for start, cuts in starts:
            if start:
                times = start["cycle"], stamp["cycle"] - start["cycle"]
                block, number = stamp.get("block_idx"), stamp.get("launch")
                intervals.append(Interval(writer, block, start["desc"], desc, *times, cuts, number))
