"""How two arrays of one shape differ. A NaN equals a NaN, and an infinity one of the same sign."""

import math
from typing import NamedTuple

import numpy as np

from collector.tensors.values import Array

#: Widening multiplies a tensor's size, so it is done this many elements at a time.
_SLICE = 1 << 17


class Tolerance(NamedTuple):
    """A value passes if |actual - expected| <= atol + rtol * |expected|."""

    rtol: float = 0.0
    atol: float = 0.0


_HALF, _SINGLE, _DOUBLE = Tolerance(1e-3, 1e-4), Tolerance(1e-5, 1e-6), Tolerance(1e-12, 1e-13)
#: Every other type must be exact.
DEFAULT_TOLERANCES = {
    "bfloat16": Tolerance(8e-3, 1e-3),
    "float16": _HALF,
    "complex32": _HALF,
    "float32": _SINGLE,
    "complex64": _SINGLE,
    "float64": _DOUBLE,
    "complex128": _DOUBLE,
}


class Errors(NamedTuple):
    """The measures are over the pairs in which both values are finite, and None where they are undefined."""

    max_abs: float | None
    #: Leaves out expected zeros.
    max_rel: float | None
    cosine: float | None
    #: Pairs that differ by a NaN or an infinity.
    nonfinite: int


def mismatches(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """True for each element that is out of tolerance."""
    if actual.size <= _SLICE:
        return _wrong(actual.ravel(), expected.ravel(), tolerance).reshape(actual.shape)
    wrong = [_wrong(*pair, tolerance) for pair in _slices(actual, expected)]
    return np.concatenate(wrong).reshape(actual.shape)


@np.errstate(all="ignore")
def measure(actual: Array, expected: Array) -> Errors:
    max_abs = max_rel = -math.inf
    products, nonfinite = np.zeros(3), 0
    for got, wanted in _slices(actual, expected):
        finite = np.isfinite(got) & np.isfinite(wanted)
        nonfinite += int((~finite & ~_same(got, wanted)).sum())
        distance, a, b = _distance(got[finite], wanted[finite]), _widen(got[finite]), _widen(wanted[finite])
        max_abs = max(max_abs, distance.max(initial=-math.inf))
        max_rel = max(max_rel, (distance / abs(b))[b != 0].max(initial=-math.inf))
        products += [np.vdot(a, b).real, np.vdot(a, a).real, np.vdot(b, b).real]
    cosine = np.clip(products[0] / np.sqrt(products[1]) / np.sqrt(products[2]), -1, 1)
    cosine = cosine if np.isfinite(products).all() else math.nan
    return Errors(_defined(max_abs), _defined(max_rel), _defined(cosine), nonfinite)


def _slices(actual: Array, expected: Array) -> list[tuple[Array, Array]]:
    a, b = actual.ravel(), expected.ravel()
    return [(a[start : start + _SLICE], b[start : start + _SLICE]) for start in range(0, a.size, _SLICE)]


@np.errstate(all="ignore")
def _wrong(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    wide = _widen(expected)
    distance = _distance(actual, expected if expected.dtype.kind in "iu" else wide)
    close = distance <= tolerance.atol + tolerance.rtol * abs(wide)
    if close.all() and distance.max(initial=0) < math.inf:
        return np.asarray(~close)
    return np.asarray(~(close & np.isfinite(actual) & np.isfinite(expected) | _same(actual, expected)))


def _same(actual: Array, expected: Array) -> Array:
    return np.asarray((actual == expected) | (np.isnan(actual) & np.isnan(expected)))


def _distance(actual: Array, expected: Array) -> Array:
    if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
        # Subtracted before widening, as float64 cannot tell large neighbours apart.
        a, b = actual.astype(np.uint64), expected.astype(np.uint64)
        return np.where(actual > expected, a - b, b - a).astype(np.float64)
    return np.asarray(abs(_widen(actual) - _widen(expected)))


def _widen(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def _defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
