"""Lines for people: each starts with its core, and a heading names the run whenever that changes."""

from functools import lru_cache

from collector.analysis.hints import CubeDumps
from collector.common.text import escape, escape_lines
from collector.model.batch import Batch
from collector.model.cores import NOBODY, Writer
from collector.model.labels import Labels
from collector.output.base import Data, Formatter
from collector.output.collapse import Collapser
from collector.output.lines import IDLE_S, Line, Lines, StableOrigin

_RESET = "\x1b[0m"
_ALARM, _WARNING = "\x1b[1;31m", "\x1b[1;33m"
_STYLES = {"detail": "\x1b[2m", "notice": _WARNING, "tensor": _WARNING, "assert": _ALARM, "loss": _ALARM}
#: Of the 256 colours, ones that are legible on light and dark, and are neither an alarm's nor a warning's.
_CORE_COLOURS = (33, 35, 37, 99, 70, 133, 31, 105, 29, 169, 67, 140)
_CORE_WIDTH, _BLOCK_WIDTH = 8, 12
_MOST_RUNS = 256
_PRINTABLE = bytes(range(0x20, 0x7F))


class Text(Formatter):
    def __init__(self, data: Data, labels: Labels, *, colour: bool, collapse: bool = False) -> None:
        self._lines = Lines(data, labels, in_bulk=not collapse)
        self._collapser = Collapser() if collapse else None
        self._colour = colour
        self._first_host: str | None = None
        #: For each tag, the place that its last heading named.
        self._headed: dict[str, StableOrigin] = {}
        self._width = _CORE_WIDTH
        self._hints = _Hints(labels)

    def format(self, batch: Batch, now: float) -> bytes:
        self._hints.add(batch, now)
        return self._show(self._lines.add(batch, now), now)

    def flush(self, now: float | None = None) -> bytes:
        return self._show(self._lines.flush(now) + self._hints.flush(now), now)

    def _show(self, lines: list[Line], now: float | None) -> bytes:
        if self._collapser:
            lines = self._collapser.add(lines, now)
        shown: list[str] = []
        last_place, last_writer, tag, margin, colour = None, None, "", "", self._colour
        is_plain = _is_plain("".join([line[-1] for line in lines if line[-2] != "passage"]))
        for place, writer, block, style, text in lines:
            if place is not last_place:
                last_place, last_writer, tag = place, None, self._tag(place)
                shown += self._heading(tag, place)
            if writer is not last_writer:
                last_writer, margin = writer, self._margin(tag, writer)
            if style == "passage":
                start = margin if block is None else f"{margin}[block {block}] "
                text = text if _is_plain(text, b"\n") else escape_lines(text)
                shown += (start, text.replace("\n", f"\n{start}"), "\n")
                continue
            if block is not None:
                text = f"[block {block}] {text}"
            if colour and style != "printf":
                text = f"{_STYLES[style]}{escape(text)}{_RESET}"
            elif not is_plain:
                text = escape(text)
            shown.append(f"{margin}{text}\n")
        return "".join(shown).encode()

    def _margin(self, tag: str, writer: Writer) -> str:
        if writer.block >= 0:
            self._width = _BLOCK_WIDTH
        return _margin(tag, writer, self._width, self._colour)

    def _tag(self, place: StableOrigin) -> str:
        """What tells apart places whose lines are meant to be interleaved."""
        self._first_host = self._first_host or place.host
        parts = [
            escape(place.host) if place.host and place.host != self._first_host else "",
            "" if place.rank is None else f"rank {place.rank}",
            "" if place.device is None else f"dev {place.device}",
        ]
        return "".join(f"{part} " for part in parts if part)

    def _heading(self, tag: str, place: StableOrigin) -> list[str]:
        if place.run is None or self._headed.get(tag, place._replace(run=".")) == place:
            return []
        self._headed[tag] = place
        heading = escape(f"== run {place.run}{f' on {place.host}' if place.host else ''} ==")
        return [f"\x1b[1m{heading}{_RESET}\n" if self._colour else f"{heading}\n"]


def _is_plain(text: str, allowed: bytes = b"") -> bool:
    """Several times faster than `isprintable`."""
    return text.isascii() and not text.encode().translate(None, _PRINTABLE + allowed)


@lru_cache(maxsize=4096)
def _margin(tag: str, writer: Writer, width: int, colour: bool) -> str:
    name = f"{writer.core_type:<4} {writer.core_id:>3}" if writer.is_core else writer.name or writer.core_type
    name = f"{tag}{escape(name):<{width}}"
    if colour and not writer.is_nobody:
        name = f"\x1b[38;5;{_CORE_COLOURS[max(writer.core_id, writer.block) % len(_CORE_COLOURS)]}m{name}{_RESET}"
    return f"{name} | "


class _Hints:
    """Each comes once, when the output pauses or ends: until then, later records may withdraw it."""

    def __init__(self, labels: Labels) -> None:
        self._labels, self._heard_at = labels, 0.0
        self._runs: dict[StableOrigin, tuple[CubeDumps, set[int]]] = {}

    def add(self, batch: Batch, now: float) -> None:
        if (place := StableOrigin.of(batch.origin)) not in self._runs:
            self._runs[place] = CubeDumps(self._labels), set()
            if len(self._runs) > _MOST_RUNS:
                del self._runs[next(iter(self._runs))]
        self._runs[place][0].add(batch)
        self._heard_at = now

    def flush(self, now: float | None) -> list[Line]:
        lines: list[Line] = []
        if now is None or now - self._heard_at >= IDLE_S:
            for place, (dumps, given) in self._runs.items():
                hints = dumps.hints()
                lines += [(place, NOBODY, None, "notice", f"hint: {hints[it]}") for it in hints if it not in given]
                given.update(hints)
        return lines
