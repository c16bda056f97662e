"""Takes out of a saved log what a terminal would not have shown as part of a line."""

import re

from collector.common.patterns import lazy
from collector.wire.console.markers import HOST_LINE

_LINE_END = lazy(r"(?<!\r)\r+\n")
#: A progress bar such as tqdm's. It ends no line, so whatever is printed next runs on from it.
_BAR = lazy(r"\r([^\r\n]{0,200}?(?:%\|[^|\r\n]{0,400}\| *\S{1,32}|\d\S{0,16}) \[\d+:\d\d[^\]\r\n]{0,200}\]) *")
_LINE_WITH_RETURN = lazy(r"^[^\r\n]*\r.*\n?", re.MULTILINE)


def tidy(raw: bytes) -> str:
    """With plain newlines, and each progress bar on a line of its own before the line that it broke into."""
    text = raw.decode("utf-8-sig", "backslashreplace")
    if "\r" in text and "\r" in (text := text.replace("\r\n", "\n")):
        text = _LINE_WITH_RETURN.sub(_part_bars, _LINE_END.sub("\n", text))
    return text


def _part_bars(line: re.Match[str]) -> str:
    pieces = _BAR.split(line[0])
    bars, rest = pieces[1::2], "".join(pieces[::2])
    return "".join(f"{HOST_LINE}{bar}\n" for bar in bars) + ("" if bars and rest == "\n" else rest)
