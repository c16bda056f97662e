"""One tensor, made ready to draw: any window of it as a grid of bounded size, and a histogram.

A row is a run along the last axis. Where a window is larger than the grid, a cell stands for a patch of values, and
is marked if any of them is NaN or infinite.
"""

import io
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields, structured_to_unstructured

from collector.analysis.arrange import Arranged, arrange, caveats, label_for, sort_records, without_padding
from collector.common.errors import AscdumpError
from collector.model.cores import writer_of
from collector.model.labels import Labels, TensorLabel
from collector.model.records import Record, is_told
from collector.tensors.values import Array, to_array

_ROWS, _COLUMNS = 128, 256
_BINS = 48
MOST_VALUES = 1 << 24
NAN, INF, NEGATIVE_INF = 1, 2, 3


class Viewport(NamedTuple):
    """One that reaches past an edge is moved inside."""

    top: int = 0
    left: int = 0
    rows: int = MOST_VALUES
    columns: int = MOST_VALUES


class Sheet:
    """Values of any shape as rows and columns."""

    def __init__(self, values: Array) -> None:
        self._shape, self._size = values.shape, values.size
        # A flat tensor is folded, to a power of two that makes it about four times as wide as high.
        folded = min(self._size, max(16, 1 << (self._size.bit_length() + 2) // 2))
        width, flat = values.shape[-1] if values.ndim > 1 else folded, values.ravel()
        self._table = np.concatenate([flat, np.zeros(-self._size % width, flat.dtype)]).reshape(-1, width)

    @np.errstate(all="ignore")
    def grid(self, window: Viewport) -> dict[str, Any]:
        height, width = self._table.shape
        top, left = max(0, min(window.top, height - window.rows)), max(0, min(window.left, width - window.columns))
        table = self._table[top : top + window.rows, left : left + window.columns]
        step = math.ceil(table.shape[0] / _ROWS), math.ceil(table.shape[1] / _COLUMNS)

        def patches(how: np.ufunc, cells: Array) -> Array:
            rows = how.reduceat(cells, np.arange(0, cells.shape[0], step[0]), axis=0)
            return how.reduceat(rows, np.arange(0, cells.shape[1], step[1]), axis=1)

        real = _real(table)
        finite = np.where(np.isfinite(real), real, np.nan)
        if top + len(table) == height:
            finite[-1, max(0, self._size - (height - 1) * width - left) :] = np.nan
        low, high = patches(np.fmin, finite), patches(np.fmax, finite)
        found = [patches(np.logical_or, cells) for cells in (np.isnan(real), real == np.inf, real == -np.inf)]
        # The value furthest from zero stands for its patch, since a mean would hide the one that is wrong.
        shown = np.where(abs(low) > abs(high), low, high).ravel().tolist()
        grid = {
            "shape": self._shape,
            "size": self._size,
            "width": width,
            "height": height,
            "corner": (top, left),
            "extent": table.shape,
            "step": step,
            "rows": len(low),
            "columns": low.shape[1],
            "values": [None if math.isnan(value) else value for value in shown],
            "marks": np.select(found, [NAN, INF, NEGATIVE_INF]).ravel().tolist(),
        }
        if step == (1, 1):  # float16's own shortest form would show 65504 as 65500
            grid["texts"] = list(map(str, table.astype(np.float32).flat if table.dtype == np.float16 else table.flat))
        return grid

    @cached_property
    def _marked(self) -> Array:
        """The NaNs, or if there are none the infinities."""
        nans = np.flatnonzero(np.isnan(self._table))
        return nans if nans.size else np.flatnonzero(np.isinf(self._table))

    def next_mark(self, after: int, backwards: bool) -> dict[str, int] | None:
        """From a place in the flat values, round and round."""
        if not (count := len(self._marked)):
            return None
        number = (int(np.searchsorted(self._marked, after, "left" if backwards else "right")) - backwards) % count
        row, column = divmod(int(self._marked[number]), self._table.shape[1])
        return {"row": row, "column": column, "number": number + 1, "count": count}


class Picture:
    def __init__(self, record: Record, labels: Labels) -> None:
        label = label_for(record, labels.tensor(record["desc"]))
        self.sheet: Sheet | None = None
        self.about: dict[str, Any] = {
            **{key: value for key, value in record.items() if key != "data"},
            "core": writer_of(record).name,
            "position": record["position"] if is_told(record, "position") else None,
            "addr": hex(record["addr"]) if is_told(record, "addr") else None,
            "name": label.name,
            "title": labels.describe(record["desc"], "tensor", record),
            "has_bytes": "data" in record,
        }
        if "data" not in record:
            self.about["warning"] = "Its bytes are not there: the store had removed them, or they were not saved."
        elif not 0 < max(record["count"], len(record["data"]) // 16) <= MOST_VALUES:
            self.about["warning"] = f"Only tensors of 1 to {MOST_VALUES:,} values are drawn. Download it instead."
        else:
            self._arrange(record, label)

    def _arrange(self, record: Record, label: TensorLabel) -> None:
        (values, axes), warning = _as_labelled(record, label)
        about, counted = self.about, values
        about |= {"warning": warning, "caveats": caveats(record, label)}
        about["layout"] = None if warning else label.records or label.layout
        if values.dtype.names:  # statistics would count indices and unused bytes as scores
            values, axes, counted = structured_to_unstructured(values, np.float64), ["record", "field"], values["score"]
            about.pop("stats", None)
        elif not warning and "stats" in record:
            whole, logical = record["stats"], without_padding(record, label)["stats"]
            about["stats"] = logical
            if hidden := whole["nan"] + whole["inf"] - logical["nan"] - logical["inf"]:
                about["warning"] = f"The layout's padding, which is left out here, holds {hidden:,} NaN or Inf."
        if values.size:
            self.sheet = Sheet(values)
            marked = "NaN" if np.isnan(values).any() else "Inf" if np.isinf(values).any() else None
            about |= {"axes": axes, "histogram": histogram(counted), "marked": marked}

    def within(self, window: Viewport) -> dict[str, object]:
        return self.about | {"grid": self.sheet.grid(window)} if self.sheet else self.about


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


@np.errstate(all="ignore")
def histogram(values: Array) -> dict[str, Any] | None:
    finite = (real := _real(values))[np.isfinite(real)]
    if not finite.size:
        return None
    low, high = float(finite.min()), float(finite.max())
    span = high / 2 - low / 2  # halved, since the whole range of a float64 overflows
    bins = ((finite / 2 - low / 2) / (span or 1) * _BINS).astype(np.int32).clip(0, _BINS - 1)
    return {"low": low, "high": high, "counts": np.bincount(bins, minlength=_BINS if span else 1).tolist()}
