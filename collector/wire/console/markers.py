"""The words by which the runtime's own lines are known.

A printf need not end its line, so a marker can stand anywhere in one.
"""

import re
from collections.abc import Iterator

from collector.common.patterns import lazy

#: Stands before a line that `screen` has found to be the host's. No decoded text holds a lone surrogate.
HOST_LINE = "\ud800"
_COUNT, _WORD, _OP = r"\d{1,9}", r"\d{1,20}", r"opType=([^\s,]{0,256}), "
#: It stops at the next assert, so that a line full of them takes linear time.
_WITHIN_ASSERT = r"(?:(?!\[ASSERT\] ).){1,8192}?"

_PATTERNS = {
    "printf": rf"\[(AI[CV]) Block ({_COUNT})/{_COUNT}\] (\[ASSERT\] )?",
    "assertion": rf"\[ASSERT\] (?={_WITHIN_ASSERT}:\d+: )(?={_WITHIN_ASSERT}Assertion )",
    "tensor": rf"(?:\[(AI[CV]) Block ({_COUNT})\] )?DumpTensor: desc=({_WORD}), addr=(0x)?([0-9a-fA-F]{{1,16}}), "
    rf"data_type=(\w{{1,32}}), position=(\w{{1,32}})(?:, dump_size=(\d{{1,10}}))?\.? *\n",
    "timestamp": rf"descId is ({_WORD}), rsv is \d+, timeStamp is ({_WORD}), pcPtr is ({_WORD})"
    rf"(?:, entry is ({_WORD}))?\.(?: *\n)?",
    "head": rf"(?:{_OP})?DumpHead: (AI[CV]-|block_id=)(\d{{1,5}})((?:, [\w ]{{1,32}}=\w{{1,16}}){{1,16}}),? *\n",
    "thread": rf"{_OP}blockId=({_COUNT}), threadId=({_COUNT}) *\n",
    "full": rf"(?:{_OP})?Remain block space is not enough[^\n]*\n",
    "banner": r"-{3,200}HiIPU Print-* *\n",
    "cce_block": rf"==> (?:Logical )?Block ({_COUNT}) *\n",
    "cce_part": rf"=> (?:Physical (Cube |Vector )?Block(?: ({_COUNT}))?|Vec ({_COUNT})) *\n",
    "tile": r"=== \[TPRINT (?:Tile|(GlobalTensor))\] Data Type: (\w{1,32}), Layout: \w+(?:, TileType: (\w+))? === *\n",
    "tile_desc": rf"=== DumpTensor \[desc=({_WORD})\] (?:UB tile|GM tensor, dtype=(\w{{1,32}})), dumpSize=(\d{{1,10}})"
    r"(?:, dim=(\d{1,3}))? === *\n",
    "unsaved": r"\[ascdump: (\d{1,18}) bytes of the output could not be saved\]\n",
    # The start of one of the above, whose line was cut short.
    "cut": rf"(?:\[AI[CV] Block \d+\] )?DumpTensor: desc=|(?:{_OP})?(DumpHead): |descId is \d+, rsv|=== \[TPRINT ",
}
#: Every marker starts with one of these.
OPENINGS = (
    "[AIV Block ",
    "[AIC Block ",
    "[ASSERT] ",
    "[ascdump",
    "Dump",
    "descId ",
    "opType=",
    "Remain ",
    "==",
    "=> ",
    "---",
)
OPENING = lazy("|".join(map(re.escape, OPENINGS)))
#: `lastgroup` names the marker, and `fields` gives what it holds.
MARKER = lazy("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()), re.ASCII)
_ALONE = {name: lazy(pattern) for name, pattern in _PATTERNS.items()}

#: What a kernel prints first. It is no marker, but like one it shows that the text is a console's.
VERSION_LINE = lazy(r"CANN Version: \S+, TimeStamp: ")
#: A line of CANN's own log, which at INFO level repeats the console.
CANN_LOG = lazy(r"\[(?:DEBUG|INFO|WARNING|ERROR|EVENT)\] [A-Z_]+\(\d+,")

#: Every marker holds one of these. Searching for them is many times faster than for `MARKER`.
_LITERALS = (
    *("Dump", " Block", "[ASSERT] ", "descId is ", ", threadId=", "Remain block ", "HiIPU Print", "=> Vec "),
    *("[TPRINT ", "CANN Version: ", "[ascdump: ", HOST_LINE),
)
_RARE = "[]=:BDIRVp"


def find(line: str, at: int = 0) -> re.Match[str] | None:
    """Ten times as fast as `MARKER.search`."""
    while opening := OPENING.search(line, at):
        if marker := MARKER.match(line, opening.start()):
            return marker
        at = opening.start() + 1
    return None


def fields(marker: re.Match[str]) -> tuple[str | None, ...]:
    assert marker.lastgroup and marker.lastindex
    return marker.groups()[marker.lastindex : marker.lastindex + _ALONE[marker.lastgroup].groups]


def possible_in(text: str, literals: tuple[str, ...]) -> Iterator[str]:
    """Those that `text` has the characters for. One character is looked for many times faster than several."""
    absent = {character for character in _RARE if character not in text}
    return filter(absent.isdisjoint, literals)


def marked_lines(text: str) -> list[tuple[int, int]]:
    """Where each line that may hold a marker starts and ends, in order."""
    ends = {}
    for literal in possible_in(text, _LITERALS):
        end = 0
        while (found := text.find(literal, end)) >= 0:
            end = ends[text.rfind("\n", 0, found) + 1] = text.find("\n", found) + 1 or len(text)
    return sorted(ends.items())


def shows_a_kernel(text: str) -> bool:
    lines = (text[start:end] for start, end in marked_lines(text))
    return any(find(line) or VERSION_LINE.search(line) for line in lines)
