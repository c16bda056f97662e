"""The last records that match, for `tail -n`."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from collector.model.batch import Batch
from collector.model.index import Start
from collector.model.records import Origin, Record
from collector.model.search import Search
from collector.reading.reader import Reader

_WIDEN_BY = 16


class Latest(NamedTuple):
    records: list[tuple[Origin, Record]]
    #: For each epoch, the last seq that was looked at.
    read_to: dict[str, int]


def latest(read: Callable[[Start], Reader], is_chosen: Callable[[Origin], bool], search: Search, count: int) -> Latest:
    """The last `count` records that pass the filter. The daemon cannot filter, so we look ever further back."""
    depth = count
    while True:
        found = _Last(search.afresh(), count)
        for batch in read(Start(last_records=depth)):
            found.add(batch.origin, batch.records, is_chosen(batch.origin))
        if not found.may_find_more(depth):
            return found.result()
        depth *= _WIDEN_BY


class _Last:
    def __init__(self, search: Search, count: int) -> None:
        self._search, self._count = search, count
        self._found: defaultdict[str, deque[tuple[int, Origin, Record]]] = defaultdict(lambda: deque(maxlen=count))
        self._unanswered: list[tuple[Origin, Record]] = []
        self._seen: Counter[str] = Counter()
        self._read_to: dict[str, int] = {}
        self._time_us: dict[str, int] = {}

    def add(self, origin: Origin, records: list[Record], is_chosen: bool) -> None:
        epoch = origin["epoch"]
        # A collector's order holds even where its clock stepped back.
        time_us = self._time_us[epoch] = max(origin.get("time_us", 0), self._time_us.get(epoch, 0))
        if "seq" in origin:
            self._read_to[epoch] = origin["seq"]
        self._seen[epoch] += len(records)
        selected = self._search.select(Batch(origin, records if is_chosen else []))
        for own, record in [(own, it) for own, its in selected for it in its[-self._count :]]:
            if record.get("reason") in ("unavailable", "behind"):  # it may stand for the very latest
                self._unanswered.append((own, record))
            else:
                self._found[epoch].append((time_us, own, record))

    def may_find_more(self, depth: int) -> bool:
        return any(seen >= depth and len(self._found[epoch]) < self._count for epoch, seen in self._seen.items())

    def result(self) -> Latest:
        found = sorted((item for items in self._found.values() for item in items), key=lambda item: item[0])
        return Latest([item[1:] for item in found[-self._count :]] + self._unanswered, self._read_to)
