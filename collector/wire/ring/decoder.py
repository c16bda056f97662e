"""Decodes a ring workspace over time: each `read` yields what is new since the last."""

import zlib
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from msgspec import Struct

from collector.model.cores import core_key
from collector.model.records import Record, loss, notice
from collector.wire.bodies import dialect_of
from collector.wire.core import Core
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, read_head
from collector.wire.limits import MAX_BLOCKS
from collector.wire.parser import parse
from collector.wire.ring import reset, scalar, simt
from collector.wire.ring.block import INFO, READ_OFFSET_AT, RING_AT, Block, Pointers, Ring, Unreleased, block_length
from collector.wire.tlv import U64
from collector.wire.view import Batch, Ending, View, Window


class Write(NamedTuple):
    offset: int
    data: bytes


class RingDecoder(Struct, tag="ring", omit_defaults=True):
    generation: int = 1
    #: Whether r is ours. Otherwise another consumer owns it, or the views are copies.
    consuming: bool = False
    block_length: int = 0
    rings: dict[str, Ring] = {}
    #: The key of the ring that each block held when its head was last valid.
    places: dict[int, str] = {}

    @property
    def cores(self) -> list[Core]:
        return [ring.core for ring in self.rings.values()]

    def pulse(self, view: View) -> list[bytes]:
        """Every head and offset, cheaply: while this stays the same, `read` has nothing new."""
        step = self.block_length or view.size
        write_infos = range(step - INFO.size, min(view.size, MAX_BLOCKS * step), step) if step > INFO.size else ()
        return [view.read(0, RING_AT), *map(view.read, write_infos, repeat(BLOCK_OVERHEAD))]  # each with the next head

    def read(self, view: View, ending: Ending) -> Iterator[Batch]:
        blocks = self._blocks(view)
        looks = [(place, block, block and block.pointers()) for place, block in enumerate(blocks)]
        valid = [(block, now) for _, block, now in looks if block and now]
        if any(self._was_reset(block, now) for block, now in valid):
            yield Batch(self.finish())
            self._begin_run(valid)
            yield Batch([notice("reset", "the workspace was initialised again, so a new run begins")])
        for place, block, now in looks:
            if block and now:
                yield from self._read_block(place, block, now)
            elif not self._is_being_set_up(view, place, ending):
                yield Batch(self._quarantine(place, block))
        if ending is Ending.FINAL:
            yield Batch(self.finish() + self.report_cut(view))

    def finish(self) -> list[Record]:
        """No snapshot will follow."""
        records: list[Record] = []
        for ring in self.rings.values():
            records += ring.core.finish()
            if ring.read is not None and (left := ring.write - ring.read) > 0:
                text = f"{left} bytes of the ring wait behind a record that a warp has not finished"
                records += ring.core.report(notice("unfinished", text))
        return records

    def report_cut(self, view: View) -> list[Record]:
        """The loss, if a snapshot ends in mid-block or has more blocks than we read."""
        left = view.size - min(view.size // self.block_length, MAX_BLOCKS) * self.block_length
        text = f"the workspace does not end after a whole block, or has more than the limit of {MAX_BLOCKS}"
        return [loss("truncated", text, size=left)] if left else []

    def release(self, view: View) -> list[Write]:
        """The writes, in order, that hand back the space of all that was yielded. Call it once that is safely stored.

        A ring is left alone unless it still holds the bytes that we read, since it may have been initialised again.
        """
        writes: list[Write] = []
        if not any(ring.unreleased for ring in self.rings.values()):
            return writes
        for place, block in enumerate(self._blocks(view)):
            ring = block and self.rings.get(_key(block))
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

    def _blocks(self, view: View) -> list[Block | None]:
        """None stands for a block whose head is not valid."""
        self.block_length = block_length(view) or self.block_length
        blocks: list[Block | None] = []
        for place in range(min(view.size // self.block_length, MAX_BLOCKS) if self.block_length else 0):
            window = Window(view, place * self.block_length, self.block_length)
            head = read_head(window.read(0, HEAD_BYTES))
            blocks.append(Block(window, head) if head and head.ring_length + BLOCK_OVERHEAD == window.size else None)
        # A core has one block. If a damaged id names it twice, the block that stands in its place is the real one.
        owners = {_key(block): place for place, block in reversed(list(enumerate(blocks))) if block}
        owners |= {_key(block): place for place, block in enumerate(blocks) if block and block.head.core_id == place}
        return [block if block and owners[_key(block)] == place else None for place, block in enumerate(blocks)]

    def _is_being_set_up(self, view: View, place: int, ending: Ending) -> bool:
        """Zeros are no damage: in place of the head, or of the write info in a new block that may yet be finished."""
        start = place * self.block_length
        if not any(view.read(start, HEAD_BYTES)):
            return True
        is_new = ending is Ending.OPEN and place not in self.places
        return is_new and not any(view.read(start + self.block_length - INFO.size, INFO.size))

    def _was_reset(self, block: Block, now: Pointers) -> bool:
        ring = self.rings.get(_key(block))
        if ring is None or not reset.has_happened(ring, block, now, consuming=self.consuming):
            return False
        if ring.core.n == 0:
            # Blocks are set up one by one, so this can be the reset that began the present run.
            self.rings[_key(block)] = _new_ring(block, read=0)
        return ring.core.n > 0

    def _begin_run(self, looks: list[tuple[Block, Pointers]]) -> None:
        """A ring that has moved is new from offset 0, so what another consumer took of it since is a loss. One that
        has not may still be the old process's."""
        old, self.rings = self.rings, {}
        self.generation += 1
        for block, now in looks:
            ring = old.get(_key(block))
            if ring and ring.read is not None and (now.write, now.pack_idx) != (ring.write, ring.pack_idx):
                self.rings[_key(block)] = _new_ring(block, read=0)

    def _read_block(self, place: int, block: Block, now: Pointers) -> Iterator[Batch]:
        head, key = block.head, _key(block)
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
            yield Batch(ring.core.report(taken.missed), resumable=False)
        for piece in taken.pieces:
            for records in parse(ring.core, dialect_of(head.core_type), piece):
                yield Batch(records, resumable=False)
        yield Batch(ring.core.end_damage())

    def _quarantine(self, place: int, block: Block | None) -> list[Record]:
        key = _key(block) if block else self.places.get(place, f"block {place}")
        core = Core(block.head.core_type, block.head.core_id) if block else Core()
        ring = self.rings.setdefault(key, Ring(core, self.block_length - BLOCK_OVERHEAD))
        if ring.quarantined:
            return []
        ring.quarantined = True
        text = f"block {place} has an impossible head or offset, and is skipped until it is valid again"
        return ring.core.report(loss("corrupt", text))


def _key(block: Block) -> str:
    return core_key(block.head.core_type, block.head.core_id)


def _new_ring(block: Block, read: int | None = None) -> Ring:
    return Ring(Core(block.head.core_type, block.head.core_id), block.length, read)


def _crc(block: Block, start: int, end: int) -> int:
    crc = 0
    for part in (simt if block.has_slots else scalar).ranges(block, start, end):
        crc = zlib.crc32(block.ring(*part), crc)
    return crc


def _is_as_read(block: Block, ring: Ring, end: int) -> bool:
    assert ring.unreleased
    start = ring.unreleased.start
    if _crc(block, start, end) == ring.unreleased.crc:
        return True
    # We may have died between zeroing a SIMT ring and moving r.
    return block.has_slots and not any(block.ring(start % block.length, start % block.length + 8))
