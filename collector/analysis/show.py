"""One tensor, cut and converted for looking at."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from collector.analysis.arrange import (
    Arranged,
    arrange,
    caveats,
    label_for,
    plain_number,
    reinterpret,
    sort_records,
    without_padding,
)
from collector.analysis.culprit import earliest_of_each_kind
from collector.analysis.dumps import Dump, Dumps
from collector.analysis.job_where import onsets_in
from collector.analysis.question import EachRun
from collector.analysis.where import Where
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import name_numbers, run_of, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels, TensorLabel
from collector.model.records import Record
from collector.tensors.dtypes import bits_of
from collector.tensors.sorting import DEFAULT_RUN_LENGTHS, out_of_order
from collector.tensors.stats import add_stats
from collector.tensors.values import Array

#: Without a slice, a tensor is printed only so far.
MOST_VALUES = 2048
_MOST_CHOICES = 64
#: For each width, a type whose values are the bit patterns.
_CODE_TYPES = {1: "uint1", 4: "int4", 8: "uint8", 16: "uint16", 32: "uint32", 64: "uint64"}


class ShowOptions(NamedTuple):
    occurrence: int | None
    dtype: str | None
    #: A slice as in numpy, such as `0:4,7,::2`.
    part: str | None
    in_hex: bool
    #: Whether to go to the tensor that `where` names as the first NaN.
    first_nan: bool = False


@dataclass
class Shown:
    dump: Dump
    #: How many dumps match; this is the first.
    matching: int
    #: The dump's record, in the dtype that was asked for.
    record: Record
    name: str | None
    #: The shape before slicing, and its axes' names.
    shape: list[int]
    axes: list[str] | None
    #: What the slice kept, with every dimension, and on each axis the indices of that.
    values: Array
    indices: list[range]
    sliced: bool
    in_hex: bool
    warnings: list[str]
    #: For sort records: the length of a run, and which records of the whole tensor break its order.
    run_length: int | None
    out_of_order: list[int]
    #: Its job, where the input holds several.
    job: str | None
    #: The index of its first NaN, if that was asked for.
    first_nan: list[int] | None

    def cell(self, value: Any) -> str:
        return f"{value:0{min(bits_of(self.record['dtype']) // 4, 16)}x}" if self.in_hex else str(value)

    def document(self) -> dict[str, object]:
        """The record's fields but its bytes, and the values as nested lists."""
        fields = {field: value for field, value in self.record.items() if field != "data"}
        place: dict[str, object] = {
            "name": self.name,
            "block_idx": self.dump.place.told_block,
            "occurrence": self.dump.place.occurrence,
        }
        order = {} if self.run_length is None else {"run_length": self.run_length, "out_of_order": self.out_of_order}
        values = {"shape": self.shape, "axes": self.axes, "values": self._plain(self.values.tolist())}
        place |= {} if self.first_nan is None else {"first_nan": self.first_nan}
        return fields | place | values | order | {"matching": self.matching, "warnings": self.warnings}

    def _plain(self, value: Any) -> object:
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, tuple):
            return dict(zip(self.values.dtype.names or (), map(plain_number, value), strict=True))
        return self.cell(value) if self.in_hex else plain_number(value)


class Show(Dumps):
    """`label_flags` go over the labels."""

    def __init__(self, labels: Labels, chosen: Filter, view: ShowOptions, **label_flags: object) -> None:
        super().__init__(labels, chosen)
        self._view, self._label_flags = view, label_flags
        self._each = EachRun(lambda: Where(labels.overridden(**label_flags), chosen))

    def add(self, batch: Batch) -> None:
        if self._view.first_nan:
            self._each.add(batch)
        super().add(batch)

    def require_block(self) -> None:
        """If only the choice of block leaves nothing to show, says which blocks there are."""
        if self.chosen.blocks and not any(dump.selected for dump in self):
            others = replace(self.chosen, blocks=())
            if blocks := sorted({dump.place.block for dump in self if others.matches(dump.record)} - {-1}):
                asked = ", ".join(f"{it[0]}-{it[-1]}" if it[0] < it[-1] else str(it[0]) for it in self.chosen.blocks)
                raise AscdumpError(f"block {asked} has no matching tensor; choose from {name_numbers(blocks)}")

    def result(self) -> Shown:
        _, dtype, part, in_hex, first_nan = self._view
        (dump, matching), labels = (self._first_nan(), 1) if first_nan else self._choose(), self.labels
        record, axes, run_length, wrong = dump.record, None, None, []
        if dtype:
            if record["dtype"] != "unknown" and bits_of(dtype) != bits_of(record["dtype"]):
                labels = labels.without_shapes()  # they count elements of the dumped width
            add_stats([record := reinterpret(record, dtype)])
        label = label_for(record, labels.overridden(**self._label_flags).tensor(dump.place.desc))
        warnings = caveats(record, label) + self.warnings(dump.place.desc)
        if label.records and not in_hex:
            whole = sort_records(record, label.records)
            run_length = DEFAULT_RUN_LENGTHS[label.records] if label.run_length is None else label.run_length
            wrong = out_of_order(whole["score"], run_length).tolist()
            # Statistics would count indices and unused bytes as scores.
            record = record.copy()
            record.pop("stats", None)
        else:
            whole, axes = _arrange_hex(record, label) if in_hex else arrange(record, label)
            record = without_padding(record, label)
        about = dump, matching, record, label.name, list(whole.shape), axes
        jobs, nan_at = self.jobs(), _first_nan_in(whole) if first_nan else None
        job = next(it.name for it in jobs if run_of(record) in it.runs) if len(jobs) > 1 else None
        cut = _cut(whole, part) if part or not nan_at else _from(whole, nan_at)
        return Shown(*about, *cut, part is not None, in_hex, warnings, run_length, wrong, job, nan_at)

    def _first_nan(self) -> Dump:
        """Of the last job that has one."""
        nans = ([it for it in onsets_in(job, self._each) if it.kind == "nan"] for job in reversed(self.jobs()))
        if not (onsets := next(filter(None, nans), None)):
            raise AscdumpError("no matching tensor has a NaN, outside any padding; leave out --first-nan")
        [[onset, *_]] = earliest_of_each_kind(onsets)
        wanted = onset.run, onset.writer.key, onset.record.get("n")
        for dump in self:
            if dump.record.get("n") == wanted[-1] and (run_of(dump.record), writer_of(dump.record).key) == wanted[:2]:
                return dump
        raise AscdumpError("the bytes of the first tensor with a NaN are no longer stored; read the dump files instead")

    def _choose(self) -> tuple[Dump, int]:
        """The first dump that matches, and how many do."""
        first, matching, wanted = None, 0, self._view.occurrence
        for dump in self:
            if dump.selected and wanted in (None, dump.place.occurrence):
                first = min(first or dump, dump, key=lambda dump: (dump.place[:4], dump.step))
                matching += 1
        if first:
            return first, matching
        occurrences = self.occurrences()
        if not (kept := [occurrence for occurrence, is_kept in occurrences.items() if is_kept]):
            raise AscdumpError("the bytes of the matching tensors are no longer stored; read the dump files instead")
        choices = f"{kept[0]} to {kept[-1]}" if len(kept) > kept[-1] - kept[0] else name_numbers(kept[:_MOST_CHOICES])
        if wanted in occurrences:
            raise AscdumpError(
                f"the bytes of occurrence {wanted} are no longer stored; choose from {choices}, or read the dump files"
            )
        among = " among the matching tensors" * self.chosen.narrows_runs * ((wanted or 0) < kept[-1])
        raise AscdumpError(f"there is no occurrence {wanted}{among}; choose from {choices}")


def _arrange_hex(record: Record, label: TensorLabel) -> Arranged:
    """Each element's bit pattern, in the element's place."""
    bits = bits_of(record["dtype"])
    if bits not in _CODE_TYPES:
        return _arrange_hex(reinterpret(record, "uint64"), TensorLabel())
    codes, axes = arrange(reinterpret(record, _CODE_TYPES[bits]), label)
    return Arranged(codes & 15 if bits == 4 else codes, axes)


def _first_nan_in(values: Array) -> list[int] | None:
    found = np.isnan(values["score"] if values.dtype.names else values)
    return [int(index) for index in np.unravel_index(found.argmax(), found.shape)] if found.any() else None


def _from(values: Array, index: list[int]) -> tuple[Array, list[range]]:
    """A part that begins near `index`, if the tensor is too long to be printed that far."""
    if np.ravel_multi_index(index, values.shape) < MOST_VALUES // 8:
        return _cut(values, None)
    *outer, column = index
    is_long = values.shape[-1] > MOST_VALUES // 8
    rows = [*map(str, outer[:-1]), *(f"{row}" if is_long else f"{row}:" for row in outer[-1:])]
    return _cut(values, ",".join([*rows, f"{column - column % 16}:" if is_long else ":"]))


def _cut(values: Array, spec: str | None) -> tuple[Array, list[range]]:
    parts = spec.strip("[] ").split(",") if spec else []
    if len(parts) > values.ndim:
        raise AscdumpError(f"--slice has {len(parts)} parts, but the shape is {list(values.shape)}; give fewer")
    indices = [range(size) for size in values.shape]
    for axis, part in enumerate(parts):
        indices[axis] = _pick(indices[axis], part)
        if not indices[axis]:
            raise AscdumpError(f"--slice {part} selects nothing on axis {axis} of shape {list(values.shape)}")
    slices = (slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step) for kept in indices)
    return values[tuple(slices)], indices


def _pick(axis: range, part: str) -> range:
    try:
        if ":" in part:
            return axis[slice(*(int(bound) if bound.strip() else None for bound in part.split(":")))]
        return axis[int(part) :][:1] if int(part) >= -len(axis) else range(0)
    except (ValueError, TypeError) as error:
        raise AscdumpError(f"--slice {part!r} is not an index or start:stop:step; write it as in 0:4,7,::2") from error
