"""Tells from an input's content which decoder it needs."""

from collector.wire.bodies import dialect_of
from collector.wire.head import HEAD_BYTES, read_head
from collector.wire.linear import LinearDecoder, slot_length
from collector.wire.operator_dump import spaces
from collector.wire.ring.block import block_length
from collector.wire.ring.decoder import RingDecoder
from collector.wire.stream.decoder import StreamDecoder, core_in_name
from collector.wire.vf import VfDecoder, is_vf_buffer
from collector.wire.view import View

Decoder = StreamDecoder | RingDecoder | LinearDecoder | VfDecoder


def detect(view: View, file_name: str = "") -> Decoder | None:
    """None if it is nothing that we read, or too short to say. The name matters only for a stream file: that can lack
    its head, and the head's flag can be out of date."""
    start = view.read(0, HEAD_BYTES + 8)
    head, named = read_head(start), core_in_name(file_name)
    if length := block_length(view):
        return RingDecoder(block_length=length)
    if head:
        if len(start) < HEAD_BYTES + (0 if named else 8):
            return None
        agrees = named and dialect_of(named[0]) is dialect_of(head.core_type)
        return StreamDecoder.start(*(named if named and agrees else head[:2]), head)
    if is_vf_buffer(start):
        return VfDecoder()
    if not (named and dialect_of(named[0]).framing.plausible(start, 0)):
        if spaces(view):
            return LinearDecoder(in_operator_dump=True)
        if slot_length(view):
            return LinearDecoder()
    return StreamDecoder.start(*named, None) if named and len(start) >= 24 else None
