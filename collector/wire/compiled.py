"""Common printf formats, compiled once to a `struct.Struct` and a `%` template.

This is only a short cut. Wherever Python's `%` might differ from C's, or a record looks at all unusual, a renderer
returns None and `printf.render` decides.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

from collector.wire.conversions import PATTERN
from collector.wire.printf import ASSERT_FORMAT, BITS
from collector.wire.tlv import MAX_PADDING

#: (buf, where the slots start, where the format's NUL is, where the record ends)
Renderer = Callable[[bytes, int, int, int], bytes | None]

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
        return "f"
    if letter == b"s":
        return "s"
    if letter not in b"diuoxX" or precision is not None or b"#" in flags:
        return None
    if letter in b"di":
        return _SIGNED[bits]
    return None if flags.strip(b"-0") else _SIGNED[bits].upper().replace("X", "x")


def _renderer(template: bytes, codes: list[str]) -> Renderer:
    """Straight-line code for these slots, since a loop over them would cost as much as the formatting.

    The source is made from `codes` alone. Nothing that the device wrote is ever part of it.
    """
    names, layout, lines = [], "<", []
    for index, code in enumerate(codes):
        names += [f"v{index}", f"high{index}"] if code == "f" else [f"v{index}"]
        layout += {"f": "fI", "s": "Q"}.get(code, code)
        if code == "f":  # a double, or NaN or infinite
            lines.append(f"if high{index} or v{index} * 0.0: return None")
        elif code == "s":
            lines.append(f"start = at + {8 * index} + v{index}")
            lines.append("if not used < start < end or (used := buf.find(0, start, end)) < 0: return None")
            lines.append(f"v{index} = buf[start:used]")
    arguments = "".join(f"v{index}, " for index in range(len(codes)))
    if lines:
        lines.insert(0, f"[{', '.join(names)}] = unpack(buf, at)")
    if "s" in codes:
        lines.insert(0, f"if end - at > {_MAX_RECORD}: return None")
    values = f"({arguments})" if lines else "unpack(buf, at)"
    lines.append(f"return template % {values} if end - used <= {MAX_PADDING} else None")
    scope: dict[str, Any] = {"template": template, "unpack": struct.Struct(layout).unpack_from}
    exec(_code("\n    ".join(["def render(buf, at, used, end):", *lines])), scope)
    render: Renderer = scope["render"]
    return render


@lru_cache(maxsize=1024)
def _code(source: str) -> CodeType:
    return compile(source, "<printf renderer>", "exec")
