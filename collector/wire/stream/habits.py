"""The one thing that we assume of a kernel.

By its bytes alone, any re-sent record may be one that the kernel wrote again, at the very place in the ring where it
stood a lap before. We rule that out for a call site that has been seen to say something new every time.
"""

import struct
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np

from collector.wire import tlv
from collector.wire.limits import BATCH_BYTES
from collector.wire.stream.track import Offsets, boundaries, contains, size_at
from collector.wire.view import View, Window

#: A site must have spoken this often, unless it is the clock.
_LEAST_RECORDS = 8
#: How many records we ask about at each end of a stretch, and how many of each lap we learn from.
_ASKED = 24
_MAX_STUDIED = 1 << 14
_VERSION = b"CANN Version: "
_START = struct.Struct("<IIIIQ")


@dataclass
class _Habit:
    values: set[int] = field(default_factory=set)
    #: Whether it has spoken outside the lap before, where a launch of one lap would have repeated itself.
    is_witnessed: bool = False


def never_repeated(
    lap: View, length: int, before: View, older: list[View], standing: Offsets, asked: Offsets
) -> list[int]:
    """Those of `asked` whose site never repeats itself. At `standing`, `lap` has the same records as `before`."""
    sample = asked if asked.size <= 2 * _ASKED else np.append(asked[:_ASKED], asked[-_ASKED:])
    sites = {at: _said(lap.read(at, size_at(lap, at)))[0] for at in sample.tolist()}
    habits = {site: _Habit() for site in sites.values() if site is not None}
    ours = Window(lap, 0, min(lap.size, length))
    # A process prints its version once, so a stretch that begins with it is no second launch.
    has_version = standing[0] == 0 and _VERSION in lap.read(0, tlv.CHECKED_BYTES)
    for view in (*older[:1], before, ours):
        for is_standing, record in islice(_records(view, length, standing), _MAX_STUDIED) if habits else ():
            if is_standing and view is ours:
                continue
            site, value = _said(record)
            if (habit := habits.get(site)) is None:
                continue
            # What a site says first, a second launch says again.
            if value in habit.values or (is_standing and view is before and not (habit.values or has_version)):
                del habits[site]
                if not habits:
                    return []
            else:
                habit.values.add(value)
            habit.is_witnessed |= view is not before
    witnessed = ((site, len(habit.values)) for site, habit in habits.items() if habit.is_witnessed)
    fresh = {site for site, count in witnessed if count >= _LEAST_RECORDS or site == tlv.TIMESTAMP}
    return [at for at, site in sites.items() if site in fresh]


def _records(view: View, length: int, marked: Offsets) -> Iterator[tuple[bool, bytes]]:
    bounds, per_read = boundaries(view, length), BATCH_BYTES // 64
    is_marked = contains(marked, bounds)
    for first in range(0, bounds.size - 1, per_read):
        some = bounds[first : first + per_read + 1].tolist()
        buf, base = b"", 0
        for mark, (start, end) in zip(is_marked[first : first + per_read].tolist(), pairwise(some), strict=False):
            if end > base + len(buf):
                buf, base = view.read(start, max(BATCH_BYTES, end - start)), start
            yield mark, buf[start - base : end - base]


def _said(record: bytes) -> tuple[Hashable, int]:
    """What wrote the record, and a hash of its values without the padding. Each block counts as a site of its own."""
    if len(record) < 48:
        return None, 0
    code, _, first, _, offset = _START.unpack_from(record)
    if code in (tlv.PRINTF, tlv.ASSERT) and offset < len(record):
        return (first, record[16 + offset : record.find(0, 16 + offset)]), hash(record[24 : 16 + offset])
    if code == tlv.TENSOR and len(record) >= 72:
        size = tlv.U32.unpack_from(record, 68)[0] or len(record)
        return (record[26:28], offset & 0xFFFF_FFFF), hash(record[72 : 72 + size])
    return (code, hash(record[16:24])) if code == tlv.TIMESTAMP else (None, 0)
