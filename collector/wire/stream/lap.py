"""Every reading of one lap of a scalar stream file.

The poll that crosses the ring's end may append the whole ring, so from the second lap on a lap can lie in the file as

    | new: [0, w) | re-sent: [w, r) of the lap before | new: [w, L) |
    0             w                                   r             L + r - w

Offsets here count from the lap's start, so re-sent bytes stand at their own ring positions. A *reading* is a choice
of w and r, or of no re-send, that the device and the runtime could have produced:

- Records run from 0 to w, and from r to the lap's end or to the end of the file.
- r is a boundary of the lap before, and not before that lap's own w.
- `[w, r)` equals the lap before, but that it may begin with a torn copy of the record at r.
- A printf's padding holds what the lap before left at the place where the reading puts it.
"""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from collector.wire import tlv
from collector.wire.chain import Stop
from collector.wire.limits import BATCH_BYTES
from collector.wire.stream.habits import never_repeated
from collector.wire.stream.plan import Gaps, Span, agree
from collector.wire.stream.track import (
    Offsets,
    Track,
    boundaries,
    contains,
    decodes,
    equal,
    follow,
    is_mix,
    is_old_head,
    padding_at,
    size_at,
)
from collector.wire.view import View

#: Output that repeats has very many readings. Beyond these numbers we doubt all that any of them could drop.
_MAX_READINGS = 48
_MAX_PAIRS = 1 << 19
_FEW = 2
#: How many records show their padding at each place where we look.
_PADDINGS = 6


class Reading(NamedTuple):
    """One reading, or several that end the lap at one place."""

    gaps: Gaps
    #: The least and the greatest w. None if nothing was re-sent.
    w: Span | None
    #: Where the lap's whole records end.
    until: int
    #: Where the next lap starts, if this one is over.
    end: int | None
    #: Whether the file ends within an append.
    unfinished: bool = False
    #: Where a torn record starts, if it has yet to come again.
    torn_at: int | None = None


class Limits(NamedTuple):
    """What is known of a re-send from outside the lap's bytes."""

    last_w: int
    first_r: int
    last_r: int


class TooManyEndsError(Exception):
    """The lap can end in more places than are worth following."""


class Lap:
    def __init__(self, view: View, length: int, before: list[View], older: list[View], *, impatient: bool) -> None:
        """`before` is the lap before in each version that its own readings left, and `older` the one before that."""
        self._view, self._length, self._before, self._older = view, length, before, older
        self._impatient = impatient
        self._track = follow(view, 0, length, impatient)
        self._samples: dict[tuple[int, int], list[int]] = {}
        self._padding_at = cache(partial(padding_at, view))
        self._decodes: dict[int, bool] = {}
        self._goes_by_padding = False

    def without_resend(self) -> list[Reading]:
        closed = [self._closed(Gaps(), None, until, end) for until, end in self._ends(self._track, 0, 0)]
        if closed or self._least_open_size(self._track) > 0:
            return closed
        return [self._open(Gaps(), None, self._track)]

    def readings(self, limits: Limits, *, resends: bool) -> list[Reading]:
        """All of them, but for those in which a call site that never repeats itself does so."""
        self._drop_false_heads()
        plain = [] if resends else self.without_resend()
        some = [*plain, *islice(self._with_resend(limits, resends), _FEW + 1)]
        # Habits are costly to learn, so we ask only about records that some reading keeps.
        agreed = agree([it.gaps for it in some]).dropped[:1] if 0 < len(some) <= _FEW else []
        if resent := self._surely_resent(besides=agreed[0] if agreed else (0, 0)):
            plain, limits = [], Limits(min(limits.last_w, resent[0]), max(limits.first_r, resent[1]), limits.last_r)
        elif len(some) <= _FEW:
            return some
        return [*plain, *self._with_resend(limits, resends)]

    def _with_resend(self, limits: Limits, is_expected: bool) -> Iterator[Reading]:
        rs, least_ws = self._candidates(limits)
        if rs.size:
            # The vendor's writer leaves padding alone, but we go by that only if the records before any r agree.
            in_place = self._track.bounds[: self._track.bounds.searchsorted(least_ws[0])][-_PADDINGS:]
            self._goes_by_padding = self._lay_there(map(self._padding_at, in_place.tolist()), 0)
        while rs.size:
            r = int(rs[0])
            track = self._track if r in self._track.bounds else follow(self._view, r, self._length, self._impatient)
            on_track = contains(track.bounds, rs)
            yield from self._on_track(track, rs[on_track], least_ws[on_track], limits.last_w)
            rs, least_ws = rs[~on_track], least_ws[~on_track]
        if limits.last_r > self._view.size:
            yield from self._still_arriving(limits.last_w, is_expected)

    def _candidates(self, limits: Limits) -> tuple[Offsets, Offsets]:
        """Each r that ends a stretch equal to the lap before, and the least w for it, torn or not."""
        ours, rs = self._track.bounds, self._old_bounds
        rs = rs[(rs >= max(8, limits.first_r)) & (rs <= min(limits.last_r, self._view.size))]
        equal_from = self._each_equal_from(rs)
        index = ours.searchsorted(equal_from)
        least_ws = ours[np.maximum(index - 1, 0)]
        # After the last boundary, the length in its head says how far a torn record could go.
        following = np.append(ours, min(self._length, self._track.last + max(8, size_at(self._view, self._track.last))))
        fits = (following[index] < rs) & (equal_from <= following[index])
        fits |= (equal_from <= least_ws + 8) & (least_ws + 8 < rs)  # its head is only half written
        fits &= least_ws <= limits.last_w
        return rs[fits], least_ws[fits]

    def _on_track(self, track: Track, rs: Offsets, least_ws: Offsets, last_w: int) -> Iterator[Reading]:
        """The readings whose r is one of `rs`, from which the records of `track` follow."""
        shortest, longest, count = max(8, int(rs[0]) - last_w), int((rs - least_ws).max()), 0
        for until, end in self._ends(track, shortest, longest):
            if count > 2 * _MAX_READINGS:
                raise TooManyEndsError
            for gaps, w in self._of_size(end - self._length, track, rs, least_ws, last_w):
                yield self._closed(gaps, w, until, end)
                count += 1
        if (shortest := max(shortest, self._least_open_size(track))) > longest:
            return
        count, ws = 0, self._track.between(int(least_ws[0]), min(last_w + 1, int(rs[-1])))
        if ws.size * rs.size <= _MAX_PAIRS:
            for size in _differences(rs, ws, shortest, longest):
                for gaps, w in self._of_size(size, track, rs, least_ws, last_w):
                    reading = self._open(gaps, w, track)
                    lacks_copy = w[1] + size == track.last and w[1] < self._equal_from(track.last)
                    yield reading._replace(torn_at=w[1]) if lacks_copy else reading
                    count += 1
                if count > _MAX_READINGS:
                    break
            else:
                return
        if ws.size and not self._runs_to(int(ws[-1]), equal_from := self._equal_from(int(rs[-1]))):
            ws = ws[ws <= self._track.before(equal_from)]
        if ws.size:
            yield self._open(_between((int(ws[0]), int(ws[-1])), (int(rs[0]), int(rs[-1]))), (0, last_w), track)

    def _of_size(
        self, size: int, track: Track, rs: Offsets, least_ws: Offsets, last_w: int
    ) -> Iterator[tuple[Gaps, Span]]:
        """The re-sends of `size` bytes, the last first. Those that leave the same bytes count as one."""
        if not self._inherits(track, int(rs[-1]), size):
            return
        ws = rs - size
        fits = (ws >= least_ws) & (ws <= last_w) & contains(self._track.bounds, ws)
        ws, is_torn = ws[fits], ws[fits] < self._each_equal_from(rs[fits])
        found = [w for w, torn in zip(ws.tolist(), is_torn, strict=True) if not torn or self._is_torn(w, w + size)]
        for count in range(_MAX_READINGS + 1):
            if not found or not self._inherits(track, found[-1] + size, size):
                return
            first, last = found[0], found.pop()
            if count == _MAX_READINGS:
                yield _between((first, last), (first + size, last + size)), (first, last)
                return
            if equal(self._view, first, first + size, last - first):
                found = []
            else:
                first = last
                while found and equal(self._view, found[-1], found[-1] + size, first - found[-1]):
                    first = found.pop()
            if self._runs_to(last, self._equal_from(last + size)):
                yield Gaps([(last, last + size)]), (first, last)

    def _still_arriving(self, last_w: int, is_expected: bool) -> Iterator[Reading]:
        """The readings in which the file ends before r."""
        size, track = self._view.size, self._track
        equal_from = self._equal_from(size - size % 8)
        first_w = track.before(equal_from)
        torn_until = first_w + max(8, size_at(self._view, first_w))
        if torn_until == size and not is_expected:  # a runtime that does not re-send would always keep a record back
            first_w = size
        if equal_from <= torn_until and first_w <= last_w:
            last_w = min(last_w, track.last)
            resent = [(last_w, size)] if last_w < track.last or track.stop is not Stop.END else []
            yield Reading(Gaps(resent, [(first_w, size)]), (first_w, last_w), track.last, None, unfinished=True)

    def _ends(self, track: Track, shortest: int, longest: int) -> Iterator[Span]:
        """Where the lap's records and the lap itself can end, with a re-send of such a size.

        It ends in a SKIP, is filled exactly, or leaves 8 bytes unused. The last two let `track` run on into the next.
        """
        first, last = self._length + shortest, self._length + longest
        if track.stop is Stop.SKIP and self._is_left_over(track.last + 8, track.reach):
            if first <= track.reach <= last:
                yield track.last, track.reach
            # A newline in padding can pass for a SKIP, and the next lap's re-send can begin with it.
            a_lap_before = track.last - self._length
            if a_lap_before < 0 or self._view.read(a_lap_before, 8) != self._view.read(track.last, 8):
                last = min(last, track.reach - self._length)
        ends_in_head = all(size_at(old, self._length - 8) for old in self._before[:1])
        for at in map(int, track.between(first - 8, last + 1)):
            if at >= first:
                yield at, at
            could_be_unused = at + 8 <= min(last, self._view.size) and (ends_in_head or at == track.last)
            if could_be_unused and self._is_left_over(at, at + 8):
                yield at, at + 8

    def _least_open_size(self, track: Track) -> int:
        """The least size of re-send with which the lap is still going on at the end of the file."""
        return max(track.reach, track.last + 8) - self._length if track.stop is Stop.END else 2 * self._length

    def _closed(self, gaps: Gaps, w: Span | None, until: int, end: int) -> Reading:
        if end > self._view.size:
            return Reading(gaps, w, until, None, unfinished=True)
        return Reading(gaps + Gaps([(until, end)]), w, until, end)

    def _open(self, gaps: Gaps, w: Span | None, track: Track) -> Reading:
        return Reading(gaps, w, track.last, None, unfinished=track.last < self._view.size)

    def _is_left_over(self, start: int, end: int) -> bool:
        """Whether `[start, end)` can be the unwritten end of the ring, going by its last word that has arrived."""
        at = min(end, self._view.size // 8 * 8) - 8
        if at < start or not self._before:
            return at < start or end - start > 8 or not size_at(self._view, at)
        return self._lay_there([(at, self._view.read(at, 8))], end - self._length)

    def _is_torn(self, w: int, r: int) -> bool:
        """Whether `[w, r)` begins with the record at r, as a mix of its own bytes, zeros and the lap before."""
        size = size_at(self._view, r) if r + 8 <= self._view.size else max(8, size_at(self._view, w))
        if r + 8 > self._view.size and w + 8 >= self._equal_from(r):
            return w + 8 < r
        if not self._equal_from(r) <= w + size < r:
            return False
        start = 8 * (w == 0)  # the SKIP of the whole ring may still be there
        for at in range(start, min(size, self._view.size - r), BATCH_BYTES):
            whole = self._view.read(r + at, min(BATCH_BYTES, size - at))
            torn, *olds = (view.read(w + at, len(whole)) for view in (self._view, *self._before))
            if not is_mix(torn, whole, olds):
                return False
        return True

    def _inherits(self, track: Track, r: int, size: int) -> bool:
        """Whether the padding of the records from `r` on, and of the last, is what lay `size` bytes before them."""
        if not self._goes_by_padding:
            return True
        if (key := (int(track.bounds[0]), r)) not in self._samples:
            starts = track.bounds[track.bounds.searchsorted(r) : -1]
            last = starts[_PADDINGS:][-_PADDINGS:] if track.stop is Stop.END else starts[:0]
            self._samples[key] = [*starts[:_PADDINGS].tolist(), *last.tolist()]
        return self._lay_there(map(self._padding_at, self._samples[key]), size)

    def _lay_there(self, words: Iterable[tuple[int, bytes] | None], shift: int) -> bool:
        for at, word in filter(None, words):
            if at - shift + 8 <= self._length and word not in [old.read(at - shift, 8) for old in self._before]:
                return False
        return True

    def _surely_resent(self, besides: Span) -> Span | None:
        """From the first to the last record, outside `besides`, that stands where it stood and is never repeated."""
        starts, ends = self._old_bounds[:-1], self._old_bounds[1:]
        ends_in_skip = self._track.stop is Stop.SKIP and self._track.reach == self._length  # whose body is old too
        seen = ends <= (self._track.last if ends_in_skip else self._view.size)
        starts, ends = starts[seen], ends[seen]
        equal_from = self._each_equal_from(ends)
        stands = equal_from <= starts
        starts, ends, equal_from = starts[stands], ends[stands], equal_from[stands]
        if not starts.size:
            return None
        longest = equal_from == equal_from[(ends - equal_from).argmax()]
        asked = longest & ((ends <= besides[0]) | (ends > besides[1]))
        if not asked.any():
            return None
        found = never_repeated(self._view, self._length, self._before[0], self._older, starts, starts[asked])
        if not (found := [at for at in found if self._stands_whole(at)]):
            return None
        # The first one's start may be only what a new record's padding has left of it.
        return found[0] + size_at(self._view, found[0]) - 8, found[-1] + size_at(self._view, found[-1])

    def _stands_whole(self, at: int) -> bool:
        """In one version of the lap before, and not word by word in one or another."""
        record = self._view.read(at, size_at(self._view, at))
        return bool(record) and any(old.read(at, len(record)) == record for old in self._before)

    def _drop_false_heads(self) -> None:
        """A re-send can begin in padding that holds an old head, whose length may even land on a record."""
        starts = self._track.bounds[:-1]
        starts = starts[starts + 8 <= self._length]
        old = starts[(self._each_equal_from(starts + 8) <= starts) & ~contains(self._old_bounds, starts)]
        if (false := next((at for at in old.tolist() if not self._is_record(at)), None)) is not None:
            self._track = self._track.broken_at(false)

    def _runs_to(self, w: int, equal_from: int) -> bool:
        """Whether the last record that differs from the lap before, and so may be torn, can stand before `w`."""
        if (at := self._track.before(max(equal_from, 1))) >= w:
            return True
        if at not in self._decodes:
            self._decodes[at] = decodes(self._view, at) and not self._is_torn_tensor(at)
        return self._decodes[at]

    def _is_torn_tensor(self, at: int) -> bool:
        """Whether a tensor ends in the lap before's bytes, with a record's start among them, and comes again whole."""
        start, size = self._view.read(at, 72), size_at(self._view, at)
        if len(start) < 72 or start[0] != tlv.TENSOR or at + size > min(self._length, self._view.size):
            return False
        data_end = at + 72 + (tlv.U32.unpack_from(start, 68)[0] or size - 72)  # what follows is padding, and so old
        bounds, old_from = self._old_bounds, max(at + 8, self._equal_from(at + size))
        inside = bounds[(bounds >= old_from) & (bounds + 16 <= data_end)].tolist()
        if not any(size_at(self._view, it) for it in inside):
            return False
        rs = bounds[(bounds > at + size) & (bounds <= self._view.size)]
        return any(self._is_torn(at, r) for r in rs[self._each_equal_from(rs) <= at + size].tolist())

    def _is_record(self, at: int) -> bool:
        start = self._view.read(at, tlv.CHECKED_BYTES)
        is_copy = len(start) >= 32 and any(old.read(at, 32) == start[:32] for old in self._before)
        return tlv.SCALAR.plausible(start, 0) and not is_old_head(start, is_copy=is_copy)

    @cached_property
    def _old_bounds(self) -> Offsets:
        return reduce(np.union1d, (boundaries(old, self._length) for old in self._before))

    def _equal_from(self, end: int) -> int:
        return int(self._each_equal_from(np.array([end]))[0])

    def _each_equal_from(self, ends: Offsets) -> Offsets:
        """Where the stretch that equals the lap before, up to each of `ends`, begins."""
        starts, stops = self._differing
        return np.minimum(stops[starts.searchsorted(ends) - 1], ends)

    @cached_property
    def _differing(self) -> tuple[Offsets, Offsets]:
        """The starts and the ends of the stretches that differ from the lap before, by words."""
        size = min(self._view.size, self._length) // 8 * 8
        differs = np.zeros(size // 8 + 2, bool)
        for at in range(0, size, BATCH_BYTES):
            ours = np.frombuffer(self._view.read(at, min(BATCH_BYTES, size - at)), "<u8")
            olds = (np.frombuffer(old.read(at, ours.nbytes), "<u8") for old in self._before)
            differs[1 + at // 8 :][: ours.size] = np.logical_and.reduce([ours != old for old in olds])
        # The device leaves a SKIP of the whole ring at 0 for a moment.
        differs[1] &= self._view.read(0, 8) != tlv.HEAD.pack(tlv.SKIP, self._length - 8)
        edges = np.append([-1, 0], (differs[1:] != differs[:-1]).nonzero()[0] * 8)
        return edges[::2].copy(), edges[1::2].copy()


def _between(ws: Span, rs: Span) -> Gaps:
    """What all re-sends drop that have their w and their r in these ranges, and what any does."""
    return Gaps([(ws[1], rs[0])] if ws[1] < rs[0] else [], [(ws[0], rs[1])])


def _differences(rs: Offsets, ws: Offsets, least: int, most: int) -> list[int]:
    """Each r - w in that range once, the greatest first."""
    sizes = (rs[:, None] - ws).ravel()
    occurs = np.zeros(most // 8 + 1, bool)
    occurs[sizes[(sizes >= least) & (sizes <= most)] // 8] = True
    return list(map(int, occurs.nonzero()[0][::-1] * 8))
