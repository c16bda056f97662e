"""A core that spans two stream files.

The runtime names a file after the core's flag, which is AIC until an AIV core's first scalar write. The head and the
first records can therefore be in an `aic` file, and the rest of the same ring in an `aiv` file with no head.
"""

from collector.wire.detect import Decoder
from collector.wire.head import HEAD_BYTES, read_head
from collector.wire.stream.decoder import StreamDecoder, core_in_name
from collector.wire.view import View


def earlier_name(file_name: str) -> str | None:
    """The name of the file that may hold this one's first records."""
    core = core_in_name(file_name)
    return other_name(file_name) if core and core[0] == "aiv" else None


def other_name(file_name: str) -> str:
    """The name of this core's other file, if it has two."""
    return file_name.replace("_aiv_", "_aic_") if "_aiv_" in file_name else file_name.replace("_aic_", "_aiv_")


def inherit(decoder: Decoder, view: View, earlier: View) -> Decoder:
    """For a file without a head, a decoder that takes the ring's history from `earlier`. Its view is both, joined."""
    head = read_head(earlier.read(0, HEAD_BYTES))
    if not isinstance(decoder, StreamDecoder) or head is None or read_head(view.read(0, HEAD_BYTES)):
        return decoder
    heir = StreamDecoder.start("aiv", decoder.core.id, head)
    heir.inherited = earlier.size
    return heir
