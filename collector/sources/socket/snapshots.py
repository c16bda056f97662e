"""Decodes the body of a `workspace` frame."""

from collections.abc import Iterator

from collector.injob.protocol import Refused
from collector.wire.detect import Decoder, detect
from collector.wire.linear import LinearDecoder, slot_length
from collector.wire.ring.decoder import RingDecoder
from collector.wire.stream.decoder import StreamDecoder
from collector.wire.view import Batch, Ending, View

_CHUNK = 1 << 20


def decoder_for(body: View, present: Decoder | None) -> Decoder | None:
    """`present` if the body can be a later snapshot of its workspace. None for one that is not set up yet."""
    found = detect(body)
    if isinstance(found, StreamDecoder):
        raise Refused("unrecognised", "it is a stream file; put it in a watched folder, or use 'ascdump decode'")
    if found:
        return present if present and _kind(present) == _kind(found) else found
    chunks = (body.read(offset, _CHUNK) for offset in range(0, body.size, _CHUNK))
    if body.size and all(map(bytes(_CHUNK).startswith, chunks)):
        return None
    raise Refused("unrecognised", "it is no workspace, ring block, VF buffer or operator dump; check the file")


def read(decoder: Decoder, body: View) -> Iterator[Batch]:
    yield from decoder.read(body, _ending(body, decoder))
    if isinstance(decoder, RingDecoder):
        yield Batch(decoder.report_cut(body))


def _ending(body: View, decoder: Decoder) -> Ending:
    """A later snapshot of a whole workspace may finish its half-written records. Nothing follows other files."""
    if isinstance(decoder, LinearDecoder) and not decoder.in_operator_dump:
        return Ending.FINAL if body.size % (slot_length(body) or 1) else Ending.IDLE
    return Ending.IDLE if isinstance(decoder, RingDecoder) else Ending.FINAL


def _kind(decoder: Decoder) -> tuple[object, ...]:
    """A ring decoder that is consuming reads extracts."""
    return type(decoder), getattr(decoder, "in_operator_dump", None), getattr(decoder, "consuming", None)
