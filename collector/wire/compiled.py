"""Common printf formats, compiled once to a `struct.Struct` and a `%` template.

This is only a short cut. Wherever Python's `%` might differ from C's, or a record looks at all unusual, a renderer
returns None and `printf.render` decides.
"""

import struct
from collections.abc import Callable

from collector.wire.conversions import PATTERN
from collector.wire.printf import ASSERT_FORMAT, BITS

#: (buf, where the slots start, where the format's NUL is, where the record ends)
Renderer = Callable[[bytes, int, int, int], bytes | None]

#: With more unused bytes than this, a record may have swallowed the next one.
_MAX_PADDING = 24
_MAX_RECORD = 4096
_MAX_SLOTS = 32
_SIGNED = {8: "b7x", 16: "h6x", 64: "q"}


def compile_format(format_: bytes, slots: int) -> Renderer | None:
    if slots > _MAX_SLOTS or len(format_) > _MAX_RECORD or ASSERT_FORMAT.match(format_):
        return None
    template, codes, typed_from = b"", [], 0
    for match in PATTERN.finditer(format_):
        flags, width, precision, length, letter = match.groups()
        template += format_[typed_from : match.start()].replace(b"%", b"%%")
        typed_from = match.end()
        if letter == b"%":
            template += b"%%"
            continue
        code = _struct_code(flags, precision, BITS.get(length, 64), letter)
        if code is None or any(amount == b"*" or len(amount or b"") > 2 for amount in (width, precision)):
            return None
        codes.append(code)
        template += b"%" + flags + (width or b"") + (b"" if precision is None else b"." + precision) + letter
    if len(codes) > slots:
        return None
    return _renderer(template + format_[typed_from:].replace(b"%", b"%%"), codes)


def _struct_code(flags: bytes, precision: bytes | None, bits: int, letter: bytes) -> str | None:
    if letter in b"feEgG":
        return "f4x"
    if letter == b"s":
        return "s"
    if letter not in b"diuoxX" or precision is not None or b"#" in flags:
        return None
    if letter in b"di":
        return _SIGNED[bits]
    return None if flags.strip(b"-0") else _SIGNED[bits].upper().replace("X", "x")


def _renderer(template: bytes, codes: list[str]) -> Renderer:
    unpack = struct.Struct("<" + "".join("Q" if code == "s" else code for code in codes)).unpack_from
    strings = [(index, 8 * index) for index, code in enumerate(codes) if code == "s"]
    floats = [index for index, code in enumerate(codes) if code == "f4x"]
    high_halves = struct.Struct("<" + "".join("4xI" if code == "f4x" else "8x" for code in codes)).unpack_from
    no_doubles = (0,) * len(floats)

    def integers_only(buf: bytes, at: int, used: int, end: int) -> bytes | None:
        return template % unpack(buf, at) if end - used <= _MAX_PADDING else None

    def any_arguments(buf: bytes, at: int, used: int, end: int) -> bytes | None:
        values = unpack(buf, at)
        if floats:
            for index in floats:
                if values[index] * 0 != 0:  # NaN or infinite
                    return None
            if high_halves(buf, at) != no_doubles:
                return None
        if strings:
            if end - at > _MAX_RECORD:
                return None
            texts = list(values)
            for index, slot in strings:
                start = at + slot + values[index]
                if not used < start < end or (used := buf.find(0, start, end)) < 0:
                    return None
                texts[index] = buf[start:used]
            values = tuple(texts)
        return template % values if end - used <= _MAX_PADDING else None

    return any_arguments if floats or strings else integers_only
