"""Plans a SIMT or AICPU stream file.

Warps reserve a slot and fill it later, so a poll can find one unfinished: zeros, or a WAIT record whose bytes 4 to 31
are already final. All that such a poll appended from that slot on comes again:

    | finished | unfinished  finished ... | the same slots, as they now are | ...
               o                          q
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from collector.records import notice
from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.head import HEAD_BYTES, find_head, read_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.slots import Slot, slots_from
from collector.wire.stream.plan import Step, announce
from collector.wire.view import Ending, View

_AHEAD = "these records lie behind one that a warp has not finished, so they come early and may come again"
_IN_DOUBT = "the next records follow an unfinished one, and may be the runtime's repeats"
_SEVERAL = "a second process writes to this file, so records may repeat"
#: Output that repeats can offer a great many false starts.
_MAX_TRIES = 64


class _Repeat(NamedTuple):
    """The next append starts `shift` bytes after the unfinished slot."""

    shift: int
    #: Finished records are all that recurs, and the kernel may as well have written them twice.
    doubtful: bool = False


class SimtPlanner(Struct, tag="simt", omit_defaults=True):
    ring_length: int
    offset: int
    aicpu: bool = False
    #: Bytes of the ring that we have passed, and the most that an append is known to have reached.
    position: int = 0
    reached: int = 0
    #: The positions of finished records that went out ahead of an unfinished one.
    shown: list[int] = []

    @property
    def laps(self) -> int:
        return self.position // self.ring_length

    def plan(self, view: View, ending: Ending) -> list[Step]:
        window = min(BATCH_BYTES, 4 * self.ring_length)
        while self.offset < view.size:
            buf, before = view.read(self.offset, window), self.offset
            at_end = self.offset + len(buf) >= view.size
            impatient = ending > Ending.OPEN if at_end else window > 2 * self.ring_length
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
        buf, chain = walker.buf, walker.follow(0)
        if chain.stop is Stop.END:
            return self._take(chain.bounds)
        if read_head(buf, chain.last):
            steps = self._take(chain.bounds)
            self.offset += HEAD_BYTES
            return [*steps, announce(notice("may_repeat", _SEVERAL))]
        unfinished = next(slots_from(walker.framing, buf, chain.last, self.ring_length), None)
        if unfinished is None or unfinished.finished:
            bounds, resume = walker.damage(chain)
            head = find_head(buf[: resume + HEAD_BYTES], bounds[-1])
            return self._take([*bounds, resume if head is None else head])
        if chain.last:
            return self._take(chain.bounds)

        repeat = self._find_repeat(view, walker)
        if repeat and not repeat.doubtful:
            self.offset += repeat.shift
            self.reached = self.position + repeat.shift
            return []
        if not repeat and not walker.impatient:
            return []
        return self._give_up(walker, unfinished, repeat, ending)

    def _give_up(self, walker: Walker, slot: Slot, repeat: _Repeat | None, ending: Ending | None) -> list[Step]:
        """No later append can be shown to repeat the unfinished `slot`."""
        is_zeros, size = not any(walker.buf[:4]), len(walker.buf)
        will_come_again = not is_zeros or slot.end >= size or self.position < self.reached
        if ending is not None and will_come_again and not repeat:
            return self._show_ahead(walker)
        if not is_zeros:
            return self._take([0, min(slot.end, size)])  # the parser reports it
        self.offset += slot.end  # the append ended in these zeros, and the next one starts with their slot
        return [announce(notice("may_repeat", _IN_DOUBT))] if repeat or ending is Ending.IDLE else []

    def _show_ahead(self, walker: Walker) -> list[Step]:
        """The warp may never finish, and what the others printed is then the last that the kernel said."""
        shown = set(self.shown)
        slots = slots_from(walker.framing, walker.buf, 0, self.ring_length)
        fresh = [
            slot
            for slot in slots
            if slot.finished and slot.end <= len(walker.buf) and self.position + slot.start not in shown
        ]
        self.shown += [self.position + slot.start for slot in fresh]
        steps = [Step(self.offset + slot.start, self.offset + slot.end) for slot in fresh]
        return [announce(notice("may_repeat", _AHEAD)), *steps] if steps else []

    def _take(self, bounds: list[int]) -> list[Step]:
        shown, steps, start = set(self.shown), [], 0
        if shown:
            for bound, following in pairwise(bounds):
                if self.position + bound in shown:
                    steps.append(Step(self.offset + start, self.offset + bound))
                    start = following
        steps.append(Step(self.offset + start, self.offset + bounds[-1]))
        self.offset += bounds[-1]
        self.position += bounds[-1]
        self.shown = [position for position in self.shown if position >= self.position]
        return [step for step in steps if step.start < step.end]

    def _find_repeat(self, view: View, walker: Walker) -> _Repeat | None:
        buf, zeros = walker.buf, not any(walker.buf[:4])
        slots = slots_from(walker.framing, buf, 0, self.ring_length)
        anchor = next((slot for slot in slots if any(buf[slot.start : slot.start + 4])), None)
        if anchor is None:
            return None
        least = max(anchor.start + 8, self.reached - self.position)
        for shift in self._shifts(buf, anchor, least):
            if self._recurs(walker, shift):
                known = not zeros or not anchor.finished or self.position + anchor.start < self.reached
                return _Repeat(shift, doubtful=not known and self._is_common(view, buf, anchor, shift))
        return None

    def _shifts(self, buf: bytes, anchor: Slot, least: int) -> Iterator[int]:
        if not anchor.finished:  # an append that the ring's length cut short can end within these 32 bytes
            yield from (shift for shift in range(anchor.start + 8, anchor.start + 32, 8) if shift >= least)
        mark = buf[anchor.start + 4 : anchor.end if anchor.finished else anchor.start + 32]
        at = anchor.start + 3 + least
        for _ in range(_MAX_TRIES):
            at = buf.find(mark, at + 1, anchor.start + 4 + self.ring_length + len(mark))
            if at < 0:
                return
            yield at - 4 - anchor.start

    def _recurs(self, walker: Walker, shift: int) -> bool:
        """Whether every WAIT and finished record before `shift` stands again that much later."""
        buf, covered = walker.buf, 0
        if shift % 8 or 2 * shift > len(buf):
            return False
        for slot in slots_from(walker.framing, buf[:shift], 0, self.ring_length):
            start, covered = slot.start, slot.end
            if slot.finished and (slot.end > shift or not buf.startswith(buf[start : slot.end], start + shift)):
                return False
            if not slot.finished and any(buf[start : start + 4]):
                code = tlv.U32.unpack_from(buf, start + shift)[0]
                same = buf.startswith(buf[start + 4 : min(start + 32, shift)], start + shift + 4)
                if not same or not (code == tlv.WAIT or code in walker.framing.types):
                    return False
        return covered >= shift

    def _is_common(self, view: View, buf: bytes, record: Slot, shift: int) -> bool:
        """Whether the kernel is seen to write this very record at other times."""
        if not any(buf[shift : shift + 4]):
            return False
        text = buf[record.start : record.end]
        look_back = min(self.offset, BATCH_BYTES)
        following = buf[shift : tlv.SIMT.walk(buf, shift)[-1]]
        return following.count(text) > 1 or text in view.read(self.offset - look_back, look_back)
