"""The slots of a SIMT or AICPU ring. A slot's type is 0 once it is reserved, then WAIT, then final."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from collector.wire import tlv

_ZEROS = re.compile(rb"\0*")


class SlotItem(NamedTuple):
    """A record, finished or not, or a run of zeros. It can end past the bytes that we have."""

    start: int
    end: int
    finished: bool


def slots_from(framing: tlv.Framing, buf: bytes, at: int, ring_length: int) -> Iterator[SlotItem]:
    """Stops at the end of `buf`, or at bytes that are no slot."""
    while at + 8 <= len(buf):
        code, length = tlv.HEAD.unpack_from(buf, at)
        if code == 0 and length == 0:
            zeros = _ZEROS.match(buf, at)
            assert zeros
            end = zeros.end() - (zeros.end() - at) % 8
        elif (code == tlv.WAIT or code in framing.types) and length % 8 == 0 and 16 <= length < ring_length:
            end = at + 8 + length
        else:
            return
        yield SlotItem(at, end, code in framing.types)
        at = end
