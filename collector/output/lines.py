"""Turns records into whole lines, joining those that a core built from several printfs."""

from collections.abc import Iterator
from itertools import repeat
from typing import Literal, NamedTuple, cast

from collector.analysis.nonfinite import finding_in
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.labels import Labels
from collector.model.records import BLOCK_HEAD, HEAD_OPENINGS, Origin, Record
from collector.output.base import Data
from collector.output.summary import summarise

#: The runtime polls every 200 ms, so the rest of a line can be that late.
IDLE_S = 0.5
_MAX_UNFINISHED = 64 << 10
_HEX_PER_LINE = 32

#: The kind of its record, but `detail` for a tensor with no finding and for other kinds, and `printf` for values.
Style = Literal["printf", "passage", "assert", "loss", "notice", "tensor", "detail"]


class StableOrigin(NamedTuple):
    """An origin, without what changes from message to message."""

    host: str | None
    collector: str | None
    source: str | None
    run: str | None
    rank: int | None
    device: int | None

    @classmethod
    def of(cls, origin: Origin) -> "StableOrigin":
        return cls._make(map(origin.get, cls._fields))


#: Its place, writer, the block if neither writer nor text names it, style, and text without a newline. A plain
#: tuple, since there are so many.
Line = tuple[StableOrigin, Writer, int | None, Style, str]


class _Unfinished(NamedTuple):
    line: Line
    head: str
    block: int | None
    since: float
    #: The `n` that comes next. A later one follows a loss or a filter, unless other blocks took those between.
    next_n: int | None


class Lines:
    """With `in_bulk`, printfs that differ only in their text may come as one `passage`, with newlines inside."""

    def __init__(self, data: Data, labels: Labels, *, in_bulk: bool = False) -> None:
        self._data, self._labels, self._in_bulk = data, labels, in_bulk
        self._unfinished: dict[tuple[StableOrigin, Writer], _Unfinished] = {}
        #: The place and the `n` of the latest records without a core, as far back as none was left out.
        self._unbroken: tuple[StableOrigin | None, range] = None, range(0)

    def add(self, batch: Batch, now: float) -> list[Line]:
        place, outline = StableOrigin.of(batch.origin), batch.outline
        lines: list[Line] = []
        self._note_unbroken(place, outline.records)
        in_bulk = self._in_bulk and batch.kinds == {"printf"} and not (batch.doubtful or outline.having("thread"))
        for writer, records, passage in (batch if in_bulk else batch.expanded()).parts:
            if in_bulk and (place, writer.key) not in self._unfinished and (line := _as_one(place, writer, records)):
                lines.append(line)
            else:
                self._add_each(place, writer, records, now, lines)
            if passage and (place, writer.key) in self._unfinished:
                self._add_each(place, writer, passage.records, now, lines)
            elif passage:
                block = None if passage.has_heads else records[-1]["block_idx"]
                lines.append((place, writer, block, "passage", passage.text[:-1]))
        return lines

    def _add_each(
        self, place: StableOrigin, writer: Writer, records: list[Record], now: float, lines: list[Line]
    ) -> None:
        is_core, unfinished = writer.is_core, self._unfinished
        for record in records:
            if record["kind"] == "printf" and "thread" not in record and "doubtful" not in record:
                text, newline, rest = record["text"].partition("\n")
                if newline and not rest and not (unfinished and (place, writer.key) in unfinished):
                    block = record.get("block_idx") if is_core and not text.startswith(HEAD_OPENINGS) else None
                    lines.append((place, writer, block, "printf", text))
                    continue
            lines += (self._add_doubtful if "doubtful" in record else self._add)(place, writer, record, now)

    def flush(self, now: float | None) -> list[Line]:
        due = [key for key, held in self._unfinished.items() if now is None or now - held.since >= IDLE_S]
        return [self._unfinished.pop(key).line for key in due]

    def _note_unbroken(self, place: StableOrigin, records: list[Record]) -> None:
        if records and "core_id" not in records[0] and "core_id" not in records[-1]:
            before, numbers = self._unbroken[1], range(records[0].get("n", 0), records[-1].get("n", 0) + 1)
            if numbers.stop - numbers.start == len(records):
                goes_on = self._unbroken[0] == place and before.stop == numbers.start
                self._unbroken = place, range(before.start, numbers.stop) if goes_on else numbers

    def _continues(self, held: _Unfinished, head: str, record: Record) -> bool:
        place, numbers = self._unbroken
        nothing_between = "core_id" not in record and place == held.line[0] and (held.next_n or 0) in numbers
        same_block = head in (held.head, "") and record.get("block_idx") == held.block
        return same_block and (record.get("n") == held.next_n or nothing_between)

    def _add_doubtful(self, place: StableOrigin, writer: Writer, record: Record, now: float) -> Iterator[Line]:
        """It shares a line with no other record, and each of its lines is marked."""
        if held := self._unfinished.pop(key := (place, writer.key), None):
            yield held.line
        lines = list(self._add(place, writer, record, now))
        if held := self._unfinished.pop(key, None):
            lines.append(held.line)
        yield from ((place, writer, block, style, f"{text}  (doubtful)") for _, _, block, style, text in lines)

    def _add(self, place: StableOrigin, writer: Writer, record: Record, now: float) -> Iterator[Line]:
        held = self._unfinished.pop(key := (place, writer.key), None)
        if record["kind"] not in ("printf", "assert"):
            if held:
                yield held.line
            yield from ((place, writer, None, style, text) for style, text in self._describe(record))
            return
        head, text = _head_and_text(record)
        style = cast(Style, record["kind"])
        if held and style == "printf" and self._continues(held, head, record):
            head, text = held.head, held.line[-1] + text
        else:
            if held:
                yield held.line
            text = head + text
        *whole, rest = text.split("\n")
        block = record.get("block_idx") if writer.is_core and not (head or text.startswith(HEAD_OPENINGS)) else None
        if style == "assert" and writer.is_nobody and "op" in record:
            yield place, writer, None, style, f"in operator {record['op']}:"
        if rest and (style == "assert" or len(rest) > _MAX_UNFINISHED):
            whole.append(rest)
        elif rest:
            line, next_n = (place, writer, block, style, rest), record["n"] + 1 if "n" in record else None
            self._unfinished[key] = _Unfinished(line, head, record.get("block_idx"), now, next_n)
        yield from ((place, writer, block, style, line) for line in whole)

    def _describe(self, record: Record) -> Iterator[tuple[Style, str]]:
        stands_out = record["kind"] in ("loss", "notice") or finding_in(record, self._labels)
        yield cast(Style, record["kind"]) if stands_out else "detail", summarise(record, self._labels)
        if record["kind"] != "tensor" or "data" not in record or self._data == "none":
            return
        if self._data == "hex" or record["dtype"] == "unknown":
            data = record["data"]
            starts = range(0, len(data), _HEX_PER_LINE)
            yield from (("printf", f"  {at:06x}  {data[at : at + _HEX_PER_LINE].hex(' ', -4)}") for at in starts)
        else:
            from collector.output.values import as_lines

            yield from (("printf", f"  {line}") for line in as_lines(record))


def _as_one(place: StableOrigin, writer: Writer, printfs: list[Record]) -> Line | None:
    """If each ends its line, and all need the same block in front."""
    texts = [record["text"] for record in printfs]
    if len(texts) < 2 or not all(map(str.endswith, texts, repeat("\n"))):
        return None
    blocks: set[int | None] = {None}
    if writer.is_core and not all(map(str.startswith, texts, repeat(HEAD_OPENINGS))):
        blocks = {None if record["text"].startswith(HEAD_OPENINGS) else record.get("block_idx") for record in printfs}
    return (place, writer, blocks.pop(), "passage", "".join(texts)[:-1]) if len(blocks) == 1 else None


def _head_and_text(record: Record) -> tuple[str, str]:
    """The device puts a block head before every scalar printf. SIMT text has none, so we make one."""
    if "thread" in record:
        block, thread = (",".join(map(str, place)) for place in (record.get("block", []), record["thread"]))
        return f"[block {block} thread {thread}] ", record["text"]
    match = BLOCK_HEAD.match(record["text"])
    return (match[0], record["text"][match.end() :]) if match else ("", record["text"])
