"""The records that a kernel writes: `u32 type, u32 length`, then the body. Each knows what a decoder must report."""

import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from mmap import mmap
from typing import Any

Memory = bytearray | mmap | memoryview
Fields = dict[str, Any]
Argument = int | float | str
Xyz = tuple[int, int, int]

PRINTF, TENSOR, SHAPE, ASSERT, TIMESTAMP, SKIP, AICPU_TEXT = 1, 2, 3, 4, 6, 10, 11
FIRST_FRAGMENT, NEXT_FRAGMENT = 12, 13
SIMT_PRINTF, SIMT_ASSERT, WAIT = 0xF0F00F0F, 0xF0E00F0E, 0xF0A55A0F

POSITIONS = ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF", "REG")
DTYPE_CODES = {
    name: code
    for first, names in {
        0: "float32 float16 int8 int32 uint8",
        6: "int16 uint16 uint32 int64 uint64 float64 bool string",
        16: "complex64 complex128",
        27: "bfloat16",
        29: "int4 uint1",
        33: "complex32 hifloat8 float8_e5m2 float8_e4m3fn float8_e8m0 float6_e3m2 float6_e2m3 float4_e2m1 float4_e1m2",
        42: "unknown",
    }.items()
    for code, name in enumerate(names.split(), first)
}
ASSERT_FORMAT = "[ASSERT] %s:%u: %s: Assertion `%s' failed."
_LENGTH_MODIFIER = re.compile(r"%%|(%[-+ #0-9.*]*)(?:ll|[lztj])")


@dataclass(frozen=True)
class Tlv:
    data: bytes
    #: Ranges of `data` that the device does not write, so that they keep whatever the memory held.
    padding: tuple[range, ...] = ()
    #: None if it yields no record of its own.
    expected: Fields | None = None
    #: A shape TLV's dimensions, which the core's next tensor takes.
    next_shape: list[int] | None = None

    def __len__(self) -> int:
        return len(self.data)

    def written(self) -> Iterator[tuple[int, bytes]]:
        """Each stretch that is not padding, with its offset."""
        start = 0
        for gap in (*self.padding, range(len(self), len(self))):
            yield start, self.data[start : gap.start]
            start = gap.stop

    def write_to(self, memory: Memory, offset: int, size: int | None = None) -> None:
        """Write what is not padding, of all of it or of its first `size` bytes."""
        for start, stretch in self.written():
            part = stretch if size is None else stretch[: max(0, size - start)]
            memory[offset + start : offset + start + len(part)] = part


def build(type_code: int, parts: Iterable[bytes | int], expected: Fields | None = None) -> Tlv:
    """A TLV of `parts`, where a number stands for that many bytes of padding, and padded to a multiple of 8."""
    body, padding = bytearray(), []
    for part in (*parts, None):
        if isinstance(part, bytes):
            body += part
        elif gap := -len(body) % 8 if part is None else part:
            padding.append(range(8 + len(body), 8 + len(body) + gap))
            body += bytes(gap)
    return Tlv(struct.pack("<II", type_code, len(body)) + body, tuple(padding), expected)


def expected_records(tlvs: Iterable[Tlv]) -> list[Fields]:
    """What a decoder must report for one core's TLVs, with each shape given to the next tensor."""
    records: list[Fields] = []
    pending: Fields = {}
    for tlv in tlvs:
        if tlv.next_shape:
            pending = {"shape": tlv.next_shape}
        elif tlv.expected and tlv.expected["kind"] == "tensor":
            records.append(pending | tlv.expected)
            pending = {}
        elif tlv.expected:
            records.append(tlv.expected)
    return records


def format_parts(fmt: str, args: Sequence[Argument], slack: int = 0) -> list[bytes | int]:
    """The format's offset, the argument slots, the format, `slack` bytes of padding, and the string arguments."""
    text, slots, strings = fmt.encode() + b"\0", b"", b""
    for index, arg in enumerate(args):
        if isinstance(arg, str):
            slots += struct.pack("<Q", 8 * (len(args) - index) + len(text) + slack + len(strings))
            strings += arg.encode() + b"\0"
        else:
            slots += struct.pack("<f4x", arg) if isinstance(arg, float) else struct.pack("<Q", arg % 2**64)
    return [struct.pack("<Q", 8 + len(slots)) + slots + text, slack, strings]


def render(fmt: str, args: Sequence[Argument]) -> str:
    """Right for the conversions on which Python and C agree. Floats travel as float32."""
    values = tuple(struct.unpack("<f", struct.pack("<f", arg))[0] if isinstance(arg, float) else arg for arg in args)
    return _LENGTH_MODIFIER.sub(lambda match: match[1] or "%%", fmt) % values


def printf(fmt: str, *args: Argument, block_idx: int = 0, blocks: int = 1, head: str | None = "AIV") -> Tlv:
    """`head` is the core type in the device's `[AIV Block 0/1] `, or None for text with no such head."""
    return _scalar_text(PRINTF, fmt, args, block_idx, blocks, head, {"kind": "printf"})


def assertion(
    file: str,
    line: int,
    expression: str,
    message: str = "",
    *,
    function: str = "void Process()",
    block_idx: int = 0,
    blocks: int = 1,
    head: str | None = "AIV",
) -> Tlv:
    fmt = f"{ASSERT_FORMAT} {message.replace('%', '%%')}".rstrip() + "\n"
    fields = {"kind": "assert", "file": file, "line": line}
    return _scalar_text(ASSERT, fmt, (file, line, function, expression), block_idx, blocks, head, fields)


def _scalar_text(
    type_code: int, fmt: str, args: Sequence[Argument], block_idx: int, blocks: int, head: str | None, fields: Fields
) -> Tlv:
    if head:
        fmt, args = f"[{head} Block %u/%u] {fmt}", (block_idx, blocks, *args)
    parts = [struct.pack("<II", block_idx, 0), *format_parts(fmt, args, slack=8)]
    return build(type_code, parts, fields | {"block_idx": block_idx, "text": render(fmt, args)})


def simt_printf(fmt: str, *args: Argument, block: Xyz = (0, 0, 0), thread: Xyz = (0, 0, 0)) -> Tlv:
    fields = {"kind": "printf", "block": list(block), "thread": list(thread), "text": render(fmt, args)}
    return build(SIMT_PRINTF, [struct.pack("<6I16x", *block, *thread), *format_parts(fmt, args)], fields)


def aicpu_text(text: str) -> Tlv:
    return build(AICPU_TEXT, [struct.pack("<8xQ", 8) + text.encode() + b"\0"], {"kind": "printf", "text": text})


def tensor(
    data: bytes,
    dtype: str = "uint8",
    *,
    desc: int = 0,
    position: str = "UB",
    addr: int = 0,
    shape: Sequence[int] = (),
    block_idx: int = 0,
) -> Tlv:
    fields: Fields = {"kind": "tensor", "block_idx": block_idx, "desc": desc, "dtype": dtype}
    fields |= {"position": position, "addr": addr, "data": data} | ({"shape": list(shape)} if shape else {})
    head = struct.pack("<IIIIHH", addr, DTYPE_CODES[dtype], desc, 0, POSITIONS.index(position), block_idx)
    return build(TENSOR, [head + _dimensions(shape) + struct.pack("<4xI", len(data)) + data, -len(data) % 32], fields)


def tensor_fragments(whole: Tlv, piece_size: int) -> list[Tlv]:
    """The tensor `whole` in pieces. The last one carries `expected`, as the tensor is complete only then."""
    assert whole.expected is not None
    data, fragments = whole.expected["data"], []
    for offset in range(0, len(data), piece_size):
        piece = data[offset : offset + piece_size]
        type_code, head = (NEXT_FRAGMENT, bytes(8)) if offset else (FIRST_FRAGMENT, whole.data[8:68] + bytes(4))
        body = head + struct.pack("<QQI4x", len(data), offset, len(piece)) + piece
        fragments.append(build(type_code, [body, -len(piece) % 32]))
    return [*fragments[:-1], replace(fragments[-1], expected=whole.expected)]


def shape(*dimensions: int) -> Tlv:
    return replace(build(SHAPE, [_dimensions(dimensions) + bytes(4)]), next_shape=list(dimensions))


def _dimensions(sizes: Sequence[int]) -> bytes:
    return struct.pack("<9I", len(sizes), *sizes, *[1 if sizes else 0] * (8 - len(sizes)))


def timestamp(desc: int, cycle: int, *, pc: int = 0, entry: int = 0, block_idx: int = 0) -> Tlv:
    fields = {"kind": "timestamp", "block_idx": block_idx, "desc": desc, "cycle": cycle, "pc": pc, "entry": entry}
    return build(TIMESTAMP, [struct.pack("<IH2xQQQ8x", desc, block_idx, cycle, pc, entry)], fields)
