"""The one list of formats."""

from collector.wire.console.decoder import ConsoleDecoder
from collector.wire.linear import LinearDecoder
from collector.wire.operator_dump import OperatorDecoder
from collector.wire.ring.decoder import RingDecoder
from collector.wire.ring.extracts import ExtractDecoder
from collector.wire.stream.decoder import StreamDecoder
from collector.wire.tap import TapDecoder
from collector.wire.vf import VfDecoder
from collector.wire.view import View

#: In the order in which they are asked. Each one's tag names it in a cursor.
AnyDecoder = (
    TapDecoder
    | ConsoleDecoder
    | RingDecoder
    | StreamDecoder
    | VfDecoder
    | OperatorDecoder
    | LinearDecoder
    | ExtractDecoder
)


def detect(view: View, file_name: str = "") -> AnyDecoder | None:
    """None if it is nothing that we read, or too short to say. Content goes before a file's name."""
    formats = AnyDecoder.__args__
    by_content = (decoder.recognise(view, file_name) for decoder in formats)
    by_name = (decoder.assume(view, file_name) for decoder in formats)
    return next(filter(None, by_content), None) or next(filter(None, by_name), None)
