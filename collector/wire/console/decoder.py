"""Decodes a log as it grows, some whole lines at a time."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from typing_extensions import Self

from collector.common.patterns import lazy
from collector.injob import console_file
from collector.wire.console import markers, prefixes, reader, screen
from collector.wire.console.process import Process
from collector.wire.decoder import Decoded, Decoder, Ending, Progress
from collector.wire.limits import BATCH_BYTES, MAX_BLOCKS
from collector.wire.view import View

_LONGEST_MARKER = 1024
_OPENING = lazy(markers.OPENING.pattern.encode())
_BLOCK_HEADS = lazy(rb"\[AI[CV] Block \d+/\d+\] ")


def is_text(view: View) -> bool:
    """A log that was emptied under its writer starts with zeros, so only those after its first text count."""
    return b"\0" not in view.read(0, 4096).lstrip(b"\0") and any(view.read(0, BATCH_BYTES))


def holds_kernel_output(view: View) -> bool:
    starts = range(0, view.size, BATCH_BYTES)
    chunks = (screen.tidy(view.read(start, BATCH_BYTES + _LONGEST_MARKER)) for start in starts)
    return is_text(view) and any(map(markers.shows_a_kernel, chunks))


class ConsoleDecoder(Decoder, tag="console"):
    grows: ClassVar[bool] = True
    is_log: ClassVar[bool] = True

    #: The job wrote it line by line, so a line that rests unfinished was meant to be seen.
    unbuffered: bool = False
    offset: int = 0
    forms: list[str] = []
    #: By the name that their prefix gives.
    processes: dict[str, Process] = {}
    #: The process whose line we are in the middle of.
    mid_line: str | None = None
    saw_kernel: bool = False

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        """Other text is a log only if somebody says so."""
        return cls(unbuffered=True) if view.size and file_name.removesuffix(".gz") == console_file.NAME else None

    def progress(self, size: int) -> list[Progress]:
        offsets: dict[str, int | float] = {"read_offset": self.offset, "write_offset": max(self.offset, size)}
        return [
            Progress(core, offsets, name)
            for name, process in (self.processes or {"": Process()}).items()
            for core in (process.nobody, *process.cores.values())
        ]

    def is_waiting(self, view: View) -> bool:
        return self.offset < view.size or any(it.section and it.section.held for it in self.processes.values())

    def unread(self, view: View) -> int:
        return view.size - self.offset

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        while raw := self._next_text(view, ending):
            self.offset += len(raw)
            text = screen.tidy(raw.removesuffix(console_file.END))
            decoded = self._read_text(text) + (self.finish() if raw.endswith(console_file.END) else [])
            yield from _as_one(decoded)
        if ending >= Ending.SNAPSHOT:
            yield from _as_one(self.finish())
        elif ending >= Ending.IDLE:
            yield from _as_one(self._after_each(Process.settle))

    def finish(self) -> list[Decoded]:
        return self._after_each(Process.finish)

    def _after_each(self, step: Callable[[Process], None]) -> list[Decoded]:
        for process in self.processes.values():
            step(process)
        return [_taken(name, process, True) for name, process in self.processes.items()]

    def _next_text(self, view: View, ending: Ending) -> bytes:
        raw = view.read(self.offset, BATCH_BYTES)
        at_end = self.offset + len(raw) >= view.size
        if at_end and (ending >= Ending.SNAPSHOT or (ending >= Ending.IDLE and self._can_show(raw))):
            return raw
        if end := raw.rfind(b"\n") + 1:
            # A line of dashes may be the start of a banner.
            last = raw.rfind(b"\n", 0, end - 1) + 1
            is_rule = raw.endswith((b"---\n", b"---\r\n"), last, end) and b"HiIPU" not in raw[last:end]
            return raw[: last if is_rule and (ending is Ending.OPEN if at_end else last) else end]
        return raw[: _place_to_cut(raw)] if len(raw) == BATCH_BYTES else b""

    def _can_show(self, raw: bytes) -> bool:
        """Whether an unfinished last line, if there is one, will read the same whatever comes to finish it."""
        line = raw[raw.rfind(b"\n") + 1 :]
        if not line or not self.unbuffered or any(process.tensor for process in self.processes.values()):
            return not line
        text = _BLOCK_HEADS.sub(b"", line).decode(errors="replace")
        begun = (opening[:size] for opening in markers.OPENINGS for size in range(1, len(opening)))
        return len(line) == len(raw) and not (markers.OPENING.search(text) or text.endswith((*begun, "\r", "\ufffd")))

    def _read_text(self, text: str) -> list[Decoded]:
        pieces: list[tuple[str, str, list[tuple[int, int]]]] = []
        if self.mid_line is not None:
            first, newline, text = text.partition("\n")
            pieces.append((self.mid_line, first + newline, markers.marked_lines(first + newline)))
        marked = markers.marked_lines(text)
        self.forms = prefixes.learn(text, marked, self.forms)
        if (by_process := prefixes.by_process(text, self.forms)) is not None:
            pieces += [
                (name, lines, markers.marked_lines(lines) if marked else []) for name, lines in by_process.items()
            ]
        elif text:
            pieces.append(("", text, marked))
        self.mid_line, decoded = None, []
        for name, lines, marked in pieces:
            name = name if name in self.processes or len(self.processes) < MAX_BLOCKS else ""
            process = self.processes.get(name) or self.processes.setdefault(name, Process())
            may_have_tensors = bool(marked or process.tensor)
            reader.read(process, lines, marked)
            decoded.append(_taken(name, process, may_have_tensors))
            self.saw_kernel = self.saw_kernel or (bool(marked) and markers.shows_a_kernel(lines))
            self.mid_line = self.mid_line if lines.endswith("\n") else name
        return decoded


def _taken(name: str, process: Process, may_have_tensors: bool) -> Decoded:
    records = process.take_records()
    if may_have_tensors and (tensors := [record for record in records if record["kind"] == "tensor"]):
        from collector.tensors.stats import add_stats

        add_stats(tensors)
    return Decoded(records, part=name)


def _as_one(decoded: list[Decoded]) -> Iterator[Decoded]:
    """The state is already past all of them."""
    yield from (it._replace(resumable=False) for it in decoded if it.records)
    yield Decoded([])


def _place_to_cut(line: bytes) -> int:
    """In a line that is too long to wait for: where no marker, bar, number or character is parted."""
    near, far = len(line) - 2 * _LONGEST_MARKER, len(line) - _LONGEST_MARKER
    if opening := _OPENING.search(line, near, far + 32):
        return opening.start()
    for place in (line.rfind(b"\r", near, far), line.rfind(b",", near, far) + 1):
        if place > 0:
            return place
    return next((at for at in range(far, far - 4, -1) if line[at] & 0xC0 != 0x80), far)
