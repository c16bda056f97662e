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
#: The conversions on which Python agrees with C.
_PLAIN = re.compile(rb"(%[-0]?(?:[1-9]\d?)?)(?:ll|l|z|t|j)?[diuoxX]")
_MAX_CACHED = 1024
_TOO_LONG = f"a printf would be longer than the limit of {MAX_TEXT} bytes"


class Template(NamedTuple):
    """A format as Python's `%` takes it."""

    text: bytes
    slots: struct.Struct
    #: The conversions that we render ourselves: the slot, what was typed, and how many slots before it are for `*`.
    own: list[tuple[int, bytes, int]]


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
    template = (_cached_template if len(format_) <= _MAX_CACHED else _template)(format_, count)
    values = list(template.slots.unpack_from(buf, field + 8))
    size, content_end = 0, field + offset + len(format_) + 1
    for index, typed, stars in template.own:
        conversion = _conversion(typed, tuple(values[index - stars : index]))
        if conversion.letter == "s":
            start = field + 8 + 8 * index + values[index]
            if start < field + offset:
                raise Malformed("a printf's string lies outside its record")
            string = string_at(buf, start, end)
            values[index], content_end = conversion.text(string), max(content_end, start + len(string) + 1)
        else:
            values[index] = conversion.number(values[index])
        if (size := size + len(values[index])) > MAX_TEXT:
            raise Malformed(_TOO_LONG)
    return Rendered(format_, count, to_text(template.text % tuple(values)), content_end)


def _template(format_: bytes, count: int) -> Template:
    pieces: list[bytes] = []
    codes, own, typed_from = "", [], 0
    for match in PATTERN.finditer(format_):
        stars = (match[2] == b"*") + (match[3] == b"*")
        if match[5] == b"%":
            piece = b"%%"
        elif len(codes) + stars >= count:
            continue
        elif plain := _PLAIN.fullmatch(match[0]):
            piece, codes = plain[1] + match[5], codes + ("q" if match[5] in b"di" else "Q")
        else:
            own.append((len(codes) + stars, match[0], stars))
            piece, codes = b"%.0a" * stars + b"%s", codes + "Q" * (stars + 1)
        pieces += format_[typed_from : match.start()].replace(b"%", b"%%"), piece
        typed_from = match.end()
    return Template(b"".join(pieces) + format_[typed_from:].replace(b"%", b"%%"), struct.Struct("<" + codes), own)


_cached_template = lru_cache(maxsize=1024)(_template)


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


@lru_cache(maxsize=256)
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
