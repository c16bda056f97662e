"""The commands' flags as keyword arguments. Values are put as a user would type them, and then parsed alike."""

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, SupportsIndex

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypedDict

from collector.common.errors import AscdumpError
from collector.common.toml_file import explain
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Coverage, Labels, LayoutName, TensorLabel, Tiling
from collector.reading.inputs import labels_for
from collector.tensors.values import Array

Source = str | os.PathLike[str]
#: Such as 13, "0-7", range(8) or a list of those.
Choice = SupportsIndex | str | Iterable[SupportsIndex | str]
LabelsGiven = Source | Mapping[str, Any] | None

_WHOLE_VALUES = ("grep", "launch_pattern", "no_host_lines")
_RANGES = ("ranks", "launches", "blocks", "descs")


class Filters(TypedDict, total=False):
    host: Choice | None
    run: Choice | None
    rank: Choice | None
    launch: Choice | None
    core: Choice | None
    block: Choice | None
    kind: Choice | None
    desc: Choice | None
    grep: str | None
    launch_pattern: str | None
    no_host_lines: bool


class DiffOptions(TypedDict, total=False):
    rtol: float | None
    atol: float | None
    mismatch_share: float | None
    layout: LayoutName | None
    shape: Sequence[int] | None
    golden_shape: Sequence[int] | None
    golden_dtype: str | None
    tile: Sequence[int] | None
    origin: str | None
    origin_printf: str | None
    tiling: Tiling | None
    coverage: Coverage | None


def parse_filters(given: Mapping[str, Any], labels: Labels) -> Filter:
    _refuse_unknown(given, Filters)
    typed: dict[str, Any] = {
        name: value if name in _WHOLE_VALUES else _as_typed(name, value)
        for name, value in given.items()
        if value is not None
    }
    return Filter.parse(**typed, labels=labels)


def _as_typed(name: str, value: Any) -> list[str]:
    if isinstance(value, range) and value and value.step == 1:
        return [f"{value[0]}-{value[-1]}"]
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not items:
        raise AscdumpError(f"{name}= is empty, so it would choose nothing; give a value, or None for all")
    # pandas makes floats of a column of whole numbers that has gaps.
    items = [int(it) if isinstance(it, float) and it.is_integer() else it for it in items]
    return [it if isinstance(it, str) else str(operator.index(it)) for it in items]


def _refuse_unknown(given: Mapping[str, Any], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; choose from {', '.join(known.__annotations__)}")


def narrowed(first: Filter, second: Filter) -> Filter:
    """What passes both."""
    both: dict[str, Any] = {"other_kinds": first.other_kinds | second.other_kinds}
    for name in {field.name for field in fields(Filter)} - both.keys():
        one, other = getattr(first, name), getattr(second, name)
        if not (one and other) or one == other or name == "launch_pattern":
            both[name] = other or one
        elif name in _RANGES:
            both[name] = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a in one for b in other)
        elif name == "kinds":
            both[name] = one & other or frozenset({"loss"})  # losses pass any filter
        else:
            keyword = "grep" if name == "pattern" else name.removesuffix("s")
            raise AscdumpError(f"this run is filtered by {keyword} already; filter the whole run instead")
    return Filter(**both)


def inheriting(own: Filter, other: Filter) -> Filter:
    """`own`, with `other`'s choice within a job wherever it makes none."""
    unset = (it.name for it in fields(Filter) if getattr(own, it.name) == getattr(EVERYTHING, it.name))
    return replace(own, **{name: getattr(other, name) for name in unset if name not in ("hosts", "runs")})


def load_labels(given: LabelsGiven, sources: Sequence[str]) -> Labels:
    if not isinstance(given, Mapping):
        return labels_for(sources, None if given is None else Path(given))
    tables = {
        str(name): {str(desc): label for desc, label in table.items()} if isinstance(table, Mapping) else table
        for name, table in given.items()
    }
    if tables.keys() - {"tensors", "timestamps", "launch"}:
        raise AscdumpError('labels has the tables of a labels file; write it as {"tensors": {2: "y"}}')
    return Labels.parse(tables, "labels")


def with_options(labels: Labels, options: Mapping[str, Any]) -> Labels:
    _refuse_unknown(options, DiffOptions)
    plain = {name: None if value is None else np.asarray(value).tolist() for name, value in options.items()}
    try:
        checked = msgspec.convert(plain, TensorLabel)
    except msgspec.ValidationError as error:
        raise AscdumpError(f"{explain(error, TensorLabel)}; give it as you would in a label") from None
    return labels.overridden(**{name: getattr(checked, name) for name in options})


def as_numpy(values: ArrayLike) -> Array:
    """torch's may be on a device, in a graph, or of a type that numpy lacks, which is widened exactly."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(values, torch.Tensor)):
        return np.asarray(values)
    tensor = values.detach().cpu()
    if tensor.dtype == torch.complex32:
        tensor = tensor.to(torch.complex64)
    elif tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.float()
    return np.asarray(tensor.numpy(force=True))
