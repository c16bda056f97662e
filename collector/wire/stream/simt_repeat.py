"""Finds what comes again in a SIMT file, after a poll that met an unfinished slot.

    | zeros  anchor ... | ... anchor ... |
    0                   q

The *anchor* is the first slot that is not zeros. It stands again `shift` bytes later, and so does every other slot
before q, where the next append starts. With no zeros, q is `shift`. But zeros have no framing, and some of them may be
whole earlier appends. Then q lies further on, where slots stop recurring.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from collector.wire import tlv
from collector.wire.chain import Walker
from collector.wire.slots import Slot, slots_from

#: Output that repeats can offer a great many false starts.
_MAX_TRIES = 64
#: Of a WAIT record, these bytes are already final: its length, block and thread.
_FINAL_FROM, _FINAL_TO = 4, 32


class Repeat(NamedTuple):
    shift: int
    #: The slots that recur, from the anchor on and without the zeros.
    slots: list[Slot]
    #: Where the first slot starts that does not recur, or whose counterpart lies beyond the bytes that we have.
    stop: int
    ran_out: bool = False
    #: We stopped only because a whole `shift` had recurred, to keep each step short.
    paused: bool = False


def written_slots(walker: Walker, start: int = 0) -> Iterator[Slot]:
    slots = slots_from(walker.framing, walker.buf, start, walker.ring_length)
    return (slot for slot in slots if not is_zeros(walker.buf, slot))


def is_zeros(buf: bytes, slot: Slot) -> bool:
    return buf.startswith(bytes(4), slot.start)


def find_repeat(walker: Walker, anchor: Slot) -> Repeat | None:
    """The nearest that the bytes allow."""
    # An append that the ring's length cut short can end within a WAIT record's final bytes.
    cut_short = () if anchor.start or anchor.finished else range(8, _FINAL_TO, 8)
    repeats = (_at_shift(walker, anchor, shift) for shift in chain(shifts(walker, anchor), cut_short))
    return next(filter(None, repeats), None)


def shifts(walker: Walker, slot: Slot) -> Iterator[int]:
    """The distances at which something like `slot` stands again."""
    origin = slot.start + _FINAL_FROM
    mark = walker.buf[origin : slot.end if slot.finished else slot.start + _FINAL_TO]
    at = origin + _FINAL_TO - 1
    for _ in range(_MAX_TRIES):
        if (at := walker.buf.find(mark, at + 1, origin + walker.ring_length + len(mark))) < 0:
            return
        if (at - origin) % 8 == 0:
            yield at - origin


def recurring(walker: Walker, start: int, shift: int) -> Repeat:
    """The slots from `start` on, as far as they stand again `shift` bytes later."""
    slots: list[Slot] = []
    for slot in written_slots(walker, start):
        if slot.end + shift > len(walker.buf):
            so_far = walker.buf[slot.start + shift + _FINAL_FROM :][: _FINAL_TO - _FINAL_FROM]
            return Repeat(shift, slots, slot.start, ran_out=walker.buf.startswith(so_far, slot.start + _FINAL_FROM))
        if not _recurs(walker, slot, shift):
            return Repeat(shift, slots, slot.start)
        if slots and slot.start >= start + shift:
            return Repeat(shift, slots, slot.start, paused=True)
        slots.append(slot)
    return Repeat(shift, slots, 0)


def _at_shift(walker: Walker, anchor: Slot, shift: int) -> Repeat | None:
    if 2 * shift > len(walker.buf):
        return None
    if anchor.start:
        repeat = recurring(walker, anchor.start, shift)
        is_half_here = repeat.ran_out and repeat.stop + shift < len(walker.buf) and not walker.impatient
        return repeat if repeat.slots and repeat.stop >= shift and not is_half_here else None
    slots = list(slots_from(walker.framing, walker.buf[:shift], 0, walker.ring_length))
    if slots[-1].end < shift or (slots[-1].end > shift and slots[-1].finished):
        return None
    slots = [slot._replace(end=min(slot.end, shift)) for slot in slots if not is_zeros(walker.buf, slot)]
    return Repeat(shift, slots, shift) if all(_recurs(walker, it, shift) for it in slots) else None


def _recurs(walker: Walker, slot: Slot, shift: int) -> bool:
    buf, again = walker.buf, slot.start + shift
    if slot.finished:
        return buf.startswith(buf[slot.start : slot.end], again)
    final = buf[slot.start + _FINAL_FROM : min(slot.start + _FINAL_TO, slot.end)]
    if not buf.startswith(final, again + _FINAL_FROM):
        return False
    code = tlv.U32.unpack_from(buf, again)[0]
    return code == tlv.WAIT or code in walker.framing.types
