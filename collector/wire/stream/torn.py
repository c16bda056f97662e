"""Finds what no kernel wrote among doubtful records.

A doubtful record is a copy of a real one, or real itself, or else a printf that a poll caught half written. A reading
may have to allow that the kernel wrote those very bytes, but then it did so at a call site that it used nowhere else.
"""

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
_MAX_SITES = 128
_MAX_REACH = 16 * BATCH_BYTES


def without_torn(view: View, start: int, records: bytes, ring_length: int) -> bytes:
    """`records`, which stand at `start`, less those that are half written."""
    reach = min(2 * ring_length, _MAX_REACH)
    base = min(start, reach)
    around = view.read(start - base, base + len(records) + reach)
    known: set[bytes] = set()
    parts, kept_from, suspects = [], 0, 0
    for at, end in pairwise(tlv.SCALAR.walk(records, 0)):
        place = around, base + at, end - at
        is_suspect = len(known) + suspects < _MAX_SITES and is_one_off(*place, known)
        suspects += is_suspect
        if is_old_head(records[at:end]) or (is_suspect and _comes_again_whole(*place)):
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


def _some(found: Iterator[bytes]) -> set[bytes]:
    return set(islice(found, _MAX_PLACES))


def _places(buf: bytes, part: bytes, start: int) -> Iterator[int]:
    at = start - 1
    while (at := buf.find(part, at + 1)) >= 0:
        yield at
