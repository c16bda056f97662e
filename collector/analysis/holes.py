"""Tells which runs a hole in a daemon's history belongs to. Its `loss` names none: the messages that would are gone.

A core whose `n` skips has lost records for certain. Otherwise the hole may hold the end of any run seen before it, or
whole cores of a run that is first seen just after it. A run that starts later than that is taken to be whole, or a
store that is at its limit would cast doubt on every answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import cast

from collector.model.cores import Writer, run_of, writer_of
from collector.model.records import Record

#: A run first seen this soon after a hole may have begun in it.
JUST_AFTER_US = 60_000_000
_RUN_FIELDS = ("host", "collector", "source", "run")
_CORE_FIELDS = ("device", "rank", "core_type", "core_id")


@dataclass
class _History:
    """What has been read of one daemon."""

    #: The fields that name each run.
    runs: dict[str, Record] = field(default_factory=dict)
    next_n: dict[tuple[str, Writer], int] = field(default_factory=dict)
    #: The latest hole, and when the first message after it was collected.
    hole: Record | None = None
    resumed_us: int | None = None

    def add(self, record: Record) -> Iterator[Record]:
        """The losses to put before `record`."""
        if self.hole and self.resumed_us is None:
            self.resumed_us = record["time_us"]
        if (run := run_of(record)) not in self.runs:
            self.runs[run] = _only(record, _RUN_FIELDS)
            if self.hole and record["time_us"] - (self.resumed_us or 0) < JUST_AFTER_US:
                yield self.hole | self.runs[run]
        if "n" in record:
            core = run, writer_of(record).key
            if self.hole and record["n"] > self.next_n.get(core, 0):
                yield self.hole | self.runs[run] | _only(record, _CORE_FIELDS)
            self.next_n[core] = record["n"] + 1


class Holes:
    def __init__(self) -> None:
        self._histories: defaultdict[tuple[str, str], _History] = defaultdict(_History)

    def place(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records that name a run, with a copy of each other loss in the runs that it may belong to."""
        for record in records:
            history = self._histories[record["host"], record["collector"]]
            if "run" in record:
                yield from history.add(record)
                yield record
            elif record["kind"] == "loss":
                history.hole, history.resumed_us = record, None
                yield from (record | run for run in history.runs.values())
        # A job can span hosts, so a daemon that gave nothing may hold a part of any.
        for hole in self.unread():
            yield from (hole | run for history in self._histories.values() for run in history.runs.values())

    def unread(self) -> list[Record]:
        """The loss of each daemon that gave no records at all."""
        return [history.hole for history in self._histories.values() if history.hole and not history.runs]


def _only(record: Record, fields: tuple[str, ...]) -> Record:
    return cast(Record, {name: value for name, value in record.items() if name in fields})
