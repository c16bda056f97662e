"""Decodes the framework's dump of one operator, which is also what a failed kernel leaves.

    u64 H | H bytes of protobuf | inputs | outputs | buffers | spaces, each perhaps a linear workspace

An exception dump has its spaces before its buffers, and lists those as its last inputs: raw arguments, with no shape.
Nothing is padded.
"""

import math
import zlib
from collections.abc import Iterator
from itertools import accumulate, takewhile
from typing import ClassVar

from msgspec import field
from typing_extensions import Self

from collector.model.records import Record, loss, with_stand_ins
from collector.tensors.dtypes import BY_CODE, BY_NAME, UNKNOWN
from collector.wire.core import CoreState
from collector.wire.decoder import Decoded, Ending
from collector.wire.limits import MAX_ELEMENTS, MAX_OPERATOR_HEADER, MAX_TENSOR, MAX_TEXT, Malformed
from collector.wire.linear import LinearDecoder
from collector.wire.protobuf import Fields
from collector.wire.tlv import U64
from collector.wire.view import View, Window

_OUTPUT, _INPUT, _BUFFER, _NAME, _SPACE, _FAILURE = 3, 4, 5, 6, 8, 9
#: For each kind of blob, the field that holds its size. An operand's logical shape is in the next.
_SIZE_FIELDS = {_INPUT: 5, _OUTPUT: 6, _BUFFER: 3, _SPACE: 3}
_DTYPE, _FORMAT, _SHAPE, _INPUT_TYPE = 1, 2, 3, 11
_GENERAL = 1
#: These codes are not the device's.
_DTYPES = {
    **dict(enumerate("float32 float16 int8 uint8 int16 uint16 int32 int64 uint32 uint64 bool float64".split(), 1)),  # noqa: SIM905
    13: "string",
    16: "complex64",
    17: "complex128",
    27: "bfloat16",
    28: "int4",
    29: "uint1",
    **{code: BY_CODE[code + 1].name for code in range(32, 41)},
}
_LAYOUTS = {0: "NCHW", 1: "NHWC", 2: "ND", 3: "NC1HWC0", 4: "FRACTAL_Z", 28: "ZZ", 29: "NZ"}
_MAX_RANK = 32


class _Header:
    """Raises Malformed if `view` is not an operator dump."""

    def __init__(self, view: View) -> None:
        size = U64.unpack(view.read(0, 8))[0] if view.size >= 8 else 0
        if not 0 < size <= min(MAX_OPERATOR_HEADER, view.size - 8):
            raise Malformed("no header")
        message, self.crc = Fields(raw_header := view.read(8, size)), zlib.crc32(raw_header)
        self.op, self.failure = message.text(_NAME)[:1024], message.text(_FAILURE)[: MAX_TEXT // 4]
        order = (_INPUT, _OUTPUT, _SPACE, _BUFFER) if self.failure else (_INPUT, _OUTPUT, _BUFFER, _SPACE)
        blobs = [(kind, *numbered) for kind in order for numbered in enumerate(message.messages(kind))]
        if not (self.op or blobs):
            raise Malformed("no operator")
        if self.failure:
            inputs = [blob for blob in blobs if blob[0] == _INPUT]
            raw = list(takewhile(lambda blob: _is_raw(blob[2]), reversed(inputs)))[::-1]
            if len(raw) < len(inputs) or not message.messages(_OUTPUT):  # or else the kernel declared them so
                blobs = blobs[: len(inputs) - len(raw)] + blobs[len(inputs) :] + raw
        first_desc = {_INPUT: 0, _OUTPUT: sum(kind == _INPUT for kind, _, _ in blobs)}
        sizes = [about.number(_SIZE_FIELDS[kind]) for kind, _, about in blobs]
        self.operands: list[tuple[Record, Window]] = []
        self.spaces: list[Window] = []
        for (kind, index, about), start, length in zip(blobs, accumulate([8 + size, *sizes]), sizes, strict=False):
            if kind == _SPACE:
                self.spaces.append(Window(view, start, length))
            elif kind != _BUFFER:
                tensor = _describe(kind, index, about, first_desc[kind] + index)
                self.operands.append((tensor, Window(view, start, length)))


def _is_raw(about: Fields) -> bool:
    return about.number(_INPUT_TYPE) == _GENERAL and not about.number(_DTYPE) and not about.messages(_SHAPE)


def _describe(kind: int, index: int, about: Fields, desc: int) -> Record:
    code, layout = about.number(_DTYPE), about.number(_FORMAT) & 0xFF  # the higher bits are a sub-format
    record: Record = {"kind": "tensor", "desc": desc, "dtype": _DTYPES.get(code, UNKNOWN.name), "position": "GM"}
    record["operand"] = f"{'input' if kind == _INPUT else 'output'} {index}"
    if code not in _DTYPES:
        record["dtype_code"] = code
    if code:  # raw arguments have no format, which would read as NCHW
        record["layout"] = _LAYOUTS.get(layout, f"format {layout}")
    if address := about.number(_SIZE_FIELDS[kind] + 3):
        record["addr"] = address
    if shape := _dims(about, _SHAPE):
        record["shape"] = shape
    if logical := _dims(about, _SIZE_FIELDS[kind] + 1):
        record["logical_shape"] = logical
    return record


def _dims(about: Fields, number: int) -> list[int]:
    """A shape with a size that was not known, written as -1, is no shape."""
    dims = [size for shape in about.messages(number) for size in shape.numbers(1)]
    return dims if len(dims) <= _MAX_RANK and math.prod(size or 1 for size in dims) <= MAX_ELEMENTS else []


class OperatorDecoder(LinearDecoder, tag="operator"):
    can_be_polled: ClassVar[bool] = False

    #: The failure and the operands name no core.
    operator: CoreState = field(default_factory=CoreState)
    #: The checksum of the last header, which holds its dump's time, and how many of its operands were yielded.
    crc: int | None = None
    operands_done: int = 0

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        try:
            _Header(view)
        except Malformed:
            return None
        return cls()

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        ending = Ending.FINAL if ending is Ending.SNAPSHOT else ending  # nothing writes to it any more
        try:
            header = _Header(view)
        except Malformed:
            return
        for decoded in self._read(header, view, ending):
            for record in decoded.records if header.op else ():
                record["op"] = header.op
            yield decoded

    def _read(self, header: _Header, view: View, ending: Ending) -> Iterator[Decoded]:
        if header.crc != self.crc:
            self.crc, self.operands_done = header.crc, 0
            if header.failure:
                yield Decoded([self.operator.number({"kind": "assert", "text": header.failure})])
        for tensor, blob in header.operands[self.operands_done :]:
            if blob.start + blob.size > view.size and ending < Ending.FINAL:
                return
            self.operands_done += 1
            yield Decoded([self.operator.number(_filled(tensor, blob, view.size))])
        for index, space in enumerate(header.spaces):
            if space.start < view.size:
                yield from self.read_slots(space._replace(size=min(space.size, view.size - space.start)), ending, index)
        missing = sum(min(space.size, max(0, space.start + space.size - view.size)) for space in header.spaces)
        if missing and ending is Ending.FINAL:
            text = "the operator dump ends before its last space does"
            yield Decoded([loss("truncated", text, size=min(missing, MAX_ELEMENTS))])


def _filled(tensor: Record, blob: Window, file_size: int) -> Record:
    """The tensor with its bytes, or the loss of it."""
    from collector.tensors.stats import add_stats

    size = min(blob.size, MAX_ELEMENTS)
    if blob.start + blob.size > file_size:
        return loss("truncated", f"the operator dump ends before its {tensor['operand']} does", count=1, size=size)
    if blob.size > MAX_TENSOR:
        return loss("oversize", f"{tensor['operand']} is past the limit of {MAX_TENSOR >> 20} MiB", count=1, size=size)
    dtype = BY_NAME.get(tensor["dtype"], UNKNOWN)
    count = dtype.count(size)
    if "shape" in tensor and dtype.name not in ("unknown", "string"):  # an allocation is rounded up
        count = min(count, math.prod(tensor["shape"]))
    tensor["count"], tensor["data"] = count, blob.read(0, (count * dtype.bits + 7) // 8)
    add_stats([tensor])
    return with_stand_ins(tensor)
