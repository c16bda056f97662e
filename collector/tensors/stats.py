"""Statistics of tensors. Complex values count by their magnitude."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from collector.model.records import Record, Stats
from collector.tensors.dtypes import BY_NAME
from collector.tensors.values import Array, decode_values

#: Larger tensors are taken in slices, since widening multiplies their size.
_SLICE_BYTES = 1 << 20
_LANES = 32


def add_stats(tensors: Iterable[Record]) -> None:
    """Give each tensor of a known dtype its `stats`. Like ones go through numpy together, as calls cost the most."""
    groups: defaultdict[tuple[str, int, int], list[Record]] = defaultdict(list)
    for tensor in tensors:
        if tensor["dtype"] in BY_NAME:
            groups[tensor["dtype"], len(tensor["data"]), tensor["count"]].append(tensor)
    for (dtype, size, count), group in groups.items():
        if size > _SLICE_BYTES or not count or count * BY_NAME[dtype].bits != size * 8:
            for tensor in group:
                tensor["stats"] = _in_slices(tensor["data"], dtype, count)
        else:
            rows = decode_values(b"".join([tensor["data"] for tensor in group]), dtype).reshape(len(group), count)
            for tensor, stats in zip(group, _of_rows(rows), strict=True):
                tensor["stats"] = stats
        for tensor in group:
            if tensor["stats"]["inf"] and (negative := _count_neg_inf(tensor["data"], dtype, count)):
                tensor["neg_inf"] = negative


def _count_neg_inf(data: bytes, dtype: str, count: int) -> int:
    total = 0
    for start in range(0, len(data), _SLICE_BYTES):
        values = decode_values(data[start : start + _SLICE_BYTES], dtype)[:count]
        count -= values.size
        total += int(np.isneginf(values).sum()) if values.dtype.kind == "f" else 0
    return total


def _in_slices(data: bytes, dtype: str, count: int) -> Stats:
    total: Stats = {"nan": 0, "inf": 0, "zero": 0}
    parts: list[tuple[Stats, int]] = []
    for start in range(0, len(data), _SLICE_BYTES):
        values = decode_values(data[start : start + _SLICE_BYTES], dtype)[:count]
        count -= values.size
        if values.size:
            [part] = _of_rows(values.reshape(1, -1))
            for key in ("nan", "inf", "zero"):
                total[key] += part[key]
            if "mean" in part:
                parts.append((part, values.size - part["nan"] - part["inf"]))
    if parts:
        finite = sum(weight for _, weight in parts)
        total["min"] = min(part["min"] for part, _ in parts)
        total["max"] = max(part["max"] for part, _ in parts)
        total["mean"] = (
            min(max(sum(part["mean"] * (n / finite) for part, n in parts), total["min"]), total["max"]) + 0.0
        )
    return total


def _of_rows(rows: Array) -> list[Stats]:
    with np.errstate(all="ignore"):
        if rows.dtype.kind == "c":
            wide = rows.astype(np.complex128)
            magnitude = np.where(np.isfinite(wide), np.minimum(abs(wide), np.finfo(np.float64).max), np.inf)
            rows = np.where(np.isnan(wide), np.nan, magnitude)
        elif rows.dtype == np.float16:
            rows = _float16_values().take(rows.view(np.uint16), mode="wrap")  # over twice as fast as a cast
        elif rows.dtype.kind == "b":
            rows = rows.view(np.uint8)
        width = rows.shape[1]
        sums = _sums(rows)
        columns = [(column + 0).tolist() for column in (rows.min(axis=1), rows.max(axis=1), sums / width)]  # no -0.0
        zeros = (rows == 0).sum(axis=1).tolist() if not rows.all() else [0] * len(rows)
        stats: list[Stats] = [
            {"min": low, "max": high, "mean": mean, "nan": 0, "inf": 0, "zero": zero}
            for low, high, mean, zero in zip(*columns, zeros, strict=True)
        ]
        for index in np.flatnonzero(~np.isfinite(sums)).tolist():
            stats[index] = _of_odd_row(rows[index], zeros[index])
    return stats


def _sums(rows: Array) -> Array:
    """Value i is added to sum i % _LANES, and then the sums in order, so the compiled loop can round the same way."""
    whole = rows.shape[1] - rows.shape[1] % _LANES
    lanes = rows[:, :whole].reshape(len(rows), -1, _LANES).sum(axis=1, dtype=np.float64)
    lanes[:, : rows.shape[1] - whole] += rows[:, whole:]
    sums: Array = lanes.cumsum(axis=1)[:, -1]
    return sums


@cache
def _float16_values() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _of_odd_row(row: Array, zeros: int) -> Stats:
    """For a row that holds a NaN or an infinity, or whose sum overflows."""
    finite = row[np.isfinite(row)].astype(np.float64)
    nan = int(np.isnan(row).sum())
    counts: Stats = {"nan": nan, "inf": row.size - finite.size - nan, "zero": zeros}
    if not finite.size:
        return counts
    low, high = float(finite.min()), float(finite.max())
    return {"min": low, "max": high, "mean": min(max(float((finite / finite.size).sum()), low), high), **counts}
