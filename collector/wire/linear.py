"""Decodes a linear workspace over time: one slot a core, filled from its start and emptied by each launch.

    0: u32 slot length    4: u32 slot index    8: u32 blocks    12: u32 bytes remaining    16: u32 magic    20: u32 flag

Unused slots have no magic. After slot 107 may come the SIMT region, with a small slot for each thread.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from typing_extensions import Self

from collector.model.cores import core_key
from collector.model.records import OVERFLOWED, CoreType, Record, Slot, loss
from collector.wire import tlv
from collector.wire.bodies import LINEAR
from collector.wire.core import CoreState, Stored
from collector.wire.decoder import Decoded, Decoder, Ending, Progress
from collector.wire.limits import MAX_BLOCK, MAX_LEADING_ZEROS
from collector.wire.parser import parse
from collector.wire.view import View

_HEAD = struct.Struct("<IIII4sI8x")
_MAGIC = tlv.U32.pack(0x5AA5BCCD)
_SLOT_COUNTS = (75, 108)
_SLOTS_BEFORE_SIMT = 108
_THREAD_SLOT = 2048
_DEFAULT_SLOT = 1 << 20
_FULL_SIZE = _SLOTS_BEFORE_SIMT * _DEFAULT_SLOT + 72 * 2048 * _THREAD_SLOT
_SCAN_BYTES = 1 << 20


class _Head(NamedTuple):
    length: int
    number: int
    blocks: int
    remaining: int
    magic: bytes
    flag: int


class _Place(NamedTuple):
    view: View
    at: int
    length: int
    #: None for a thread's slot.
    number: int | None


def slot_length(view: View) -> int | None:
    """The length of the slots, if `view` is a linear workspace with a used one."""
    for count in _SLOT_COUNTS:  # the size of a whole workspace shows where to look
        length, rest = divmod(view.size, count)
        if not rest and any(_length_by(_head_at(view, at), at) == length for at in range(0, view.size, length or 1)):
            return length
    by_first = None
    for at in _magics(view, 0, view.size if view.size == _FULL_SIZE else min(view.size, MAX_LEADING_ZEROS)):
        head = _head_at(view, at)
        if at == 0:
            by_first = _length_by(head, at)  # any length suits slot 0, a damaged one too
        elif found := _length_by(head, at):
            return found
        elif head.length == _THREAD_SLOT and at >= _SLOTS_BEFORE_SIMT * (length := by_first or _DEFAULT_SLOT):
            return length
    return by_first


def _head_at(view: View, at: int) -> _Head:
    return _Head(*_HEAD.unpack(view.read(at, _HEAD.size).ljust(_HEAD.size, b"\0")))


def _length_by(head: _Head, at: int) -> int | None:
    """The length of the slots, if `head` is a slot's and says that it stands at `at`."""
    sized = head.length % 8 == 0 and 2 * _HEAD.size <= head.length <= MAX_BLOCK
    return head.length if head.magic == _MAGIC and sized and head.number * head.length == at else None


def _magics(view: View, start: int, end: int) -> Iterator[int]:
    """The offsets in `[start, end)` at which a slot's head may stand."""
    for chunk_at in range(start, end, _SCAN_BYTES):
        chunk, found = view.read(chunk_at, _SCAN_BYTES + _HEAD.size - 8), 15
        while (found := chunk.find(_MAGIC, found + 1)) >= 0:
            if found % 8 == 0 and found + 16 <= len(chunk):
                yield chunk_at + found - 16


class SlotProgress(Stored, array_like=True):
    """How far we have read a slot's present launch."""

    used: int = _HEAD.size
    crc: int = 0
    #: The reasons of the losses that we have reported about the slot as a whole.
    reported: list[str] = []


class LinearDecoder(Decoder, tag="linear"):
    can_be_polled: ClassVar[bool] = True

    slot_length: int = 0
    known: dict[str, CoreState] = {}
    #: By space and offset.
    slots: dict[str, SlotProgress] = {}

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        return cls() if slot_length(view) else None

    def progress(self, size: int) -> list[Progress]:
        return [Progress(core, {}) for core in self.known.values()]

    def pulse(self, size: int) -> Iterable[tuple[int, int]]:
        """The slots' heads. A relaunch can change a slot's records and leave its head as it was."""
        length = self.slot_length or size or 1
        return [(_HEAD.size, at) for at in range(0, min(size, _SLOTS_BEFORE_SIMT * length), length)]

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        if ending is Ending.SNAPSHOT and view.size % (slot_length(view) or 1):
            ending = Ending.FINAL
        yield from self.read_slots(view, ending)
        if ending is Ending.FINAL and self._is_cut_between_records(view):
            yield Decoded([loss("truncated", "the workspace ends within a slot, so any later slots are missing")])

    def read_slots(self, view: View, ending: Ending, space: int = 0) -> Iterator[Decoded]:
        for place in self._places(view):
            yield from self._read_slot(f"{space}:{place.at}", place, ending)

    def _is_cut_between_records(self, view: View) -> bool:
        length = self.slot_length
        if not length or view.size % length == 0 or view.size > min(_SLOT_COUNTS) * length:
            return False
        return not any("truncated" in progress.reported for progress in self.slots.values())

    def _places(self, view: View) -> Iterator[_Place]:
        self.slot_length = length = slot_length(view) or 0
        region = min(view.size, _SLOTS_BEFORE_SIMT * length)
        for at in range(0, region, length or 1):
            if view.read(at + 16, 16).startswith(_MAGIC) and at + _HEAD.size <= view.size:
                yield _Place(view, at, length, at // length)
        for at in _magics(view, region, view.size if length else 0):
            if (at - region) % _THREAD_SLOT == 0 and view.read(at, 4) == tlv.U32.pack(_THREAD_SLOT):
                yield _Place(view, at, _THREAD_SLOT, None)
            elif at % length == 0:
                yield _Place(view, at, length, at // length)

    def _read_slot(self, key: str, place: _Place, ending: Ending) -> Iterator[Decoded]:
        head = _head_at(place.view, place.at)
        valid = head.length == place.length and head.remaining <= place.length - _HEAD.size
        used = place.length - head.remaining if valid else _HEAD.size
        buf = place.view.read(place.at + _HEAD.size, used - _HEAD.size)
        if not _is_unchanged(place, head, buf):
            return
        core, progress = self._core(place, head, buf), self.slots.setdefault(key, SlotProgress())
        if not valid:
            yield Decoded(_once(core, progress, loss("corrupt", "the slot's head is impossible, so it is skipped")))
            return
        done = progress.used - _HEAD.size
        if done > len(buf) or zlib.crc32(memoryview(buf)[:done]) != progress.crc:
            progress, done, core.shape = SlotProgress(), 0, None  # a new launch
            self.slots[key] = progress

        end = _whole_records_end(buf, done, place.length - _HEAD.size)
        is_thread = place.number is None
        thread = tlv.U32.unpack_from(buf, 8)[0] if is_thread and _has_meta(buf) else None
        start = max(done, 16) if thread is not None else done
        opens_slot = done <= 16
        for records in parse(core, LINEAR, buf[start:end]):
            for record in records:
                if record["kind"] == "meta":
                    record["slot"] = _describe(place, head, core)
                elif thread is not None and record["kind"] in ("printf", "assert"):
                    record["block"], record["thread"] = [head.number, 0, 0], [thread, 0, 0]
                    if opens_slot:  # a thread has no meta to carry this
                        record["slot"], opens_slot = _describe(place, head, core), False
            yield Decoded(records, resumable=False)
        progress.used, progress.crc = _HEAD.size + end, zlib.crc32(memoryview(buf)[done:end], progress.crc)
        records = core.end_damage()
        if progress.used < used and ending is Ending.FINAL:
            cut = loss("truncated", "the slot ends in an unfinished record", size=used - progress.used)
            records += _once(core, progress, cut)
        if head.flag == OVERFLOWED:
            text = "the slot filled up, and the device dropped at least one record somewhere in this launch"
            records += _once(core, progress, loss("overflow", text))
        yield Decoded(records)

    def _core(self, place: _Place, head: _Head, buf: bytes) -> CoreState:
        core_type: CoreType
        if place.number is None:
            core_type, core_id = "simt", head.number
        else:
            is_aic = buf[10] == 1 if _has_meta(buf) and buf[10] in (1, 2) else place.number >= _first_aic(place)
            core_type, core_id = "aic" if is_aic else "aiv", place.number
        core = self.known.setdefault(core_key(core_type, core_id), CoreState(core_type, core_id))
        core.type = core_type
        return core


def _is_unchanged(place: _Place, head: _Head, buf: bytes) -> bool:
    """Whether no new launch began while we were copying a live slot."""
    after = _head_at(place.view, place.at)
    parts = range(0, len(buf), _SCAN_BYTES)
    again = (place.view.read(place.at + _HEAD.size + at, min(_SCAN_BYTES, len(buf) - at)) for at in parts)
    return after.remaining <= head.remaining and all(map(buf.startswith, again, parts))


def _whole_records_end(buf: bytes, start: int, capacity: int) -> int:
    """A tensor's head is committed before its data, so the last record may still be pending."""
    last = tlv.LINEAR.walk(buf, start)[-1]
    if last + 8 > len(buf):
        return last
    pending = tlv.LINEAR.plausible(buf, last) and last + 8 + tlv.HEAD.unpack_from(buf, last)[1] <= capacity
    return last if pending and tlv.LINEAR.find(buf, last + 8, len(buf) - 24) is None else len(buf)


def _has_meta(buf: bytes) -> bool:
    return len(buf) >= 16 and buf.startswith(tlv.HEAD.pack(tlv.META, 8))


def _first_aic(place: _Place) -> int:
    return 72 if place.view.size >= _SLOTS_BEFORE_SIMT * place.length else 50


def _describe(place: _Place, head: _Head, core: CoreState) -> Slot:
    index = core.id - _first_aic(place) if core.type == "aic" and core.id >= _first_aic(place) else core.id
    return {
        "index": index,
        "length": head.length,
        "remaining": head.remaining,
        "blocks": head.blocks,
        "flag": head.flag,
    }


def _once(core: CoreState, progress: SlotProgress, record: Record) -> list[Record]:
    if record["reason"] in progress.reported:
        return []
    progress.reported.append(record["reason"])
    return core.report(record)
