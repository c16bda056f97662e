"""The bounded queue between the runtime's threads and the thread that sends, where the C is not built."""

import ctypes
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from collector.injob.blocks import Param, Unread, unread_of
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


def _on_block(param: Any, consumed: Any) -> None:
    """Runs on the runtime's threads."""
    if not param or (unread := unread_of(param.contents)) is None:
        return
    if consumed:
        consumed[0] = unread.size
    if backlog := Backlog.selected:
        backlog.put(param.contents.device, unread)


class Backlog:
    """What does not fit leaves a count in its place among its core's items."""

    selected: ClassVar["Backlog | None"] = None
    #: It lives as long as the process, since a thread of the runtime may be about to call it.
    callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(Param), ctypes.POINTER(ctypes.c_uint64))(_on_block)

    def __init__(self, limit: int, on_first_output: Callable[[], None] | None) -> None:
        """`on_first_output` is given a thread of its own."""
        self._limit, self._on_first_output = limit, on_first_output
        self._items: deque[Item] = deque()
        #: By device and core, the counts that are still queued with nothing of that core behind them.
        self._gaps: dict[object, Item] = {}
        self._taken: list[Item] = []
        self._cost = 0
        self._changed, self._closing = threading.Condition(), False
        #: The kernels' bytes that the daemon has not heard of, dropped ones included.
        self.owed = 0
        #: How many blocks have had output.
        self.calls = 0

    def select(self) -> None:
        """Makes it the one that `callback` fills."""
        Backlog.selected = self

    def put(self, device: int, unread: Unread) -> None:
        with self._changed:
            self._put(device, unread)
            self._changed.notify()
            self.calls += 1
            if self.calls == 1 and self._on_first_output and not self._closing:
                threading.Thread(target=self._on_first_output, daemon=True).start()

    def take(self, most: int) -> tuple[int, bytes] | None:
        """Waits for the oldest item, and gives its device and a frame's body: that device's items among the next `most`
        bytes. They count against the limit until they are `done`. None once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._closing)
            if not self._items:
                return None
            passed = [self._items.popleft()]
            device, room = passed[0].device, most - passed[0].cost
            while self._items and (room := room - self._items[0].cost) >= 0:
                passed.append(self._items.popleft())
            self._items.extendleft(item for item in reversed(passed) if item.device != device)
            self._taken = [item for item in passed if item.device == device]
            leaving = set(map(id, self._taken))
            self._gaps = {key: gap for key, gap in self._gaps.items() if id(gap) not in leaving}
        return device, b"".join([item.encode() for item in self._taken])

    def done(self, *, delivered: bool) -> None:
        with self._changed:
            items, self._taken = self._taken, []
            self._cost -= sum(item.cost for item in items)
            if delivered:
                self.owed -= sum(item.extract.size + item.extract.dropped_bytes for item in items)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()

    def _put(self, device: int, unread: Unread) -> None:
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

    def _append(self, item: Item) -> None:
        self._items.append(item)
        self._cost += item.cost
