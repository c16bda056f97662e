"""Finds the spaces of an operator dump, any of which may be a linear workspace.

    u64 H | H bytes of protobuf | the inputs, outputs, buffers and spaces, with no padding

We need five numbers from the message, which is less work than a schema for it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from collector.wire.limits import MAX_OPERATOR_HEADER, Malformed
from collector.wire.tlv import U64
from collector.wire.view import View, Window

_OUTPUT, _INPUT, _BUFFER, _NAME, _SPACE = 3, 4, 5, 6, 8
#: For each kind of blob, the field that holds its size.
_SIZE_FIELDS = {_INPUT: 5, _OUTPUT: 6, _BUFFER: 3, _SPACE: 3}


class Spaces(NamedTuple):
    views: list[View]
    #: How many bytes of them the file lacks.
    missing: int


def spaces(view: View) -> Spaces | None:
    """None if `view` is not an operator dump."""
    size = U64.unpack(view.read(0, 8))[0] if view.size >= 8 else 0
    if not 0 < size <= min(MAX_OPERATOR_HEADER, view.size - 8):
        return None
    sizes: dict[int, list[int]] = {field: [] for field in _SIZE_FIELDS}
    named = False
    try:
        for field, value in _fields(view.read(8, size)):
            if isinstance(value, bytes) and field in sizes:
                blob_size = dict(_fields(value)).get(_SIZE_FIELDS[field], 0)
                sizes[field].append(blob_size if isinstance(blob_size, int) else 0)
            named |= field == _NAME
    except Malformed:
        return None
    if not named and not any(sizes.values()):
        return None
    first = at = 8 + size + sum(sizes[_INPUT] + sizes[_OUTPUT] + sizes[_BUFFER])
    views: list[View] = []
    for space in sizes[_SPACE]:
        if at < view.size:
            views.append(Window(view, at, min(space, view.size - at)))
        at += space
    return Spaces(views, min(max(0, at - max(first, view.size)), (1 << 63) - 1))


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        field, wire_type = tag >> 3, tag & 7
        if field == 0 or wire_type not in (0, 1, 2, 5):
            raise Malformed("not a protobuf field")
        value, at = _varint(message, at) if wire_type in (0, 2) else (8 if wire_type == 1 else 4, at)
        if wire_type == 0:
            yield field, value
        elif at + value > len(message):
            raise Malformed("a protobuf field is longer than its message")
        else:
            at += value
            if wire_type == 2:
                yield field, message[at - value : at]


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise Malformed("a protobuf number has no end")
