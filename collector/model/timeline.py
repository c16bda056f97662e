"""A device's launches, told from when its cores entered them.

A launch need not use every core, so no core's own count will do. But the cores share a clock, and each stamp says when
its core entered the launch. In the order of those entries, a launch is over once one of its blocks runs again.
"""

from array import array
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from collector.model.cores import MOST_BLOCKS

#: After so many cycles in which no core stamped, a new launch begins: on a core of a type that the last did not use,
#: or on any core. The second is 1 ms on A2 and A3.
_OTHER_KERNEL, IDLE = 1_000, 50_000
#: Cores that are never seen within this many cycles of each other do not share a clock.
_OTHER_CLOCK = 1 << 36


class Visit(NamedTuple):
    """One core in one launch."""

    entry: int
    #: The cycle of its last stamp.
    end: int
    core_id: int
    core_type: str
    block: int
    #: Whether the core has lost records since its visit before.
    after_loss: bool


class Timeline:
    """It keeps 24 bytes a launch. If whole cores `may_be_missing`, a launch with no block 0 shows that they are."""

    def __init__(self, may_be_missing: bool) -> None:
        self._may_be_missing = may_be_missing
        #: For each launch: its first entry, its last stamp, and its number, which is -1 where it cannot be known.
        self._starts, self._ends, self._numbers = array("Q"), array("Q"), array("q")
        #: The latest launch's number, if a core that lost nothing before it vouches for that.
        self._next, self._is_vouched = 0, False
        #: The visits of the latest launch, and where among them each core and block is.
        self._open: list[Visit] = []
        self._cores: dict[int, int] = {}
        self._blocks: dict[tuple[str, int], int] = {}
        self._types: set[str] = set()
        #: Each core's latest entry, which may be ahead of what was added.
        self.latest: dict[int, int] = {}
        self._added: dict[int, int] = {}

    def launch_at(self, entry: int) -> int | None:
        number = self._numbers[max(bisect_right(self._starts, entry) - 1, 0)] if self._starts else -1
        return None if number < 0 else number

    def add(self, visit: Visit) -> bool:
        """In the order of their entries. Returns whether it came late, and changed later launches' numbers."""
        if visit.entry == self._added.get(visit.core_id):  # it has gone on since
            if visit.entry >= self._starts[-1] and visit.core_id in self._cores:
                self._open[self._cores[visit.core_id]] = visit
                self._ends[-1] = max(self._ends[-1], visit.end)
            return False
        if self._starts and visit.entry < self._starts[-1]:
            self._added[visit.core_id] = visit.entry
            return self._add_late(visit)
        if (cut := self._cut_for(visit)) is None:
            self._join(visit)
        else:
            stay, move = self._open[:cut], [*self._open[cut:], visit]
            if stay:
                self._ends[-1] = max(it.end for it in stay)
            self._begin(move)
        self._added[visit.core_id] = visit.entry
        return False

    def _cut_for(self, visit: Visit) -> int | None:
        """None if it is of the latest launch. Otherwise, how many of that launch's visits truly are."""
        if not self._open:
            return 0
        idle = visit.entry - self._ends[-1]
        if idle > (IDLE if visit.core_type in self._types else _OTHER_KERNEL) or len(self._open) >= MOST_BLOCKS:
            return len(self._open)
        # With more blocks than cores, a core runs several in one launch, in rising order.
        before = self._cores.get(visit.core_id, -1)
        before = before if before >= 0 and self._open[before].block >= visit.block else -1
        twin = self._blocks.get((visit.core_type, visit.block), -1)
        if (before := max(before, twin if twin >= 0 and self._open[twin].end < visit.entry else -1)) < 0:
            return None
        visits = [*self._open, visit]
        busy_until = list(accumulate((it.end for it in visits), max))
        return max(range(before + 1, len(visits)), key=lambda at: visits[at].entry - busy_until[at - 1])

    def _begin(self, visits: list[Visit]) -> None:
        entry = visits[0].entry
        if not self._starts or (
            entry - self._ends[-1] > _OTHER_CLOCK and all(self.latest[core] < entry for core in self._added)
        ):
            self._next = 0
        else:
            self._next = self._numbers[-1] + 1 if self._numbers[-1] >= 0 else -1
        self._starts.append(entry)
        self._ends.append(entry)
        self._numbers.append(-1)
        self._is_vouched = False
        self._open, self._cores, self._blocks, self._types = [], {}, {}, set()
        for visit in visits:
            self._join(visit)

    def _join(self, visit: Visit) -> None:
        self._cores[visit.core_id] = self._blocks[visit.core_type, visit.block] = len(self._open)
        self._open.append(visit)
        self._types.add(visit.core_type)
        self._ends[-1] = max(self._ends[-1], visit.end)
        self._is_vouched |= not visit.after_loss  # otherwise whole launches may be among what was lost
        if self._is_vouched and (not self._may_be_missing or any((it, 0) in self._blocks for it in self._types)):
            self._numbers[-1] = self._next

    def _add_late(self, visit: Visit) -> bool:
        at = bisect_right(self._starts, visit.entry)
        since = visit.entry - self._ends[at - 1] if at else IDLE + 1
        until = self._starts[at] - visit.entry
        if min(since, until) <= IDLE:
            if until < since:
                self._starts[at] = visit.entry
            return False
        self._starts.insert(at, visit.entry)
        self._ends.insert(at, visit.end)
        self._numbers.insert(at, self._numbers[at])
        self._numbers[at + 1 :] = array("q", (it + (it >= 0) for it in self._numbers[at + 1 :]))
        self._next += self._next >= 0
        return True
