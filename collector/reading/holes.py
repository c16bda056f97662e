"""Tells which runs a hole in a daemon's history belongs to. Its `loss` names none: the messages that would are gone.

A core whose `n` skips has lost records for certain. Otherwise the hole may hold the end of any run seen before it, or
whole cores of a run that is first seen just after it. A run that starts later than that is taken to be whole, or a
store that is at its limit would cast doubt on every answer. Where the store's index tells a run's first message, that
decides whether retention took its start.
"""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from typing import cast

from msgspec import Struct, field

from collector.model.batch import Batch
from collector.model.cores import NOBODY, Writer
from collector.model.index import JUST_AFTER_US, key_in_index
from collector.model.records import Origin, Record, as_readers_own, loss


class _Seen(Struct):
    #: The run's latest, as the reader's own.
    origin: Origin
    next_n: dict[Writer, int] = field(default_factory=dict)


class _History(Struct):
    """What has been read of one daemon."""

    runs: dict[object, _Seen] = field(default_factory=dict)
    #: The latest hole, and when the first message after it was collected.
    hole: Record | None = None
    resumed_us: int | None = None
    resumed_seq: int = 0
    #: That it had input still to read.
    behind: Record | None = None

    def add(self, batch: Batch, first_seqs: dict[object, int]) -> Iterator[Batch]:
        origin = as_readers_own(batch.origin)
        if self.resumed_us is None:
            self.resumed_us, self.resumed_seq = origin.get("time_us", 0), batch.origin.get("seq", 0)
        if self.hole and _key(origin) not in self.runs:
            may_have_begun = origin.get("time_us", 0) - self.resumed_us < JUST_AFTER_US
            if self.hole["reason"] == "retention" and (first_seq := first_seqs.get(key_in_index(origin))) is not None:
                may_have_begun = first_seq < self.resumed_seq
            if may_have_begun:
                yield Batch(origin, [self.hole.copy()])
        seen = self.runs.setdefault(_key(origin), _Seen(origin))
        seen.origin, checked = origin, set()
        # The writers that are no cores share one count, so the earliest of them tells whether it skips.
        for writer, records in sorted(batch.outline.by_writer.items(), key=lambda item: item[1][0].get("n", 0)):
            key = writer.key if writer.is_core else NOBODY
            if self.hole and key not in checked and records[0].get("n", 0) > seen.next_n.get(key, 0):
                core = {"core_type": writer.core_type, "core_id": writer.core_id} if writer.is_core else {}
                yield Batch(batch.origin, [self.hole | cast(Record, core)])
            checked.add(key)
            seen.next_n[key] = max(seen.next_n.get(key, 0), records[-1].get("n", -1) + 1)
        yield batch


class Holes:
    def __init__(self) -> None:
        self._histories: defaultdict[tuple[str, str], _History] = defaultdict(_History)
        #: By `key_in_index`.
        self.first_seqs: dict[object, int] = {}

    def place(self, batch: Batch) -> Iterator[Batch]:
        """The batch if it names a run, and each loss that names none in the runs that it may belong to."""
        if "host" not in batch.origin:
            yield batch
        elif "run" in batch.origin:
            yield from self._history(batch.origin).add(batch, self.first_seqs)
        elif losses := [record for record in batch.records if record["kind"] == "loss"]:
            history = self._history(batch.origin)
            history.hole, history.resumed_us = losses[-1], None
            yield from [Batch(seen.origin, deepcopy(losses)) for seen in history.runs.values()]
        elif behind := [record for record in batch.records if record.get("reason") == "behind"]:
            self._history(batch.origin).behind = loss("unavailable", behind[0]["text"])

    def at_end(self) -> list[Batch]:
        """A job can span hosts, so a daemon that gave nothing may hold a part of any run."""
        unread, histories = self.unread(), self._histories.values()
        return [
            Batch(seen.origin, deepcopy(unread)) for history in histories for seen in history.runs.values() if unread
        ]

    def unread(self) -> list[Record]:
        """The loss of each daemon that gave no records at all, or was still reading."""
        losses = (it.behind or (None if it.runs else it.hole) for it in self._histories.values())
        return list(filter(None, losses))

    def _history(self, origin: Origin) -> _History:
        return self._histories[origin["host"], origin.get("collector", "")]


def _key(origin: Origin) -> object:
    return origin.get("source"), origin["run"], origin.get("device")
