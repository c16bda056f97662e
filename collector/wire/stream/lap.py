"""Every way to read one lap of a scalar stream file.

The poll that crosses the ring's end appends the whole ring, so from the second lap on a lap may lie in the file as

    | new: [0, w) | re-sent: [w, r) of the lap before | new: [w, L) |
    0             w                                   r             L + r - w

Offsets here count from the lap's start, so re-sent bytes stand at their own ring positions. A *reading* is a choice
of w and r, or of no re-send, that the bytes do not contradict: w is a boundary of this lap, `[w, r)` equals the lap
before and ends on a boundary of it, and records then run to the lap's end or to the end of what has arrived.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from collector.wire import tlv
from collector.wire.chain import Chain, Stop, Walker

#: What we need to see of the next lap to believe that one starts there.
LOOKAHEAD = tlv.CHECKED_BYTES
_MAX_FALSE_HEADS = 16


class Run(NamedTuple):
    """A stretch that equals the lap before, with the values of w and r that it allows."""

    starts: list[int]
    ends: list[int]
    #: The records from r on.
    chain: Chain
    #: Whether it starts in mid-record, which no kernel's output could.
    broken: bool


class Reading(NamedTuple):
    """Readings that share a run and an ending. With no run, nothing was re-sent."""

    run: Run | None
    chain: Chain
    #: Where the next lap starts, if this one is over.
    end: int | None
    first_w: int = 0
    last_w: int = 0
    first_r: int = 0
    last_r: int = 0


class Lap:
    def __init__(self, walker: Walker, start: int, *, past_damage: bool) -> None:
        """`walker` holds the lap's bytes, of which those before `start` are known to be new."""
        self.buf, self.ring_length = walker.buf, walker.ring_length
        self._walker = walker
        self._ring_skip = tlv.HEAD.pack(tlv.SKIP, self.ring_length - 8)
        self._follow = walker.follow_past_damage if past_damage else walker.follow
        self.chain = self._follow(start)
        self._ends: dict[tuple[int, int, int], list[int]] = {}
        #: Where a match that has not ended yet begins.
        self.open_match: int | None = None

    def runs(self, before: list[bytes]) -> list[Run]:
        """`before` is the lap before, in as many versions as it had readings."""
        import numpy as np  # only a file that has wrapped pays for loading it

        self._drop_stale_head(before)
        words = min(len(self.buf), self.ring_length) // 8
        ours = np.frombuffer(self.buf, "<u8", words)
        differs = np.ones(words + 1, bool)
        for version in before:
            differs[:words] &= ours != np.frombuffer(version, "<u8", words)
        differs[0] &= not self._is_ring_skip(0)
        # Where the records break off in mid-lap, only a run that ends at the break can have a reading.
        broke_off = self.chain.stop is Stop.BROKEN and self.chain.last + 16 <= 8 * words == self.ring_length
        bounds = self.chain.bounds[-2:] if broke_off else self.chain.bounds
        firsts, mismatches = np.array(bounds), differs.nonzero()[0]
        match_ends = mismatches[mismatches.searchsorted(np.minimum(firsts >> 3, words))] << 3
        runs = [] if broke_off else self._whole_runs((match_ends[:-1] >= firsts[1:]).nonzero()[0].tolist())
        if self.chain.stop is Stop.BROKEN or self._may_be_false_skip(before, runs):
            for w, match_end in zip(bounds[-2:], match_ends[-2:].tolist(), strict=True):
                if w % 8 == 0 and match_end > w:
                    runs += self._after_fragment(before, w, match_end)
        if len(self.buf) < self.ring_length:
            unended = firsts[match_ends == words * 8]
            self.open_match = int(unended[0]) if unended.size and unended[0] < len(self.buf) else None
        return runs

    def _whole_runs(self, matching: list[int]) -> list[Run]:
        """`matching` are the indexes in our chain of the records that equal the lap before."""
        bounds, runs = self.chain.bounds, []
        for _, group in groupby(enumerate(matching), lambda pair: pair[1] - pair[0]):
            indexes = list(group)
            first, last = indexes[0][1], indexes[-1][1] + 1
            if bounds[first] % 8 == 0:
                runs.append(
                    Run(bounds[first:last], bounds[first + 1 : last + 1], self.chain, self.is_fragment(bounds[first]))
                )
        return runs

    def is_fragment(self, at: int) -> bool:
        return self._is_ring_skip(at) or not tlv.SCALAR.plausible(self.buf, at)

    def plain_readings(self, end: int) -> Iterator[Reading]:
        """The reading with nothing more to remove, if the lap can end at `end`."""
        if self._closes(self.chain, end):
            yield Reading(None, self.chain, end)
        elif self._least_open_end(self.chain) <= end:
            yield Reading(None, self.chain, None)

    def readings(self, run: Run) -> Iterator[Reading]:
        chain, starts, ends, length = run.chain, run.starts, run.ends, self.ring_length
        longest = ends[-1] - starts[0]
        closing = self._closing_ends(chain, length + longest)
        if len(starts) == 1 and len(closing) > 2:  # with one w, the readings between the extremes add nothing
            fits = sorted({starts[0] + end - length for end in closing}.intersection(ends))
            closing = [r - starts[0] + length for r in fits[:1] + fits[1:][-1:]]
        for end in closing:
            size = end - length
            fitting = starts[: bisect_right(starts, ends[-1] - size)]
            first = next((w for w in fitting if _has(ends, w + size)), None)
            if first is not None:
                last = next(w for w in reversed(fitting) if _has(ends, w + size))
                yield Reading(run, chain, end, first, last, first + size, last + size)
        least = max(8, self._least_open_end(chain) - length)
        if least <= longest:
            last_w = starts[bisect_right(starts, ends[-1] - least) - 1]
            yield Reading(run, chain, None, starts[0], last_w, ends[bisect_left(ends, starts[0] + least)], ends[-1])

    def _after_fragment(self, before: list[bytes], w: int, match_end: int) -> list[Run]:
        """The runs that start at `w`, in the middle of a record of the lap before."""
        runs = []
        for r in islice(self._heads(before, w, match_end), _MAX_FALSE_HEADS):
            chain = self._follow(r)
            run = Run([w], chain.bounds[: bisect_right(chain.bounds, match_end)], chain, broken=True)
            if next(self.readings(run), None):
                runs.append(run)
                if chain.stop is Stop.SKIP or len(chain.bounds) > 3:  # or else it may still be a false head
                    break
        return runs

    def _drop_stale_head(self, before: list[bytes]) -> None:
        """A re-send can begin with the last 8 bytes of a record, and as padding those can hold an old head."""
        bounds = self.chain.bounds
        if self.chain.stop is Stop.BROKEN and len(bounds) > 1:
            start, record = bounds[-2], self.buf[bounds[-2] : bounds[-1]]
            if self._walker.damage(self.chain)[1] == start + 8 and any(it.startswith(record, start) for it in before):
                self.chain = Chain(bounds[:-1], Stop.BROKEN, start)

    def _may_be_false_skip(self, before: list[bytes], runs: list[Run]) -> bool:
        """A record of the lap before can hold an old SKIP as padding, or a newline, which reads as its type 10."""
        at, skip = self.chain.last, self.buf[self.chain.last : self.chain.last + 8]
        if self.chain.stop is not Stop.SKIP or any(next(self.readings(run), None) for run in runs):
            return False
        walks = (tlv.SCALAR.walk(version, 0) for version in before if version.startswith(skip, at))
        return any(at < bounds[-1] and not _has(bounds, at) for bounds in walks)

    def _heads(self, before: list[bytes], after: int, until: int) -> Iterator[int]:
        for version in before:
            at = after
            while (found := tlv.SCALAR.find(version, at + 1, until + 1)) is not None:
                if (at := found) % 8 == 0:
                    yield at
        ends = (self.ring_length, self.ring_length - 8)
        yield from (end for end in ends if after < end <= until and self._starts_record(end))

    def _closing_ends(self, chain: Chain, latest: int) -> list[int]:
        """Where a lap with a re-send could end, up to `latest`."""
        length = self.ring_length
        if chain.stop is Stop.SKIP and chain.reach <= 2 * length:
            return [chain.reach] * (length < chain.reach <= latest)
        key = chain.bounds[0], chain.last, latest
        if key not in self._ends:
            bounds = chain.bounds[bisect_left(chain.bounds, length + 1) : bisect_right(chain.bounds, latest)]
            if chain.stop is Stop.SKIP:  # that is the next lap's, which is at least a ring long
                bounds = bounds[: bisect_right(bounds, chain.reach - length)]
            tails = [at + 8 for at in chain.bounds[-2:] if length < at + 8 <= latest and self._closes(chain, at + 8)]
            self._ends[key] = sorted({*self._filled_exactly(chain, bounds), *tails})
        return self._ends[key]

    def _closes(self, chain: Chain, end: int) -> bool:
        """A lap ends in a SKIP, is filled exactly, or leaves 8 bytes of old data."""
        if chain.stop is Stop.SKIP and chain.reach < end + self.ring_length:
            return chain.reach == end
        if _has(chain.bounds, end):
            return True
        return _has(chain.bounds, end - 8) and end + 8 <= len(self.buf) and self._starts_record(end)

    def _starts_record(self, at: int) -> bool:
        return self._is_ring_skip(at) or tlv.SCALAR.plausible(self.buf, at)

    def _filled_exactly(self, chain: Chain, ends: list[int]) -> list[int]:
        """After an exact fill the chain runs on into the next lap, where only that lap's re-send may break it."""
        last, length, word = chain.last, self.ring_length, self.buf[chain.last : chain.last + 8]
        if chain.stop is not Stop.BROKEN or (word != self._ring_skip and self.buf.startswith(word, last - length)):
            return ends
        if word == self._ring_skip:
            return [end for end in ends if not 0 < last - end < length - 8]
        return [end for end in ends if last - end >= length - 8 or self.buf.startswith(word, last - end)]

    def _least_open_end(self, chain: Chain) -> int:
        """The earliest end for which the lap may still be going on."""
        if chain.last + 8 <= len(self.buf) < chain.last + 16 and chain.stop is not Stop.SKIP:
            return chain.last + 8  # these may be the 8 bytes of old data
        return max(chain.reach, chain.last + 1) if chain.stop is Stop.END else 4 * self.ring_length

    def _is_ring_skip(self, at: int) -> bool:
        """The SKIP of the whole ring, which the device leaves for a moment at position 0."""
        return self.buf.startswith(self._ring_skip, at)


def _has(ordered: list[int], value: int) -> bool:
    index = bisect_left(ordered, value)
    return index < len(ordered) and ordered[index] == value
