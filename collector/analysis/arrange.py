"""A dumped tensor as its label says to read it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, get_args

from msgspec.structs import replace

from collector.common.errors import AscdumpError
from collector.model.labels import LayoutName, RecordView, TensorLabel
from collector.model.records import Record
from collector.tensors.dtypes import BY_NAME, bits_of
from collector.tensors.layouts import Layout, c0_of
from collector.tensors.sorting import view_records
from collector.tensors.stats import add_stats
from collector.tensors.values import Array, to_array

_PLAIN_LAYOUTS = ("ND", "NCHW", "NHWC")


class Arranged(NamedTuple):
    values: Array
    #: The axes' names, such as n, c, h and w, where a layout gives them.
    axes: list[str] | None = None


def label_for(record: Record, label: TensorLabel) -> TensorLabel:
    """`label`, with the layout and logical shape of an operator dump for what it leaves open, where they fit."""
    if "operand" not in record or label.records or record["dtype"] not in BY_NAME:
        return label
    shape, stored = label.shape or tuple(record.get("logical_shape", ())), record.get("shape", [])
    if label.layout or not (shape and min(shape) > 0):
        return replace(label, shape=shape or None)
    if record.get("layout") in get_args(LayoutName):
        recorded = replace(label, layout=record["layout"], shape=shape)
        with suppress(AscdumpError):
            layout = _layout(record, recorded)
            # The logical shape may be in another order, such as NHWC, which the dump does not say.
            in_order = record["layout"] != "NC1HWC0" or (layout and list(layout.stored_shape) == stored)
            if layout and in_order and layout.stored_count == math.prod(stored):
                return recorded
    elif record.get("layout", "ND") in _PLAIN_LAYOUTS and math.prod(shape) == record["count"]:
        return replace(label, shape=shape)
    return label


def caveats(record: Record, label: TensorLabel) -> list[str]:
    """What a person who looks at its values should know. `label` is from `label_for`."""
    found, declared = [], record.get("shape", [])
    if record["dtype"] == "unknown" and "operand" in record:
        each, rest = divmod(record["count"], math.prod(declared) or 1)
        size = f", {each} for each element of {declared}" if declared and not rest else ""
        found.append(f"no dtype is recorded, so these are its {record['count']} bytes{size}; `show` takes --dtype")
    elif declared and not label.shape and (needed := math.prod(declared)) != record["count"]:
        found.append(f"the declared shape {declared} needs {needed} elements, but {record['count']} were dumped")
    elif record.get("layout", "ND") not in _PLAIN_LAYOUTS and not (label.layout or label.shape):
        found.append(f"it is in storage order, as its layout {record['layout']} cannot be arranged")
    if rounded := rounding_words(record):
        found.append(f"its values came from text, {rounded}, so their bits need not be the device's")
    return found


def rounding_words(record: Record) -> str:
    digits = f" or {record['digits']} significant digits" if "digits" in record else ""
    return f"rounded to {record['decimals']} decimals{digits}" if "decimals" in record else ""


def reinterpret(record: Record, dtype: str) -> Record:
    """The same bytes as another type. The last dimension stretches or shrinks to fit, if it can."""
    size, bits = len(record["data"]), bits_of(dtype)
    if size * 8 % bits:
        raise AscdumpError(f"{size} bytes are not whole {dtype} values of {bits // 8} bytes; choose a narrower --dtype")
    changed = record.copy()
    changed["dtype"], changed["count"] = dtype, size * 8 // bits
    changed.pop("stats", None)
    # The shape of a tensor of unknown type counts its true elements, and not the bytes.
    if record["dtype"] == "unknown" and ("operand" in record or math.prod(record.get("shape", [])) == changed["count"]):
        return changed
    if bits != bits_of(record["dtype"]):
        changed.pop("logical_shape", None)
    if shape := changed.pop("shape", None):
        last, remainder = divmod(shape[-1] * bits_of(record["dtype"]), bits)
        if not remainder:
            changed["shape"] = [*shape[:-1], last]
    return changed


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
    return record | {"stats": as_tensor(arrange(record, label).values)["stats"]}


def as_tensor(values: Array) -> Record:
    """With their statistics."""
    tensor: Record = {"kind": "tensor", "dtype": values.dtype.name, "count": values.size, "data": values.tobytes()}
    add_stats([tensor])
    return tensor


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
    c0 = c0_of(record["dtype"], record["position"])
    if record.get("layout") == label.layout and len(stored := record.get("shape", [])) > 3 and stored[-1] > 0:
        c0 = stored[-1]  # in GM, 16 is usual for 32-bit types too
    return Layout(label.layout, label.shape, c0, label.padded)


def plain_number(value: complex) -> int | float | str:
    """For JSON, which has no NaN, infinity or complex numbers: those become text."""
    return value if isinstance(value, int | float) and math.isfinite(value) else str(value)
