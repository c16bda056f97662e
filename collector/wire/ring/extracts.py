"""Decodes extracts: the bytes that a ring's consumer took, without the rest of their block."""

from collections.abc import Iterator, Sequence

from collector.injob.extract import EXTRACT, Extract
from collector.model.packed import Item
from collector.model.records import loss
from collector.wire.decoder import Decoded, Ending
from collector.wire.head import RingHead, read_head
from collector.wire.ring.block import Pointers, RingBlock
from collector.wire.ring.decoder import RingDecoder
from collector.wire.view import View, Window


class _Taken(RingBlock):
    """A block of which only the unread bytes are known. The rest reads as zeros."""

    def __init__(self, head: RingHead, extract: Extract, unread: View) -> None:
        super().__init__(unread, head)
        self._pointers = Pointers(extract.read, extract.write, extract.pack_idx)

    def ring(self, start: int, end: int) -> bytes:
        first = self._pointers.read % self.length
        if start < first < end:
            return self.ring(start, first) + self.ring(first, end)
        return self.view.read((start - first) % self.length, end - start).ljust(end - start, b"\0")

    def pointers(self) -> Pointers | None:
        return self.if_possible(self._pointers)


def extracts_in(view: View) -> Iterator[tuple[Extract, Window]]:
    """Each extract and its bytes, the last of which may reach past the view."""
    at = 0
    while at + EXTRACT.size <= view.size:
        extract = Extract(*EXTRACT.unpack(view.read(at, EXTRACT.size)))
        yield extract, Window(view, at + EXTRACT.size, extract.size)
        at += EXTRACT.size + extract.size


class ExtractDecoder(RingDecoder, tag="extracts"):
    consuming: bool = True

    @classmethod
    def recognise(cls, view: View, file_name: str) -> None:
        """Only a sender can say that it sends extracts."""

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        """Nothing is resumable: extracts that were half stored would read as a reset when they came again."""
        for extract, unread in extracts_in(view):
            yield from (Decoded(items, resumable=False) for items in self.take(extract, unread))

    def take(self, extract: Extract, unread: View) -> Iterator[Sequence[Item]]:
        head = read_head(extract.head)
        if head is None or unread.size > head.ring_length:
            yield [loss("corrupt", "a block has an impossible head", size=unread.size + extract.dropped_bytes)]
            return
        block = _Taken(head, extract, unread)
        if (ring := self.rings.get(block.key)) and block.pointers():
            # Where the sender accounts for every byte since its last extract, packIdx must not add a loss of its own.
            ring.unreleased = None
            if extract.dropped_bytes and extract.pack_idx >= ring.pack_idx:
                ring.read, ring.counted = extract.read, extract.pack_idx
            if ring.read == extract.read:
                ring.slack = extract.pack_idx
        yield from (decoded.items for decoded in self.read_blocks({0: block}))
        if extract.dropped_bytes:
            text = "the sender's queue was full, since the daemon was away or too slow"
            dropped = loss("overflow", text, count=extract.dropped_records, size=extract.dropped_bytes)
            yield self.rings[block.key].core.report(dropped)
