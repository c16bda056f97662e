"""Judges one dump against what it should be, and says how they differ."""

from collections.abc import Callable
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from typing_extensions import NotRequired, TypedDict

from collector.analysis.arrange import arrange, elements_needed, label_for, plain_number, sort_records
from collector.analysis.dumps import Dump, Place
from collector.model.cores import writer_of
from collector.model.labels import RecordView, TensorLabel
from collector.model.records import Record
from collector.tensors.compare import DEFAULT_TOLERANCES, Tolerance, measure, mismatches
from collector.tensors.values import Array, to_array

_MOST_ROW_RANGES = 16


class Side(NamedTuple):
    """Half of a comparison: a dump, or a piece of a golden array."""

    values: Array
    dump: Dump | None = None
    axes: list[str] | None = None
    #: What the dump's label needs, if the dump holds less.
    short_of: int = 0

    @classmethod
    def of(cls, dump: Dump, label: TensorLabel) -> "Side":
        if not (label.shape or label.layout or "operand" in dump.record):
            return cls(to_array(dump.record), dump)
        label = label_for(dump.record, label)
        if dump.record["count"] < (needed := elements_needed(dump.record, label)):
            return cls(to_array(dump.record), dump, short_of=needed)
        values, axes = arrange(dump.record, label)
        return cls(values, dump, axes)


class Pair(NamedTuple):
    """B is the reference. None stands for a dump that is not there."""

    place: Place
    step: float
    a: Side | None
    b: Side | None
    launch: int | None = None
    #: Which tile of an array it is.
    tile: int = -1
    #: If B is a part of an array that was put together from dumps, one of those.
    assembled_from: Record | None = None

    @property
    def records(self) -> list[Record]:
        return [side.dump.record for side in (self.a, self.b) if side and side.dump]

    def by_field(self, view: RecordView) -> "Pair":
        """Sort records as rows of their fields, without the unused bytes, which hold anything."""
        a, b = self.a, self.b
        if not (a and b and a.dump) or (a.values.size, a.values.dtype) != (b.values.size, b.values.dtype):
            return self
        records = (sort_records(a.dump.record | {"data": side.values.tobytes()}, view) for side in (a, b))
        a_rows, b_rows = (structured_to_unstructured(side, np.float64) for side in records)
        return self._replace(a=Side(a_rows, a.dump, ["record", "field"]), b=Side(b_rows, b.dump))


class DumpSource(TypedDict):
    core: str
    n: int | None
    #: Whether its bytes are those of the occurrence before, as when a buffer is read before it is refilled.
    repeats: bool


class Values(TypedDict):
    shape: list[int]
    axes: list[str] | None
    mismatched: int
    share: float
    rtol: float
    atol: float
    max_abs: float | None
    max_rel: float | None
    cosine: float | None
    nonfinite: int
    #: The first element that is out of tolerance, and its two values.
    index: list[int]
    a: int | float | str
    b: int | float | str
    #: The first ranges of rows that hold such elements, as [first, last]. A row is a run along the last axis.
    rows: list[list[int]]
    row_count: int
    #: On each axis, the first and last index that is out of tolerance.
    extent: list[list[int]]


class Problem(TypedDict):
    #: `unplaced`: nothing tells where in the golden array the dump belongs.
    kind: Literal["missing", "short", "values", "unplaced"]
    #: For `missing` and `short`: the side at fault. For `short`: the elements it has, and should have.
    side: NotRequired[Literal["a", "b"]]
    count: NotRequired[int]
    expected_count: NotRequired[int]
    values: NotRequired[Values]


class Fault(NamedTuple):
    #: Says how the two differ, which few are asked.
    explain: Callable[[], Problem]
    #: How many values are out of tolerance, if they are finite and not most of the dump; otherwise 0.
    outliers: int = 0


def judge(pair: Pair, tolerance: Tolerance) -> Fault | None:
    a, b = pair.a, pair.b
    if a is None or b is None:
        return Fault(lambda: {"kind": "missing", "side": "a" if a is None else "b"})
    if a.short_of or b.short_of or a.values.size != b.values.size:
        return Fault(lambda: _short(a, b))
    if a.values.dtype == b.values.dtype and a.values.tobytes() == b.values.tobytes():
        return None
    wrong = mismatches(a.values, b.values, tolerance)
    if not (count := int(np.count_nonzero(wrong))):
        return None
    are_few = 2 * count <= wrong.size and all(np.isfinite(it.values.ravel()[wrong.ravel()]).all() for it in (a, b))
    return Fault(lambda: {"kind": "values", "values": _values(a, b, wrong, tolerance)}, count * are_few)


def tolerance_of(records: list[Record], label: TensorLabel) -> Tolerance:
    """Where the dumps differ in dtype, that of the less precise one. Sort records are exact, as they hold indices."""
    defaults = (DEFAULT_TOLERANCES.get(record["dtype"], Tolerance()) for record in records)
    rtol, atol = Tolerance() if label.records else max(defaults, default=Tolerance())
    return Tolerance(rtol if label.rtol is None else label.rtol, atol if label.atol is None else label.atol)


def rounding_of(records: list[Record]) -> Tolerance:
    """How far the dumps may be apart only because they were printed."""
    return Tolerance(
        sum(10.0 ** (1 - max(record["digits"], 0)) for record in records if "digits" in record),
        sum(10.0 ** -max(record["decimals"], 0) for record in records if "decimals" in record),
    )


def source_of(side: Side | None) -> DumpSource | None:
    if side is None or side.dump is None:
        return None
    record = side.dump.record
    return {"core": str(writer_of(record)), "n": record.get("n"), "repeats": side.dump.repeats}


def _short(a: Side, b: Side) -> Problem:
    a_is_short = bool(a.short_of) or (not b.short_of and a.values.size < b.values.size)
    short, other = (a, b) if a_is_short else (b, a)
    return {
        "kind": "short",
        "side": "a" if a_is_short else "b",
        "count": short.values.size,
        "expected_count": short.short_of or other.values.size,
    }


def _values(a: Side, b: Side, wrong: Array, tolerance: Tolerance) -> Values:
    first, mismatched, errors = int(wrong.argmax()), int(wrong.sum()), measure(a.values, b.values)
    wrong_rows = wrong.any(axis=-1).ravel() if wrong.ndim > 1 else wrong
    edges = np.flatnonzero(np.diff(wrong_rows, prepend=False, append=False)).reshape(-1, 2)
    return {
        "shape": list(wrong.shape),
        "axes": a.axes,
        "mismatched": mismatched,
        "share": mismatched / wrong.size,
        "rtol": tolerance.rtol,
        "atol": tolerance.atol,
        "max_abs": errors.max_abs,
        "max_rel": errors.max_rel,
        "cosine": errors.cosine,
        "nonfinite": errors.nonfinite,
        "index": [int(index) for index in np.unravel_index(first, wrong.shape)],
        "a": plain_number(a.values.item(first)),
        "b": plain_number(b.values.item(first)),
        "rows": [[int(start), int(stop) - 1] for start, stop in islice(edges, _MOST_ROW_RANGES)],
        "row_count": int(wrong_rows.sum()),
        "extent": [_extent(wrong, axis) for axis in range(wrong.ndim)],
    }


def _extent(wrong: Array, axis: int) -> list[int]:
    along = np.asarray(wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis)))
    return [int(along.argmax()), len(along) - 1 - int(along[::-1].argmax())]
