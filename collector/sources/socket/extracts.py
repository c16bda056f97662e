"""Decodes extracts: the bytes that a ring's consumer took, without the rest of their block.

Each is put back in its place in an otherwise empty block, so that the one ring decoder reads it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from collector.injob.protocol import EXTRACT, Extract, Refused
from collector.model.cores import core_key
from collector.model.records import Record, loss
from collector.wire import tlv
from collector.wire.head import BLOCK_OVERHEAD, RingHead, read_head
from collector.wire.limits import MAX_BLOCK, MAX_BLOCKS
from collector.wire.ring.block import INFO, RING_AT, Block, Ring
from collector.wire.ring.decoder import RingDecoder
from collector.wire.view import Batch, Ending, View


class _Sparse(NamedTuple):
    size: int
    #: By offset. The rest is zeros.
    parts: list[tuple[int, bytes]]

    def read(self, offset: int, count: int) -> bytes:
        end = max(offset, min(offset + count, self.size))
        data = bytearray(end - offset)
        for at, part in self.parts:
            first, last = max(at, offset), min(at + len(part), end)
            if first < last:
                data[first - offset : last - offset] = memoryview(part)[first - at : last - at]
        return bytes(data)


def split(body: View) -> list[tuple[Extract, int]]:
    """Each extract, and where its bytes start."""
    if body.size > MAX_BLOCK:
        raise Refused("too_large", f"the extracts are past the limit of {MAX_BLOCK >> 20} MiB; send fewer in a frame")
    extracts: list[tuple[Extract, int]] = []
    at = 0
    while at + EXTRACT.size <= body.size and len(extracts) < MAX_BLOCKS:
        extract = Extract(*EXTRACT.unpack(body.read(at, EXTRACT.size)))
        extracts.append((extract, at + EXTRACT.size))
        at += EXTRACT.size + extract.size
    if at != body.size or any(max(item.dropped_records, item.dropped_bytes) >> 53 for item, _ in extracts):
        raise Refused("malformed", f"the body is not up to {MAX_BLOCKS} whole extracts; see docs/protocol.md")
    return extracts


def read(decoder: RingDecoder, extracts: list[tuple[Extract, int]], body: View) -> Iterator[Batch]:
    """No batch is resumable: a frame that was half stored would read as a reset when it came again."""
    for extract, at in extracts:
        for records in _read_one(decoder, extract, body.read(at, extract.size)):
            yield Batch(records, resumable=False)


def _read_one(decoder: RingDecoder, extract: Extract, unread: bytes) -> Iterator[list[Record]]:
    head = read_head(extract.head)
    if head is None or len(unread) > head.ring_length:
        yield [loss("corrupt", "a block has an impossible head", size=len(unread) + extract.dropped_bytes)]
        return
    key, block = core_key(head.core_type, head.core_id), _block(head, extract, unread)
    if (ring := decoder.rings.get(key)) and Block(block, head).pointers():
        _follow_on(ring, extract)
    yield from (batch.records for batch in decoder.read(block, Ending.IDLE))
    if extract.dropped_bytes:
        text = "the sender's queue was full, since the daemon was away or too slow"
        dropped = loss("overflow", text, count=extract.dropped_records, size=extract.dropped_bytes)
        yield decoder.rings[key].core.report(dropped)


def _follow_on(ring: Ring, extract: Extract) -> None:
    """Where the sender accounts for every byte since its last extract, packIdx must not add a loss of its own."""
    ring.unreleased = None  # the sender has seen to that
    if extract.dropped_bytes and extract.pack_idx >= ring.pack_idx:
        ring.read, ring.counted = extract.read, extract.pack_idx
    if ring.read == extract.read:
        ring.slack = extract.pack_idx


def _block(head: RingHead, extract: Extract, unread: bytes) -> View:
    length = head.ring_length
    start = extract.read % length
    parts = [
        (0, extract.head + INFO.pack(tlv.READ_INFO, 16, extract.read, 0)),
        (RING_AT + start, unread[: length - start]),
        (RING_AT, unread[length - start :]),
        (RING_AT + length, INFO.pack(tlv.WRITE_INFO, 16, extract.write, extract.pack_idx)),
    ]
    return _Sparse(length + BLOCK_OVERHEAD, parts)
