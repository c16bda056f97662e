"""Tells from padding where in the ring a record was written.

The device never clears padding, so a record's padding is whatever the lap before left at that ring position. A record
that was taken for new, but whose padding comes from elsewhere, was re-sent.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from collector.wire import tlv
from collector.wire.bodies import SCALAR
from collector.wire.limits import Malformed

#: How many records we check on each side of the re-send, and how many ends of it at most.
_RECORDS = 8
_MAX_ENDS = 32


def fitting_ends(buf: bytes, before: list[bytes], w: int, ends: list[int], bounds: list[int]) -> list[int]:
    """Those of `ends` after which the records can have been written from ring position `w` on.

    `bounds` are the records from the first end on. We go by padding only where the lap shows that it is inherited.
    """
    if len(ends) > _MAX_ENDS:
        return ends
    surely_new = list(_paddings(buf, tlv.SCALAR.walk(buf[:w], 0)[-_RECORDS - 1 : -1]))
    if not _is_inherited(surely_new, before, 0):
        return ends
    after = {r: list(islice(_paddings(buf, bounds[bisect_left(bounds, r) : -1]), _RECORDS)) for r in ends}
    fitting = [r for r in ends if _is_inherited(after[r], before, r - w)]
    shown = any(any(padding) for r in fitting for _, padding in (*surely_new, *after[r]))  # zeros may have been written
    return fitting if shown else ends


def _paddings(buf: bytes, starts: list[int]) -> Iterator[tuple[int, bytes]]:
    for at in starts[: 8 * _RECORDS]:
        code, length = tlv.HEAD.unpack_from(buf, at)
        end = at + 8 + length
        if code not in (tlv.PRINTF, tlv.ASSERT, tlv.TENSOR) or length < SCALAR.readers[code][0] or end > len(buf):
            continue
        try:
            _, used = SCALAR.readers[code][1](buf, at, end)
        except Malformed:
            return
        if used < end:
            yield used, buf[used:end]


def _is_inherited(paddings: list[tuple[int, bytes]], before: list[bytes], shift: int) -> bool:
    """`shift` is how far they stand in the file beyond their ring position. What lies past the ring is the next lap."""
    return all(
        at - shift + len(padding) > len(before[0]) or any(version.startswith(padding, at - shift) for version in before)
        for at, padding in paddings
    )
