"""Lines for people: each starts with its core, and a heading names the run whenever that changes."""

from functools import lru_cache

from collector.common.text import escape
from collector.model.cores import Writer
from collector.model.labels import Labels
from collector.model.records import Origin, Record
from collector.output.base import Data, Formatter
from collector.output.collapse import Collapser
from collector.output.lines import Line, Lines, Place, Style

_RESET = "\x1b[0m"
_STYLES: dict[Style, str] = {"plain": "", "detail": "\x1b[2m", "warning": "\x1b[1;33m", "alarm": "\x1b[1;31m"}
#: Of the 256 colours, ones that are legible on light and dark, and are neither an alarm's nor a warning's.
_CORE_COLOURS = (33, 35, 37, 99, 70, 133, 31, 105, 29, 169, 67, 140)


class Text(Formatter):
    def __init__(self, data: Data, labels: Labels, *, colour: bool, collapse: bool = False) -> None:
        self._lines = Lines(data, labels)
        self._collapser = Collapser() if collapse else None
        self._colour = colour
        self._first_host: str | None = None
        #: For each tag, the place that its last heading named.
        self._headed: dict[str, Place] = {}

    def format(self, origin: Origin, records: list[Record], now: float) -> bytes:
        return self._show(self._lines.add(origin, records, now), now)

    def flush(self, now: float | None = None) -> bytes:
        return self._show(self._lines.flush(now), now)

    def _show(self, lines: list[Line], now: float | None) -> bytes:
        if self._collapser:
            lines = self._collapser.add(lines, now)
        shown: list[str] = []
        last_place, tag, colour = None, "", self._colour
        for place, writer, style, text in lines:
            if place is not last_place:
                last_place, tag = place, self._tag(place)
                shown += self._heading(tag, place)
            if colour and style != "plain":
                text = f"{_STYLES[style]}{escape(text)}{_RESET}"
            elif not text.isprintable():
                text = escape(text)
            shown.append(f"{_margin(tag, writer, colour)}{text}\n")
        return "".join(shown).encode()

    def _tag(self, place: Place) -> str:
        """What tells apart places whose lines are meant to be interleaved."""
        self._first_host = self._first_host or place.host
        parts = [
            escape(place.host) if place.host and place.host != self._first_host else "",
            "" if place.rank is None else f"rank {place.rank}",
            "" if place.device is None else f"dev {place.device}",
        ]
        return "".join(f"{part} " for part in parts if part)

    def _heading(self, tag: str, place: Place) -> list[str]:
        if place.run is None or self._headed.get(tag, place._replace(run=".")) == place:
            return []
        self._headed[tag] = place
        heading = escape(f"== run {place.run}{f' on {place.host}' if place.host else ''} ==")
        return [f"\x1b[1m{heading}{_RESET}\n" if self._colour else f"{heading}\n"]


@lru_cache(maxsize=4096)
def _margin(tag: str, writer: Writer, colour: bool) -> str:
    core = f"{writer.core_type:<4} {writer.core_id:>3}" if writer.is_core else f"{writer.core_type:<8}"
    if colour and writer.is_core:
        return f"\x1b[38;5;{_CORE_COLOURS[writer.core_id % len(_CORE_COLOURS)]}m{tag}{core}{_RESET} | "
    return f"{tag}{core} | "
