"""A dumped tensor as its label says to read it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from collector.common.errors import AscdumpError
from collector.model.labels import RecordView, TensorLabel
from collector.model.records import Record
from collector.tensors.layouts import Layout, c0_of
from collector.tensors.sorting import view_records
from collector.tensors.stats import add_stats
from collector.tensors.values import Array, to_array


class Arranged(NamedTuple):
    values: Array
    #: The axes' names, such as n, c, h and w, where a layout gives them.
    axes: list[str] | None = None


def arrange(record: Record, label: TensorLabel) -> Arranged:
    """In logical order and shape. With nothing in the label, as the kernel declared it."""
    values = to_array(record)
    with _about(record):
        if layout := _layout(record, label):
            return Arranged(layout.to_logical(values), layout.axes)
        if label.shape and (needed := math.prod(label.shape)) != values.size:
            raise AscdumpError(
                f"shape {list(label.shape)} needs {needed} elements, but the dump has {values.size}; correct the shape"
            )
    return Arranged(values.reshape(label.shape) if label.shape else values)


def without_padding(record: Record, label: TensorLabel) -> Record:
    """With `stats` of the logical elements only: a layout's padding holds anything."""
    if not (label.layout and "stats" in record):
        return record
    values = arrange(record, label).values
    logical: Record = {"kind": "tensor", "dtype": values.dtype.name, "count": values.size, "data": values.tobytes()}
    add_stats([logical])
    return record | {"stats": logical["stats"]}


def elements_needed(record: Record, label: TensorLabel) -> int:
    """How many elements the dump must hold to fill its label's shape; 0 if the label has none."""
    if not label.shape:
        return 0
    with _about(record):
        layout = _layout(record, label)
    return layout.stored_count if layout else math.prod(label.shape)


def sort_records(record: Record, view: RecordView) -> Array:
    with _about(record):
        return view_records(record["data"], record["dtype"], view)


@contextmanager
def _about(record: Record) -> Iterator[None]:
    """Says in an error which tensor it is about."""
    try:
        yield
    except AscdumpError as error:
        raise AscdumpError(f"desc {record['desc']}, {record['dtype']}: {error}") from error


def _layout(record: Record, label: TensorLabel) -> Layout | None:
    if not label.layout:
        return None
    if not label.shape:
        raise AscdumpError(f"layout {label.layout} needs the logical shape too; give --shape, or `shape` in the label")
    return Layout(label.layout, label.shape, c0_of(record["dtype"], record["position"]), label.padded)


def plain_number(value: complex) -> int | float | str:
    """For JSON, which has no NaN, infinity or complex numbers: those become text."""
    return value if isinstance(value, int | float) and math.isfinite(value) else str(value)
