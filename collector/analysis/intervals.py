"""The time between each core's consecutive timestamps, never across launches or lost records."""

from typing import NamedTuple

from collector.model.batch import Batch
from collector.model.cores import Writer, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Record, opens_launch

#: The rate of the cycle counter, which the data does not give.
SOC_HZ = {"a2": 50e6, "a3": 50e6, "950": 1e9}


class Interval(NamedTuple):
    writer: Writer
    block: int | None
    #: The descs of its two stamps, and the cycle of the first.
    start: int
    end: int
    began: int
    cycles: int


def stage_name(start: int, end: int, labels: Labels) -> str:
    return " -> ".join(labels.name(desc, "timestamp") or f"{desc:#x}" for desc in (start, end))


class Intervals:
    """Takes all the records of one run. Stamps that are not `chosen` are passed over, but still end a launch."""

    def __init__(self, chosen: Filter) -> None:
        self._chosen = chosen
        self._previous: dict[Writer, Record] = {}

    def add(self, batch: Batch) -> list[Interval]:
        """The intervals that its stamps end."""
        intervals, device = [], batch.origin.get("device", -1)
        for record in [record for record in batch.records if record["kind"] in ("timestamp", "meta", "loss", "notice")]:
            writer = writer_of(record, device)
            if record["kind"] == "timestamp":
                if start := self._start_of(writer.key, record):
                    began = start["cycle"]
                    times = start["desc"], record["desc"], began, record["cycle"] - began
                    intervals.append(Interval(writer, record.get("block_idx"), *times))
            elif record["kind"] == "loss" and not writer.is_core:
                self._previous.clear()
            elif record["kind"] == "loss" or opens_launch(record):
                self._previous.pop(writer.key, None)
        return intervals

    def _start_of(self, key: Writer, stamp: Record) -> Record | None:
        if previous := self._previous.get(key):
            goes_back = stamp["cycle"] < previous["cycle"]
            if opens_launch(stamp) or previous.get("entry") != stamp.get("entry"):
                del self._previous[key]
            elif goes_back and "entry" in stamp:
                return None  # A launch's clock cannot go back: the runtime sent this stamp twice.
            elif goes_back:
                del self._previous[key]
        if not self._chosen.matches(stamp):
            return None
        previous, self._previous[key] = self._previous.get(key), stamp
        return previous
