"""The ways in which a dump's values may lie in an array.

A tile's *origin* is the offset of its first element in the flattened array, and -1 if it has no place.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from collector.tensors.values import Array

Sizes = tuple[int, ...]


class Form(NamedTuple):
    """Boxes in the array, reshaped to `view`. One may hang over the edge; its *extent* is the part that does not."""

    view: Sizes
    box: Sizes
    #: The view's axes along which a dump's own dimensions run.
    axes: Sizes
    #: A tile is stored in strips of this many columns: 1 is column-major, a fractal's width is NZ, and 0 is row-major.
    strip: int = 0

    @property
    def grid(self) -> Sizes:
        return tuple(-(-whole // part) for whole, part in zip(self.view, self.box, strict=True))

    @property
    def strides(self) -> Array:
        return np.array([math.prod(self.view[axis + 1 :]) for axis in range(len(self.view))])

    @property
    def tile_shape(self) -> list[int]:
        return [self.box[axis] for axis in sorted(self.axes)]

    def corners(self, origins: Array) -> Array:
        return np.asarray(origins[..., None] // self.strides % self.view)

    def origins(self, coordinates: Sequence[Array]) -> Array:
        """Of every combination of the axes' coordinates, in row-major order."""
        origins = np.zeros(1, np.int64)
        for along, stride in zip(coordinates, self.strides, strict=True):
            origins = np.add.outer(origins, along * stride).ravel()
        return origins

    def axes_of_cells(self) -> list[Array]:
        return [np.arange(0, whole, part) for whole, part in zip(self.view, self.box, strict=True)]

    def cells(self) -> Array:
        """The origins of the tiles that would fill the array."""
        return self.origins(self.axes_of_cells())

    def walking_order(self, by_column: bool) -> list[int]:
        """The axes, slowest first, for a kernel that goes through one matrix after another."""
        own = sorted(self.axes)[-2:] if len(self.axes) > 1 else list(range(len(self.view)))[-2:]
        return [axis for axis in range(len(self.view)) if axis not in own] + own[:: -1 if by_column else 1]

    def room(self, origins: Array) -> Array:
        """The extent of a whole tile at each origin."""
        return np.asarray(np.minimum(self.box, self.view - self.corners(origins)))

    def box_of(self, size: int, shape: Sizes, room: Sizes) -> Sizes | None:
        """The box that a dump fills where a whole tile has `room`. A ragged tile may be dumped padded, or not."""
        if len(self.view) == 1:
            return (size,)
        if size == math.prod(self.box) and math.prod(room) == size and len(shape) != len(self.axes):
            return self.box
        boxes = [self.box, room]
        if len(shape) == len(self.axes):
            boxes.insert(0, _spread(shape, self.axes, len(self.view)))
        first, last = min(self.axes), max(self.axes)
        for whole, axis in ((self.box, first), (room, last), (room, first)):
            boxes.append((*whole[:axis], size * whole[axis] // math.prod(whole), *whole[axis + 1 :]))
        return next((box for box in boxes if math.prod(box) == size and box[-1] % (self.strip or 1) == 0), None)

    def arrange(self, values: Array, box: Sizes) -> Array:
        if self.strip:
            values = values.reshape(box[-1] // self.strip, -1, self.strip).swapaxes(0, 1)
        return values.reshape(box)

    def stretches(self, origins: Array, extents: Array) -> tuple[Array, Array]:
        """Where the boxes' rows start, and where they stop, each sorted."""
        starts, stops = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        origins, extents = origins[origins >= 0], extents[origins >= 0]
        for extent, members in groups(extents):
            rows = self.origins([*map(np.arange, extent[:-1]), np.zeros(1, np.int64)])
            starts.append(np.add.outer(np.unique(origins[members]), rows).ravel())
            stops.append(starts[-1] + extent[-1])
        return np.sort(np.concatenate(starts)), np.sort(np.concatenate(stops))

    def covered(self, origins: Array, extents: Array) -> int:
        """How many of the array's elements lie in at least one of the boxes."""
        start, stop = self.stretches(origins, extents)
        return int((stop - np.maximum(start, np.append(0, stop[:-1]))).sum())


def groups(rows: Array) -> list[tuple[Sizes, Array]]:
    """Each distinct row, with the indices of those that equal it."""
    if not len(rows):
        return []
    order = np.lexsort(rows.T[::-1])
    edges = np.flatnonzero(np.diff(rows[order], axis=0).any(axis=1)) + 1
    return [(tuple(rows[members[0]].tolist()), members) for members in np.split(order, edges)]


def end_to_end(whole: Sizes, size: int) -> Form:
    return Form((math.prod(whole),), (size,), (0,))


def plain_form(whole: Sizes, size: int, shape: Sizes) -> Form:
    """What to assume: on a grid if the dump has a shape that the array has room for, and otherwise end to end."""
    if 1 < len(shape) <= len(whole) and all(np.greater_equal(whole[-len(shape) :], shape)):
        axes = tuple(range(len(whole) - len(shape), len(whole)))
        return Form(whole, _spread(shape, axes, len(whole)), axes)
    if size == math.prod(whole):
        return Form(whole, whole, tuple(range(len(whole))))
    return end_to_end(whole, size)


def possible_forms(whole: Sizes, size: int, shape: Sizes, strips: Sizes) -> Iterator[Form]:
    """The likelier first, and some twice. `strips` are those that may be tried besides row-major."""
    yield plain_form(whole, size, shape)
    yield end_to_end(whole, size)
    folded = [(math.prod(whole[:axis]), math.prod(whole[axis:])) for axis in range(len(whole) - 1, 0, -1)]
    views = list(dict.fromkeys([whole, *folded]))
    if len(shape) > 2:
        for axes in combinations(range(len(whole)), len(shape)):
            yield Form(whole, _spread(shape, axes, len(whole)), axes)
    lower = [rows for rows in range(1, math.isqrt(size) + 1) if size % rows == 0][::-1]
    matrices = [shape] if len(shape) == 2 else [it for n in lower for it in ((n, size // n), (size // n, n))]
    for strip in (0, *strips):
        for view in views:
            for row_axis in range(len(view) - 2, -1, -1):
                axes = row_axis, len(view) - 1
                for matrix in matrices:
                    if not strip or (matrix[0] > 1 and matrix[1] > strip and matrix[1] % strip == 0):
                        yield Form(view, _spread(matrix, axes, len(view)), axes, strip)
                if strip == 1 and len(shape) == 2:  # The declared shape may be that of the transpose.
                    yield Form(view, _spread(shape, axes[::-1], len(view)), axes[::-1], strip)
    if len(shape) < 2 < len(whole):  # Some planes of a batch, of each of which a part is taken.
        for planes in range(2, min(whole[-3], size) + 1):
            if size % planes == 0 and size // planes % whole[-1] == 0 and size // planes < math.prod(whole[-2:]):
                yield plain_form(whole, size, (planes, size // planes // whole[-1], whole[-1]))


def _spread(shape: Sizes, axes: Sizes, dimensions: int) -> Sizes:
    sizes = dict(zip(axes, shape, strict=True))
    return tuple(sizes.get(axis, 1) for axis in range(dimensions))
