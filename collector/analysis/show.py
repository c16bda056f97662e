"""One tensor, cut and converted for looking at."""

from typing import NamedTuple

import numpy as np

from collector.analysis.arrange import Arranged, arrange
from collector.errors import AscdumpError
from collector.labels import TensorLabel
from collector.records import Record
from collector.tensors.dtypes import BY_NAME, UNKNOWN
from collector.tensors.values import Array

#: For each width, a type whose values are the bit patterns.
_CODE_TYPES = {1: "uint1", 4: "int4", 8: "uint8", 16: "uint16", 32: "uint32", 64: "uint64"}


class Cut(NamedTuple):
    """Part of an array. It keeps every dimension."""

    values: Array
    #: On each axis, the indices that were kept.
    indices: list[range]


def bits_of(dtype: str) -> int:
    return BY_NAME.get(dtype, UNKNOWN).bits


def reinterpret(record: Record, dtype: str) -> Record:
    """The same bytes as another type. The last dimension stretches or shrinks to fit, if it can."""
    size, bits = len(record["data"]), bits_of(dtype)
    if size * 8 % bits:
        raise AscdumpError(f"{size} bytes are not whole {dtype} values of {bits // 8} bytes; choose a narrower --dtype")
    changed = record.copy()
    changed["dtype"], changed["count"] = dtype, size * 8 // bits
    changed.pop("stats", None)
    if shape := changed.pop("shape", None):
        last, remainder = divmod(shape[-1] * bits_of(record["dtype"]), bits)
        if not remainder:
            changed["shape"] = [*shape[:-1], last]
    return changed


def arrange_hex(record: Record, label: TensorLabel) -> Arranged:
    """Each element's bit pattern, in the element's place."""
    bits = bits_of(record["dtype"])
    if bits not in _CODE_TYPES:
        return arrange_hex(reinterpret(record, "uint64"), TensorLabel())
    codes, axes = arrange(reinterpret(record, _CODE_TYPES[bits]), label)
    return Arranged(codes & 15 if bits == 4 else codes, axes)


def cut(values: Array, spec: str | None) -> Cut:
    """`spec` is as in numpy, such as `0:4,7,::2`."""
    parts = spec.strip("[] ").split(",") if spec else []
    if len(parts) > values.ndim:
        raise AscdumpError(f"--slice has {len(parts)} parts, but the shape is {list(values.shape)}; give fewer")
    indices = [range(size) for size in values.shape]
    for axis, part in enumerate(parts):
        indices[axis] = _pick(indices[axis], part)
        if not indices[axis]:
            raise AscdumpError(f"--slice {part} selects nothing on axis {axis} of shape {list(values.shape)}")
    slices = (slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step) for kept in indices)
    return Cut(np.asarray(values[tuple(slices)]), indices)


def _pick(axis: range, part: str) -> range:
    try:
        if ":" in part:
            return axis[slice(*(int(bound) if bound.strip() else None for bound in part.split(":")))]
        return axis[int(part) :][:1] if int(part) >= -len(axis) else range(0)
    except (ValueError, TypeError) as error:
        raise AscdumpError(f"--slice {part!r} is not an index or start:stop:step; write it as in 0:4,7,::2") from error
