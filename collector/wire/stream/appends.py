"""Every place where an append of a SIMT file can have ended, once it has met an unfinished slot.

    | zeros  anchor ... | fill  anchor ... |
    0        z          q       z + shift

The *anchor* is the first slot that is not zeros. Either an append ended just before it, or it stands again `shift`
bytes later, as does every written slot up to q, where the next append starts. The *fill* is what the zeros have become.
Zeros have no framing, and some may be whole earlier appends, so the fill can be shorter than they are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from collector.wire import tlv
from collector.wire.chain import Walker
from collector.wire.slots import SlotItem, slots_from
from collector.wire.view import BytesView, Joined, View

#: Output that repeats offers a great many shifts. Beyond this number we doubt all that they could drop.
_MAX_SHIFTS = 32
#: How many records of a stretch we look for again.
_MAX_ASKED = 64
#: If no thread has used a call site twice, the kernel must have said this much with no repeat at all.
_LEAST_RECORDS = 16
#: So many polls that find the very same slots show that the ring stands still.
_STILL_POLLS = 4
#: Of a WAIT record, these bytes are already final: its length, block and thread.
_FINAL_FROM, _THREAD_FROM, _FINAL_TO = 4, 8, 32


class Ends(NamedTuple):
    places: list[int]
    #: Whether the append can also end in a place that it takes more bytes to show.
    is_open: bool = False
    #: If we gave up, how far the append can go.
    unsure_until: int = 0


class Appends:
    def __init__(self, walker: Walker, before: View, known_ends: list[int], earlier: Iterable[bytes]) -> None:
        """`before` is the file up to the walker's bytes, `earlier` its last records. `known_ends` are of appends."""
        self.walker, self._buf, self._known_ends = walker, walker.buf, known_ends
        self._before, self._earlier = before, earlier

    def slots(self, start: int) -> Iterator[SlotItem]:
        return slots_from(self.walker.framing, self._buf, start, self.walker.ring_length)

    def ends_after(self, unfinished: SlotItem) -> Ends:
        size = len(self._buf)
        z = unfinished.end if self._is_zeros(unfinished) else unfinished.start
        anchor, zeros = next(self.slots(z), None), z - unfinished.start
        if anchor is None or anchor.end > size or (zeros and z in self._known_ends):
            return Ends([z] if zeros else [], is_open=z not in self._known_ends and (bool(anchor) or z + 8 > size))
        last_q = min([z + self.walker.ring_length, *(end for end in self._known_ends if end > z)])
        places, is_open = [z] if anchor.finished else [], False
        for count, shift in enumerate(self._shifts(anchor, last_q + zeros)):
            if count == _MAX_SHIFTS:
                return Ends(places, unsure_until=last_q)
            period = list(takewhile(lambda slot: slot.start < z + shift, self.slots(z)))  # noqa: B023
            if period[-1].end != z + shift or (anchor.finished and self._fill_is_of_same_thread(period, zeros)):
                continue
            found, may_grow = self._ends(period, shift, z + shift - zeros, min(last_q, z + shift - 8 * anchor.finished))
            # A thread has one record under way at a time, so the next that it shows after a WAIT is the same one.
            if found and (not anchor.finished or self._is_new(anchor) or self._stands_still(period, shift)):
                return Ends(found, may_grow)
            places, is_open = places + found, is_open or may_grow
        may_come = size < last_q + zeros + anchor.end - z and not (anchor.finished and self._has_ended(z))
        return Ends(places, is_open or may_come)

    def keeps_a_copy(self, start: int) -> bool:
        """Whether the finished records from `start` hold one that the kernel writes once, and that comes again."""
        for slot in islice(takewhile(lambda it: it.finished, self.slots(start)), _MAX_ASKED):
            record = self._buf[slot.start : slot.end]
            if self._buf.find(record, slot.end, slot.end + self.walker.ring_length) >= 0 and self._is_new(slot):
                return True
        return False

    def _shifts(self, anchor: SlotItem, last: int) -> Iterator[int]:
        """The distances at which the anchor stands again, up to `last`."""
        at = anchor.start + _FINAL_FROM
        mark = self._buf[at : anchor.end if anchor.finished else anchor.start + _FINAL_TO]
        while (at := self._buf.find(mark, at + 1, last + _FINAL_FROM + len(mark))) >= 0:
            if (shift := at - _FINAL_FROM - anchor.start) % 8 == 0:
                yield shift

    def _ends(self, period: list[SlotItem], shift: int, first: int, last: int) -> tuple[list[int], bool]:
        """The places q from `first` to `last`, and whether more bytes could add one."""
        found: list[int] = []
        for slot in takewhile(lambda it: it.start < last, period):
            if self._is_zeros(slot):  # an append can end anywhere in these, and the first such place stands for all
                if first < slot.end and (q := max(first, slot.start + 8)) <= last and slot.start not in found[-1:]:
                    found.append(q)
            elif not self._recurs(slot, shift) or slot.end + shift > len(self._buf):
                return found, self._recurs(slot, shift)
            if first <= slot.end <= last:
                found.append(slot.end)
        return found, False

    def _recurs(self, slot: SlotItem, shift: int) -> bool:
        """As far as the bytes go."""
        start, end = (slot.start, slot.end) if slot.finished else (slot.start + _FINAL_FROM, slot.start + _FINAL_TO)
        return self._buf.startswith(self._buf[start + shift : end + shift], start)

    def _fill_is_of_same_thread(self, period: list[SlotItem], zeros: int) -> bool:
        """A thread that has yet to fill its slot cannot have written a later one."""
        fill = period[-1]
        others = [slot for slot in period[:-1] if slot.start < fill.end - zeros]
        if self._is_zeros(fill) or self.walker.framing is tlv.AICPU:
            return False
        thread = self._buf[fill.start + _THREAD_FROM : fill.start + _FINAL_TO]
        return any(self._buf.startswith(thread, it.start + _THREAD_FROM) for it in others if not self._is_zeros(it))

    def _stands_still(self, period: list[SlotItem], shift: int) -> bool:
        """Whether one poll after another has found the very same slots, as when a warp hangs."""
        start = period[0].start
        records = {self._buf[slot.start : slot.end] for slot in period if slot.finished}
        if len(records) < 2 or not self._is_zeros(period[-1]):  # one thread in a loop looks the same
            return False
        file, reach = Joined(self._before, BytesView(self._buf)), (_STILL_POLLS - 1) * shift
        around = file.read(max(0, self._before.size + start - reach), 2 * reach + shift)
        return self._buf[start : start + shift] * _STILL_POLLS in around

    def _has_ended(self, start: int) -> bool:
        """Whether a later WAIT has come again, so that an append has ended without what stands at `start`."""
        wait = next((it for it in self.slots(start) if not it.finished and not self._is_zeros(it)), None)
        return wait is not None and (ends := self.ends_after(wait)).places != [] and not ends.is_open

    def _is_new(self, slot: SlotItem) -> bool:
        return self._site(self._buf[slot.start : slot.end]) in self._sites_that_never_repeat

    @cached_property
    def _sites_that_never_repeat(self) -> set[bytes]:
        """As for scalar files, we assume that a call site that has said something new every time goes on doing so."""
        records, repeating = set(), set()
        for record in self._earlier:
            if record in records:
                repeating.add(self._site(record))
            records.add(record)
        ahead: dict[bytes, int] = {}
        for slot in self.slots(0):
            if slot.finished and slot.end <= len(self._buf):
                record = self._buf[slot.start : slot.end]
                # The runtime's copy would have come within a ring.
                if record in records or slot.start - ahead.get(record, slot.start) > self.walker.ring_length:
                    repeating.add(self._site(record))
                ahead[record] = slot.start
        records.update(ahead)
        threads = defaultdict(list)
        for record in records:
            threads[self._site(record)].append(record[_THREAD_FROM:_FINAL_TO])
        if not repeating and len(records) >= _LEAST_RECORDS:
            return {site for site in threads if b"%" in site or self.walker.framing is tlv.AICPU}
        return {site for site, its in threads.items() if len(set(its)) < len(its)} - repeating

    def _site(self, record: bytes) -> bytes:
        """Its format."""
        field = 16 if self.walker.framing is tlv.AICPU else 48
        return record[field + int.from_bytes(record[field : field + 4], "little") :].partition(b"\0")[0]

    def _is_zeros(self, slot: SlotItem) -> bool:
        return self._buf.startswith(bytes(4), slot.start)
