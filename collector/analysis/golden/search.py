"""Finds dumps in an array by their values.

A few values of each dump are looked up among those of every cell of a grid, which takes a sort. Only what is on no
grid costs a pass over the array. The match is loose, so that a tile that is slightly off is found too.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.forms import Form, Sizes, end_to_end, groups, possible_forms
from collector.analysis.golden.matching import (
    HEAD,
    SAMPLES,
    as_numbers,
    box_at,
    nearest_rows,
    normalised,
    reach_of,
    rms,
    scan_for,
    start_of,
)
from collector.analysis.golden.tiles import NOWHERE, Board, Tiles, commonest
from collector.tensors.compare import Tolerance
from collector.tensors.values import Array

#: Where no dump is found as it is, all may be wrong in their tails, or by one factor.
Look = Literal["whole", "head", "scaled"]

_PROBES, _MOST_SCANS = 12, 2048
#: Limits, in elements: the samples of one grid, and all passes over the array.
_MOST_SAMPLES, _MOST_SCANNED = 1 << 23, 1 << 29


class Matches(NamedTuple):
    origins: Array
    #: Whether no other place matches as well.
    alone: Array

    @property
    def anchors(self) -> Array:
        return np.where(self.alone, self.origins, NOWHERE)


def search(tiles: Tiles, reference: Reference, tile: Sizes | None, strips: Sizes) -> tuple[Board, Matches]:
    """The form in which most dumps are found, and where they are. `tile` is the user's word on their shape."""
    bases = _bases(tiles, tile)
    forms = forms_to_try(tiles, reference, tile, strips)
    probes = probes_of(tiles)
    looks: tuple[Look, ...] = ("whole", "head", "scaled")
    best, most = (Board(tiles, reference, forms[0]), looks[0]), 0.0
    for look in looks:
        board, hits = _best_board(tiles, reference, forms, probes, look)
        if look == "whole" and hits < len(probes):
            measured = [form for base in bases for form in _measured_forms(tiles, reference, probes, *base)]
            board, hits = _best_board(tiles, reference, [board.form, *measured], probes, look)
        if look == "whole" and not hits:
            board = _off_the_grid(tiles, reference, forms, probes) or board
        if look != "scaled" and 2 * hits < len(probes):
            some = probes[-4:]
            hits = max(hits, len(probes) * sum(_scan(board, index, look)[0] >= 0 for index in some) / len(some))
        if hits > 1.25 * most:
            best, most = (board, look), hits
        if 2 * most >= len(probes):
            break
    (board, look), found = best, _locate_all(*best)
    reshaped = _with_measured_tails(board, found)
    return (reshaped, _locate_all(reshaped, look)) if reshaped else (board, found)


def forms_to_try(tiles: Tiles, reference: Reference, tile: Sizes | None, strips: Sizes) -> list[Form]:
    forms = (form for base in _bases(tiles, tile) for form in possible_forms(reference.shape, *base, strips))
    return list(dict.fromkeys(forms))


def _bases(tiles: Tiles, tile: Sizes | None) -> list[tuple[int, Sizes]]:
    """The size and shape that a whole tile may have: those of the largest dump, or of the usual one."""
    if tile:
        return [(math.prod(tile), tile)]
    largest, usual = int(tiles.size.argmax()), int((tiles.kind == commonest(tiles.kind)[0]).argmax())
    return list(dict.fromkeys((int(tiles.size[at]), tiles.shapes[at]) for at in (largest, usual)))


def probes_of(tiles: Tiles) -> Array:
    """Some dumps from all over the run, but none of one value throughout while there are others."""
    shuffled = np.random.default_rng(0).permutation(len(tiles))[: 64 * _PROBES].tolist()
    varied = []
    for index in dict.fromkeys([0, int(tiles.size.argmax()), *shuffled]):
        if (values := as_numbers(tiles.load(index))).size and values.min() < values.max():
            varied.append(index)
            if len(varied) == _PROBES:
                break
    return np.array(varied or shuffled[:_PROBES])


def _best_board(
    tiles: Tiles, reference: Reference, forms: list[Form], probes: Array, look: Look
) -> tuple[Board, float]:
    """With how many of the probes it finds, in which one counts by the share of it that is right."""
    best, most = Board(tiles, reference, forms[0]), 0.0
    for form in dict.fromkeys(forms):
        board = Board(tiles, reference, form)
        if board.cell_count * 4 > _MOST_SAMPLES:
            continue
        hits, misses = 0.0, len(probes)
        for index, origin in zip(probes, _locate(board, probes, form.cells(), look).origins, strict=True):
            if origin >= 0 and (sides := board.sides(index, int(origin), tiles.load(index))):
                # A form that hangs far over the edge explains little, however well the rest matches.
                inside = sides[0].size / tiles.size[index]
                misses -= 1
                hits += inside * (1 + (look == "scaled" or _share_alike(*sides, tiles.tolerance))) / 2
        if hits > most:
            best, most = board, hits
        if misses <= len(probes) // 8 and hits > 0.7 * len(probes):
            break
    return best, most


def _share_alike(actual: Array, expected: Array, tolerance: Tolerance) -> float:
    a, b = as_numbers(actual), as_numbers(expected)
    return float((abs(a - b) <= reach_of(a.ravel(), tolerance)).mean())


def _measured_forms(tiles: Tiles, reference: Reference, probes: Array, size: int, shape: Sizes) -> Iterator[Form]:
    """Forms that are read off the array, by following some dumps' values from where they begin."""
    for index in [index for index in probes if tiles.size[index] == size][:3]:
        values = as_numbers(tiles.load(index))
        if (start := start_of(reference, values[: shape[-1] if shape else size], tiles.tolerance)) < 0:
            continue
        if len(reference.shape) > 2 and (box := box_at(reference, reference.shape, start, values, tiles.tolerance)):
            yield Form(reference.shape, box, tuple(axis for axis, length in enumerate(box) if length > 1) or (0,))
        # The array's shape may not tell the length of its rows. Where the dump's second row is does.
        [width] = box_at(reference, (reference.size,), start, values, tiles.tolerance, in_part=True) or [size]
        if HEAD <= width < size or (shape and width == shape[-1] < size):
            row = values[width : width + min(width, SAMPLES)]
            pitch = scan_for(reference, row, np.arange(row.size), tiles.tolerance)[0] - start
            if pitch >= width and reference.size % pitch == 0:
                yield Form((reference.size // pitch, pitch), (size // width, width), (0, 1))


def _with_measured_tails(board: Board, found: Matches) -> Board | None:
    """A flat tail in the middle of a matrix, as at the end of a block's own part, has no edge to tell its shape."""
    tiles, form, shapes = board.tiles, board.form, list(board.tiles.shapes)
    if len(form.axes) < 2 or form.strip:
        return None
    tails = np.flatnonzero((found.origins < 0) & (tiles.size < math.prod(form.box))).tolist()
    for index in [index for index in tails if not shapes[index]][: _scans(board)]:
        values = as_numbers(tiles.load(index))
        start = start_of(board.reference, values, tiles.tolerance) if values.size else NOWHERE
        if start >= 0 and (box := box_at(board.reference, form.view, start, values, tiles.tolerance)):
            shapes[index] = tuple(box[axis] for axis in form.axes)
    return replace(board, tiles=replace(tiles, shapes=shapes)) if shapes != tiles.shapes else None


def _scans(board: Board) -> int:
    return min(_MOST_SCANS, _MOST_SCANNED // board.reference.size + 2)


def _off_the_grid(tiles: Tiles, reference: Reference, forms: list[Form], probes: Array) -> Board | None:
    tried = list(dict.fromkeys([*forms[:1], end_to_end(reference.shape, int(tiles.size.max())), *forms]))
    boards = (Board(tiles, reference, form) for form in tried[: _MOST_SCANNED // reference.size + 1])
    return next((board for board in boards if _scan(board, int(probes[0]))[0] >= 0), None)


def _locate_all(board: Board, look: Look) -> Matches:
    form, everything = board.form, np.arange(len(board.tiles))
    found = Matches(np.full(len(everything), NOWHERE), np.zeros(len(everything), bool))

    def look_among(steps: Array) -> None:
        if 4 * math.prod((-(-np.array(form.view) // steps)).tolist()) <= _MOST_SAMPLES:
            cells = form.origins([np.arange(0, whole, step) for whole, step in zip(form.view, steps, strict=True)])
            lost = everything[found.origins < 0]
            found.origins[lost], found.alone[lost] = _locate(board, lost, cells, look)

    look_among(np.array(form.box))
    scans = _scans(board) if look != "scaled" else 0
    # Where the samples are alike, as in sparse data, a dump's rarest values may still tell.
    vague = everything[~found.alone] if 2 * found.alone.sum() < len(everything) else everything[found.origins < 0]
    for index in np.random.default_rng(0).permutation(vague)[:scans]:
        origin, is_alone = _scan(board, index, look)
        if is_alone or found.origins[index] < 0:
            found.origins[index], found.alone[index] = origin, is_alone
    if len(vague) > scans and found.alone.any():
        look_among(np.gcd.reduce([form.box, *form.corners(found.origins[found.alone])]))
    return found


def _locate(board: Board, chosen: Array, cells: Array, look: Look) -> Matches:
    tiles, form = board.tiles, board.form
    found = Matches(np.full(len(chosen), NOWHERE), np.zeros(len(chosen), bool))
    errors = np.full(len(chosen), np.inf)
    # Whole tiles first: the few values of a corner can match by chance.
    rooms = sorted(groups(form.room(cells)), key=lambda room: -math.prod(room[0]))[:16]
    for (room, among), (_, members) in product(rooms, groups(tiles.kind[chosen, None])):
        members, first = members[errors[members] > 0], chosen[members[0]]
        box = form.box_of(int(tiles.size[first]), tiles.shapes[first], room)
        if not (box and all(box) and len(members)):
            continue
        # A dump that is larger than the usual tile may be cut off by the edge, too.
        extent = np.where(np.less(room, form.box), np.minimum(box, room), np.minimum(box, form.view))
        origins = cells[among][(form.corners(cells[among]) + extent <= form.view).all(axis=1)]
        if not len(origins):
            continue
        picks, offsets = _sample(form, box, extent, look, min(SAMPLES, _MOST_SAMPLES // len(origins)))
        wanted = as_numbers(np.array([tiles.load(index)[picks] for index in chosen[members].tolist()]))
        there = as_numbers(board.reference.take(origins, offsets))
        if look == "scaled":
            wanted, there = normalised(wanted), normalised(there)
        reach = reach_of(wanted, Tolerance() if look == "scaled" else tiles.tolerance)
        nearest, distance, alone = nearest_rows(wanted, there, reach)
        # One that an earlier kind of cell matched moves only for a far better match, on enough values.
        better = (distance <= reach) & (distance < errors[members] / 4) & (np.isinf(errors[members]) | (len(picks) > 3))
        taken = members[better]
        found.origins[taken], found.alone[taken] = origins[nearest[better]], alone[better]
        errors[taken] = np.where(distance < rms(wanted) * 1e-3, 0, distance)[better]
    return found


def _sample(form: Form, box: Sizes, extent: Array, look: Look, most: int) -> tuple[Array, Array]:
    """Some elements within `extent`: their indices in the dump, and their offsets in the array."""
    count = _looked_at(math.prod(extent.tolist()), look)
    at = np.unravel_index(_some_of(count, most), extent)
    return form.arrange(np.arange(math.prod(box)), box)[at], np.column_stack(at) @ form.strides


@lru_cache(maxsize=256)
def _some_of(count: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _looked_at(count: int, look: Look) -> int:
    return max(count // 4, min(count, 4)) if look == "head" else count


def _scan(board: Board, index: int, look: Look = "whole") -> tuple[int, bool]:
    """Looks for a dump at every origin at which it would not hang over the edge."""
    tiles, form = board.tiles, board.form
    values = as_numbers(tiles.load(index))
    box = form.box_of(values.size, tiles.shapes[index], form.box)
    if not (box and values.size and values.min() < values.max()):
        return NOWHERE, False
    extent = np.minimum(box, form.view)
    values = form.arrange(values, box)[tuple(map(slice, extent))].ravel()
    values = values[: _looked_at(values.size, look)]
    rarest = np.argsort(-abs(values - np.median(values)))[: SAMPLES // 2]
    picks = np.concatenate([rarest, _some_of(values.size, SAMPLES // 2)])
    offsets = np.column_stack(np.unravel_index(picks, extent)) @ form.strides
    origin, alone = scan_for(board.reference, values[picks], offsets, tiles.tolerance)
    inside = origin >= 0 and (board.corner(origin) + extent <= form.view).all()
    return (origin, alone) if inside else (NOWHERE, False)
