"""An extract: what the consumer of a ring took from it in one poll."""

import struct
from typing import NamedTuple


class Extract(NamedTuple):
    """What opens each item of an `extracts` body. `size` bytes of the ring follow, from `read` on."""

    head: bytes
    read: int
    write: int
    pack_idx: int
    #: What the sender had to leave out just before `read`.
    dropped_records: int = 0
    dropped_bytes: int = 0
    size: int = 0


EXTRACT = struct.Struct("<56s6Q")
