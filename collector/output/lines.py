"""Turns records into whole lines, joining those that a core built from several printfs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from collector.model.cores import Writer, writer_of
from collector.model.labels import Labels
from collector.model.records import BLOCK_HEAD, Origin, Record, is_nonfinite
from collector.output.base import Data
from collector.output.summary import summarise

#: The runtime polls every 200 ms, so the rest of a line can be that late.
IDLE_S = 0.5
_MAX_UNFINISHED = 64 << 10
_HEX_PER_LINE = 32

Style = Literal["plain", "detail", "warning", "alarm"]


class Place(NamedTuple):
    """An origin, without what changes from message to message."""

    host: str | None
    collector: str | None
    source: str | None
    run: str | None
    rank: int | None
    device: int | None

    @classmethod
    def of(cls, origin: Origin) -> "Place":
        return cls._make(map(origin.get, cls._fields))


#: Its place, writer, style, and text without a newline. A plain tuple, since there are so many.
Line = tuple[Place, Writer, Style, str]


class _Unfinished(NamedTuple):
    line: Line
    head: str
    since: float
    #: The `n` of the only record that can continue it. Any other comes after something lost or filtered out.
    next_n: int | None


class Lines:
    def __init__(self, data: Data, labels: Labels) -> None:
        self._data, self._labels = data, labels
        self._unfinished: dict[tuple[Place, Writer], _Unfinished] = {}

    def add(self, origin: Origin, records: list[Record], now: float) -> list[Line]:
        place, unfinished = Place.of(origin), self._unfinished
        lines: list[Line] = []
        for record in records:
            if record["kind"] == "printf" and not unfinished and "thread" not in record:
                text, newline, rest = record["text"].partition("\n")
                if newline and not rest:
                    lines.append((place, writer_of(record), "plain", text))
                    continue
            lines += self._add(place, record, now)
        return lines

    def flush(self, now: float | None) -> list[Line]:
        due = [key for key, held in self._unfinished.items() if now is None or now - held.since >= IDLE_S]
        return [self._unfinished.pop(key).line for key in due]

    def _add(self, place: Place, record: Record, now: float) -> Iterator[Line]:
        key = place, (writer := writer_of(record)).key
        held = self._unfinished.pop(key, None)
        if record["kind"] not in ("printf", "assert"):
            if held:
                yield held.line
            yield from ((place, writer, style, text) for style, text in self._describe(record))
            return
        head, text = _head_and_text(record)
        style: Style = "alarm" if record["kind"] == "assert" else "plain"
        if held and style == "plain" and head in (held.head, "") and record.get("n") == held.next_n:
            head, text = held.head, held.line[-1] + text
        else:
            if held:
                yield held.line
            text = head + text
        *whole, rest = text.split("\n")
        if rest and (style == "alarm" or len(rest) > _MAX_UNFINISHED):
            whole.append(rest)
        elif rest:
            next_n = record["n"] + 1 if "n" in record else None
            self._unfinished[key] = _Unfinished((place, writer, style, rest), head, now, next_n)
        yield from ((place, writer, style, line) for line in whole)

    def _describe(self, record: Record) -> Iterator[tuple[Style, str]]:
        odd = record["kind"] == "notice" or is_nonfinite(record)
        yield "alarm" if record["kind"] == "loss" else "warning" if odd else "detail", summarise(record, self._labels)
        if "data" not in record or self._data == "none":
            return
        if self._data == "hex" or record["dtype"] == "unknown":
            data = record["data"]
            starts = range(0, len(data), _HEX_PER_LINE)
            yield from (("plain", f"  {at:06x}  {data[at : at + _HEX_PER_LINE].hex(' ', -4)}") for at in starts)
        else:
            from collector.output.values import as_lines

            yield from (("plain", f"  {line}") for line in as_lines(record))


def _head_and_text(record: Record) -> tuple[str, str]:
    """The device puts a block head before every scalar printf. SIMT text has none, so we make one."""
    if "thread" in record:
        block, thread = (",".join(map(str, place)) for place in (record.get("block", []), record["thread"]))
        return f"[block {block} thread {thread}] ", record["text"]
    match = BLOCK_HEAD.match(record["text"])
    return (match[0], record["text"][match.end() :]) if match else ("", record["text"])
