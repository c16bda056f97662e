"""The time between each core's consecutive timestamps, never across launches or lost records."""

from collections.abc import Callable
from typing import NamedTuple

from collector.model.cores import Writer, writer_of
from collector.model.labels import Labels
from collector.model.records import Record, opens_launch

#: The rate of the cycle counter, which the data does not give.
SOC_HZ = {"a2": 50e6, "a3": 50e6, "950": 1e9}


class Interval(NamedTuple):
    start: Record
    end: Record

    @property
    def cycles(self) -> int:
        return self.end["cycle"] - self.start["cycle"]

    @property
    def core(self) -> Writer:
        return writer_of(self.end)


def stage_name(start: int, end: int, labels: Labels) -> str:
    return " -> ".join(labels.name(desc, "timestamp") or f"{desc:#x}" for desc in (start, end))


class Intervals:
    """Takes all the records of one run. Stamps that `select` refuses are passed over, but still end a launch."""

    def __init__(self, select: Callable[[Record], bool] | None = None) -> None:
        self._select = select
        self._previous: dict[Writer, Record] = {}

    def add(self, record: Record) -> Interval | None:
        """The interval that this record ends, if any."""
        if record["kind"] == "loss" and "core_id" not in record:
            self._previous.clear()
        elif record["kind"] == "timestamp":
            return self._add_stamp(record)
        elif record["kind"] == "loss" or opens_launch(record):
            self._previous.pop(writer_of(record).key, None)
        return None

    def _add_stamp(self, stamp: Record) -> Interval | None:
        key = writer_of(stamp).key
        if previous := self._previous.get(key):
            goes_back = stamp["cycle"] < previous["cycle"]
            if opens_launch(stamp) or previous.get("entry") != stamp.get("entry"):
                del self._previous[key]
            elif goes_back and "entry" in stamp:
                return None  # A launch's clock cannot go back: the runtime sent this stamp twice.
            elif goes_back:
                del self._previous[key]
        if self._select and not self._select(stamp):
            return None
        previous, self._previous[key] = self._previous.get(key), stamp
        return Interval(previous, stamp) if previous else None
