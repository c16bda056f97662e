"""What a planner hands to the decoder, and the one rule by which it gets there from several readings of a file."""

from collections.abc import Iterable, Iterator, Sequence

from collector.model.records import Record
from collector.wire.core import Stored

Span = tuple[int, int]


class Step(Stored):
    """Report `note`, and then parse `[start, end)` of the file, which is whole records or damage."""

    start: int
    end: int
    note: Record | None = None
    #: Its records may be repeats.
    doubtful: bool = False


class Gaps(Stored):
    """The bytes of a file that are no new records, in one reading of it or in several."""

    #: By every reading.
    dropped: list[Span] = []
    #: By some reading, if not by all.
    doubted: list[Span] = []

    def __add__(self, later: "Gaps") -> "Gaps":
        return Gaps(self.dropped + later.dropped, self.doubted + later.doubted)

    def after(self, offset: int) -> "Gaps":
        return Gaps([it for it in self.dropped if it[1] > offset], [it for it in self.doubted if it[1] > offset])

    def steps(self, start: int, end: int) -> Iterator[Step]:
        """The steps that take `[start, end)`."""
        doubted = _covered(self.doubted) if len(self.doubted) > 1 else self.doubted
        for first, last in _outside(self.dropped, start, end):
            for doubt_from, doubt_to in doubted:
                doubt_from, doubt_to = max(first, doubt_from), min(last, doubt_to)
                if doubt_from < doubt_to:
                    if first < doubt_from:
                        yield Step(first, doubt_from)
                    yield Step(doubt_from, first := doubt_to, doubtful=True)
            if first < last:
                yield Step(first, last)


def agree(readings: Sequence[Gaps]) -> Gaps:
    """Drop only what every reading drops, and doubt the rest of what any does."""
    if len(readings) == 1:
        return readings[0]
    dropped = [span for gaps in readings for span in gaps.dropped]
    doubted = [span for gaps in readings for span in gaps.doubted]
    return Gaps(_covered(dropped, times=len(readings)), _covered(dropped + doubted))


def _outside(spans: Iterable[Span], start: int, end: int) -> Iterator[Span]:
    """The stretches of `[start, end)` that lie in none of `spans`."""
    for first, last in sorted(spans):
        if first < last and first < end and start < last:
            if start < first:
                yield start, first
            start = last
    if start < end:
        yield start, end


def _covered(spans: Iterable[Span], *, times: int = 1) -> list[Span]:
    """The stretches that lie in at least `times` of `spans`."""
    changes: list[tuple[int, int]] = []
    for start, end in spans:
        changes += (start, 1), (end, -1)
    changes.sort()
    result: list[Span] = []
    depth = start = 0
    for at, change in changes:
        if depth >= times and start < at:
            result.append((result.pop()[0] if result and result[-1][1] == start else start, at))
        depth, start = depth + change, at
    return result


def announce(note: Record) -> Step:
    return Step(0, 0, note)
