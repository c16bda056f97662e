"""Judges what was decoded from a stream file, against the truth and against a plain search for its readings."""

import struct
from collections import Counter, defaultdict
from itertools import islice

from collector.sim import tlv
from tests.support.decoding import agrees, from_kernel, reasons

_TYPES = (tlv.PRINTF, tlv.TENSOR, tlv.SHAPE, tlv.ASSERT, tlv.TIMESTAMP)
#: The search then gives up, and a gap counts as having left a trace.
_MAX_DEAD_ENDS = 5000


def count_readings(data, most=2):
    """How many readings a scalar file of whole appends has, by its framing and the lengths of its laps alone."""
    [length] = struct.unpack_from("<I", data, 12)
    dead_ends = set()

    def walk(at, end):
        """The boundaries from `at`, and where a SKIP after them ends."""
        bounds = [at]
        while at + 8 <= len(data):
            code, size = struct.unpack_from("<II", data, at)
            at += 8 + size
            if code not in _TYPES or size % 8 or not size or at > min(end, len(data)):
                return bounds, at if code == tlv.SKIP else None
            bounds.append(at)
        return bounds, None

    def cuts(start, ours, old, old_bounds):
        for w in ours:
            for r in (r for r in old_bounds if w < r <= len(data) - start):
                new = data[start + r :][: 8 + int.from_bytes(data[start + r + 4 :][:4], "little")]
                torn, clean = max(w, 8), max(8, w + len(new) if w + len(new) < r else w)
                if data[start + clean : start + r] != old[clean:r]:
                    if data[start + w + 512 : start + r] != old[w + 512 : r]:
                        break
                    continue
                mix = zip(data[start + torn : start + clean], old[torn:clean], new[torn - w :], strict=False)
                if all(byte in (before, after, 0) for byte, before, after in mix):
                    yield w, r

    def read(start, old, old_bounds, resends):
        if start == len(data):
            yield
            return
        if (state := (start, old, resends)) in dead_ends or len(dead_ends) > _MAX_DEAD_ENDS:
            return
        dead_ends.add(state)
        ours = [at - start for at in walk(start, start + length)[0]]
        for w, r in cuts(start, ours, old, old_bounds) if old and resends else [(0, 0)]:
            end = start + length + r - w
            bounds, skip_end = walk(start + r, end)
            if bounds[-1] == len(data) < end:
                dead_ends.discard(state)
                yield
            elif end <= len(data) and (skip_end == end or end - bounds[-1] in (0, 8)):
                ring = data[start : start + w] + data[start + r : end]
                for _ in read(end, ring, [at - start - r + w for at in bounds], resends):
                    dead_ends.discard(state)
                    yield

    kinds = [True, False] if len(data) > 56 + length else [False]
    return sum(1 for _ in islice((it for resends in kinds for it in read(56, b"", [], resends)), most))


def judge(records, written, delivered, *, has_gap=False):
    """Returns "exact", "announced", "torn", or what is wrong."""
    expected, shown = tlv.expected_records(delivered), from_kernel(records)
    sure = [record for record in shown if not record.get("doubtful")]
    first_doubt = next((index for index, record in enumerate(records) if record.get("doubtful")), None)
    if first_doubt is not None and "may_repeat" not in reasons(records[:first_doubt], "notice"):
        return "doubt with no notice"
    if len(sure) == len(records) == len(expected) and len(delivered) == len(written) and all(map(_is, expected, shown)):
        return "exact"
    if invented := _tally(shown).keys() - _tally(tlv.expected_records(written)).keys():
        is_told = len(delivered) < len(written) and reasons(records) and invented.isdisjoint(_tally(sure))
        return "torn" if is_told and _tally(expected) <= _tally(shown) else "a record invented"
    if len(delivered) < len(written) or (has_gap and reasons(records)):
        if not reasons(records) and not any("dropped" in it["text"] for it in records if it["kind"] == "notice"):
            return "a silent gap"
        return "announced" if _tally(expected) <= _tally(shown) else "a record dropped"
    if reasons(records):
        return "a false loss"
    if not _is_expected_with_some_doubtful(shown, expected):
        return "a record dropped" if not _tally(expected) <= _tally(shown) else "a silent repeat"
    return "announced"


def _is_expected_with_some_doubtful(shown, expected):
    """Whether leaving out some doubtful records gives just `expected`."""
    places = defaultdict(Counter)  # as bits, like `reached`
    for at, record in enumerate(expected):
        places[identity(record)][repr(record)] |= 1 << at
    reached = 1
    for record in shown:
        alike = places[identity(record)].values()
        fitting = sum(bits for bits in alike if _is(expected[bits.bit_length() - 1], record))
        matched = (reached & fitting) << 1
        reached = matched | reached if record.get("doubtful") else matched
    return bool(reached >> len(expected))


def _is(expected, record):
    return agrees(expected, record) and (record.get("doubtful") or expected.get("shape") == record.get("shape"))


def identity(record):
    """What a record says. Its shape is left out, since that can be another record's doing."""
    return *map(record.get, ("text", "data", "desc", "cycle", "block_idx")), *record.get("thread", ())


def _tally(records):
    return Counter(map(identity, records))


def judge_simt(records, written, delivered, *, has_gap=False):
    """Records behind an unfinished one may come early, so the order does not count."""
    expected, shown = _tally(tlv.expected_records(delivered)), from_kernel(records)
    sure = [record for record in shown if not record.get("doubtful")]
    if not expected <= _tally(shown):
        return "a record dropped"
    if has_gap and reasons(records):
        return "announced"
    if reasons(records):
        return "a false loss"
    if not _tally(sure) <= _tally(tlv.expected_records(written)):
        return "a silent repeat"
    if not _tally(tlv.expected_records(written)) <= _tally(shown):
        return "no trace"
    return "exact" if len(sure) == len(shown) else "announced"
