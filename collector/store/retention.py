"""Which messages to remove. The oldest go first, whichever topic they are of, and a bounded number at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from collector.model.messages import Topic
from collector.store.database import Entry

_MAX_MESSAGES = 2000
_MAX_BYTES = 16 << 20
_ROW = 64  # what a row costs besides its payload


@dataclass(frozen=True)
class Sweep:
    #: What was collected before this goes, sent or not.
    before_us: int
    #: So many bytes go, sent or not.
    excess: int
    #: So many bytes go because the disk is full, but only messages up to `settled`.
    wanted: int
    settled: Mapping[Topic, int]

    def choose(self, oldest_first: Iterable[Entry]) -> list[Entry]:
        chosen = []
        freed = 0
        for entry in islice(oldest_first, _MAX_MESSAGES):
            gives_way = freed < self.wanted and entry.seq <= self.settled[entry.topic]
            if freed >= _MAX_BYTES or not (entry.time_us < self.before_us or freed < self.excess or gives_way):
                break
            chosen.append(entry)
            freed += entry.size + _ROW
        return chosen
