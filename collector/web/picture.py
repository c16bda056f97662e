"""One tensor, made ready to draw: a grid of bounded size, and a histogram.

A row is a run along the last axis. Where the tensor is larger than the grid, a cell stands for a patch of values, and
is marked if any of them is NaN or infinite. A `corner` asks for the single values from there on.
"""

import io
import math
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields, structured_to_unstructured

from collector.analysis.arrange import Arranged, arrange, caveats, label_for, sort_records, without_padding
from collector.common.errors import AscdumpError
from collector.model.cores import writer_of
from collector.model.labels import TensorLabel
from collector.model.records import Record, is_told
from collector.tensors.values import Array, to_array

_ROWS, _COLUMNS = 128, 256
_BINS = 48
_MOST_VALUES = 1 << 24
_NAN, _INF, _NEGATIVE_INF = 1, 2, 3


def picture(record: Record, label: TensorLabel, corner: tuple[int, int] | None) -> dict[str, object]:
    label = label_for(record, label)
    about: dict[str, object] = {
        **{key: value for key, value in record.items() if key != "data"},
        "core": writer_of(record).name,
        "position": record["position"] if is_told(record, "position") else None,
        "addr": hex(record["addr"]) if is_told(record, "addr") else None,
        "name": label.name,
        "has_bytes": "data" in record,
    }
    if "data" not in record:
        return about | {"warning": "Its bytes are no longer kept here. 'ascdump show' reads them from the collector."}
    if not 0 < max(record["count"], len(record["data"]) // 16) <= _MOST_VALUES:
        return about | {"warning": f"Only tensors of 1 to {_MOST_VALUES:,} values are drawn. Download it instead."}
    (values, axes), warning = _as_labelled(record, label)
    about |= {
        "warning": warning,
        "caveats": caveats(record, label),
        "layout": None if warning else label.records or label.layout,
    }
    counted = values
    if values.dtype.names:  # statistics would count indices and unused bytes as scores
        values, axes, counted = structured_to_unstructured(values, np.float64), ["record", "field"], values["score"]
        about.pop("stats", None)
    elif not warning and "stats" in record:
        whole, logical = record["stats"], without_padding(record, label)["stats"]
        about["stats"] = logical
        if hidden := whole["nan"] + whole["inf"] - logical["nan"] - logical["inf"]:
            about["warning"] = f"The layout's padding, which is left out here, holds {hidden:,} NaN or Inf."
    if not values.size:
        return about
    with np.errstate(all="ignore"):
        return about | {"axes": axes, "grid": _grid(values, corner), "histogram": _histogram(_real(counted))}


def as_npy(record: Record, label: TensorLabel) -> bytes:
    """As the picture shows it, and as `ascdump export` writes it."""
    file = io.BytesIO()
    np.save(file, _as_labelled(record, label_for(record, label))[0].values, allow_pickle=False)
    return file.getvalue()


def _as_labelled(record: Record, label: TensorLabel) -> tuple[Arranged, str | None]:
    try:
        if label.records:
            return Arranged(repack_fields(sort_records(record, label.records))), None
        return arrange(record, label), None
    except AscdumpError as error:
        return Arranged(to_array(record)), f"Shown as dumped, since its label does not fit: {error}."


def _real(values: Array) -> Array:
    """Complex values count by their magnitude, as in the statistics."""
    return np.asarray(abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values, np.float64)


def _grid(values: Array, corner: tuple[int, int] | None) -> dict[str, Any]:
    shape, size = values.shape, values.size
    # A flat tensor is folded, to a power of two that makes it about four times as wide as high.
    width = shape[-1] if len(shape) > 1 else min(size, max(16, 1 << (size.bit_length() + 2) // 2))
    flat = values.ravel()
    table = np.concatenate([flat, np.zeros(-size % width, flat.dtype)]).reshape(-1, width)
    present = (np.arange(table.size, dtype=np.int32) < size).reshape(table.shape)
    grid: dict[str, Any] = {"shape": shape, "size": size, "width": width, "height": len(table), "corner": (0, 0)}
    if corner:
        top = max(0, min(corner[0], len(table) - _ROWS // 4))
        left = max(0, min(corner[1], width - _COLUMNS // 4))
        window = np.s_[top : top + _ROWS // 4, left : left + _COLUMNS // 4]
        table, present, grid["corner"] = table[window], present[window], (top, left)
    step = math.ceil(table.shape[0] / _ROWS), math.ceil(table.shape[1] / _COLUMNS)

    def patches(how: np.ufunc, cells: Array) -> Array:
        rows = how.reduceat(cells, np.arange(0, cells.shape[0], step[0]), axis=0)
        return how.reduceat(rows, np.arange(0, cells.shape[1], step[1]), axis=1)

    real = _real(table)
    finite = np.where(np.isfinite(real) & present, real, np.nan)
    low, high = patches(np.fmin, finite), patches(np.fmax, finite)
    found = [patches(np.logical_or, cells) for cells in (np.isnan(real), real == np.inf, real == -np.inf)]
    grid |= {"step": step, "rows": low.shape[0], "columns": low.shape[1]}
    # The value furthest from zero stands for its patch, since a mean would hide the one that is wrong.
    shown = np.where(abs(low) > abs(high), low, high).ravel().tolist()
    grid["values"] = [None if math.isnan(value) else value for value in shown]
    grid["marks"] = np.select(found, [_NAN, _INF, _NEGATIVE_INF]).ravel().tolist()
    if step == (1, 1):  # float16's own shortest form would show 65504 as 65500
        grid["texts"] = list(map(str, table.astype(np.float32).flat if table.dtype == np.float16 else table.flat))
    return grid


def _histogram(real: Array) -> dict[str, object] | None:
    finite = real[np.isfinite(real)]
    if not finite.size:
        return None
    low, high = float(finite.min()), float(finite.max())
    span = high / 2 - low / 2  # halved, since the whole range of a float64 overflows
    bins = ((finite / 2 - low / 2) / (span or 1) * _BINS).astype(np.int32).clip(0, _BINS - 1)
    return {"low": low, "high": high, "counts": np.bincount(bins, minlength=_BINS if span else 1).tolist()}
