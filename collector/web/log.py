"""A run's lines. They are kept packed, a message at a time, which takes a third of the memory."""

import asyncio
import time
from itertools import takewhile
from typing import NamedTuple, TypedDict

import msgspec

from collector.model.batch import Batch
from collector.model.labels import Labels
from collector.output.lines import Line, Lines, Style
from collector.web.query import Chosen, Query
from collector.web.shelf import Shelf

PAGE = 200
_LONGEST_LINE = 4000
_TURN_S = 0.005
_ALWAYS_SHOWN = ("loss", "notice")

#: Its number in the run, when it was collected, who wrote it, its block if the text has none, kind and text.
Row = tuple[int, int, str, int | None, Style, str]


class Page(TypedDict):
    rows: list[Row]
    #: Whether the range holds earlier lines, which may match too.
    more: bool
    #: Whether lines at the start of the range are no longer kept.
    forgotten: bool


class _Chunk(NamedTuple):
    end: int
    time_us: int
    packed: bytes


class Log:
    def __init__(self, labels: Labels) -> None:
        self.shelf: Shelf[_Chunk] = Shelf()
        #: The number that the next line gets.
        self.end = 0
        self._lines = Lines("none", labels)
        self._time_us = 0

    def add(self, batch: Batch, now: float) -> None:
        self._time_us = batch.origin["time_us"]
        self._keep(self._lines.add(batch, now))

    def flush(self, now: float) -> None:
        self._keep(self._lines.flush(now))

    def _keep(self, lines: list[Line]) -> None:
        rows = [(writer.name, block, style, text) for _, writer, block, style, text in lines]
        if rows:
            packed = msgspec.msgpack.encode(rows)
            self.shelf.put(self.end, _Chunk(self.end + len(rows), self._time_us, packed), len(packed))
            self.end += len(rows)

    async def page(self, query: Query, cores: Chosen, start: int, stop: int) -> Page:
        """The last lines that match, of those numbered from `start` up to `stop`. A long search takes turns."""
        kinds, needle = query.filter().kinds, query.search.lower()
        chunks = list(takewhile(lambda entry: entry[1].end > start, self.shelf.newest_first()))
        forgotten = (chunks[-1][0] if chunks else self.end) > start
        rows: list[Row] = []
        turn_ends = time.monotonic() + _TURN_S
        for first, chunk in chunks:
            if first < stop:
                rows[:0] = [
                    (number, chunk.time_us, who, block, kind, _clipped(text))
                    for number, (who, block, kind, text) in enumerate(msgspec.msgpack.decode(chunk.packed), first)
                    if (not needle or needle in text.lower() or kind == "loss")
                    and (not kinds or kind in kinds or kind in _ALWAYS_SHOWN)
                    and start <= number < stop
                    and (who in cores if who else not query.core or kind in _ALWAYS_SHOWN)
                ]
            if len(rows) > PAGE:
                break
            if time.monotonic() > turn_ends:
                await asyncio.sleep(_TURN_S)
                turn_ends = time.monotonic() + _TURN_S
        return {"rows": rows[-PAGE:], "more": len(rows) > PAGE, "forgotten": forgotten}


def _clipped(text: str) -> str:
    extra = len(text) - _LONGEST_LINE
    return text if extra <= 0 else f"{text[:_LONGEST_LINE]} … and {extra} more characters"
