"""A tensor's values, by shape and with enough digits to tell any two apart."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from collector.model.records import Record
from collector.tensors.values import to_array

_PER_LINE = 16


def as_json(tensor: Record) -> Any:
    """Nested lists. JSON has no NaN or infinity, so those are strings; a complex value is [real, imaginary]."""
    values = to_array(tensor)
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return values.tolist()
    with np.errstate(invalid="ignore"):  # a signalling NaN
        spelled = values.astype(object)
    odd = ~np.isfinite(values)
    spelled[odd] = [str(value) for value in values[odd].tolist()]
    return spelled.tolist()


def as_lines(tensor: Record) -> Iterator[str]:
    """Each line starts with the index of its first value. Values beyond the declared shape go on counting its rows."""
    values = to_array(tensor).ravel()
    if values.dtype == np.float16:  # its own shortest form would show 65504 as 65500
        values = values.astype(np.float32)
    shape = tensor.get("shape")
    inner = shape[1:] if shape and math.prod(shape) else []
    row_length = inner[-1] if inner else values.size
    for row_start in range(0, values.size, row_length or 1):
        row = values[row_start : row_start + row_length]
        for column in range(0, row.size, _PER_LINE):
            yield f"{_index(row_start + column, inner)} {' '.join(map(str, row[column : column + _PER_LINE]))}"


def _index(flat: int, inner: list[int]) -> list[int]:
    index: list[int] = []
    for size in reversed(inner):
        flat, place = divmod(flat, size)
        index.insert(0, place)
    return [flat, *index]
