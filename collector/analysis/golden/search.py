"""Finds dumps in an array by their values.

A few values of each dump are looked up among those of every cell of a grid, which takes a sort. Only what is on no
grid costs a pass over the array. The match is loose, so that a tile that is slightly off is found too; whether it
is right is judged later, on all its values.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.forms import Form, Sizes, end_to_end, groups, possible_forms
from collector.analysis.golden.tiles import NOWHERE, Board, Tiles, commonest
from collector.tensors.compare import Tolerance
from collector.tensors.values import Array

#: Where no dump is found as it is, all may be wrong in their tails, or by one factor.
Look = Literal["whole", "head", "scaled"]

_SAMPLES, _PROBES, _HEAD = 32, 12, 4
#: A match may be off by this share of the spread of its values.
_LOOSELY = 0.03
#: Limits, in elements: what is worked on at once, the samples of one grid, and all passes over the array.
_CHUNK, _MOST_SAMPLES, _MOST_SCANNED = 1 << 20, 1 << 23, 1 << 29
_MOST_SCANS, _FEW = 2048, 4096
_WEIGHTS = np.random.default_rng(0).standard_normal(_SAMPLES)


class Found(NamedTuple):
    origins: Array
    #: Whether no other place matches as well.
    alone: Array

    @property
    def anchors(self) -> Array:
        return np.where(self.alone, self.origins, NOWHERE)


def search(tiles: Tiles, reference: Reference, tile: Sizes | None, strips: Sizes) -> tuple[Board, Found]:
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
        if (values := _numbers(tiles.load(index))).size and values.min() < values.max():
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
    a, b = _numbers(actual), _numbers(expected)
    return float((abs(a - b) <= _reach(a.ravel(), tolerance)).mean())


def _measured_forms(tiles: Tiles, reference: Reference, probes: Array, size: int, shape: Sizes) -> Iterator[Form]:
    """Forms that are read off the array, by following some dumps' values from where they begin."""
    for index in [index for index in probes if tiles.size[index] == size][:3]:
        values = _numbers(tiles.load(index))
        if (start := _start_of(reference, values[: shape[-1] if shape else size], tiles.tolerance)) < 0:
            continue
        if len(reference.shape) > 2 and (box := _box_at(reference, reference.shape, start, values, tiles.tolerance)):
            yield Form(reference.shape, box, tuple(axis for axis, length in enumerate(box) if length > 1) or (0,))
        # The array's shape may not tell the length of its rows. Where the dump's second row is does.
        [width] = _box_at(reference, (reference.size,), start, values, tiles.tolerance, in_part=True) or [size]
        if _HEAD <= width < size or (shape and width == shape[-1] < size):
            row = values[width : width + min(width, _SAMPLES)]
            pitch = _scan_for(reference, row, np.arange(row.size), tiles.tolerance)[0] - start
            if pitch >= width and reference.size % pitch == 0:
                yield Form((reference.size // pitch, pitch), (size // width, width), (0, 1))


def _start_of(reference: Reference, values: Array, tolerance: Tolerance) -> int:
    return _scan_for(reference, values[:_HEAD], np.arange(min(values.size, _HEAD)), tolerance)[0]


def _box_at(
    reference: Reference, view: Sizes, start: int, values: Array, tolerance: Tolerance, in_part: bool = False
) -> Sizes | None:
    """The box from `start` that holds `values`, or as many of their equal parts as it can. It grows axis by axis."""
    corner, box = [int(at) for at in np.unravel_index(start, view)], [1] * len(view)
    reach = 4 * _reach(values, tolerance)

    def merit(axis: int, length: int) -> int:
        there = _numbers(reference.box(view, corner, (*box[:axis], length, *box[axis + 1 :]))).ravel()
        return there.size - 3 * int(np.sum(abs(values[: there.size] - there) > reach))

    for axis in reversed(range(len(view))):
        left = values.size // math.prod(box)
        lengths = np.arange(1, min(left, view[axis] - corner[axis]) + 1)
        box[axis] = max(lengths[left % lengths == 0].tolist(), key=partial(merit, axis))
    return tuple(box) if in_part or math.prod(box) == values.size else None


def _with_measured_tails(board: Board, found: Found) -> Board | None:
    """A flat tail in the middle of a matrix, as at the end of a block's own part, has no edge to tell its shape."""
    tiles, form, shapes = board.tiles, board.form, list(board.tiles.shapes)
    if len(form.axes) < 2 or form.strip:
        return None
    tails = np.flatnonzero((found.origins < 0) & (tiles.size < math.prod(form.box))).tolist()
    for index in [index for index in tails if not shapes[index]][: _scans(board)]:
        values = _numbers(tiles.load(index))
        start = _start_of(board.reference, values, tiles.tolerance) if values.size else NOWHERE
        if start >= 0 and (box := _box_at(board.reference, form.view, start, values, tiles.tolerance)):
            shapes[index] = tuple(box[axis] for axis in form.axes)
    return replace(board, tiles=replace(tiles, shapes=shapes)) if shapes != tiles.shapes else None


def _scans(board: Board) -> int:
    return min(_MOST_SCANS, _MOST_SCANNED // board.reference.size + 2)


def _off_the_grid(tiles: Tiles, reference: Reference, forms: list[Form], probes: Array) -> Board | None:
    tried = list(dict.fromkeys([*forms[:1], end_to_end(reference.shape, int(tiles.size.max())), *forms]))
    boards = (Board(tiles, reference, form) for form in tried[: _MOST_SCANNED // reference.size + 1])
    return next((board for board in boards if _scan(board, int(probes[0]))[0] >= 0), None)


def _locate_all(board: Board, look: Look) -> Found:
    form, everything = board.form, np.arange(len(board.tiles))
    found = Found(np.full(len(everything), NOWHERE), np.zeros(len(everything), bool))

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


def _locate(board: Board, chosen: Array, cells: Array, look: Look) -> Found:
    tiles, form = board.tiles, board.form
    found = Found(np.full(len(chosen), NOWHERE), np.zeros(len(chosen), bool))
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
        picks, offsets = _sample(form, box, extent, look, min(_SAMPLES, _MOST_SAMPLES // len(origins)))
        wanted = _numbers(np.array([tiles.load(index)[picks] for index in chosen[members].tolist()]))
        there = _numbers(board.reference.take(origins, offsets))
        if look == "scaled":
            wanted, there = _normalised(wanted), _normalised(there)
        reach = _reach(wanted, Tolerance() if look == "scaled" else tiles.tolerance)
        nearest, distance, alone = _nearest(wanted, there, reach)
        # One that an earlier kind of cell matched moves only for a far better match, on enough values.
        better = (distance <= reach) & (distance < errors[members] / 4) & (np.isinf(errors[members]) | (len(picks) > 3))
        taken = members[better]
        found.origins[taken], found.alone[taken] = origins[nearest[better]], alone[better]
        errors[taken] = np.where(distance < _size(wanted) * 1e-3, 0, distance)[better]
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


def _nearest(wanted: Array, there: Array, reach: Array) -> tuple[Array, Array, Array]:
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
            distances = _size(there[starts[some, None] + np.arange(width)] - wanted[some, None])
            rows, columns = np.arange(len(some)), distances.argmin(axis=1)
            nearest[some], best[some] = starts[some] + columns, distances[rows, columns]
            distances[rows, columns] = np.inf
            second[some] = distances.min(axis=1)
        seen = np.minimum(key - keys[starts], keys[starts + width + 1] - key)
        open_, width = open_[(seen < 6 * np.minimum(best, reach))[open_]], width * 4
    return order[nearest], best, second > 3 * best


def _scan(board: Board, index: int, look: Look = "whole") -> tuple[int, bool]:
    """Looks for a dump at every origin at which it would not hang over the edge."""
    tiles, form = board.tiles, board.form
    values = _numbers(tiles.load(index))
    box = form.box_of(values.size, tiles.shapes[index], form.box)
    if not (box and values.size and values.min() < values.max()):
        return NOWHERE, False
    extent = np.minimum(box, form.view)
    values = form.arrange(values, box)[tuple(map(slice, extent))].ravel()
    values = values[: _looked_at(values.size, look)]
    rarest = np.argsort(-abs(values - np.median(values)))[: _SAMPLES // 2]
    picks = np.concatenate([rarest, _some_of(values.size, _SAMPLES // 2)])
    offsets = np.column_stack(np.unravel_index(picks, extent)) @ form.strides
    origin, alone = _scan_for(board.reference, values[picks], offsets, tiles.tolerance)
    inside = origin >= 0 and (board.corner(origin) + extent <= form.view).all()
    return (origin, alone) if inside else (NOWHERE, False)


def _scan_for(reference: Reference, values: Array, offsets: Array, tolerance: Tolerance) -> tuple[int, bool]:
    reach, last = float(_reach(values, tolerance)), reference.size - int(offsets.max())
    matches: list[tuple[float, int]] = []
    for start in range(0, last, _CHUNK):
        chunk = _numbers(
            reference.box((reference.size,), [start + int(offsets[0])], (min(_CHUNK, last - start),)), False
        )
        origins = start + np.flatnonzero((chunk >= values[0] - 3 * reach) & (chunk <= values[0] + 3 * reach))
        work = 0
        for at in range(1, len(offsets)):
            if len(origins) > _SAMPLES:
                if (work := work + len(origins)) > 3 * len(chunk) + _FEW:
                    return NOWHERE, False  # It matches almost anywhere.
                there = _numbers(reference.take(origins, offsets[at : at + 1]))[:, 0]
                origins = origins[abs(there - values[at]) <= 3 * reach]
        distances = _size(_numbers(reference.take(origins, offsets)) - values)
        matches = sorted(matches + [(distances[at], origins[at]) for at in np.argsort(distances, kind="stable")[:2]])[
            :2
        ]
        if len(matches) == 2 and matches[1][0] == 0:
            break
    if not matches or matches[0][0] > reach:
        return NOWHERE, False
    return int(matches[0][1]), len(matches) == 1 or matches[1][0] > 3 * matches[0][0]


def _numbers(values: Array, wide: bool = True) -> Array:
    """Real and finite, so that distances are. A masked score, be it -inf or -65504, must not outweigh the rest."""
    if values.dtype.kind == "c":
        values = values.real + values.imag / 2
    numbers: Array = values.astype(np.float64 if wide or values.itemsize > 4 else np.float32)
    if numbers.size and not (numbers.min() > -1e30 and numbers.max() < 1e30):
        numbers = np.where(abs(numbers) < 1e30, numbers, np.where(numbers > 0, 0.75, -0.75))
    return numbers


def _size(rows: Array) -> Array:
    """The root of the mean square."""
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", rows, rows) / rows.shape[-1]))


def _reach(rows: Array, tolerance: Tolerance) -> Array:
    """How far from these values a match may be."""
    spread, size = rows.std(axis=-1), _size(rows)
    # Values that are all within `atol` of zero still tell tiles apart.
    atol = np.where(spread > 0, np.minimum(tolerance.atol, spread / 2), tolerance.atol)
    return np.asarray(_LOOSELY * spread + atol + max(tolerance.rtol, 1e-6) * size)


def _normalised(rows: Array) -> Array:
    scale = _size(rows) * np.sign(rows @ _WEIGHTS[: rows.shape[1]])
    return np.asarray(rows / np.where(scale, scale, 1)[:, None])
