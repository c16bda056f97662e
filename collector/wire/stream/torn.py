"""Finds what no kernel wrote among doubtful records.

A doubtful record is a copy of a real one, or real itself, or else one that a poll caught half written. A reading may
have to allow that the kernel wrote those very bytes, but then it wrote nothing like them anywhere else.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from operator import eq

from collector.wire import tlv
from collector.wire.limits import BATCH_BYTES
from collector.wire.stream.track import is_mix, is_old_head
from collector.wire.view import View

#: How many places we try for each thing that we look for.
_MAX_PLACES = 512
_MAX_OLDS = 16
#: How many bytes we go through for the records of one call.
_MAX_SEARCHED = 64 << 20
#: How many bytes after a record must be old too, and how many of its values make a match more than chance.
_RUN_ON = 24
_TELLING = 8
_DATA_AT, _CYCLE_END = 72, 24
_MAX_REACH = 16 * BATCH_BYTES


def without_torn(view: View, start: int, records: bytes, ring_length: int) -> bytes:
    """`records`, which stand at `start`, less those that are half written."""
    reach = min(2 * ring_length, _MAX_REACH) if ring_length < _MAX_REACH else 0  # the lap before is too far
    base = min(start, 2 * reach)  # what a record overwrote may stand here as a piece of a re-send, with its head before
    around = view.read(start - base, base + len(records) + reach)
    known: set[bytes] = set()
    parts, kept_from, searched, shift = [], 0, 0, 0
    for at, end in pairwise(tlv.SCALAR.walk(records, 0)):
        record, place, is_torn = records[at:end], (around, base + at, end - at), False
        is_copy = shift > 0 and around.startswith(record, base + at - shift)
        if reach and not is_copy and (searched := searched + len(around)) <= _MAX_SEARCHED:
            if is_copy := (copy := around.rfind(record, 0, base + at)) >= 0:
                shift = base + at - copy
            elif record[0] in (tlv.TENSOR, tlv.TIMESTAMP):
                is_torn = _ends_in_old_bytes(*place, reach)
            else:
                is_torn = is_one_off(*place, known) and (_is_spliced(*place, reach) or _comes_again_whole(*place))
        if is_torn or is_old_head(record, is_copy=is_copy):
            parts.append(records[kept_from:at])
            kept_from = end
    return b"".join([*parts, records[kept_from:]])


def is_one_off(buf: bytes, at: int, size: int, known_sites: set[bytes]) -> bool:
    """Whether it is a printf whose call site `buf` has nowhere else. `known_sites` saves looking twice."""
    if buf[at] not in (tlv.PRINTF, tlv.ASSERT) or size < 32:
        return False
    format_at = min(16 + tlv.U64.unpack_from(buf, at + 16)[0], size)
    format_ = buf[at + format_at : at + size].partition(b"\0")[0] + b"\0"
    if (site := buf[at + 16 : at + 24] + format_) in known_sites or _is_used_elsewhere(buf, at, format_at, format_):
        known_sites.add(site)
        return False
    return True


def _is_used_elsewhere(buf: bytes, at: int, format_at: int, format_: bytes) -> bool:
    starts = (place - format_at for place in islice(_places(buf, format_, format_at), _MAX_PLACES))
    return any(it != at and buf[it] == buf[at] and buf[it + 16 : it + 24] == buf[at + 16 : at + 24] for it in starts)


def _comes_again_whole(buf: bytes, at: int, size: int) -> bool:
    """It is then a mix of a later record and of what it overwrote, which ended as it ends, before the same bytes."""
    end, torn = at + size, buf[at + 8 : at + size]
    olds = _some(buf[it + 8 - len(torn) : it + 8] for it in _places(buf[:at], buf[end - 8 : end + 24], size))
    wholes = _some(buf[it + 8 : it + size] for it in _places(buf, buf[at : at + 8], end) if it + size <= len(buf))
    alike = sorted(olds - {torn}, key=lambda old: (-sum(map(eq, old, torn)), old))
    # One that was nearly whole is most like the records of its own call site, and has only its end from the old one.
    ending_alike = sorted(alike, key=lambda old: -sum(takewhile(bool, map(eq, old[::-1], torn[::-1]))))
    likeliest = {*alike[:_MAX_OLDS], *ending_alike[:1]}
    return any(is_mix(torn, whole, [old]) for old in likeliest for whole in wholes - {torn})


def _is_spliced(buf: bytes, at: int, size: int, reach: int) -> bool:
    """Whether a printf's format begins as that of another of its size, and goes on with a record that it cut in two."""
    format_at = 16 + tlv.U64.unpack_from(buf, at + 16)[0]
    format_end = buf.find(0, at + format_at, at + size) - at if format_at < size else -1
    old_from = _old_from(buf, at, size, reach)
    if old_from >= format_end or tlv.SCALAR.plausible(buf, at + size):
        return False
    starts = (it for it in islice(_places(buf, buf[at : at + 8], 0), _MAX_PLACES) if it != at)
    offset, written = buf[at + 16 : at + 24], buf[at + format_at : at + old_from]
    return any(buf.startswith(offset, it + 16) and buf.startswith(written, it + format_at) for it in starts)


def _ends_in_old_bytes(buf: bytes, at: int, size: int, reach: int) -> bool:
    """Whether a tensor or timestamp ends in what it overwrote, which no record of its type and size has there."""
    record = _content(buf, at, size)
    if not _is_old(buf, at + len(record) - 1, at + size, reach):
        return False
    old = record[(old_from := _old_from(buf, at, size, reach)) :]
    if record[0] == tlv.TIMESTAMP and _has_time_of_another(buf, at, record, old_from):
        return True
    is_telling = len(set(old)) >= _TELLING or tlv.SCALAR.find(buf, at + old_from, at + len(record) - 8)
    # If it ends where the old record did, it may be a dump of that one's last part.
    if is_telling and not tlv.SCALAR.plausible(buf, at + size) and not _ending_alike(buf, at, size, old_from):
        return True
    # It takes less if just one other tensor begins with its values. What it overwrote may then be of its size too.
    start = record[: old_from if is_telling and old_from > _DATA_AT else max(old_from, _DATA_AT + _TELLING)]
    wholes = _some(buf[it : it + len(record)] for it in _places(buf, start, 0) if it != at)
    if len(wholes) != 1 or record in wholes or buf.find(start, at + size) < 0:
        return False
    alike = _ending_alike(buf, at, size, sum(takewhile(bool, map(eq, record, wholes.pop()))))
    return len(set(alike.values())) < 2 and all(at - it >= reach // 2 for it in alike)


def _ending_alike(buf: bytes, at: int, size: int, cut: int) -> dict[int, bytes]:
    """By their places, the other records of its type and size that have its bytes from `cut` on."""
    record = _content(buf, at, size)
    starts = (it for it in _places(buf, record[:8], 0) if it != at)
    others = {it: _content(buf, it, size) for it in starts if buf.startswith(record[cut:], it + cut)}
    return {it: other for it, other in others.items() if len(other) >= len(record)}


def _has_time_of_another(buf: bytes, at: int, stamp: bytes, old_from: int) -> bool:
    """Whether its time is that of the stamp which it overwrote, or of a later one that ends otherwise."""
    later = buf.find(stamp[:_CYCLE_END], at + len(stamp))
    return old_from <= _CYCLE_END - 8 or (later >= 0 and not buf.startswith(stamp, later))


def _old_from(buf: bytes, at: int, size: int, reach: int) -> int:
    """From where in a record its bytes are old."""
    return bisect_left(range(size), True, lo=8, key=lambda cut: _is_old(buf, at + cut, at + size, reach))


def _is_old(buf: bytes, start: int, end: int, reach: int) -> bool:
    """Whether these bytes, and a few more, also stand up to `reach` earlier."""
    end += _RUN_ON
    return end <= len(buf) and buf.find(buf[start:end], max(0, start - reach), start) >= 0


def _content(buf: bytes, at: int, size: int) -> bytes:
    """A record without a tensor's padding."""
    record = buf[at : at + size]
    data_size = int.from_bytes(record[_DATA_AT - 4 : _DATA_AT], "little") if record[0] == tlv.TENSOR else 0
    return record[: _DATA_AT + data_size] if data_size else record


def _some(found: Iterator[bytes]) -> set[bytes]:
    return set(islice(found, _MAX_PLACES))


def _places(buf: bytes, part: bytes, start: int) -> Iterator[int]:
    at = start - 1
    while (at := buf.find(part, at + 1)) >= 0:
        yield at
