"""Tells from an input's content which decoder it needs."""

from collector.wire import tlv
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, read_head
from collector.wire.linear import LinearDecoder, slot_length
from collector.wire.operator_dump import spaces
from collector.wire.ring.decoder import RingDecoder
from collector.wire.stream.decoder import StreamDecoder, core_in_name
from collector.wire.vf import VfDecoder, is_vf_buffer
from collector.wire.view import View

Decoder = StreamDecoder | RingDecoder | LinearDecoder | VfDecoder

_READ_INFO = tlv.HEAD.pack(tlv.READ_INFO, 16)


def detect(view: View, file_name: str = "") -> Decoder | None:
    """None if it is nothing that we read, or too short to say. The name matters only for a stream file: that can lack
    its head, and the head's flag can be out of date."""
    start = view.read(0, HEAD_BYTES + 8)
    head, named = read_head(start), core_in_name(file_name)
    if head and start.endswith(_READ_INFO) and len(start) > HEAD_BYTES:
        return RingDecoder(block_length=head.ring_length + BLOCK_OVERHEAD)
    if head and len(start) >= HEAD_BYTES + (0 if named else 8):
        return StreamDecoder.start(*(named or head[:2]), head)
    if is_vf_buffer(start):
        return VfDecoder()
    if named:
        return StreamDecoder.start(*named, None) if not head and len(start) >= 24 else None
    if spaces(view):
        return LinearDecoder(in_operator_dump=True)
    return LinearDecoder() if slot_length(view) else None
