"""Plans a SIMT or AICPU stream file.

Warps reserve a slot and fill it later, so a poll can find one unfinished: zeros, or a WAIT record. All that such a
poll appended from that slot on comes again, so we skip to the next append:

    | finished | unfinished  finished ... | the same slots, as they now are | ...
"""

import zlib
from collections import Counter
from itertools import pairwise

from collector.model.records import notice
from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.core import Stored
from collector.wire.decoder import Ending
from collector.wire.head import HEAD_BYTES, find_head, read_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.slots import Slot, slots_from
from collector.wire.stream.plan import Step, announce
from collector.wire.stream.simt_repeat import Repeat, find_repeat, is_zeros, recurring, shifts, written_slots
from collector.wire.view import View

_AHEAD = "these records may lie behind one that a warp has not finished, so they come early and may come again"
_IN_DOUBT = "the next records follow an unfinished one, and may be the runtime's repeats"
_SEVERAL = "a second process writes to this file, so records may repeat"


class SimtPlanner(Stored, tag="simt"):
    ring_length: int
    offset: int
    aicpu: bool = False
    #: Bytes of the ring that we have passed.
    position: int = 0
    #: The checksums of records that went out ahead of an unfinished one, and the file's size when they did.
    shown: list[int] = []
    shown_at: int = 0
    #: The shift of a repeat that goes on past the bytes that we had in hand, as when a warp hangs for many polls.
    sliding: int = 0
    #: Up to here we may be in the midst of slots that will come again.
    unsure_until: int = 0
    #: The last stretch of the file that was records and nothing else.
    taken_from: int = 0
    taken_to: int = 0

    @property
    def laps(self) -> int:
        return self.position // self.ring_length

    def plan(self, view: View, ending: Ending) -> list[Step]:
        window = min(BATCH_BYTES, 4 * self.ring_length)
        while self.offset < view.size:
            buf, before = view.read(self.offset, window), self.offset
            at_end = self.offset + len(buf) >= view.size
            impatient = ending > Ending.OPEN if at_end else window > 3 * self.ring_length
            framing = tlv.AICPU if self.aicpu else tlv.SIMT
            steps = self._plan(view, Walker(framing, buf, self.ring_length, impatient), ending if at_end else None)
            if steps or self.offset != before or at_end:
                return steps
            window *= 4
        return []

    def owes_nothing(self, view: View) -> bool:
        return self.offset >= view.size

    def _plan(self, view: View, walker: Walker, ending: Ending | None) -> list[Step]:
        """`ending` is None if the file goes on past the walker's bytes."""
        if self.sliding:
            before, steps = self.offset, self._slide(view, walker, recurring(walker, 0, self.sliding), least=0)
            if steps or self.sliding or self.offset != before:
                return steps
        buf, chain = walker.buf, walker.follow(0)
        if chain.stop is Stop.END:
            return self._take(buf, chain.bounds)
        if read_head(buf, chain.last):
            steps = self._take(buf, chain.bounds)
            self.offset += HEAD_BYTES
            return [*steps, announce(notice("may_repeat", _SEVERAL))]
        slot = next(slots_from(walker.framing, buf, chain.last, self.ring_length), None)
        if slot is None or slot.finished:
            bounds, resume = walker.damage(chain)
            head = find_head(buf[: resume + HEAD_BYTES], bounds[-1])
            return self._take(buf, [*bounds, resume if head is None else head])
        if chain.last:
            return self._take(buf, chain.bounds)
        return self._plan_unfinished(view, walker, slot, ending)

    def _plan_unfinished(self, view: View, walker: Walker, slot: Slot, ending: Ending | None) -> list[Step]:
        buf, anchor = walker.buf, next(written_slots(walker), None)
        if slot.end > self.ring_length and is_zeros(buf, slot):  # no append is that long
            self.offset += slot.end - self.ring_length
            return []
        if anchor and (repeat := find_repeat(walker, anchor)):
            return self._skip_repeat(view, walker, slot, repeat)
        if is_zeros(buf, slot):
            if self._is_whole_append(view, walker, anchor, ending):
                self.offset += slot.end
                return []
        elif (walker.impatient or self.offset < self.unsure_until) and (shift := next(shifts(walker, slot), None)):
            return self._keep_in_doubt(slot.end, shift)
        elif ending is None and walker.impatient:  # it never comes again, so it is damage, which the parser reports
            return self._take(buf, [0, min(slot.end, len(buf))])
        return self._show_ahead(view, walker) if walker.impatient else []

    def _skip_repeat(self, view: View, walker: Walker, unfinished: Slot, repeat: Repeat) -> list[Step]:
        """Skip what must have come again. A record that the kernel may as well have written twice is kept."""
        buf = walker.buf

        def proves(slot: Slot) -> bool:
            if slot.finished:
                return not self._is_common(view, buf, slot, repeat.shift)
            # A thread has one record under way at a time, so the next of its records is this one again.
            return slot.start == 0 or next(shifts(walker, slot), None) == repeat.shift

        within = [slot for slot in repeat.slots if slot.start < repeat.slots[0].start + repeat.shift]
        # Between two sightings of one WAIT with the same bytes around it, nothing was released.
        stands_still = not is_zeros(buf, unfinished) and buf.startswith(buf[: repeat.shift], repeat.shift)
        if not stands_still and (self.offset < self.unsure_until or not any(map(proves, within))):
            return self._keep_in_doubt(unfinished.end, repeat.shift)
        return self._slide(view, walker, repeat, least=repeat.shift)

    def _slide(self, view: View, walker: Walker, repeat: Repeat, least: int) -> list[Step]:
        """Skip `least` bytes, and beyond them the slots that recur."""
        goes_on = repeat.paused or (repeat.ran_out and self.offset + len(walker.buf) < view.size)
        self.sliding = repeat.shift if goes_on else 0
        for slot in repeat.slots:
            if slot.start >= least and slot.finished and self._is_common(view, walker.buf, slot, None):
                self.sliding = 0
                return self._keep_in_doubt(slot.start, repeat.shift)
        self.offset += max(least, repeat.slots[-1].end if repeat.slots else 0)
        return []

    def _keep_in_doubt(self, skip: int, shift: int) -> list[Step]:
        self.offset += skip
        self.unsure_until = max(self.unsure_until, self.offset + shift)
        return [announce(notice("may_repeat", _IN_DOUBT))]

    def _is_whole_append(self, view: View, walker: Walker, anchor: Slot | None, ending: Ending | None) -> bool:
        """Whether an append ended in these zeros, so that `anchor`, which has not come again, starts the next."""
        if walker.impatient and (anchor is None or ending is not Ending.IDLE):
            return ending is not Ending.FINAL or any(walker.buf)  # zeros at the very end are an unfinished record
        if anchor is None or (not walker.impatient and any(shifts(walker, anchor))):
            return False
        if self.offset < self.shown_at < view.size:  # the file was idle, and another append has come since
            return walker.impatient or view.size - self.shown_at >= self.shown_at - self.offset
        # Or a later WAIT has come again without it.
        waiting = next((slot for slot in written_slots(walker, anchor.end) if not slot.finished), None)
        if waiting is None or not anchor.finished:
            return False
        rest = walker._replace(buf=walker.buf[waiting.start :])
        return find_repeat(rest, Slot(0, waiting.end - waiting.start, finished=False)) is not None

    def _show_ahead(self, view: View, walker: Walker) -> list[Step]:
        """The warp may never finish, and what the others printed is then the last that the kernel said."""
        shown, steps = Counter(self.shown), []
        for slot in slots_from(walker.framing, walker.buf, 0, self.ring_length):
            if slot.finished and slot.end <= len(walker.buf):
                checksum = zlib.crc32(walker.buf[slot.start : slot.end])
                shown[checksum] -= 1
                if shown[checksum] < 0:
                    self.shown.append(checksum)
                    steps.append(Step(self.offset + slot.start, self.offset + slot.end))
        self.shown_at = view.size
        return [announce(notice("may_repeat", _AHEAD)), *steps] if steps else []

    def _take(self, buf: bytes, bounds: list[int]) -> list[Step]:
        shown, steps, start = Counter(self.shown), [], 0
        for bound, following in pairwise(bounds if shown else ()):
            if shown[checksum := zlib.crc32(buf[bound:following])] > 0:
                shown[checksum] -= 1
                steps.append(Step(self.offset + start, self.offset + bound))
                start = following
        steps.append(Step(self.offset + start, self.offset + bounds[-1]))
        if bounds[-1]:
            self.taken_from = self.taken_from if self.taken_to == self.offset else self.offset
            self.offset = self.taken_to = self.offset + bounds[-1]
        self.position += bounds[-1]
        self.shown = list(shown.elements())
        return [step for step in steps if step.start < step.end]

    def _is_common(self, view: View, buf: bytes, record: Slot, shift: int | None) -> bool:
        """Whether the kernel can be expected to write this very record at other times."""
        text = buf[record.start : record.end]
        if text.startswith(tlv.U64.pack(8), 16 if self.aicpu else 48):  # it has no arguments
            return True
        if shift and buf.count(text, record.start + shift, tlv.SIMT.walk(buf, record.start + shift)[-1]) > 1:
            return True
        start = max(self.taken_from, self.taken_to - BATCH_BYTES)
        return text in view.read(start, self.taken_to - start)
