"""The bounded queue between the runtime's threads and the thread that sends."""

from collections import deque
from dataclasses import dataclass

from collector.injob.blocks import Unread
from collector.injob.extract import EXTRACT, Extract

#: About what holding an item costs beyond its bytes.
_ITEM_BYTES = 512


@dataclass
class Item:
    device: int
    extract: Extract
    data: bytes = b""

    @property
    def cost(self) -> int:
        return _ITEM_BYTES + len(self.data)

    def encode(self) -> bytes:
        return EXTRACT.pack(*self.extract) + self.data


class Backlog:
    """Its caller does the locking. What does not fit leaves a count in its place among its core's items."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._items: deque[Item] = deque()
        #: By device and core, the counts that are still queued with nothing of that core behind them.
        self._gaps: dict[object, Item] = {}
        self._cost = 0
        #: The kernels' bytes that the daemon has not heard of, dropped ones included.
        self.owed = 0

    def __bool__(self) -> bool:
        return bool(self._items)

    def put(self, device: int, unread: Unread) -> None:
        key, size = (device, unread.core), unread.size
        self.owed += size
        if not self._cost or self._cost + _ITEM_BYTES + size <= self._limit:
            self._gaps.pop(key, None)
            extract = Extract(unread.head, unread.read, unread.write, unread.pack_idx, size=size)
            self._append(Item(device, extract, b"".join(unread.parts)))
        elif size:
            if key not in self._gaps:
                self._append(self._gaps.setdefault(key, Item(device, Extract(unread.head, 0, 0, 0))))
            gap = self._gaps[key]
            records, dropped = gap.extract.dropped_records + unread.count_records(), gap.extract.dropped_bytes + size
            gap.extract = Extract(unread.head, unread.end, unread.end, unread.pack_idx, records, dropped)

    def take(self, most: int) -> list[Item]:
        """The oldest items, at least one. They count against the limit until they are `done`."""
        taken = [self._items.popleft()]
        room = most - taken[0].cost
        while self._items and (room := room - self._items[0].cost) >= 0:
            taken.append(self._items.popleft())
        if self._gaps:
            leaving = set(map(id, taken))
            self._gaps = {key: gap for key, gap in self._gaps.items() if id(gap) not in leaving}
        return taken

    def done(self, items: list[Item], *, delivered: bool) -> None:
        self._cost -= sum(item.cost for item in items)
        if delivered:
            self.owed -= sum(item.extract.size + item.extract.dropped_bytes for item in items)

    def _append(self, item: Item) -> None:
        self._items.append(item)
        self._cost += item.cost
