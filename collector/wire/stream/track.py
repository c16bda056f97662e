"""Follows scalar records through a view a piece at a time, so that a ring of 64 MiB costs little memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from collector.wire import tlv
from collector.wire.bodies import SCALAR
from collector.wire.chain import Stop, Walker
from collector.wire.limits import BATCH_BYTES
from collector.wire.parser import is_readable
from collector.wire.view import View

Offsets = NDArray[np.int64]
_SCANNED = 4096


class Track(NamedTuple):
    """A `Chain` of any length."""

    bounds: Offsets
    stop: Stop
    reach: int

    @property
    def last(self) -> int:
        return int(self.bounds[-1])

    def between(self, start: int, end: int) -> Offsets:
        return self.bounds[self.bounds.searchsorted(start) : self.bounds.searchsorted(end)]

    def before(self, offset: int) -> int:
        """The last boundary before `offset`, or else the first."""
        return int(self.bounds[max(0, int(self.bounds.searchsorted(offset)) - 1)])

    def broken_at(self, bound: int) -> "Track":
        return Track(self.bounds[self.bounds <= bound], Stop.BROKEN, bound)


def follow(view: View, at: int, ring_length: int, impatient: bool) -> Track:
    """The records from `at`, as far as a lap that starts at 0 can go."""
    parts, limit = [], 2 * ring_length + tlv.CHECKED_BYTES
    while True:
        buf = view.read(at, min(BATCH_BYTES, limit - at))
        is_last = at + len(buf) >= view.size
        chain = Walker(tlv.SCALAR, buf, ring_length, impatient and is_last).follow(0)
        parts.append(np.array(chain.bounds, np.int64) + at)
        reach = at + chain.reach
        if chain.stop is not Stop.END or is_last or reach > view.size:
            return Track(np.concatenate(parts), chain.stop, reach)
        if max(reach, at + len(buf)) >= limit:
            return Track(np.concatenate(parts), Stop.BROKEN, reach)
        at = at + chain.last if chain.last else reach
        parts[-1] = parts[-1][parts[-1] < at]


def boundaries(view: View, ring_length: int) -> Offsets:
    """Those of a ring's image. Where bytes are no record, it goes on from the next head."""
    parts, at = [], 0
    while True:
        track = follow(view, at, ring_length, impatient=False)
        parts.append(track.bounds)
        if track.last + 8 >= view.size or (track.stop is Stop.SKIP and track.reach == ring_length):
            return np.concatenate(parts)
        if (at := _next_head(view, track.last + 8)) >= view.size:
            return np.concatenate(parts)


def _next_head(view: View, start: int) -> int:
    """The first word from `start` at which a record could begin, or else the end of the last whole word."""
    end = view.size - (view.size - start) % 8
    for first in range(start, end, _SCANNED):
        codes = np.frombuffer(view.read(first, min(_SCANNED, end - first)), "<u4")[::2]
        for at in (first + 8 * ((codes > 0) & (codes <= max(tlv.SCALAR.types))).nonzero()[0]).tolist():
            if tlv.SCALAR.plausible(view.read(at, tlv.CHECKED_BYTES), 0):
                return int(at)
    return end


def contains(ordered: Offsets, offsets: Offsets) -> NDArray[np.bool_]:
    return np.equal(ordered.take(ordered.searchsorted(offsets), mode="clip"), offsets)


def decodes(view: View, at: int) -> bool:
    return is_readable(SCALAR, view.read(at, size_at(view, at)))


def is_old_head(record: bytes, *, is_copy: bool) -> bool:
    """A re-send can begin in padding that holds an old head. The real one then stands for its first fields.

    Those of a timestamp can truly look like a head, but then its time makes it no copy of earlier bytes.
    """
    can_tell = len(record) >= 32 and (record[0] != tlv.TIMESTAMP or is_copy)
    return can_tell and tlv.HEAD.unpack_from(record, 8)[1] > 0 and tlv.SCALAR.plausible(record, 8)


def size_at(view: View, at: int) -> int:
    """The size that the head at `at` gives its record, or 0 if it is no head."""
    head = view.read(at, 8)
    code, length = tlv.HEAD.unpack(head) if len(head) == 8 else (0, 0)
    return 8 + length if code in tlv.SCALAR.types else 0


def equal(view: View, this: int, that: int, size: int) -> bool:
    pieces = ((at, min(BATCH_BYTES, size - at)) for at in range(0, size, BATCH_BYTES))
    return all(view.read(this + at, count) == view.read(that + at, count) for at, count in pieces)


def is_mix(torn: bytes, whole: bytes, olds: list[bytes]) -> bool:
    """Whether each byte of `torn` is that of `whole`, a zero, or what lay there before."""
    ours = np.frombuffer(torn, np.uint8)
    unknown = ours != 0
    for other in (whole, *olds):
        unknown &= ours != np.frombuffer(other, np.uint8)
    return 1 not in unknown.tobytes()


def padding_at(view: View, at: int) -> tuple[int, bytes] | None:
    """The offset of the 8 bytes after a scalar printf's format, which the device does not write, and those bytes.

    Only a block head shows that a printf is scalar. The padding of a vector function's comes from UB.
    """
    record = view.read(at, min(size_at(view, at), 4096))
    if len(record) >= 24 and record[0] in (tlv.PRINTF, tlv.ASSERT):
        format_at = min(16 + tlv.U64.unpack_from(record, 16)[0], len(record))
        end = record.find(0, format_at) + 1
        if record.startswith((b"[AIC Block ", b"[AIV Block "), format_at) and 0 < end <= len(record) - 8:
            return at + end, record[end : end + 8]
    return None
