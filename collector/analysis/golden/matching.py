"""Loose matches between some values and an array. Whether a tile is right is judged later, on all its values."""

import math
from functools import partial

import numpy as np

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.forms import Sizes
from collector.analysis.golden.tiles import NOWHERE
from collector.tensors.compare import Tolerance
from collector.tensors.values import Array

#: How many of a dump's values are looked up, and how many of its first ones tell where it begins.
SAMPLES, HEAD = 32, 4
#: A match may be off by this share of the spread of its values.
_LOOSELY = 0.03
#: How many elements are worked on at once.
_CHUNK, _FEW = 1 << 20, 4096
_WEIGHTS = np.random.default_rng(0).standard_normal(SAMPLES)


def nearest_rows(wanted: Array, there: Array, reach: Array) -> tuple[Array, Array, Array]:
    """For each row of `wanted`: the nearest row of `there`, its distance, and whether all others are much farther.

    Near rows are near in any projection, so a window on one is widened until it holds all that could be nearer.
    """
    weights = _WEIGHTS[: wanted.shape[1]] / np.linalg.norm(_WEIGHTS[: wanted.shape[1]])
    order = np.argsort(keys := there @ weights, kind="stable")
    keys, there, key = np.concatenate([[-np.inf], keys[order], [np.inf]]), there[order], wanted @ weights
    middle = np.searchsorted(keys, key) - 1
    nearest, best, second = np.zeros(len(key), int), np.full(len(key), np.inf), np.full(len(key), np.inf)
    open_, width = np.arange(len(key)), 8
    while len(open_) and len(open_) * min(width, len(there)) <= 256 * len(key) + _CHUNK:
        width = min(width, len(there))
        starts = np.clip(middle - width // 2, 0, len(there) - width)
        for some in np.array_split(open_, min(len(open_), len(open_) * width * len(weights) // _CHUNK + 1)):
            distances = rms(there[starts[some, None] + np.arange(width)] - wanted[some, None])
            rows, columns = np.arange(len(some)), distances.argmin(axis=1)
            nearest[some], best[some] = starts[some] + columns, distances[rows, columns]
            distances[rows, columns] = np.inf
            second[some] = distances.min(axis=1)
        seen = np.minimum(key - keys[starts], keys[starts + width + 1] - key)
        open_, width = open_[(seen < 6 * np.minimum(best, reach))[open_]], width * 4
    return order[nearest], best, second > 3 * best


def scan_for(reference: Reference, values: Array, offsets: Array, tolerance: Tolerance) -> tuple[int, bool]:
    reach, last = float(reach_of(values, tolerance)), reference.size - int(offsets.max())
    matches: list[tuple[float, int]] = []
    for start in range(0, last, _CHUNK):
        chunk = as_numbers(
            reference.box((reference.size,), [start + int(offsets[0])], (min(_CHUNK, last - start),)), False
        )
        origins = start + np.flatnonzero((chunk >= values[0] - 3 * reach) & (chunk <= values[0] + 3 * reach))
        work = 0
        for at in range(1, len(offsets)):
            if len(origins) > SAMPLES:
                if (work := work + len(origins)) > 3 * len(chunk) + _FEW:
                    return NOWHERE, False  # It matches almost anywhere.
                there = as_numbers(reference.take(origins, offsets[at : at + 1]))[:, 0]
                origins = origins[abs(there - values[at]) <= 3 * reach]
        distances = rms(as_numbers(reference.take(origins, offsets)) - values)
        matches = sorted(matches + [(distances[at], origins[at]) for at in np.argsort(distances, kind="stable")[:2]])[
            :2
        ]
        if len(matches) == 2 and matches[1][0] == 0:
            break
    if not matches or matches[0][0] > reach:
        return NOWHERE, False
    return int(matches[0][1]), len(matches) == 1 or matches[1][0] > 3 * matches[0][0]


def start_of(reference: Reference, values: Array, tolerance: Tolerance) -> int:
    return scan_for(reference, values[:HEAD], np.arange(min(values.size, HEAD)), tolerance)[0]


def box_at(
    reference: Reference, view: Sizes, start: int, values: Array, tolerance: Tolerance, in_part: bool = False
) -> Sizes | None:
    """The box from `start` that holds `values`, or as many of their equal parts as it can. It grows axis by axis."""
    corner, box = [int(at) for at in np.unravel_index(start, view)], [1] * len(view)
    reach = 4 * reach_of(values, tolerance)

    def merit(axis: int, length: int) -> int:
        there = as_numbers(reference.box(view, corner, (*box[:axis], length, *box[axis + 1 :]))).ravel()
        return there.size - 3 * int(np.sum(abs(values[: there.size] - there) > reach))

    for axis in reversed(range(len(view))):
        left = values.size // math.prod(box)
        lengths = np.arange(1, min(left, view[axis] - corner[axis]) + 1)
        box[axis] = max(lengths[left % lengths == 0].tolist(), key=partial(merit, axis))
    return tuple(box) if in_part or math.prod(box) == values.size else None


def as_numbers(values: Array, wide: bool = True) -> Array:
    """Real and finite, so that distances are. A masked score, be it -inf or -65504, must not outweigh the rest."""
    if values.dtype.kind == "c":
        values = values.real + values.imag / 2
    numbers: Array = values.astype(np.float64 if wide or values.itemsize > 4 else np.float32)
    if numbers.size and not (numbers.min() > -1e30 and numbers.max() < 1e30):
        numbers = np.where(abs(numbers) < 1e30, numbers, np.where(numbers > 0, 0.75, -0.75))
    return numbers


def rms(rows: Array) -> Array:
    """The root of the mean square."""
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", rows, rows) / rows.shape[-1]))


def reach_of(rows: Array, tolerance: Tolerance) -> Array:
    """How far from these values a match may be."""
    spread, size = rows.std(axis=-1), rms(rows)
    # Values that are all within `atol` of zero still tell tiles apart.
    atol = np.where(spread > 0, np.minimum(tolerance.atol, spread / 2), tolerance.atol)
    return np.asarray(_LOOSELY * spread + atol + max(tolerance.rtol, 1e-6) * size)


def normalised(rows: Array) -> Array:
    scale = rms(rows) * np.sign(rows @ _WEIGHTS[: rows.shape[1]])
    return np.asarray(rows / np.where(scale, scale, 1)[:, None])
