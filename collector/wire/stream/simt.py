"""Plans a SIMT or AICPU stream file.

Warps reserve a slot and fill it later, so a poll can find one unfinished: zeros, or a WAIT record. All that such a
poll appended from that slot on comes again, so a reading of the file says where each such append ended:

    | finished | unfinished  finished ... | the same slots, as they now are | ...
"""

import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from collector.model.records import loss, notice
from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.core import Stored
from collector.wire.decoder import Ending
from collector.wire.head import HEAD_BYTES, find_head, read_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.slots import slots_from
from collector.wire.stream.appends import Appends
from collector.wire.stream.plan import Gaps, Span, Step, agree, announce
from collector.wire.view import View, Window

_AHEAD = "these records may lie behind one that a warp has not finished, so they come early and may come again"
_SEVERAL = "a second process writes to this file, so records may repeat"
_GAP = "a record that was unfinished never came again, so the runtime dropped an append"
_FIRST_WINDOW = 16 << 10
_MAX_REMEMBERED = 128


class Outcome(NamedTuple):
    """What the readings of some bytes agree on."""

    gaps: Gaps
    size: int
    #: Whether a WAIT record never comes again in them.
    has_orphan: bool = False


class SimtPlanner(Stored, tag="simt"):
    ring_length: int
    offset: int
    aicpu: bool = False
    #: Bytes of the ring that we have passed.
    position: int = 0
    #: The checksums of the records that went out ahead of an unfinished one.
    shown: list[int] = []
    #: The sizes at which the file has been at rest since then, and so where appends ended.
    rests: list[int] = []
    #: Up to here we may be in the midst of slots that will come again.
    unsure_until: int = 0
    #: The last stretches that we took.
    taken: list[Span] = []

    @property
    def laps(self) -> int:
        return self.position // self.ring_length

    @property
    def _framing(self) -> tlv.Framing:
        return tlv.AICPU if self.aicpu else tlv.SIMT

    def plan(self, view: View, ending: Ending) -> list[Step]:
        """Advance, if the bytes allow, and return the steps that this takes."""
        window, most = _FIRST_WINDOW, max(3 * self.ring_length, BATCH_BYTES)
        while self.offset < view.size:
            buf, before = view.read(self.offset, window), self.offset
            is_last = self.offset + len(buf) >= view.size
            walker = Walker(self._framing, buf, self.ring_length, ending > Ending.OPEN if is_last else window >= most)
            steps = self._plan(view, walker, ending if is_last else None)
            if steps or self.offset != before or is_last:
                return steps
            window = min(4 * window, most) if window < most else 4 * window
        return []

    def _plan(self, view: View, walker: Walker, ending: Ending | None) -> list[Step]:
        """`ending` is None if the file goes on past the walker's bytes."""
        buf, chain, appends = walker.buf, walker.follow(0), self._appends(view, walker)
        if chain.stop is Stop.END:
            return self._take(buf, Gaps(), chain.last)
        if read_head(buf, chain.last):
            steps = self._take(buf, Gaps([(chain.last, chain.last + HEAD_BYTES)]), chain.last + HEAD_BYTES)
            return [*steps, announce(notice("may_repeat", _SEVERAL))]
        slot = next(appends.slots(chain.last), None)
        if slot is None or slot.finished:
            bounds, resume = walker.damage(chain)
            head = find_head(buf[: resume + HEAD_BYTES], bounds[-1])
            return self._take(buf, Gaps(), resume if head is None else head)
        if chain.last:
            return self._take(buf, Gaps(), chain.last)
        if outcome := _read(appends, can_wait=True, goes_on=True):
            is_early = (
                ending is Ending.OPEN and self.position + len(buf) < _FIRST_WINDOW
            )  # we know little of its habits
            return [] if is_early and _is_troubled(outcome) else self._take_outcome(buf, outcome, _GAP)
        if not walker.impatient or not (outcome := _read(appends, can_wait=False, goes_on=ending is None)):
            return []
        if ending is None or ending is Ending.FINAL:
            return self._take_outcome(buf, outcome, _GAP if ending is None else None)
        return self._show_ahead(buf, outcome)

    def _appends(self, view: View, walker: Walker) -> Appends:
        stretches = (view.read(start, end - start) for start, end in self.taken)
        earlier = (buf[a:b] for buf in stretches for a, b in pairwise(walker.framing.walk(buf, 0)))
        return Appends(walker, Window(view, 0, self.offset), [size - self.offset for size in self.rests], earlier)

    def _take_outcome(self, buf: bytes, outcome: Outcome, why: str | None) -> list[Step]:
        lost = loss("dropped", why) if why else loss("truncated", "the file ends with a record still unfinished")
        steps = self._take(buf, outcome.gaps, outcome.size)
        return [announce(lost), *steps] if outcome.has_orphan else steps

    def _take(self, buf: bytes, gaps: Gaps, size: int) -> list[Step]:
        shown, gaps = Counter(self.shown), self._with_unsure(buf, gaps, size)
        steps = list(gaps.steps(0, size))
        for step in steps:
            start, end = self.offset + step.start, self.offset + step.end
            self.taken.append((self.taken.pop()[0] if self.taken and self.taken[-1][1] == start else start, end))
            self.position += end - start
        steps = list(self._without(shown, buf, steps))
        self.unsure_until = max([self.unsure_until, *(self.offset + end for _, end in gaps.doubted)])
        self.offset += size
        self.shown, self.rests = list(shown.elements()), [size for size in self.rests if size > self.offset]
        since = self.offset - max(BATCH_BYTES, min(self.ring_length, 8 * BATCH_BYTES))
        self.taken = [span for span in self.taken[-_MAX_REMEMBERED:] if span[1] > since]
        return steps

    def _with_unsure(self, buf: bytes, gaps: Gaps, size: int) -> Gaps:
        """With the doubt that is left from before, and each doubt ending where a slot does."""
        doubted = [(0, self.unsure_until - self.offset)] if self.unsure_until > self.offset else []
        if not (doubted := doubted + gaps.doubted):
            return gaps
        slots = slots_from(self._framing, buf, 0, self.ring_length)
        ends = [*takewhile(lambda end: end < size, (slot.end for slot in slots)), size]
        return Gaps(gaps.dropped, [(a, ends[bisect_left(ends, b)] if b < size else b) for a, b in doubted])

    def _show_ahead(self, buf: bytes, outcome: Outcome) -> list[Step]:
        """The warp may never finish, and what the others printed is then the last that the kernel said."""
        gaps = self._with_unsure(buf, outcome.gaps, outcome.size)
        seen_until = self.rests[-1] - self.offset if self.rests else 0
        steps = [it for it in gaps.steps(0, outcome.size) if not it.doubtful or it.end > seen_until]
        steps = list(self._without(Counter(self.shown), buf, steps))
        for step in steps:
            self.shown += [] if step.doubtful else [crc for _, _, crc in self._records(buf, step, self.offset)]
        if outcome.size == len(buf) > seen_until:
            self.rests = [*self.rests[: _MAX_REMEMBERED - 1], self.offset + len(buf)]
        return [announce(notice("may_repeat", _AHEAD)), *steps] if steps else []

    def _without(self, shown: Counter[int], buf: bytes, steps: list[Step]) -> Iterator[Step]:
        """`steps` at their offsets in the file, less the records in `shown`, which are taken from it."""
        for step in steps:
            gaps = Gaps([], [(0, len(buf))] * step.doubtful)
            for start, end, crc in self._records(buf, step, 0) if shown and not step.doubtful else ():
                if shown[crc] > 0:
                    shown[crc] -= 1
                    gaps.dropped.append((start, end))
            for part in gaps.steps(step.start, step.end):
                yield Step(self.offset + part.start, self.offset + part.end, doubtful=part.doubtful)

    def _records(self, buf: bytes, step: Step, base: int) -> Iterator[tuple[int, int, int]]:
        start, part = step.start - base, buf[step.start - base : step.end - base]
        for a, b in pairwise(self._framing.walk(part, 0)):
            yield start + a, start + b, zlib.crc32(part[a:b])


def _is_troubled(outcome: Outcome) -> bool:
    return outcome.has_orphan or any(step.doubtful for step in outcome.gaps.steps(0, outcome.size))


def _read(appends: Appends, *, can_wait: bool, goes_on: bool, by_habits: bool = True) -> Outcome | None:
    """Follows every reading from the unfinished slot at 0, until they meet again. None if that takes more bytes.

    If we cannot wait, it follows them to the end and keeps what has yet to come again: in doubt, if the file goes on.
    """
    paths, buf, ruled_out_to = {0: (Gaps(), False)}, appends.walker.buf, 0
    while True:
        at = min(paths)
        slot = next(appends.slots(at), None)
        if slot is None or slot.finished or slot.end > len(buf) or (at > ruled_out_to and len(paths) == 1 and can_wait):
            break
        ends, (gaps, has_orphan) = appends.ends_after(slot), paths.pop(at)
        if ends.is_open and can_wait:
            return None
        if ends.is_open and goes_on:
            ends = ends._replace(unsure_until=len(buf) + appends.walker.ring_length)
        places = list(dict.fromkeys(ends.places))
        if by_habits and (paths or len(places) > 1):
            likely = [q for q in places if not appends.keeps_a_copy(q)] or ([] if paths else places)
            places, ruled_out_to = likely, max([ruled_out_to, *(q for q in places if q not in likely)])
        if paths and not places and not ends.is_open:
            continue
        has_orphan |= not (places or ends.unsure_until) or (places == [len(buf)] and not goes_on)
        for q in places or [slot.end]:
            runs_to = appends.walker.follow(q).last if q + 8 <= len(buf) else q
            path = gaps + Gaps([(at, q)], [(q, ends.unsure_until)] if q < ends.unsure_until else []), has_orphan
            other = paths.get(runs_to)
            paths[runs_to] = (agree([path[0], other[0]]), has_orphan and other[1]) if other else path
    if (has_orphan := all(it for _, it in paths.values())) and ruled_out_to:  # an assumption must not make a loss
        return _read(appends, can_wait=can_wait, goes_on=goes_on, by_habits=False)
    size, gaps = max(paths), agree([gaps for gaps, _ in paths.values()])
    unfinished = [it[:2] for it in takewhile(lambda it: it.end <= size, appends.slots(0)) if not it.finished]
    gaps = Gaps(gaps.dropped + unfinished, gaps.doubted)
    return Outcome(gaps, size, has_orphan) if size else None
