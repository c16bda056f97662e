"""Decodes the tap's files. Each is one device's, and holds entries that `injob/native/tap_file.c` writes:

    0: "ASCTAP" 0 1 | 8: the fields of `TapEntry` | 88: `size` bytes of one core's whole records | u32 `size`, "DONE"

Nothing in them repeats, so there is nothing to decide. Each entry stands alone, and reading goes on at the next one
after damage. Zeros stand where the disk had no room.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec import Struct
from typing_extensions import Self

from collector.model.cores import core_key
from collector.model.packed import Item, Packed
from collector.model.records import Record, loss, notice
from collector.wire import loop
from collector.wire.bodies import dialect_of
from collector.wire.core import CORE_TYPES, CoreState, Stored
from collector.wire.decoder import Decoded, Decoder, Ending, Progress
from collector.wire.limits import BATCH_BYTES, BATCH_TEXT, MAX_BLOCK, MAX_BLOCKS
from collector.wire.names import TAP_FILE
from collector.wire.parser import parse_packed
from collector.wire.ring.simt import unfinished
from collector.wire.view import ReadAhead, View

MAGIC = b"ASCTAP\0\1"
ENTRY = struct.Struct("<8xIBB?xIiII5QIIQ")
SEAL = struct.Struct("<I4s")
HOLE = bytes(SEAL.size)
_ENTRIES_IN_A_BATCH = 64
_READ_BYTES = 64 << 10
#: The compiled loop takes several entries of each core at once, since each core costs Python something.
_ORDINARY_BYTES = 3 * BATCH_BYTES
#: `TappedCore`, of native/loop.h.
_CORE = struct.Struct("<IIQQQq")
_CAUSES = {
    1: "this runtime does not make the calls that it knows",
    2: "it does not recognise a ring's block",
    3: "it could not write one of its files",
    4: "another library reads the rings itself, as the dump library of newer runtimes does",
}


class TapEntry(Struct, gc=False):
    size: int
    flag: int
    #: If not 0, the entry holds no records, and says why the tap has stepped aside.
    cause: int
    forked: bool
    core_id: int
    #: -1 if there is none to name.
    device: int
    #: Rises when the device's rings are initialised again.
    life: int
    ring_length: int
    poll_us: int
    #: As the poll left them.
    read: int
    write: int
    pack_idx: int
    #: How many records the core had before these in this life, and how many these are.
    first: int
    records: int
    laps: int
    #: The bytes that the poll found in the ring.
    unread: int

    @property
    def extent(self) -> int:
        return ENTRY.size + self.size + SEAL.size


def entry_at(view: View, at: int) -> TapEntry | None:
    if len(head := view.read(at, ENTRY.size)) < ENTRY.size or not head.startswith(MAGIC):
        return None
    fields = ENTRY.unpack(head)
    size, flag, cause, _, core_id, _, _, ring_length, poll_us, read, write, pack_idx, first, _, _, unread = fields
    sized = size <= unread <= ring_length <= MAX_BLOCK and size % 8 == 0
    in_range = read <= write and (poll_us | write | pack_idx | first) < 1 << 63
    named = flag < len(CORE_TYPES) and core_id < MAX_BLOCKS
    is_valid = sized and in_range and named and (cause in _CAUSES if cause else ring_length)
    return TapEntry(*fields) if is_valid else None


class Tapped(Stored, array_like=True):
    core: CoreState
    #: The `first` of its next entry, if none is missing.
    expected: int = 0
    offsets: dict[str, int | float] = {}


class TapDecoder(Decoder, tag="tap"):
    grows: ClassVar[bool] = True
    can_be_pushed: ClassVar[bool] = True

    device_id: int | None = None
    #: The time of its first entry, which tells one file from another.
    began_us: int = 0
    offset: int = 0
    life: int | None = None
    tapped: dict[str, Tapped] = {}
    #: Numbers what is said of no core.
    nobody: CoreState | None = None
    #: Whether `offset` is within damage that has been reported.
    skipping: bool = False
    was_full: bool = False

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        if entry := entry_at(view, len(HOLE) if view.read(0, len(HOLE)) == HOLE else 0):
            return cls(device_id=None if entry.device < 0 else entry.device, began_us=entry.poll_us)
        return None

    @classmethod
    def assume(cls, view: View, file_name: str) -> Self | None:
        if (named := TAP_FILE.fullmatch(file_name)) and not _is_arriving(view, 0, None):
            return cls(device_id=int(named[1]) if named[1] else None)
        return None

    @property
    def device(self) -> int | None:
        return self.device_id

    def is_like(self, other: Decoder) -> bool:
        return isinstance(other, TapDecoder) and other.began_us == self.began_us

    def progress(self, size: int) -> list[Progress]:
        return [Progress(it.core, it.offsets) for it in self.tapped.values()] or [Progress(self._nobody, {})]

    def finish(self) -> list[Decoded]:
        records: list[Record] = []
        for it in self.tapped.values():
            records += it.core.finish()
            if left := it.offsets["write_offset"] - it.offsets["read_offset"]:
                records += it.core.report(unfinished(int(left)))
        return [Decoded(records)]

    def unread(self, view: View) -> int:
        return max(0, view.size - self.offset)

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        batch: list[Item] = []
        start, entries, view = self.offset, 0, ReadAhead(view, _READ_BYTES)
        while self.offset < view.size:
            if not entries and (ordinary := self._take_ordinary(view)):
                yield Decoded(ordinary)
                start = self.offset
                continue
            entry = entry_at(view, self.offset)
            if _is_arriving(view, self.offset, entry):
                break
            seal = view.read(self.offset + entry.extent - SEAL.size, SEAL.size) if entry else None
            if entry and seal == SEAL.pack(entry.size, b"DONE"):
                if not entry.cause and self.life not in (None, entry.life):
                    yield Decoded(batch + self.finish()[0].records)
                    batch = [*self._begin_run()]
                for index, records in enumerate(self._take(entry, view.read(self.offset + ENTRY.size, entry.size))):
                    if index:  # wide conversions have made much text
                        yield Decoded(batch, resumable=False)
                        batch = []
                    batch += records
                self.offset, self.skipping = self.offset + entry.extent, False
            else:
                batch += self._skip(view, entry)
            entries += 1
            if entries >= _ENTRIES_IN_A_BATCH or self.offset - start >= BATCH_BYTES:
                yield Decoded(batch)
                batch, start, entries = [], self.offset, 0
        yield Decoded(batch + self._at_end(view, ending))

    @property
    def _nobody(self) -> CoreState:
        self.nobody = self.nobody or CoreState()
        return self.nobody

    def _take_ordinary(self, view: View) -> list[Item]:
        """The next entries that go on where their cores left off, and hold only ordinary records."""
        if not loop.compiled or self.life is None:
            return []
        by_name = {(CORE_TYPES.index(it.core.type), it.core.id): it for it in self.tapped.values()}
        cores = b"".join(
            _CORE.pack(core_id, flag, not it.core.awaits_tensor, it.core.n, it.expected, -1)
            for (flag, core_id), it in sorted(by_name.items())
            if not it.core.damage
        )
        items: list[Item] = []
        buf, at, text_size = view.read(self.offset, _ORDINARY_BYTES), 0, 0
        while text_size < BATCH_TEXT:
            end, fields, cores = loop.compiled.entries(buf, at, self.life, cores)
            if end == at:
                break
            if (packed := Packed(*fields)).records:
                items.append(packed)
            at, text_size = end, text_size + len(packed.records)
        for core_id, flag, _, n, expected, latest in _CORE.iter_unpack(cores):
            if latest >= 0:
                it = by_name[flag, core_id]
                it.core.n, it.expected, it.offsets = n, expected, _offsets(TapEntry(*ENTRY.unpack_from(buf, latest)))
        self.offset, self.skipping = self.offset + at, self.skipping and not at
        return items

    def _take(self, entry: TapEntry, data: bytes) -> Iterator[Sequence[Item]]:
        if entry.cause:
            yield self._nobody.report(stepped_aside(entry))
            return
        core_type = CORE_TYPES[entry.flag]
        key = core_key(core_type, entry.core_id)
        it = self.tapped.get(key) or self.tapped.setdefault(key, Tapped(CoreState(core_type, entry.core_id)))
        it.core.type, self.life = core_type, entry.life
        earlier = it.core.report(self._gap(entry.first - it.expected)) if entry.first != it.expected else []
        it.expected, it.offsets = entry.first + entry.records, _offsets(entry)
        for items in parse_packed(it.core, dialect_of(core_type), data, {"poll_us": entry.poll_us}):
            yield [*earlier, *items]
            earlier = []
        if earlier or it.core.damage:
            yield earlier + it.core.end_damage()

    def _gap(self, count: int) -> Record:
        if count < 0:
            return notice("may_repeat", "the tap's file goes back in this core's output, as when files are joined")
        if self.was_full:
            return loss("overflow", "the tap had no room to write these", count=count)
        return loss("overrun", "the runtime took these from the ring, and the tap's file lacks them", count=count)

    def _begin_run(self) -> list[Record]:
        self.generation += 1
        self.life, self.tapped, self.nobody = None, {}, None
        return self._nobody.report(notice("reset", "the device's rings were initialised again, so a new run begins"))

    def _skip(self, view: View, entry: TapEntry | None) -> list[Record]:
        """Moves towards the next entry. The hole of a write that failed may have begun within the fields."""
        start, reported, self.skipping = self.offset, self.skipping, True
        ahead = view.read(start + 1, BATCH_BYTES)
        if (found := ahead.find(MAGIC)) < 0:
            found = next(at for at in range(max(0, len(ahead) - 7), len(ahead) + 1) if MAGIC.startswith(ahead[at:]))
        self.offset += 1 + found
        if reported:
            return []
        if view.read(max(start, start + entry.extent - 8 if entry else self.offset - 8), 8) == HOLE:
            self.was_full = True
            text = "the tap could not write, as on a full disk; output is missing from here until it can"
            return self._nobody.report(loss("overflow", text))
        return self._nobody.report(loss("corrupt", "a part of the tap's file is damaged"))

    def _at_end(self, view: View, ending: Ending) -> list[Record]:
        last = self.finish()[0].records if ending is Ending.FINAL else []
        if ending < Ending.SNAPSHOT or not (left := self.unread(view)):
            return last
        if ending is Ending.SNAPSHOT:
            return self._nobody.report(
                notice("unfinished", "the copy ends within an entry, which a later one may hold")
            )
        self.offset = view.size
        return last + self._nobody.report(loss("truncated", "the tap's file ends within an entry", size=left))


def _is_arriving(view: View, at: int, entry: TapEntry | None) -> bool:
    """Whether the input ends within the entry at `at`. A damaged size must not hide the entries after it."""
    if entry is None:
        return view.size - at < ENTRY.size and MAGIC.startswith(view.read(at, len(MAGIC)))
    return at + entry.extent > view.size and b"DONE" + MAGIC not in view.read(at, min(entry.extent, 2 * BATCH_BYTES))


def _offsets(entry: TapEntry) -> dict[str, int | float]:
    return {
        "read_offset": entry.read,
        "write_offset": entry.write,
        "pack_idx": entry.pack_idx,
        "ring_length": entry.ring_length,
        "fill": entry.unread / entry.ring_length,
        "laps": entry.laps,
    }


def stepped_aside(entry: TapEntry) -> Record:
    why = f"the tap stepped aside, since {_CAUSES[entry.cause]}"
    if entry.forked:
        return loss("truncated", f"{why}; CANN writes no stream files for a forked process, so see its console")
    return notice("stepped_aside", f"{why}; what follows is in CANN's own stream files, which may repeat records")
