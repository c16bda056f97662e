"""The fields of each type of record.

A reader takes the record at `buf[at:end]` and returns it, not yet numbered, with the offset at which its content
ends. Readers change nothing; what a shape or a fragment does to its core is for `parser` to apply.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from collector.common.patterns import lazy
from collector.model.records import Record
from collector.tensors.dtypes import BY_CODE, UNKNOWN
from collector.wire import printf, tlv
from collector.wire.limits import MAX_DIMS, MAX_ELEMENTS, MAX_TENSOR, Malformed

POSITIONS = ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF", "REG")
_TENSOR = struct.Struct("<8xIII4xHHI32x4xI")
_DIMS = [struct.Struct(f"<{count}I").unpack_from for count in range(MAX_DIMS + 1)]
_ASSERT_PLACE = lazy(r"\[ASSERT\] (?:\[CANN_VERSION [^\]]*\]\[TimeStamp [^\]]*\] )?(.{1,4096}?):(\d{1,18}):")


class Shape(NamedTuple):
    dims: list[int]


class Fragment(NamedTuple):
    #: Only the first fragment has the tensor's fields.
    tensor: Record | None
    total: int
    offset: int
    data: bytes


Body = Record | Shape | Fragment | None
BodyReader = Callable[[bytes, int, int], tuple[Body, int]]


class Dialect(NamedTuple):
    framing: tlv.Framing
    #: By type: the least length, and the reader.
    readers: dict[int, tuple[int, BodyReader]]


def with_assert_place(record: Record) -> Record:
    if record["kind"] == "assert" and (place := _ASSERT_PLACE.search(record["text"], 0, 5000)):
        record["file"], record["line"] = place[1], int(place[2])
    return record


def _text(buf: bytes, at: int, field: int, end: int) -> tuple[Record, int]:
    rendered = printf.render(buf, at + field, end)
    record: Record = {"kind": "printf", "text": rendered.text}
    if tlv.U32.unpack_from(buf, at)[0] in (tlv.ASSERT, tlv.SIMT_ASSERT) or printf.ASSERT_FORMAT.match(rendered.format):
        record["kind"] = "assert"
    return with_assert_place(record), rendered.end


def _scalar_text(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    record, used = _text(buf, at, 16, end)
    head: Record = {"kind": record["kind"], "block_idx": tlv.U32.unpack_from(buf, at + 8)[0]}
    return head | record, used


def _simt_text(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    record, used = _text(buf, at, 48, end)
    place = list(struct.unpack_from("<6I", buf, at + 8))
    record["block"], record["thread"] = place[:3], place[3:]
    return record, used


def _linear_text(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    return _text(buf, at, 8, end)


def _aicpu_text(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    raw = printf.string_at(buf, at + 24, end)
    return {"kind": "printf", "text": printf.to_text(raw)}, at + 25 + len(raw)


def _dims(buf: bytes, at: int, count: int) -> list[int]:
    if count > MAX_DIMS:
        raise Malformed(f"a shape has more than {MAX_DIMS} dimensions")
    dims = list(_DIMS[count](buf, at))
    if count > 1 and math.prod(dims) > MAX_ELEMENTS:
        raise Malformed("a shape has more than 2^63 elements")
    return dims


def _shape(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    return Shape(_dims(buf, at + 12, tlv.U32.unpack_from(buf, at + 8)[0])), at + 48


def _tensor_fields(addr: int, code: int, desc: int, position: int, size: int) -> Record:
    dtype = BY_CODE.get(code, UNKNOWN)
    record: Record = {
        "kind": "tensor",
        "desc": desc,
        "dtype": dtype.name,
        "position": POSITIONS[position] if position < len(POSITIONS) else "unknown",
        "addr": addr,
        "count": size * 8 // dtype.bits,
    }
    if dtype is UNKNOWN:
        record["dtype_code"] = code
    return record


def _tensor_head(buf: bytes, at: int, size: int) -> Record:
    addr, code, desc, position, block_idx, dims, _ = _TENSOR.unpack_from(buf, at)
    record = _tensor_fields(addr, code, desc, position, size)
    record["block_idx"] = block_idx
    if dims:
        record["shape"] = _dims(buf, at + 32, dims)
    return record


def _data(buf: bytes, start: int, size: int, end: int) -> bytes:
    if start + size > end:
        raise Malformed("a tensor's data is longer than its record")
    return buf[start : start + size]


def _tensor(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    size = tlv.U32.unpack_from(buf, at + 68)[0] or end - at - 72
    record = _tensor_head(buf, at, size)
    record["data"] = _data(buf, at + 72, size, end)
    return record, at + 72 + size


def _linear_tensor(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    addr, code, desc, _, position, count = struct.unpack_from("<6I", buf, at + 8)
    # Without the size of an element we cannot tell data from padding, and keep both.
    counted = count > 0 and code in BY_CODE
    size = (count * BY_CODE[code].bits + 7) // 8 if counted else end - at - 32
    record = _tensor_fields(addr, code, desc, position, size)
    if counted:
        record["count"] = count
    record["data"] = _data(buf, at + 32, size, end)
    return record, at + 32 + size


def _fragment(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    first = (end - at) % 32 == 0
    start = at + (96 if first else 40)
    if start > end or (end - start) % 32:
        raise Malformed("a tensor fragment has an impossible length")
    total, offset, size = struct.unpack_from("<QQI", buf, start - 24)
    if total > MAX_TENSOR:
        raise Malformed(f"a tensor is larger than the limit of {MAX_TENSOR >> 20} MiB")
    if offset + size > total or (first and offset):
        raise Malformed("a tensor fragment lies outside its tensor")
    tensor = _tensor_head(buf, at, total) if first else None
    return Fragment(tensor, total, offset, _data(buf, start, size, end)), start + size


def _timestamp(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    desc, block_idx, cycle, pc, entry = struct.unpack_from("<IH2xQQQ", buf, at + 8)
    return {
        "kind": "timestamp",
        "block_idx": block_idx,
        "desc": desc,
        "cycle": cycle,
        "pc": pc,
        "entry": entry,
    }, at + 48


def _linear_timestamp(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    desc, cycle, pc = struct.unpack_from("<I4xQQ", buf, at + 8)
    return {"kind": "timestamp", "desc": desc, "cycle": cycle, "pc": pc}, at + 32


def _meta(buf: bytes, at: int, end: int) -> tuple[Body, int]:
    block_num, mix = struct.unpack_from("<Hx?", buf, at + 8)
    return {"kind": "meta", "block_num": block_num, "mix": mix}, at + 16


SCALAR = Dialect(
    tlv.SCALAR,
    {
        tlv.PRINTF: (24, _scalar_text),
        tlv.ASSERT: (24, _scalar_text),
        tlv.TENSOR: (64, _tensor),
        tlv.SHAPE: (40, _shape),
        tlv.TIMESTAMP: (40, _timestamp),
        tlv.SKIP: (8, lambda buf, at, end: (None, end)),
        **dict.fromkeys((tlv.READ_INFO, tlv.WRITE_INFO), (16, lambda buf, at, end: (None, at + 24))),
        **dict.fromkeys(tlv.FRAGMENTS, (32, _fragment)),
    },
)
SIMT = Dialect(tlv.SIMT, dict.fromkeys((tlv.SIMT_PRINTF, tlv.SIMT_ASSERT), (56, _simt_text)))
AICPU = Dialect(tlv.AICPU, {tlv.AICPU_TEXT: (24, _aicpu_text)})
LINEAR = Dialect(
    tlv.LINEAR,
    {
        tlv.TENSOR: (24, _linear_tensor),
        tlv.SHAPE: (40, _shape),
        tlv.TIMESTAMP: (24, _linear_timestamp),
        tlv.META: (8, _meta),
        **dict.fromkeys((tlv.PRINTF, tlv.ASSERT, tlv.LINEAR_SIMT_PRINTF), (16, _linear_text)),
    },
)


def dialect_of(core_type: str | None) -> Dialect:
    """The dialect of that core's ring and stream file."""
    return SIMT if core_type == "simt" else AICPU if core_type == "aicpu" else SCALAR
