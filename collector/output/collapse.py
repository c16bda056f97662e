"""Folds the same line from many cores into one, without changing the order of any core's lines."""

from bisect import bisect_right
from collections import defaultdict

from collector.analysis.cores import Core, name_cores
from collector.output.lines import BLOCK_HEAD, Line, Place

#: Long enough for one poll of the runtime to bring every core's copy.
_WINDOW_S = 0.5
_MAX_HELD = 200_000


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


def _groups(lines: list[Line]) -> list[list[Line]]:
    groups: list[list[Line]] = []
    with_text: defaultdict[tuple[Place, str, str], list[int]] = defaultdict(list)
    last_of_core: dict[tuple[Place, str | None, int | None], int] = {}
    for line in lines:
        place, core_type, core_id, style, text = line
        alike = with_text[place, style, _without_head(text)]
        # A core joins the first such group after the one that has its previous line.
        position = bisect_right(alike, last_of_core.get((place, core_type, core_id), -1))
        if position == len(alike):
            alike.append(len(groups))
            groups.append([])
        groups[alike[position]].append(line)
        last_of_core[place, core_type, core_id] = alike[position]
    return groups


def _fold(group: list[Line]) -> Line:
    if len(group) == 1:
        return group[0]
    place, _, _, style, text = group[0]
    cores = name_cores(Core(-1, core_type or "", core_id or 0) for _, core_type, core_id, _, _ in group)
    return place, f"{len(group)} cores", None, style, f"{_without_head(text)}  ({cores})"


def _without_head(text: str) -> str:
    match = BLOCK_HEAD.match(text)
    return text[match.end() :] if match else text
