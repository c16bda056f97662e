"""Where one process's text stands, and so who gets a line that has no marker: a tensor, a core or nobody."""

import re
from typing import cast

from msgspec import field

from collector.common.patterns import lazy
from collector.model.cores import core_key
from collector.model.records import Record, loss
from collector.wire.bodies import with_assert_place
from collector.wire.console.section import SLOT_BYTES, Section
from collector.wire.console.tiles import Tile
from collector.wire.console.values import OpenValues
from collector.wire.core import CoreState, Stored
from collector.wire.limits import MAX_TEXT

_LONGEST_LINE = MAX_TEXT // 4
_MOST_STRANGERS = 200
_CCE_OVERFLOW = lazy(r"LOG SIZE ERROR|out of bound!")
_STRAY_VALUES = lazy(r"^\[+-?\d[-\d.,\] ]*\n", re.MULTILINE | re.ASCII)
DROPPED = "the core's buffer filled up, and the device dropped at least one record somewhere in this launch"


class Process(Stored):
    #: Numbers the records that name no core.
    nobody: CoreState = field(default_factory=CoreState)
    cores: dict[str, CoreState] = {}
    section: Section | None = None
    tensor: OpenValues | Tile | None = None
    #: The record that an unfinished line belongs to, where a marker opened it.
    line: Record | None = None
    #: What a line has told ahead of its head or tile.
    next_op: str | None = None
    next_desc: int | None = None
    #: For `cce::printf`: the latest logical block, and how many of its physical ones have had their head.
    logical_block: int | None = None
    sub_blocks: int = 0
    #: Each core's last linear head, with its operator. After an assert the runtime prints them again.
    heads: dict[str, tuple[str, str | None]] = {}
    #: A tensor's line was followed by another's, so its values may yet come where they do not belong.
    lacks_values: bool = False
    #: Whether it has printed a marker outside CANN's own log.
    on_console: bool = False
    #: The records that have not been taken. There are none in a cursor.
    out: list[Record] = []

    def take_records(self) -> list[Record]:
        records, self.out = self.out, []
        return records

    def settle(self) -> None:
        """No more of the launch is expected."""
        if self.section and self.section.held:
            self.enter(None)

    def finish(self) -> None:
        self.close_tensor()
        self.enter(None)

    def read_plain(self, text: str) -> None:
        """Text without a marker."""
        if self.line and text:
            first, newline, text = text.partition("\n")
            self.keep(first + newline, self.line)
            self.line = None if newline else self.line | {"kind": "printf"}
        if self.tensor and text:
            text = text[self._feed_tensor(text) :]
        if self.lacks_values and _STRAY_VALUES.search(text):
            self.lacks_values = False
            why = "values came apart from their tensor's line, so the tensor before may hold another's"
            self.add(loss("corrupt", f"{why}; give each process its own log, or a prefix"))
        if self.section and text:
            if self.section.is_cce and self.section.is_empty:
                text = text if self.section.owner.keys() - {"kind"} else re.sub(r"\A-+ *\n", "", text)
            self._keep_in_section(self.section.claim(text))
            if len(self.section.held) > SLOT_BYTES:
                self.enter(None)
        elif text:
            self.keep(text)

    def _feed_tensor(self, text: str) -> int:
        at = 0
        while (tensor := self.tensor) and at < len(text):
            if (end := tensor.take(text, at)) == at and not tensor.ended:
                self.keep(text[at : (end := text.find("\n", at) + 1 or len(text))])
                tensor.strangers += 1
            else:
                tensor.strangers = 0
            if tensor.ended or tensor.strangers > _MOST_STRANGERS:
                self.close_tensor()
            at = end
        return at

    def close_tensor(self) -> None:
        if tensor := self.tensor:
            self.tensor = None
            record, *lost = tensor.close()
            self.add(record)
            for it in lost:
                self.add(owner_of(record) | it)

    def _keep_in_section(self, text: str) -> None:
        assert self.section
        self.keep(text, self.section.owner)
        if self.section.is_cce and _CCE_OVERFLOW.search(text):
            self.add(self.section.owner | loss("overflow", DROPPED))

    def keep(self, text: str, owner: Record | None = None) -> None:
        """A record for each line. Most of a log comes this way, with no owner."""
        lines = text.split("\n")
        last = lines.pop()
        lines = [line + "\n" for line in lines] + [last] * bool(last)
        if len(text) > _LONGEST_LINE and max(map(len, lines)) > _LONGEST_LINE:
            lines = [line[at : at + _LONGEST_LINE] for line in lines for at in range(0, len(line), _LONGEST_LINE)]
        if owner is None:
            self.out += [{"kind": "printf", "n": n, "text": line} for n, line in enumerate(lines, self.nobody.n)]
            self.nobody.n += len(lines)
        else:
            for line in lines:
                self.add(with_assert_place(owner | {"text": line}))

    def drop_rule(self) -> None:
        """Takes back the line before, if it is the dashes that open a banner."""
        if self.section and self.section.held:
            self.section.held = re.sub(r"(?m)^-+ *\n\Z", "", self.section.held)
        elif self.out and re.fullmatch(r"-+ *\n", self.out[-1].get("text", "")):
            self._core_of(self.out.pop()).n -= 1

    def add(self, record: Record) -> None:
        self.out.append(self._core_of(record).number(record))

    def _core_of(self, record: Record) -> CoreState:
        if "core_id" not in record:
            return self.nobody
        core = record["core_type"], record["core_id"]
        return self.cores.get(core_key(*core)) or self.cores.setdefault(core_key(*core), CoreState(*core))

    def enter(self, section: Section | None) -> None:
        """Ends the section before, and with it the doubt about the lines that it holds."""
        if old := self.section:
            held = old.release()
            if section and old.is_followed_by(section):
                self._keep_in_section(held.removesuffix("\n") if old.is_cce and f"\n{held}".endswith("\n\n") else held)
            else:
                self.keep(held.removeprefix("\n") if old.is_cce else held)
        self.section = section

    def owner(self, *, in_section: bool, size: int = 0) -> Record:
        """For a record of the kernel's that does not name its writer. It shows whether the section goes on."""
        if not (self.section and in_section):
            self.enter(None)
            return {"kind": "printf"}
        self._keep_in_section(self.section.release())
        self.section.room -= size
        self.section.is_empty = False
        return self.section.owner.copy()

    @property
    def in_slot(self) -> bool:
        return bool(self.section and not self.section.is_cce)


def owner_of(record: Record) -> Record:
    fields = ("kind", "op", "core_type", "core_id", "block_idx", "sub_block")
    return cast(Record, {name: value for name, value in record.items() if name in fields})
