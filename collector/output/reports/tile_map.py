"""A small map of which tiles of an array are right, wrong and missing."""

import math

import numpy as np

from collector.analysis.golden.comparison import Placement
from collector.output.reports.parts import Report
from collector.tensors.values import Array

_MOST_ROWS, _MOST_COLUMNS = 16, 64
#: Where a mark stands for several tiles, the last of these wins.
_MARKS = {"not dumped": "-", "right": ".", "missing": "?", "wrong": "X"}
_BY = {
    "hint": "placed by the hints",
    "address": "placed by address",
    "pattern": "placed by the pattern of their values",
    "content": "placed by their values alone",
    "assumption": "in assumed places",
}


def coverage(placement: Placement) -> str:
    size, covered = math.prod(placement["shape"]), placement["covered"]
    share = "all" if covered == size else f"{covered} ({min(100 * covered / size, 99.9):.3g}%)"
    return f"tiles {_BY[placement['by']]}; they cover {share} of {size} values"


def cells_of(placement: Placement) -> tuple[list[Array], Array]:
    """Where the map's cells begin along each axis of the view, and the cell of each tile that has a place."""
    # Blocks with a tail have more tiles than fit the array, and each gets a cell of its own.
    corners = np.array([it["corner"] for it in placement["tiles"] if it["corner"] is not None]).T
    axes = [_starts(*axis) for axis in zip(corners, placement["view"], placement["tile"], strict=True)]
    places = [np.searchsorted(*axis) for axis in zip(axes, corners, strict=True)]
    return axes, np.asarray(np.ravel_multi_index(places, [len(starts) for starts in axes]))


def tile_map(title: str, placement: Placement) -> Report:
    yield f"{title}: {coverage(placement)}"
    if not (placed := [it for it in placement["tiles"] if it["corner"] is not None]):
        return
    axes, cells = cells_of(placement)
    grid = [len(starts) for starts in axes]
    long_axes = [count for count in grid if count > 1]
    if len(long_axes) > 1:
        width = long_axes[-1]
        tall, wide = -(-math.prod(grid) // width // _MOST_ROWS), -(-width // _MOST_COLUMNS)
    else:
        tall, wide = 1, -(-math.prod(grid) // (_MOST_ROWS * _MOST_COLUMNS))
        width = wide * _MOST_COLUMNS
    marks = np.zeros((-(-math.prod(grid) // (width * tall)), -(-width // wide)), int)
    np.maximum.at(
        marks, (cells // width // tall, cells % width // wide), [list(_MARKS).index(it["state"]) for it in placed]
    )
    lines = {}
    for row, line in enumerate(np.array(list(_MARKS.values()))[marks]):
        first = row * tall * width
        corner = [starts[at] for starts, at in zip(axes, np.unravel_index(first, grid), strict=True)]
        index = np.unravel_index(np.ravel_multi_index(corner, placement["view"]), placement["shape"])
        lines[str([int(at) for at in index])] = "".join(line[: -(-(math.prod(grid) - first) // wide)])
    yield from (f"    {start:>{max(map(len, lines))}}  {line}" for start, line in lines.items())
    key = [f"{mark} {state}" for state, mark in _MARKS.items() if any(mark in line for line in lines.values())]
    yield f"    {', '.join(key)}" + f"; a mark stands for {tall * wide} tiles" * (tall * wide > 1)


def _starts(corners: Array, whole: int, tile: int) -> Array:
    """Where tiles begin along an axis, and where they would in the stretches that have none."""
    starts = np.unique(corners)
    between = zip([0, *(starts + tile).tolist()], [*starts.tolist(), whole], strict=True)
    return np.union1d(starts, [at for start, stop in between for at in range(start, stop, tile)]).astype(int)
