"""Launches are counted from a run's start. So a reader that starts later reads from there, and skips that part."""

import time
from collections.abc import Sequence
from dataclasses import replace

from collector.model.index import JUST_AFTER_US, Index, Start
from collector.model.records import Origin

#: A few seconds' reading.
_MOST_RECORDS, _MOST_BYTES = 500_000, 256 << 20
#: For clocks that differ a little.
_MARGIN_S = 5


class LeadIn:
    """Of the runs that were active at about `start`, and are stored whole. If it is long, only `at_any_cost`."""

    def __init__(self, indexes: Sequence[Index], start: Start, at_any_cost: bool) -> None:
        since_us = (time.time() - start.since_s) * 1e6 if start.since_s else None
        known = (index for index in indexes if index.is_known)
        self._read_to = {index.epoch: index.recent_from - 1 if start.since_s else index.last for index in known}
        runs = [run for index in indexes for run in index.runs]
        at_us = since_us or max((run.last_us for run in runs), default=0)
        whole = (run for index in indexes for run in index.runs if run.first_seq >= index.oldest)
        begun = [run.first_us for run in whole if run.first_us <= at_us <= run.last_us + JUST_AFTER_US]
        self._from_us = min(begun, default=None)
        read = [run for run in runs if run.last_us >= (self._from_us or 0) and run.first_us <= at_us]
        is_long = sum(run.records for run in read) > _MOST_RECORDS or sum(run.bytes for run in read) > _MOST_BYTES
        # A daemon with no index could not say where the part to pass over ends.
        if (is_long and not at_any_cost) or len(self._read_to) < len(indexes):
            self._from_us = None

    def before(self, start: Start) -> Start:
        """Where to read from instead."""
        if self._from_us is None:
            return start
        self._read_to |= start.after
        return replace(start, since_s=max(time.time() - self._from_us / 1e6, 0) + _MARGIN_S, after={})

    def holds(self, origin: Origin) -> bool:
        """Whether a batch is one to pass over."""
        if self._from_us is None or "seq" not in origin:
            return False
        return origin["seq"] <= self._read_to.get(origin["epoch"], 0)
