"""Bounded memory that many runs share. The run that holds the most gives way, so a flood empties no quiet run."""

from collections import OrderedDict
from collections.abc import Collection, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_OVERHEAD = 250
_MOST_PINNED = 128


class Shelf(Generic[T]):
    """Items under rising keys. The oldest go first, and the pinned ones last."""

    def __init__(self) -> None:
        self.size = self.dropped = 0
        self._items: OrderedDict[int, tuple[T, int]] = OrderedDict()
        self._pinned: OrderedDict[int, tuple[T, int]] = OrderedDict()

    def put(self, key: int, item: T, size: int, *, pin: bool = False) -> None:
        place = self._pinned if pin and len(self._pinned) < _MOST_PINNED else self._items
        place[key] = item, size + _OVERHEAD
        self.size += size + _OVERHEAD

    def get(self, key: int) -> T | None:
        found = self._items.get(key) or self._pinned.get(key)
        return found[0] if found else None

    def newest_first(self) -> Iterator[tuple[int, T]]:
        """The pinned ones, then the rest. Do not await while iterating."""
        for place in (self._pinned, self._items):
            yield from ((key, item) for key, (item, _) in reversed(place.items()))

    def drop_oldest(self) -> None:
        _, (_, size) = (self._items or self._pinned).popitem(last=False)
        self.size -= size
        self.dropped += 1


def trim(shelves: Collection[Shelf[Any]], budget: int) -> None:
    while (excess := sum(shelf.size for shelf in shelves) - budget) > 0:
        largest = max(shelves, key=lambda shelf: shelf.size)
        goal = largest.size - min(excess, largest.size // 8 + 1)
        while largest.size > goal:
            largest.drop_oldest()
