"""One desc's dumps as columns of numbers, and what they are compared with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.forms import Form, Sizes, groups
from collector.tensors.compare import Tolerance, mismatches
from collector.tensors.values import Array

NOWHERE = -1


@dataclass
class Tiles:
    """In the order of producer, launch, block and turn."""

    #: Numbers the ranks, devices and core types that dumped the desc, from 0.
    producer: Array
    #: Numbers the launches that dumped it, from 0. Where a run does not tell them apart, it has one.
    launch: Array
    block: Array
    #: Counts a block's dumps within a launch.
    turn: Array
    size: Array
    #: Empty for a flat dump.
    shapes: list[Sizes]
    #: Reads a dump's values, flat.
    load: Callable[[int], Array]
    tolerance: Tolerance
    #: The blocks that ran, with those that dumped nothing.
    launched: list[int]
    #: In elements, from wherever the first dump lies, if all were dumped from GM.
    addresses: Array | None = None
    #: The width of a fractal, if the dumps come from a buffer of the cube unit.
    fractal: int = 0
    #: Whether the largest has fewer values than its declared shape.
    unfilled: bool = False
    #: Whether the run tells its launches apart.
    has_launches: bool = False

    def __len__(self) -> int:
        return len(self.size)

    @cached_property
    def job(self) -> Array:
        """Numbers the pairs of a producer and a launch."""
        return runs_of(self.producer, self.launch)

    @cached_property
    def share(self) -> Array:
        """Numbers what each block dumped in each launch."""
        return runs_of(self.job, self.block)

    @cached_property
    def share_size(self) -> Array:
        return np.bincount(self.share)[self.share]

    @cached_property
    def kind(self) -> Array:
        """Equal for dumps of one size and shape."""
        kinds: dict[tuple[int, Sizes], int] = {}
        return np.array([kinds.setdefault(it, len(kinds)) for it in zip(self.size.tolist(), self.shapes, strict=True)])

    def repeats(self, origins: Array) -> Array:
        """For each dump but the first, whether it lies where its block's dump before does."""
        return np.asarray((np.diff(origins) == 0) & (np.diff(self.share) == 0) & (origins[1:] >= 0))

    def extents(self, form: Form, origins: Array) -> Array:
        """How much of the array each dump takes. One that fits no box is given a whole tile's room."""
        extents = form.room(origins)
        for (_, *room), members in groups(np.column_stack([self.kind, extents])):
            first = members[0]
            extents[members] = form.box_of(int(self.size[first]), self.shapes[first], tuple(room)) or room
        return np.asarray(np.minimum(extents, form.view - form.corners(origins)) * (origins >= 0)[:, None])

    def covered(self, form: Form, origins: Array) -> int:
        return form.covered(origins, self.extents(form, origins))


@dataclass
class Board:
    """Tiles of one form on one array."""

    tiles: Tiles
    reference: Reference
    form: Form

    def sides(self, index: int, origin: int, values: Array, limit: Sizes | None = None) -> tuple[Array, Array] | None:
        """What a dump holds and should hold at `origin`, within `limit`. None if its size fits no box there."""
        view, corner = self.form.view, self.corner(origin)
        left = [whole - at for whole, at in zip(view, corner, strict=True)]
        box = self.form.box_of(values.size, self.tiles.shapes[index], tuple(map(min, self.form.box, left)))
        if box is None:
            return None
        extent = tuple(map(min, box, left, limit or box))
        return self.form.arrange(values, box)[tuple(map(slice, extent))], self.reference.box(view, corner, extent)

    def corner(self, origin: int) -> list[int]:
        corner = []
        for size in reversed(self.form.view):
            origin, at = divmod(origin, size)
            corner.append(at)
        return corner[::-1]

    def likeness(self, index: int, origin: int) -> float:
        """The share of a dump's values that are roughly right at `origin`."""
        return self._share_right(index, origin, Tolerance(*map(max, self.tiles.tolerance, (1e-3, 0))))

    def fits(self, index: int, origin: int) -> bool:
        return self._share_right(index, origin, self.tiles.tolerance) == 1

    def _share_right(self, index: int, origin: int, tolerance: Tolerance) -> float:
        sides = self.sides(index, origin, self.tiles.load(index)) if 0 <= origin < self.reference.size else None
        return 1 - float(mismatches(*sides, tolerance).mean()) if sides and sides[0].size else 0

    @property
    def cell_count(self) -> int:
        return math.prod(self.form.grid)


def runs_of(*columns: Array) -> Array:
    """Numbers the stretches in which no column changes."""
    return np.cumsum(np.any([np.diff(column, prepend=column[:1]) != 0 for column in columns], axis=0))


def commonest(values: Array, most: int = 1) -> list[int]:
    """Of equally common values, those nearer to zero first, and the positive before the negative."""
    distinct, counts = np.unique(values, return_counts=True)
    return [int(value) for value in distinct[np.lexsort((abs(distinct), distinct <= 0, -counts))[:most]]]


def times_each(values: Array) -> Array:
    """How often each of `values` occurs among them."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse])


def usual_step(tiles: Tiles, origins: Array) -> int | None:
    """From a block's tile to its next."""
    steps = np.diff(origins)[(np.diff(tiles.share) == 0) & (origins[1:] >= 0) & (origins[:-1] >= 0)]
    return next(iter(commonest(steps[steps != 0])), None)
