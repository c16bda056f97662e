"""Decodes a ring workspace over time: each `read` yields what is new since the last."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from typing import ClassVar

from typing_extensions import Self

from collector.model.records import Record, loss, notice
from collector.wire.bodies import dialect_of
from collector.wire.core import CoreState
from collector.wire.decoder import Decoded, Decoder, Ending, Progress, Write
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, read_head
from collector.wire.limits import MAX_BLOCKS
from collector.wire.parser import parse_packed
from collector.wire.ring import reset, scalar, simt
from collector.wire.ring.block import (
    INFO,
    READ_OFFSET_AT,
    RING_AT,
    Pointers,
    RingBlock,
    RingState,
    Unreleased,
    block_length,
)
from collector.wire.tlv import U64
from collector.wire.view import View, Window


class RingDecoder(Decoder, tag="ring"):
    spans_files: ClassVar[bool] = True
    can_be_polled: ClassVar[bool] = True
    pulse_tells_all: ClassVar[bool] = True

    block_length: int = 0
    rings: dict[str, RingState] = {}
    #: The key of the ring that each block held when its head was last valid.
    places: dict[int, str] = {}

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        return cls(block_length=length) if (length := block_length(view)) else None

    def progress(self, size: int) -> list[Progress]:
        return [Progress(ring.core, ring.offsets()) for ring in self.rings.values()]

    def pulse(self, size: int) -> Iterable[tuple[int, int]]:
        step = self.block_length or size
        write_infos = range(step - INFO.size, min(size, MAX_BLOCKS * step), step) if step > INFO.size else ()
        return [(RING_AT, 0), *zip(repeat(BLOCK_OVERHEAD), write_infos)]  # each with the next head

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        blocks = dict(enumerate(self._blocks(view)))
        yield from self.read_blocks(blocks, lambda place: self._is_being_set_up(view, place, ending))
        if ending is Ending.FINAL:
            yield from self.finish()
        if ending >= Ending.SNAPSHOT and (left := view.size - len(blocks) * self.block_length):
            text = f"the workspace does not end after a whole block, or has more than the limit of {MAX_BLOCKS}"
            yield Decoded([loss("truncated", text, size=left)])

    def read_blocks(
        self, blocks: Mapping[int, RingBlock | None], is_being_set_up: Callable[[int], bool] = lambda _: False
    ) -> Iterator[Decoded]:
        looks = [(place, block, block and block.pointers()) for place, block in blocks.items()]
        valid = [(block, now) for _, block, now in looks if block and now]
        if any(self._was_reset(block, now) for block, now in valid):
            yield from self.finish()
            self._begin_run(valid)
            yield Decoded([notice("reset", "the workspace was initialised again, so a new run begins")])
        for place, block, now in looks:
            if block and now:
                yield from self._read_block(place, block, now)
            elif not is_being_set_up(place):
                yield Decoded(self._quarantine(place, block))

    def finish(self) -> list[Decoded]:
        records: list[Record] = []
        for ring in self.rings.values():
            records += ring.core.finish()
            if ring.read is not None and (left := ring.write - ring.read) > 0:
                records += ring.core.report(simt.unfinished(left))
        return [Decoded(records)]

    def release(self, view: View) -> list[Write]:
        """A ring is left alone unless it still holds the bytes that we read: it may have been initialised again."""
        writes: list[Write] = []
        if not self.consuming or not any(ring.unreleased for ring in self.rings.values()):
            return writes
        for place, block in enumerate(self._blocks(view)):
            ring = block and self.rings.get(block.key)
            if block and ring and ring.unreleased and ring.read is not None and (now := block.pointers()):
                start, base = ring.unreleased.start, place * self.block_length
                if now.read == start and now.pack_idx >= ring.pack_idx and _is_as_read(block, ring, ring.read):
                    zeroed = simt.ranges(block, start, ring.read) if block.has_slots else []
                    writes += [Write(base + RING_AT + first, bytes(last - first)) for first, last in zeroed]
                    writes.append(Write(base + READ_OFFSET_AT, U64.pack(ring.read)))
                    ring.unreleased = None
                elif now.read == ring.read:
                    ring.unreleased = None
        return writes

    def _blocks(self, view: View) -> list[RingBlock | None]:
        """None stands for a block whose head is not valid."""
        self.block_length = block_length(view) or self.block_length
        blocks: list[RingBlock | None] = []
        for place in range(min(view.size // self.block_length, MAX_BLOCKS) if self.block_length else 0):
            window = Window(view, place * self.block_length, self.block_length)
            head = read_head(window.read(0, HEAD_BYTES))
            blocks.append(
                RingBlock(window, head) if head and head.ring_length + BLOCK_OVERHEAD == window.size else None
            )
        # A core has one block. If a damaged id names it twice, the block that stands in its place is the real one.
        owners = {block.key: place for place, block in reversed(list(enumerate(blocks))) if block}
        owners |= {block.key: place for place, block in enumerate(blocks) if block and block.head.core_id == place}
        return [block if block and owners[block.key] == place else None for place, block in enumerate(blocks)]

    def _is_being_set_up(self, view: View, place: int, ending: Ending) -> bool:
        """Zeros are no damage: in place of the head, or of the write info in a new block that may yet be finished."""
        start = place * self.block_length
        if not any(view.read(start, HEAD_BYTES)):
            return True
        is_new = ending is Ending.OPEN and place not in self.places
        return is_new and not any(view.read(start + self.block_length - INFO.size, INFO.size))

    def _was_reset(self, block: RingBlock, now: Pointers) -> bool:
        ring = self.rings.get(block.key)
        if ring is None or not reset.has_happened(ring, block, now, consuming=self.consuming):
            return False
        if ring.core.n == 0:
            # Blocks are set up one by one, so this can be the reset that began the present run.
            self.rings[block.key] = _new_ring(block, read=0)
        return ring.core.n > 0

    def _begin_run(self, looks: list[tuple[RingBlock, Pointers]]) -> None:
        """A ring that has moved is new from offset 0, so what another consumer took of it since is a loss. One that
        has not may still be the old process's."""
        old, self.rings = self.rings, {}
        self.generation += 1
        for block, now in looks:
            ring = old.get(block.key)
            if ring and ring.read is not None and (now.write, now.pack_idx) != (ring.write, ring.pack_idx):
                self.rings[block.key] = _new_ring(block, read=0)

    def _read_block(self, place: int, block: RingBlock, now: Pointers) -> Iterator[Decoded]:
        head, key = block.head, block.key
        self.places[place] = key
        ring = self.rings.get(key) or self.rings.setdefault(key, _new_ring(block))
        ring.core.type, ring.quarantined = head.core_type, False
        if now == (ring.read, ring.read, ring.pack_idx):
            ring.unread, ring.released = 0, now.read
            return
        taken = (simt if block.has_slots else scalar).take(ring, block, now, consuming=self.consuming)
        if taken is None:
            return
        ring.released, ring.write, ring.pack_idx = now
        ring.mark = 0 if self.consuming else reset.mark(ring, block)
        if self.consuming and ring.read is not None and ring.read != now.read:
            ring.unreleased = Unreleased(now.read, _crc(block, now.read, ring.read))
        if taken.missed:
            yield Decoded(ring.core.report(taken.missed), resumable=False)
        for piece in taken.pieces:
            for items in parse_packed(ring.core, dialect_of(head.core_type), piece):
                yield Decoded(items, resumable=False)
        yield Decoded(ring.core.end_damage())

    def _quarantine(self, place: int, block: RingBlock | None) -> list[Record]:
        key = block.key if block else self.places.get(place, f"block {place}")
        core = CoreState(block.head.core_type, block.head.core_id) if block else CoreState()
        ring = self.rings.setdefault(
            key, RingState(core, block.length if block else self.block_length - BLOCK_OVERHEAD)
        )
        if ring.quarantined:
            return []
        ring.quarantined = True
        text = f"block {place} has an impossible head or offset, and is skipped until it is valid again"
        return ring.core.report(loss("corrupt", text))


def _new_ring(block: RingBlock, read: int | None = None) -> RingState:
    return RingState(CoreState(block.head.core_type, block.head.core_id), block.length, read)


def _crc(block: RingBlock, start: int, end: int) -> int:
    crc = 0
    for part in (simt if block.has_slots else scalar).ranges(block, start, end):
        crc = zlib.crc32(block.ring(*part), crc)
    return crc


def _is_as_read(block: RingBlock, ring: RingState, end: int) -> bool:
    assert ring.unreleased
    start = ring.unreleased.start
    if _crc(block, start, end) == ring.unreleased.crc:
        return True
    # We may have died between zeroing a SIMT ring and moving r.
    return block.has_slots and not any(block.ring(start % block.length, start % block.length + 8))
