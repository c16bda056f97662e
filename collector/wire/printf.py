"""Renders a printf record, whatever its format.

    field: u64 offset | argument slots of 8 bytes | format NUL | string arguments NUL | padding
    |<--------------- offset ------------------->|

A `%s` slot holds the distance from itself to its text.
"""

import re
import struct
from functools import lru_cache
from typing import NamedTuple

from collector.wire.conversions import PATTERN, Conversion
from collector.wire.limits import MAX_ARGUMENTS, MAX_TEXT, Malformed
from collector.wire.tlv import U64

ASSERT_FORMAT = re.compile(rb"(\[AI[CV] Block [^\]]{1,30}\] )?\[ASSERT\] ")
BITS = {b"hh": 8, b"h": 16}
_TOO_LONG = f"a printf would be longer than the limit of {MAX_TEXT} bytes"


class Rendered(NamedTuple):
    format: bytes
    arguments: int
    text: str
    #: Where the last byte that the format uses ends.
    end: int


def render(buf: bytes, field: int, end: int) -> Rendered:
    """Render the record whose offset field is at `field` and which ends at `end`."""
    [offset] = U64.unpack_from(buf, field)
    if offset % 8 or not 8 <= offset < end - field:
        raise Malformed("a printf's format lies outside its record")
    count = offset // 8 - 1
    if count > MAX_ARGUMENTS:
        raise Malformed(f"a printf has more than the limit of {MAX_ARGUMENTS} arguments")
    format_ = string_at(buf, field + offset, end)
    slots = struct.unpack_from(f"<{count}Q", buf, field + 8)
    pieces: list[bytes] = []
    size = used = typed_from = 0
    content_end = field + offset + len(format_) + 1
    for match in PATTERN.finditer(format_):
        needed = (match[2] == b"*") + (match[3] == b"*") + 1
        if match[5] == b"%":
            piece = b"%"
        elif used + needed > count:
            continue
        else:
            stars = slots[used : used + needed - 1]
            conversion = _conversion(match[0], stars)
            used += needed
            if conversion.letter == "s":
                start = field + 8 * used + slots[used - 1]
                if start < field + offset:
                    raise Malformed("a printf's string lies outside its record")
                string = string_at(buf, start, end)
                piece, content_end = conversion.text(string), max(content_end, start + len(string) + 1)
            else:
                piece = conversion.number(slots[used - 1])
        if (size := size + len(piece)) > MAX_TEXT:
            raise Malformed(_TOO_LONG)
        pieces += format_[typed_from : match.start()], piece
        typed_from = match.end()
    return Rendered(format_, count, to_text(b"".join(pieces) + format_[typed_from:]), content_end)


def string_at(buf: bytes, start: int, end: int) -> bytes:
    stop = buf.find(0, start, min(end, start + MAX_TEXT + 1)) if start < end else -1
    if stop < 0:
        raise Malformed(_TOO_LONG if end - start > MAX_TEXT else "a printf's string lies outside its record")
    return buf[start:stop]


def to_text(raw: bytes) -> str:
    """Invalid UTF-8 is spelled out, as in `\\xff`."""
    text = raw.decode(errors="backslashreplace")
    if len(raw) > MAX_TEXT // 4 and len(text.encode()) > MAX_TEXT:
        raise Malformed(_TOO_LONG)
    return text


@lru_cache(maxsize=64)
def _conversion(typed: bytes, star_slots: tuple[int, ...]) -> Conversion:
    match, stars = PATTERN.match(typed), list(star_slots)
    assert match
    flags, width = match[1].decode(), _amount(match[2] or b"", stars)
    precision = -1 if match[3] is None else _amount(match[3], stars)
    letter = match[5].decode()
    if abs(width) > MAX_TEXT or (precision > MAX_TEXT and letter != "s"):
        raise Malformed(_TOO_LONG)
    return Conversion(
        flags + "-" * (width < 0), abs(width), None if precision < 0 else precision, BITS.get(match[4], 64), letter
    )


def _amount(typed: bytes, stars: list[int]) -> int:
    if typed == b"*":
        return (stars.pop(0) + (1 << 31)) % (1 << 32) - (1 << 31)
    return int(typed.lstrip(b"0")[:10] or 0)
