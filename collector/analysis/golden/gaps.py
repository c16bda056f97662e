"""Tells the tiles that a kernel skipped from those that are missing.

A kernel may dump a part of each tile, a few tiles as a sample, or a causal band. Any other hole is a dump that was due.
"""

import math
from collections import Counter
from itertools import count
from statistics import median_high
from typing import NamedTuple

import numpy as np

from collector.analysis.golden.tiles import Board, Tiles, times_each, usual_step
from collector.model.labels import Coverage
from collector.tensors.values import Array

_MOST_CELLS = 1 << 22
#: A kernel that dumps at most this share of the tiles, as many in each block, is taking a sample.
_SAMPLE = 1 / 4
#: One that steps over a hole this often means to.
_JUMPS = 3


class Gap(NamedTuple):
    origin: int
    #: A dump of the same rank and launch.
    beside: int
    #: -1 if nothing tells.
    block: int
    #: How many dumps after `beside` it was due, if that is of the same block, and otherwise its turn.
    later: int


class Uncovered(NamedTuple):
    missing: list[Gap]
    #: For each dump that is too small, how many values were due.
    short: dict[int, int]
    #: Why the rest of the array is taken to be left out on purpose.
    excuse: str = ""


def spans(board: Board, origins: Array) -> Array:
    """The room of each tile, up to where the next begins on each axis."""
    corners, room = board.form.corners(origins), board.form.room(origins)
    for axis, size in enumerate(board.form.view):
        starts = np.append(np.unique(corners[origins >= 0, axis]), size)
        ahead = starts[np.searchsorted(starts, corners[:, axis], "right")] - corners[:, axis]
        room[:, axis] = np.minimum(room[:, axis], ahead)
    return room


def lattice(board: Board, origins: Array, abutting: bool = False) -> list[Array]:
    """On each axis, where tiles begin, and where they would if their grid went on. `abutting` takes them as whole."""
    form, placed = board.form, origins >= 0
    if placed.any():
        corners, extents = form.corners(origins[placed]), spans(board, origins)[placed]
        axes = [
            _axis(corners[:, at], extents[:, at], form.box[at], form.view[at], abutting) for at in range(len(form.box))
        ]
        return axes if math.prod(map(len, axes)) <= _MOST_CELLS else [axis[:0] for axis in axes]
    return form.axes_of_cells()


def holes(board: Board, origins: Array, abutting: bool = False) -> Array:
    """The origins on the lattice whose cells no tile covers. A neighbour's halo may cover where one begins."""
    form, axes = board.form, lattice(board, origins, abutting)
    starts, stops = form.stretches(origins, np.maximum(spans(board, origins), board.tiles.extents(form, origins)))
    ends = [
        np.minimum(it + box, np.append(it[1:], whole)) for it, box, whole in zip(axes, form.box, form.view, strict=True)
    ]
    cells, lasts = form.origins(axes), form.origins([it - 1 for it in ends])
    are_bare = [np.searchsorted(starts, it, "right") == np.searchsorted(stops, it, "right") for it in (cells, lasts)]
    return np.asarray(cells[are_bare[0] | (are_bare[1] & ~np.isin(cells, origins))])


def _axis(corners: Array, extents: Array, tile: int, whole: int, abutting: bool) -> Array:
    starts, first = np.unique(corners, return_index=True)
    ends, steps = starts + extents[first], np.diff(starts)
    if abutting or not len(steps) or np.isin(ends, starts).any():
        between = zip(np.append(0, ends).tolist(), np.append(starts, whole).tolist(), strict=True)
        return np.sort(np.concatenate([starts, *(np.arange(*gap, tile) for gap in between if gap[0] < gap[1])]))
    step = int(steps.min())
    if (steps % step).any():
        return starts
    offset = starts[0] % step  # The last block may take a remainder too, so only whole steps are added at the end.
    return np.union1d(starts, np.arange(offset, whole + offset - step + 1, step))


def shortfalls(tiles: Tiles, origins: Array) -> Array:
    """The origins that are dumped less often than the others, where each launch, rank or block goes over the same."""
    placed = origins >= 0
    places, totals = np.unique(origins[placed], return_counts=True)
    if not len(places) or (usual := median_high(totals.tolist())) < totals.max():
        return places[:0]
    by_one_block = median_high(times_each((origins * (tiles.block.max() + 2) + tiles.block)[placed]).tolist())
    if usual not in (by_one_block, tiles.job[-1] + 1, tiles.share[-1] + 1):
        return places[:0]
    return np.repeat(places, usual - totals)


def find_gaps(board: Board, origins: Array, coverage: Coverage | None) -> Uncovered:
    tiles, form = board.tiles, board.form
    if coverage == "part":
        return Uncovered([], {}, "as the coverage is given as part")
    due, has = spans(board, origins).prod(axis=1), tiles.extents(form, origins).prod(axis=1)
    is_short = (origins >= 0) & (np.minimum(has, tiles.size) < due)
    if coverage != "whole" and is_short.sum() > max(1, len(tiles) // 2):  # Then sizes vary on purpose.
        is_short[:] = False
    short = {int(index): int(due[index]) for index in np.flatnonzero(is_short)}
    empty, excuse = holes(board, origins, coverage == "whole" or _stopped_after_one(board, origins)), ""
    if coverage != "whole" and len(empty) and (origins >= 0).any():
        unexcused, excuse = _excuse(board, origins, empty)
        empty, excuse = (unexcused, excuse) if len(unexcused) or not _lacks_a_block(tiles) else (empty, "")
    elif not len(empty) and _lacks_a_block(tiles):
        empty = holes(board, origins, abutting=True)
    return Uncovered(_owners(tiles, origins, empty, shortfalls(tiles, origins)), short, excuse)


def _lacks_a_block(tiles: Tiles) -> bool:
    """Whether a few blocks dumped nothing, though later ones did. The last ones may just have had no work."""
    dumping = np.unique(tiles.block)
    return bool(0 < np.sum(np.array(tiles.launched) < dumping[-1]) + 1 - len(dumping) <= len(dumping) / 2)


def _stopped_after_one(board: Board, origins: Array) -> bool:
    """Whether each block has dumped one tile, with its shape, of two or three."""
    tiles = board.tiles
    if tiles.share_size.max() > 1 or len(tiles.shapes[0]) < 2 or tiles.job[-1] or (origins < 0).any():
        return False
    return board.cell_count in (2 * len(tiles), 3 * len(tiles)) and bool(np.isin(origins, board.form.cells()).all())


def _excuse(board: Board, origins: Array, empty: Array) -> tuple[Array, str]:
    """The holes that remain, and why the others do not."""
    tiles, places = board.tiles, np.unique(origins[origins >= 0])
    if len(empty) <= 64 * len(places):
        blank = np.array([_is_blank(board, origin) for origin in empty.tolist()])
        if blank.any() and not any(_is_blank(board, origin) for origin in places.tolist()):
            return empty[~blank], "as the array holds one value throughout each of those tiles"
    if (masked := _beyond_the_band(board, places, empty)).sum() > max(1, len(empty) // 2):
        return empty[~masked], "as by a causal mask"
    if tiles.share_size.min() == tiles.share_size.max() and len(places) <= _SAMPLE * (len(places) + len(empty)):
        return empty[:0], "as the dumps look like a sample"
    one_block = (tiles.share_size.max() + 1) * (tiles.job[-1] + 1)
    are_many = len(empty) > max(one_block, len(places) / 8) and set(tiles.launched) <= set(tiles.block.tolist())
    is_one_each = len(empty) * (tiles.job[-1] + 1) == tiles.share[-1] + 1  # As when every loop stops one short.
    if are_many and not is_one_each and _jumps(tiles, origins, empty) >= _JUMPS:
        return empty[:0], "as the blocks step over them again and again"
    return empty, ""


def _jumps(tiles: Tiles, origins: Array, empty: Array) -> int:
    """How often a block goes on, though a hole comes next."""
    order = np.union1d(origins[origins >= 0], empty)
    at = np.searchsorted(order, origins)
    goes_on = at[:-1][(np.diff(tiles.share) == 0) & (origins[:-1] >= 0)]
    ahead = (order[np.clip(goes_on + step, 0, len(order) - 1)] for step in (1, usual_step(tiles, at) or 1))
    return max(int(np.isin(np.unique(it), empty).sum()) for it in ahead)


def _is_blank(board: Board, origin: int) -> bool:
    part = board.reference.box(board.form.view, board.corner(origin), board.form.box)
    return part.size > 1 and bool((part == part.flat[0]).all() or np.isnan(part).all())


def _beyond_the_band(board: Board, places: Array, empty: Array) -> Array:
    """Which holes lie past the diagonal of a causal mask, or outside of its window."""
    form = board.form
    rows = min(form.axes) if len(form.axes) == 2 else len(form.view) - 2
    beyond = np.zeros(len(empty), bool)
    if rows < 0 or len(np.unique(places % form.view[-1])) < (2 if form.view[rows] == form.view[-1] else 3):
        return beyond
    # A mask's rows start over in each batch, which a folded array does not show.
    for period in {form.view[rows], form.view[-1] if form.view[rows] % form.view[-1] == 0 else form.view[rows]}:
        (row, column), (hole_row, hole_column) = (
            (corners[:, rows] % period, corners[:, -1]) for corners in (form.corners(places), form.corners(empty))
        )
        if row.min() == row.max():
            continue
        ahead, hole_ahead = column - row, hole_column - hole_row
        height, width = (max([form.box[axis], *np.diff(np.unique(it))[:1]]) for axis, it in ((rows, row), (-1, column)))
        is_lower = ahead.max() < height + max(0, form.view[-1] - period)
        is_upper = ahead.min() > -width
        above, below = hole_ahead > ahead.max(), hole_ahead < ahead.min()
        if (is_lower and above.any()) or min(above.sum(), below.sum()) > 1:
            beyond |= above | (below & (below.sum() > 1))
        elif is_upper:
            beyond |= below
    return beyond


def _owners(tiles: Tiles, origins: Array, empty: Array, repeated: Array) -> list[Gap]:
    """A hole is that of the block whose walk leads into it, or else of one that dumped nothing."""
    open_, gaps = Counter([*empty.tolist(), *repeated.tolist()]), list[Gap]()
    if not open_:
        return gaps
    order = np.union1d(origins[origins >= 0], empty)
    at = np.where(origins >= 0, np.searchsorted(order, origins), -1)
    step, fullest = usual_step(tiles, at) or 1, int(tiles.share_size.max())
    present = set(zip(tiles.job.tolist(), tiles.block.tolist(), strict=True))
    silent = [
        (job, block) for job in range(tiles.job[-1] + 1) for block in tiles.launched if (job, block) not in present
    ]
    all_stopped = (
        tiles.share_size.min() == fullest and not silent and np.sum(empty < origins.max()) >= max(1, len(present) - 1)
    )
    owed = {share: len(order) if all_stopped else fullest - size for share, size in enumerate(np.bincount(tiles.share))}
    candidates = np.flatnonzero((at >= 0) & (all_stopped | (tiles.share_size < fullest)))
    for direction in (1, -1):
        for index in candidates[::-direction].tolist():
            for later in count(1):
                position = at[index] + direction * later * step
                if not (owed[tiles.share[index]] and 0 <= position < len(order) and open_[int(order[position])]):
                    break
                owed[tiles.share[index]] -= 1
                open_[int(order[position])] -= 1
                gaps.append(Gap(int(order[position]), index, int(tiles.block[index]), later if direction > 0 else 0))
    rest = sorted(open_.elements())
    for index in candidates[::-1].tolist():
        while rest and not all_stopped and not silent and owed[tiles.share[index]]:
            owed[tiles.share[index]] -= 1
            gaps.append(Gap(rest.pop(0), index, int(tiles.block[index]), 1))
    if not (silent or tiles.job[-1]) and len(rest) <= len(tiles) and tiles.block.min() >= 0:
        silent = [(0, max(tiles.launched) + 1 + more) for more in range(-(-len(rest) // fullest))]
    for number, origin in enumerate(rest):
        whose, turn = divmod(number, fullest)
        job, block = silent[whose] if whose < len(silent) else (tiles.job[-1], -1)
        gaps.append(Gap(origin, int(np.searchsorted(tiles.job, job)), block, turn))
    return gaps
