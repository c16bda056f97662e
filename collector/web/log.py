"""A run's lines, numbered, and kept on disk a batch at a time."""

import secrets
import time
from array import array
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import msgspec

from collector.analysis.nonfinite import finding_in
from collector.model.batch import Batch
from collector.model.cores import NOBODY, Writer, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.passages import Passage
from collector.model.records import Record
from collector.output.lines import Line, Lines, Style
from collector.web.query import Chosen, Query, RecordId, record_id
from collector.web.recording import TimeSlice
from collector.web.shelf import Places, Shelf, counter_of

PAGE = 200
LONGEST_LINE = 4000
_BYTES = 1 << 30
_ALWAYS_SHOWN = ("loss", "notice")
#: But for a tensor that is a finding.
_NOT_SHOWN = frozenset({"timestamp", "meta", "tensor"})

#: Its writer, its block if the text has none, kind and text; then of the record that began it: n, launch, doubtful.
_Kept = tuple[int, int | None, Style, str, int | None, int | None, bool]
_unpack = msgspec.msgpack.Decoder(tuple[int, list[_Kept]]).decode


class Row(NamedTuple):
    number: int
    time_us: int
    writer: Writer
    kept: _Kept


class Excerpt(NamedTuple):
    rows: list[Row]
    #: Whether there are lines before these and after them, in the range that was asked for, which may match too.
    more: bool
    later: bool
    #: Whether lines at the start of the range are no longer kept.
    forgotten: bool


def as_page(found: Excerpt) -> dict[str, object]:
    """For each row, `about` has its writer, block, record, whether that is doubtful, and how much text was cut."""
    rows, about = [], []
    for number, time_us, writer, (_, block, kind, text, n, _, doubtful) in found.rows:
        core = (writer.core_type, writer.core_id) if writer.is_core else (None, None)
        record = None if n is None else record_id(writer, n)
        cut = max(len(text) - LONGEST_LINE, 0)
        rows.append(
            (number, time_us, *core, kind, f"{text[:LONGEST_LINE]} … and {cut} more characters" if cut else text)
        )
        about.append((writer.name, block, record, doubtful, cut))
    return found._asdict() | {"rows": rows, "about": about}


class Log:
    """Takes the records of one run and device."""

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        self._labels, self._chosen = labels, chosen
        #: Tells it from another reading of the same run, whose lines may have other numbers.
        self.reading = secrets.token_hex(6)
        self._shelf = Shelf(_BYTES)
        self._places = Places(self._shelf)
        #: The number of each item's first line, and of the line to come.
        self._starts = array("q", [0])
        self._lines = Lines("none", labels)
        self._writers: dict[Writer, int] = {}
        #: The record with which each unfinished line began.
        self._begun: dict[Writer, Record] = {}
        self._time_us = 0

    @property
    def end(self) -> int:
        return self._starts[-1]

    def add(self, batch: Batch) -> None:
        self._time_us, now = batch.origin.get("time_us", 0), time.monotonic()
        chosen, rows = self._chosen.narrow(batch), list[_Kept]()
        found = {id(it) for it in chosen.nonfinite if finding_in(it, self._labels)}
        for writer, records, passage in chosen.parts if chosen.passages else [(NOBODY, chosen.records, None)]:
            shown = [it for it in records if it["kind"] not in _NOT_SHOWN or (found and id(it) in found)]
            rows += self._rows_of(Batch(batch.origin, shown), now)
            if passage and writer.key in self._begun:
                printfs = [it for it in passage.records if it["kind"] == "printf"]
                rows += self._rows_of(Batch(batch.origin, printfs), now)
            elif passage and passage.text:
                rows += self._rows_in(passage, writer, None if passage.has_heads else records[-1]["block_idx"])
        self._keep(rows)
        self._places.add(batch, self._shelf.end - 1)

    def flush(self, *, has_ended: bool) -> None:
        if lines := self._lines.flush(None if has_ended else time.monotonic()):
            self._keep(self._rows((line, self._begun.pop(line[1].key, {"kind": "printf"})) for line in lines))

    def _rows_of(self, batch: Batch, now: float) -> list[_Kept]:
        texts = [it["text"] for it in batch.records if it["kind"] == "printf"]
        is_line_each = len(texts) == batch.size == "".join(texts).count("\n") and all(it[-1:] == "\n" for it in texts)
        if is_line_each and not self._begun:
            return self._rows(zip(self._lines.add(batch, now), batch.records, strict=True)) if texts else []
        return self._rows(pair for it in batch.records for pair in self._add_one(Batch(batch.origin, [it]), now))

    def _rows_in(self, passage: Passage, writer: Writer, block: int | None) -> Iterator[_Kept]:
        who, texts = self._writers.setdefault(writer, len(self._writers)), passage.text.split("\n")
        rest = passage.line_ns, repeat(passage.launch), repeat(False)
        return zip(repeat(who), repeat(block), repeat("printf"), texts, *rest, strict=False)

    def _add_one(self, batch: Batch, now: float) -> Iterator[tuple[Line, Record]]:
        [record] = batch.records
        begun = self._begun.pop(key := writer_of(record).key, record)
        for line in self._lines.add(batch, now):
            yield line, begun
            begun = record
        if record["kind"] == "printf" and not record["text"].endswith("\n"):
            self._begun[key] = begun

    def _rows(self, lines: Iterable[tuple[Line, Record]]) -> list[_Kept]:
        writers = self._writers
        return [
            (
                writers.setdefault(writer, len(writers)),
                block,
                style,
                text,
                it.get("n"),
                it.get("launch"),
                "doubtful" in it,
            )
            for (_, writer, block, style, text), it in lines
        ]

    def _keep(self, rows: list[_Kept]) -> None:
        self._shelf.put(msgspec.msgpack.encode((self._time_us, rows)))
        self._starts.append(self.end + len(rows))

    def text(self, number: int) -> str | None:
        key = bisect_right(self._starts, number) - 1
        packed = self._shelf.get(key)
        return _unpack(packed)[1][number - self._starts[key]][3] if packed else None

    async def number_of(self, wanted: RecordId) -> int:
        """The first line of a record. For one that has none, the core's next line, or else the end."""
        key = self._places.find(*wanted)
        own = {at for writer, at in self._writers.items() if counter_of(writer) == wanted.core}

        def is_from(row: _Kept) -> bool:
            return row[0] in own and row[4] is not None and row[4] >= wanted.n

        start = self.end if key is None else self._starts[key]
        async for rows in self._matching(is_from, "", start, self.end, forwards=True):
            if rows:
                return rows[0].number
        return self.end

    async def find(self, query: Query, cores: Chosen, start: int, stop: int, *, forwards: bool = False) -> Excerpt:
        """Of the lines from `start` up to `stop` that match, the last ones, or `forwards` the first."""
        kinds, needle, launch = query.filter().kinds, query.search.lower(), query.launch
        chosen = {at for writer, at in self._writers.items() if not query.core or str(writer) in cores}
        nobody = {at for writer, at in self._writers.items() if writer.is_nobody}

        def matches(row: _Kept) -> bool:
            if row[2] in _ALWAYS_SHOWN:
                is_found = row[2] == "loss" or needle in row[3].lower()
                return is_found and (row[0] in chosen or row[0] in nobody)
            is_chosen = row[0] in chosen and (not kinds or row[2] in kinds) and (launch is None or row[5] == launch)
            return is_chosen and (not needle or needle in row[3].lower())

        found: list[Row] = []
        async for rows in self._matching(matches, needle, start, stop, forwards):
            found = found + rows if forwards else rows + found
            if len(found) > PAGE:
                break
        is_cut = len(found) > PAGE
        rows, forgotten = found[:PAGE] if forwards else found[-PAGE:], self._starts[self._shelf.first] > start
        return Excerpt(rows, is_cut and not forwards, is_cut and forwards, forgotten)

    async def _matching(
        self, matches: Callable[[_Kept], bool], needle: str, start: int, stop: int, forwards: bool
    ) -> AsyncIterator[list[Row]]:
        """An item at a time. One that cannot hold `needle`, nor a loss, is not even unpacked."""
        keys = range(
            max(bisect_right(self._starts, start) - 1, self._shelf.first), bisect_right(self._starts, stop - 1)
        )
        turns, writers, plain = TimeSlice(), list(self._writers), needle.encode() if needle.isascii() else b""
        for key in keys if forwards else reversed(keys):
            packed = self._shelf.get(key)
            if packed and (not plain or plain in packed.lower() or b"LOSS" in packed):
                time_us, kept = _unpack(packed)
                found = [
                    (at, it) for at, it in enumerate(kept, self._starts[key]) if start <= at < stop and matches(it)
                ]
                found = found[: PAGE + 1] if forwards else found[-PAGE - 1 :]
                yield [Row(number, time_us, writers[it[0]], it) for number, it in found]
            await turns.take()
