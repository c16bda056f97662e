"""Names the mistake that a wrong tile's values point to."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from collector.analysis.golden.tiles import Board
from collector.tensors.compare import Tolerance, mismatches
from collector.tensors.dtypes import BY_NAME
from collector.tensors.values import Array, decode_values

MistakeKind = Literal[
    "repeated", "swapped", "misplaced", "shift", "transpose", "zeros", "old data", "factor", "dtype", "accumulation"
]
#: How far sums in another order are apart at most, against the size of the values. From sums of up to 16,384 terms.
_REORDERED = {"float64": 1e-13, "float32": 6e-5, "float16": 8e-3, "bfloat16": 3e-2}
_OTHER_TYPES = (
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "int64",
    "int32",
    "uint32",
    "int16",
    "uint16",
    "int8",
    "uint8",
)
_FEWEST, _FARTHEST_SHIFT = 4, 64


class Mistake(TypedDict):
    kind: MistakeKind
    text: str


def mistake(kind: MistakeKind, text: str) -> Mistake:
    return {"kind": kind, "text": text}


@np.errstate(all="ignore")
def within_a_tile(a: Array, b: Array, before: Array | None, dtype: str, data: bytes, rule: Tolerance) -> Mistake | None:
    """`a` should be `b`. `before` is what the block dumped last, and `data` the bytes of `a`, which are `dtype`."""
    wrong = mismatches(a, b, rule)
    if a.dtype.kind == "c" or a.size < _FEWEST:
        return None
    guesses = (
        _tail(a, wrong, before),
        _reordered(a, b, rule),
        _factor(a, b, rule),
        _other_type(a, b, dtype, data, rule),
    )
    return next((found for guess in guesses for found in guess), None)


def _agree(a: Array, b: Array, tolerance: Tolerance) -> bool:
    return a.size >= _FEWEST - 1 and bool((a != a.flat[0]).any()) and not mismatches(a, b, tolerance).any()


def _tail(a: Array, wrong: Array, before: Array | None) -> Iterator[Mistake]:
    first = int(wrong.argmax())
    tails: list[tuple[tuple[slice, ...], int, str]] = [((slice(first, None),), -1, "value")]
    if a.ndim > 1:
        column = int(wrong.reshape(-1, a.shape[-1]).any(axis=0).argmax())
        tails.append(((slice(None), slice(column, None)), a.shape[-1], "column"))
    for part, width, unit in tails:
        shape = (-1,) if width < 0 else (-1, width)
        tail = a.reshape(shape)[part]
        what = "all its values are" if tail.size == a.size else f"its last {tail.shape[-1]} {unit}s are"
        if tail.size > 1 and not tail.any():
            yield mistake("zeros", f"{what} zero: a count or a mask may be too small, or nothing was written")
        elif before is not None and 1 < tail.size < a.size and np.array_equal(tail, before.reshape(shape)[part]):
            yield mistake("old data", f"{what} those of the block's dump before: they were not overwritten")


def _reordered(a: Array, b: Array, tolerance: Tolerance) -> Iterator[Mistake]:
    long = [size for size in a.shape if size > 1]
    heights = long[:1] if len(long) == 2 else [n for n in range(2, min(a.size // 2, 256) + 1) if a.size % n == 0]
    if any(_agree(a.reshape(-1, height).T.ravel(), b.ravel(), tolerance) for height in heights):
        yield mistake("transpose", "it is the transpose of what is due")
    a, b = a.ravel(), b.ravel()
    for by in range(1, min(a.size // 2, _FARTHEST_SHIFT) + 1):
        for mine, due, way in ((a[by:], b[:-by], "later"), (a[:-by], b[by:], "earlier")):
            if _agree(mine[:8], due[:8], tolerance) and _agree(mine, due, tolerance):
                yield mistake("shift", f"its values come {by} {way} than is due: an offset may be off")


def _factor(a: Array, b: Array, tolerance: Tolerance) -> Iterator[Mistake]:
    usable = np.isfinite(a) & np.isfinite(b)
    a, b = a[usable].astype(np.float64), b[usable].astype(np.float64)
    factor = float(np.vdot(a, b) / np.vdot(b, b))
    loose = Tolerance(2 * tolerance.rtol + 1e-6, 2 * tolerance.atol * max(1, abs(factor)))
    if (
        np.count_nonzero(b) >= _FEWEST
        and abs(factor - 1) > loose.rtol
        and factor
        and not mismatches(a, b * factor, loose).any()
    ):
        yield mistake(
            "factor", f"its values are {factor:.4g} times those due: a scale may be missing, or applied twice"
        )


def type_that_reads(data: bytes, due: Array) -> str | None:
    """A dtype in which `data` begins as `due` does."""
    readings = ((dtype, decode_values(data, dtype)[: due.size]) for dtype in _OTHER_TYPES)
    return next((dtype for dtype, it in readings if _agree(it, due.ravel()[: it.size], Tolerance(8e-3, 1e-4))), None)


def _other_type(a: Array, b: Array, dtype: str, data: bytes, tolerance: Tolerance) -> Iterator[Mistake]:
    if (other := type_that_reads(data, b)) not in (None, dtype):
        yield mistake("dtype", f"its bytes are right if read as {other}, but it was dumped as {dtype}")
    if a.dtype.kind == "f" and BY_NAME[dtype].bits >= 16 and np.any(a != np.trunc(a)):
        single = a.astype(np.float32)
        for narrow, is_exact, error in (
            ("bfloat16", not (single.view(np.uint32) & 0xFFFF).any(), 8e-3),
            ("float16", np.array_equal(a.astype(np.float16), a), 1e-3),
            ("float32", np.array_equal(single, a), 2e-7),
        ):
            if is_exact and narrow != dtype and error > tolerance.rtol and _agree(a, b, Tolerance(error, 1e-7)):
                yield mistake("dtype", f"its values are those due, rounded to {narrow}")


def shifted(board: Board, origin: int, found: int) -> Mistake | None:
    """If a tile's values are those of a place that overlaps its own."""
    form = board.form
    by = np.subtract(board.corner(found), board.corner(origin))
    if abs(found - origin) < form.box[-1]:
        return mistake("shift", f"its values are those {found - origin:+} elements on: an offset may be off")
    if (abs(by) < form.box).all():
        return mistake("shift", f"its values are those {by.tolist()} further on: an offset may be off")
    return None


@np.errstate(all="ignore")
def reordering_error(a: Array, b: Array, dtype: str) -> float | None:
    """The largest error, if it is as small, as widespread and as unbiased as that of a sum taken in another order."""
    if dtype not in _REORDERED or b.dtype.kind != "f":
        return None
    usable = np.isfinite(b)
    due = b[usable].astype(np.float64)
    errors = a[usable] - due
    if errors.size < _FEWEST or not np.array_equal(a[~usable], b[~usable], equal_nan=True):
        return None
    largest, size = float(abs(errors).max()), float(np.sqrt(np.mean(due**2)))
    is_spread = largest <= 8 * np.sqrt(np.mean(errors**2)) and np.count_nonzero(errors) > errors.size / 4
    is_biased = errors.size >= 16 and abs(np.sign(errors * due).sum()) > 0.9 * errors.size
    return largest if largest <= _REORDERED[dtype] * size and is_spread and not is_biased else None
