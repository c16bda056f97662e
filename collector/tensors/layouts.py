"""The cube unit's tensor layouts, put in logical order.

Each layout pads some logical axes, cuts some into an outer and an inner part, and reorders the parts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from collector.common.errors import AscdumpError
from collector.tensors.dtypes import bits_of
from collector.tensors.values import Array

_FRACTAL = 16


class _Rule(NamedTuple):
    axes: str
    #: The stored order. A capital is an axis's outer part, and a small letter its inner part.
    order: str
    inner: dict[str, int]
    #: Axes that are not cut, but still padded to whole fractals.
    rounded: str = ""


def _rule(layout: str, c0: int) -> _Rule:
    nz = _Rule("rc", "CRc", {"c": c0}, rounded="r")
    return {
        "NC1HWC0": _Rule("nchw", "NCHWc", {"c": c0}),
        "FRACTAL_Z": _Rule("nchw", "CHWNc", {"c": c0}, rounded="n"),
        "NZ": nz,
        "FRACTAL_NZ": nz,
        "ZZ": _Rule("rc", "RCrc", {"r": _FRACTAL, "c": c0}),
        "ZN": _Rule("rc", "RCr", {"r": c0}, rounded="c"),
    }[layout]


def c0_of(dtype: str, position: str) -> int:
    """The elements in a fractal's row: 32 bytes of them, but 16 of any type in L0C."""
    return _FRACTAL if position == "L0C" else 256 // bits_of(dtype)


class Layout:
    """A layout applied to one logical shape. Dimensions in front of the layout's own are batches.

    `padded` is the shape as stored, where that is not `shape` rounded up to whole fractals.
    """

    def __init__(self, name: str, shape: Sequence[int], c0: int, padded: Sequence[int] | None = None) -> None:
        self.name, self.shape, self.c0 = name, tuple(shape), c0
        rule = _rule(name, c0)
        batches = len(shape) - len(rule.axes)
        if batches < 0:
            raise AscdumpError(f"{name} needs a logical shape ({', '.join(rule.axes)}), not {list(shape)}")
        self.axes = ["batch"] * batches + list(rule.axes)
        inner = [rule.inner.get(axis, 1) for axis in self.axes]
        steps = [_FRACTAL if axis in rule.rounded else step for axis, step in zip(self.axes, inner, strict=True)]
        self.padded = tuple(padded or (size + -size % step for size, step in zip(shape, steps, strict=True)))
        self._check_padding(inner)

        parts = [(f"batch{index}", size) for index, size in enumerate(self.padded[:batches])]
        for axis, size in zip(rule.axes, self.padded[batches:], strict=True):
            cut = rule.inner.get(axis)
            parts += [(axis.upper(), size // cut), (axis, cut)] if cut else [(axis.upper(), size)]
        names = [name for name, _ in parts]
        self._order = [*range(batches), *map(names.index, rule.order)]
        self.stored_shape = tuple(parts[part][1] for part in self._order)
        self.stored_count = math.prod(self.padded)

    def to_logical(self, stored: Array) -> Array:
        if stored.size != self.stored_count:
            raise AscdumpError(
                f"{self.name} with shape {list(self.shape)} and C0 = {self.c0} is stored as {list(self.stored_shape)}, "
                f"{self.stored_count} elements, but the dump has {stored.size}; correct the shape, or give `padded`"
            )
        padded = stored.reshape(self.stored_shape).transpose(np.argsort(self._order)).reshape(self.padded)
        return padded[tuple(map(slice, self.shape))]

    def _check_padding(self, inner: list[int]) -> None:
        if len(self.padded) != len(self.shape) or any(
            stored < size or stored % step for stored, size, step in zip(self.padded, self.shape, inner, strict=True)
        ):
            raise AscdumpError(
                f"{self.name} cannot store shape {list(self.shape)} as {list(self.padded)}; "
                f"each padded size must be at least the logical one, and a multiple of {inner}"
            )
