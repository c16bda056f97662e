def pack(
    buf: bytes, at: int, stop: int, n: int, simt: bool, takes_tensors: bool, core: bytes, marks: bytes, /
) -> tuple[int, tuple[bytes, bytes, int, int, int]]:
    """Takes the ordinary records that start from `at` and before `stop`, or as many of them as make some 32 KiB.

    It returns where they end, and the fields of a `Packed`. They are numbered from `n`. `core` and `marks` are packed
    maps, whose fields go before each record's `n` and at its end.
    """

def entries(buf: bytes, at: int, life: int, cores: bytes, /) -> tuple[int, tuple[bytes, bytes, int, int, int], bytes]:
    """Takes some of the tap's ordinary entries from `at`. `cores` is an array of `TappedCore`, of native/loop.h.

    It returns where they end, the fields of a `Packed`, and `cores` as they then stand.
    """

def walk(buf: bytes, at: int, types: bytes, /) -> bytes:
    """`Framing.walk` for these u32 types, as int64."""

def resend(
    buf: bytes, old: bytes, last_w: int, first_r: int, last_r: int, resends: bool, /
) -> tuple[int, int, int, int, int, int]:
    """Searches the lap that starts `buf`. It returns a `Finding` and the fields of a `Resend`, of native/loop.h."""
