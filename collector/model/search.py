"""Choosing the records to print: a pattern sees whole lines, and a match may bring the records around it."""

from collections import deque
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from msgspec import Struct, field

from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.filters import Filter
from collector.model.launches import LaunchesSeen, PrintedLaunches, device_key, forget_oldest
from collector.model.records import Origin, Record, without_head

_LONGEST_LINE, _MOST_PIECES = 64 << 10, 4096

_Placed = tuple[Origin, Record]


class _Trail(Struct):
    """What one writer wrote last. A line counts as one record, however many built it."""

    #: Those that have not been given.
    before: deque[list[_Placed]]
    #: How many are still to be given after a match.
    after: int = 0
    #: The line that has not ended: its text, the block and thread that it is of, and those records that wait.
    text: str = ""
    owner: object = None
    pieces: list[_Placed] = field(default_factory=list)
    is_open: bool = False
    is_given: bool = False


class Search:
    """The tests on kind, desc and text tell a match. `before` and `after` count the same writer's other records."""

    def __init__(self, chosen: Filter, before: int = 0, after: int = 0) -> None:
        self.chosen, self._before, self._after = chosen, before, after
        self._scope = replace(chosen, kinds=frozenset(), descs=(), other_kinds=frozenset(), pattern=None)
        self._content = Filter(kinds=chosen.kinds, descs=chosen.descs, other_kinds=chosen.other_kinds)
        self._printed = PrintedLaunches(chosen.launch_pattern)
        self.launches = LaunchesSeen(chosen.launches)
        self._trails: dict[tuple[str, int | None], dict[Writer, _Trail]] = {}

    def afresh(self, chosen: Filter | None = None) -> "Search":
        return Search(chosen or self.chosen, self._before, self._after)

    def select(self, batch: Batch) -> list[Batch]:
        """At least one, which may be empty. Records that had to wait keep their own origin."""
        self._printed.number(batch)
        if self.chosen.matches_origin(batch.origin):
            self.launches.add(batch)
        if not (self.chosen.pattern or self._before or self._after):
            return [self.chosen.narrow(batch)]
        trails = self._trails.setdefault(device_key(batch), {})
        forget_oldest(self._trails)
        given: list[_Placed] = []
        for writer, records in self._scope.narrow(batch).stretches:
            trail = trails.get(writer.key) or trails.setdefault(writer.key, _Trail(deque(maxlen=self._before)))
            for record in records:
                given += self._take(trail, (batch.origin, record))
        found = [Batch(origin, [it for _, it in placed]) for origin, placed in groupby(given, itemgetter(0))]
        return found or [Batch(batch.origin, [])]

    def _take(self, trail: _Trail, placed: _Placed) -> list[_Placed]:
        record = placed[1]
        if record["kind"] in ("loss", "notice"):
            trail.is_open = False
            return [placed]
        text, owner = record.get("text", ""), (record.get("block_idx"), record.get("block"), record.get("thread"))
        if trail.is_open and record["kind"] == "printf" and owner == trail.owner:
            line = trail.text + without_head(text)
        else:
            if trail.pieces:
                trail.before.append(trail.pieces)
            line, trail.owner, trail.pieces = text, owner, []
            trail.is_given, trail.after = trail.after > 0, max(trail.after - 1, 0)
        trail.pieces.append(placed)
        trail.text = line.rpartition("\n")[2]
        has_room = len(trail.text) < _LONGEST_LINE and len(trail.pieces) < _MOST_PIECES
        trail.is_open = record["kind"] == "printf" and not text.endswith("\n") and has_room
        given: list[_Placed] = []
        if self._matches(record, line):
            given = [it for earlier in trail.before for it in earlier]
            trail.before.clear()
            trail.is_given, trail.after = True, self._after
        if trail.is_given:
            given, trail.pieces = given + trail.pieces, []
        return given

    def _matches(self, record: Record, line: str) -> bool:
        if not self._content.matches_content(record):
            return False
        if not (pattern := self.chosen.pattern):
            return True
        return "text" in record and any(map(pattern.search, {line, record["text"], *line.split("\n")[:-1]}))
