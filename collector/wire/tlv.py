"""Framing: telling a record's head from other bytes.

    0: u32 type    4: u32 length    8: `length` bytes, a multiple of 8

Padding is never cleared, so it can hold anything, an old head included.
"""

import re
import struct
from array import array
from collections.abc import Callable
from typing import TypeAlias

from collector.common.patterns import lazy
from collector.wire import loop
from collector.wire.limits import MAX_BLOCK, MAX_DIMS

PRINTF, TENSOR, SHAPE, ASSERT, META, TIMESTAMP, LINEAR_SIMT_PRINTF, WRITE_INFO, READ_INFO, SKIP, AICPU_TEXT = range(
    1, 12
)
FRAGMENTS = (11, 12, 13)
SIMT_PRINTF, SIMT_ASSERT, WAIT = 0xF0F00F0F, 0xF0E00F0E, 0xF0A55A0F

HEAD = struct.Struct("<II")
U32, U64 = struct.Struct("<I"), struct.Struct("<Q")
#: No check below looks further into a record than this.
CHECKED_BYTES = 96
#: The head and first fields of the smallest record. Padding is no longer; more unused bytes may hide a record.
MAX_PADDING = 24

#: Offsets in rising order, without an object for each.
Bounds: TypeAlias = "array[int]"
Check = Callable[[bytes, int, int], bool]


class Framing:
    """The record types of one kind of container, each with a check of its fields against its length."""

    def __init__(self, checks: dict[int, Check]) -> None:
        self._checks = checks
        self.types = frozenset(checks) - {SKIP}
        self._packed_types = b"".join(map(U32.pack, sorted(self.types)))
        types = b"|".join(re.escape(U32.pack(code)) for code in checks)
        low_byte = b"".join(re.escape(bytes([value])) for value in range(0, 256, 8))
        self._pattern = lazy(b"(?:%s)[%s]..[\x00-\x08]" % (types, low_byte), re.DOTALL)

    def plausible(self, buf: bytes, at: int) -> bool:
        """Whether a record could start at `at`, going by as much of it as `buf` holds."""
        if at + 8 > len(buf):
            return True
        code, length = HEAD.unpack_from(buf, at)
        check = self._checks.get(code)
        try:
            return check is not None and length % 8 == 0 and length <= MAX_BLOCK and check(buf, at, length)
        except struct.error:  # a field has yet to arrive, unless the record is too short to have it
            return bool(at + 8 + length > len(buf))

    def find(self, buf: bytes, start: int, end: int) -> int | None:
        """The first plausible head that starts in `[start, end)`. It takes time linear in the distance."""
        while match := self._pattern.search(buf, start, end + 7):
            if self.plausible(buf, match.start()) and not self._is_old_head(buf, match.start()):
                return match.start()
            start = match.start() + 1
        return None

    def _is_old_head(self, buf: bytes, at: int) -> bool:
        """Whether this head leads nowhere and is the padding just before a real one."""
        if not self._pattern.match(buf, at + 8) or not self.plausible(buf, at + 8):
            return False
        return not self.plausible(buf, at + 8 + HEAD.unpack_from(buf, at)[1])

    def walk(self, buf: bytes, at: int) -> Bounds:
        """The boundaries of the whole records that follow one another from `at`, going by their heads alone."""
        if loop.compiled:
            return array("q", loop.compiled.walk(buf, at, self._packed_types))
        bounds = array("q", [at])
        while at + 8 <= len(buf):
            code, length = HEAD.unpack_from(buf, at)
            if code not in self.types or length % 8 or not length or (at := at + 8 + length) > len(buf):
                break
            bounds.append(at)
        return bounds


def _text(field: int) -> Check:
    def check(buf: bytes, at: int, length: int) -> bool:
        offset: int = U64.unpack_from(buf, at + field)[0]
        return offset % 8 == 0 and 8 <= offset < length + 8 - field

    return check


def _tensor(buf: bytes, at: int, length: int) -> bool:
    dims, size = U32.unpack_from(buf, at + 28)[0], U32.unpack_from(buf, at + 68)[0]
    return length >= 64 and dims <= MAX_DIMS and (size == 0 or 0 <= length - 64 - size < 32)


def _linear_tensor(buf: bytes, at: int, length: int) -> bool:
    return length >= 24 and U32.unpack_from(buf, at + 20)[0] == 0 and U32.unpack_from(buf, at + 24)[0] < 16


def _shape(buf: bytes, at: int, length: int) -> bool:
    return length == 40 and U32.unpack_from(buf, at + 8)[0] <= MAX_DIMS


def _fragment(buf: bytes, at: int, length: int) -> bool:
    data_at = 96 if (length + 8) % 32 == 0 else 40
    total, offset, size = struct.unpack_from("<QQI", buf, at + data_at - 24)
    return bool(offset + size <= total and size > 0 and 0 <= length + 8 - data_at - size < 32)


def _skip(buf: bytes, at: int, length: int) -> bool:
    """A SKIP has no fields, so it is judged by where it lands."""
    end = at + 8 + length
    if length < 8 or end + 8 > len(buf):
        return length >= 8 and end <= len(buf)
    return U32.unpack_from(buf, end)[0] == SKIP or SCALAR.plausible(buf, end)


def _sized(*lengths: int) -> Check:
    return lambda buf, at, length: length in lengths


SCALAR = Framing(
    {PRINTF: _text(16), ASSERT: _text(16), TENSOR: _tensor, SHAPE: _shape, TIMESTAMP: _sized(40), SKIP: _skip}
    | dict.fromkeys(FRAGMENTS, _fragment)
)
SIMT = Framing({SIMT_PRINTF: _text(48), SIMT_ASSERT: _text(48)})
AICPU = Framing({AICPU_TEXT: _text(16)})
LINEAR = Framing(
    {TENSOR: _linear_tensor, SHAPE: _shape, TIMESTAMP: _sized(24, 32, 40), META: _sized(8)}
    | dict.fromkeys((PRINTF, ASSERT, LINEAR_SIMT_PRINTF), _text(8))
)
