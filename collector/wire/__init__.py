"""Bytes or text to records. Nothing here does I/O, reads a clock or logs.

Every length, offset and count comes from the device and is checked before use. Incomplete input waits, malformed
input becomes a `loss` and decoding goes on, and only a bug of ours raises.

`detect` gives the decoder for an input, and `Decoder` is all that a caller needs to know of it.
"""

from collector.wire.core import Blob, CoreState, Stored
from collector.wire.decoder import Decoded, Decoder, Ending
from collector.wire.formats import AnyDecoder, detect
from collector.wire.view import BytesView, View

__all__ = ["AnyDecoder", "Blob", "BytesView", "CoreState", "Decoded", "Decoder", "Ending", "Stored", "View", "detect"]
