"""Reads a protobuf message by its field numbers. The library would tie the job's environment to one version of it."""

from collections import defaultdict

from collector.wire.limits import Malformed

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5


class Fields:
    """A field that is absent, or of another type than asked for, has its type's empty value."""

    def __init__(self, message: bytes) -> None:
        self._values: defaultdict[int, list[int | bytes]] = defaultdict(list)
        at = 0
        while at < len(message):
            tag, at = _varint(message, at)
            number, wire_type = tag >> 3, tag & 7
            if number == 0 or wire_type not in (_VARINT, _FIXED_64, _BYTES, _FIXED_32):
                raise Malformed("not a protobuf field")
            if wire_type in (_FIXED_64, _FIXED_32):
                at += 8 if wire_type == _FIXED_64 else 4
                continue
            value, at = _varint(message, at)
            self._values[number].append(value if wire_type == _VARINT else message[at : (at := at + value)])
        if at > len(message):
            raise Malformed("a protobuf field is longer than its message")

    def number(self, field: int) -> int:
        return next((value for value in reversed(self._values[field]) if isinstance(value, int)), 0)

    def numbers(self, field: int) -> list[int]:
        """Packed or not."""
        numbers = []
        for value in self._values[field]:
            at = 0
            while isinstance(value, bytes) and at < len(value):
                number, at = _varint(value, at)
                numbers.append(number)
            numbers += [value] if isinstance(value, int) else []
        return numbers

    def text(self, field: int) -> str:
        return b"".join(self._strings(field)).decode(errors="backslashreplace")

    def messages(self, field: int) -> list["Fields"]:
        return list(map(Fields, self._strings(field)))

    def _strings(self, field: int) -> list[bytes]:
        return [value for value in self._values[field] if isinstance(value, bytes)]


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (1 << 64) - 1, at + index + 1
    raise Malformed("a protobuf number has no end")
