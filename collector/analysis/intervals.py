"""The time between each core's consecutive timestamps, never across launches or lost records."""

from collections.abc import Callable
from typing import NamedTuple

from collector.analysis.cores import Core, CoreKey, core_key
from collector.labels import Labels
from collector.records import Record

#: The rate of the cycle counter, which the data does not give.
SOC_HZ = {"a2": 50e6, "a3": 50e6, "950": 1e9}
_LAUNCH_DESC = 0


class Interval(NamedTuple):
    start: Record
    end: Record

    @property
    def cycles(self) -> int:
        return self.end["cycle"] - self.start["cycle"]

    @property
    def core(self) -> Core:
        return Core.of(self.end)


def stage_name(start: int, end: int, labels: Labels) -> str:
    return " -> ".join(labels.name(desc, "timestamp") or f"{desc:#x}" for desc in (start, end))


class Intervals:
    """Takes all the records of one run. Stamps that `select` refuses are passed over, but still end a launch."""

    def __init__(self, select: Callable[[Record], bool] | None = None) -> None:
        self._select = select
        self._previous: dict[CoreKey, Record] = {}

    def add(self, record: Record) -> Interval | None:
        """The interval that this record ends, if any."""
        if record["kind"] == "loss" and "core_id" not in record:
            self._previous.clear()
        elif record["kind"] in ("loss", "meta") or record.get("reason") == "reset":
            self._previous.pop(core_key(record), None)
        elif record["kind"] == "timestamp":
            return self._add_stamp(record)
        return None

    def _add_stamp(self, stamp: Record) -> Interval | None:
        key = core_key(stamp)
        if key in self._previous and not _same_launch(self._previous[key], stamp):
            del self._previous[key]
        if self._select and not self._select(stamp):
            return None
        previous, self._previous[key] = self._previous.get(key), stamp
        return Interval(previous, stamp) if previous else None


def _same_launch(previous: Record, stamp: Record) -> bool:
    # A linear workspace's stamps have no `entry`; there, the desc alone marks a launch.
    opens_launch = stamp["desc"] == _LAUNCH_DESC and stamp.get("entry", stamp["cycle"]) == stamp["cycle"]
    return not opens_launch and previous.get("entry") == stamp.get("entry") and previous["cycle"] <= stamp["cycle"]
