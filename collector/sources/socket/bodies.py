"""Checks a frame's body, and finds its decoder."""

from itertools import islice

from collector.injob.protocol import Refused
from collector.sources.socket.frames import Data, Extracts
from collector.wire import AnyDecoder, View, detect
from collector.wire.limits import MAX_BLOCK, MAX_BLOCKS
from collector.wire.ring.extracts import ExtractDecoder, extracts_in

_CHUNK = 1 << 20


def decoder_for(frame: Data, body: View) -> AnyDecoder | None:
    """A new one. None for a workspace that is not set up yet."""
    if isinstance(frame, Extracts):
        _check_extracts(body)
        return ExtractDecoder()
    if (found := detect(body)) and found.grows and not found.can_be_pushed:
        raise Refused("unrecognised", "it is a stream file; put it in a watched folder, or use 'ascdump decode'")
    chunks = (body.read(offset, _CHUNK) for offset in range(0, body.size, _CHUNK))
    if found or (body.size and all(map(bytes(_CHUNK).startswith, chunks))):
        return found
    raise Refused("unrecognised", "it is no workspace, ring block, VF buffer or operator dump; check the file")


def _check_extracts(body: View) -> None:
    if body.size > MAX_BLOCK:
        raise Refused("too_large", f"the extracts are past the limit of {MAX_BLOCK >> 20} MiB; send fewer in a frame")
    extracts = list(islice(extracts_in(body), MAX_BLOCKS))
    end = max((unread.start + unread.size for _, unread in extracts), default=0)
    if end != body.size or any(max(item.dropped_records, item.dropped_bytes) >> 53 for item, _ in extracts):
        raise Refused("malformed", f"the body is not up to {MAX_BLOCKS} whole extracts; see docs/protocol.md")
