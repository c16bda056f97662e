"""Numbered items in a scratch database, and which of them holds a record."""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator

from collector.common.scratch import keeping, scratch_database
from collector.model.batch import Batch
from collector.model.cores import NOBODY, Writer

_SCHEMA = "CREATE TABLE item (key INTEGER PRIMARY KEY, body)"
_TRIM_EVERY = 1024


class Shelf:
    """Items under the keys from `first` up to `end`. Beyond its budget of bytes, the oldest go."""

    def __init__(self, budget: int) -> None:
        self.first = self.end = 0
        self._room, self._sizes = budget, deque[int]()
        self._database = scratch_database(_SCHEMA)

    def __del__(self) -> None:
        self._database.close()

    def put(self, body: bytes) -> int:
        self._room -= len(body)
        with keeping("records"):
            while self._room < 0 and self._sizes:
                self._database.execute("DELETE FROM item WHERE key = ?", (self.first,))
                self._room, self.first = self._room + self._sizes.popleft(), self.first + 1
            self._database.execute("INSERT INTO item VALUES (?, ?)", (self.end, body))
        self._sizes.append(len(body))
        self.end += 1
        return self.end - 1

    def get(self, key: int) -> bytes | None:
        found = self._database.execute("SELECT body FROM item WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def __iter__(self) -> Iterator[bytes]:
        return filter(None, map(self.get, range(self.first, self.end)))


def counter_of(writer: Writer) -> Writer:
    """Whose records `n` counts: a core's, or else those of all the writers that are no cores."""
    return writer.key._replace(device=-1) if writer.is_core else NOBODY


class Places:
    """Which item of a shelf holds a record of one run and device, by its core and `n`."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        #: For each core: the last `n` in each item that has its records, and that item's key.
        self._cores: dict[Writer, tuple[array[float], array[int]]] = {}

    def add(self, batch: Batch, key: int) -> None:
        for writer, records in batch.outline.by_writer.items():
            if "n" in records[-1]:
                core = counter_of(writer)
                lasts, keys = self._cores.get(core) or self._cores.setdefault(core, (array("d"), array("q")))
                lasts.append(max(records[-1]["n"], lasts[-1] if lasts else 0))
                keys.append(key)
                if not len(keys) % _TRIM_EVERY:
                    del lasts[: (gone := bisect_left(keys, self._shelf.first))], keys[:gone]

    def find(self, core: Writer, n: int) -> int | None:
        """The only item that can hold it."""
        lasts, keys = self._cores.get(core, ((), ()))
        return keys[at] if (at := bisect_left(lasts, n)) < len(keys) else None
