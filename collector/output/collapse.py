"""Folds the same line from many cores into one, without changing the order of any core's lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush

from collector.model.cores import Writer, count_writers, name_writers
from collector.model.records import without_head
from collector.output.lines import Line, StableOrigin, Style

#: Long enough for one poll of the runtime to bring every core's copy.
_WINDOW_S = 0.5
_MAX_HELD = 200_000

_Words = tuple[Style, str, bool]


class Collapser:
    def __init__(self) -> None:
        self._held: list[Line] = []
        self._since = 0.0

    def add(self, lines: list[Line], now: float | None) -> list[Line]:
        """The folded lines that are due at `now`; all of them for None."""
        if now is not None and not self._held:
            self._since = now
        self._held += lines
        if now is not None and now - self._since < _WINDOW_S and len(self._held) < _MAX_HELD:
            return []
        held, self._held = self._held, []
        return [_fold(group) for group in _groups(held)]


def _groups(lines: list[Line]) -> Iterator[list[Line]]:
    places: defaultdict[StableOrigin, list[Line]] = defaultdict(list)
    for line in lines:
        places[line[0]].append(line)
    for of_place in places.values():
        yield from _Lockstep(of_place)


class _Lockstep:
    """Walks all cores' lines together. A core waits at a line for the other cores that have it still to come.

    When all of them wait, the line that parts the fewest pairs of cores goes on without its latecomers.
    """

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        # A line of the host's is no copy of a core's.
        self._words = [(style, without_head(text), writer.is_nobody) for _, writer, _, style, text in lines]
        #: For each line, its core's next one, and whether its core says the same again later.
        self._next: list[int | None] = []
        self._recurs: list[bool] = []
        self._speakers: Counter[_Words] = Counter()
        self._waiting: dict[_Words, list[int]] = {}
        self._choices: list[tuple[int, int, int, _Words]] = []
        first: dict[Writer, int] = {}
        said: set[tuple[Writer, _Words]] = set()
        for index in reversed(range(len(lines))):
            core, words = lines[index][1].key, self._words[index]
            self._next.append(first.get(core))
            self._recurs.append(recurs := (core, words) in said)
            self._speakers[words] += not recurs
            first[core] = index
            said.add((core, words))
        self._next.reverse()
        self._recurs.reverse()
        for index in sorted(first.values()):
            self._arrive(index)

    def __iter__(self) -> Iterator[list[Line]]:
        while self._choices:
            choice = heappop(self._choices)
            if (words := choice[-1]) not in self._waiting or choice != self._choice(words):
                continue  # more cores have come since
            group = self._waiting.pop(words)
            self._speakers[words] -= sum(not self._recurs[index] for index in group)
            yield [self._lines[index] for index in group]
            for index in group:
                if (following := self._next[index]) is not None:
                    self._arrive(following)

    def _arrive(self, index: int) -> None:
        words = self._words[index]
        self._waiting.setdefault(words, []).append(index)
        heappush(self._choices, self._choice(words))

    def _choice(self, words: _Words) -> tuple[int, int, int, _Words]:
        """The least goes first: the pairs that it parts, then the larger group, then the order of arrival."""
        group = self._waiting[words]
        parted = len(group) * (self._speakers[words] - len(group))
        return parted, -len(group) if parted else 0, group[0], words


def _fold(group: list[Line]) -> Line:
    if len(group) == 1:
        return group[0]
    (place, _, _, style, text), writers = group[0], [line[1] for line in group]
    crowd = Writer(core_type=count_writers(writers))
    return place, crowd, None, style, f"{without_head(text)}  ({name_writers(writers)})"
