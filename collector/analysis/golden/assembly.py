"""Puts a desc's dumps together into one array, to export it or to compare a run of another tiling with it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.forms import Form, Sizes, plain_form
from collector.analysis.golden.placing import Placed, hint_in_words, place
from collector.analysis.golden.survey import Survey
from collector.analysis.golden.tiles import Board, Tiles, times_each
from collector.common.errors import AscdumpError
from collector.tensors.compare import mismatches
from collector.tensors.values import Array

#: An array may have this many times the values that were dumped, or else this many.
_SPARSEST, _SMALL = 256, 1 << 24
_TRIED = 15


class Assembled(NamedTuple):
    #: With a first axis more where places were dumped several times, as by several launches.
    values: Array
    how: str
    #: How many elements no dump has. They are NaN, or 0 in a type without it.
    unfilled: int
    layers: int


def assemble(survey: Survey, golden: Reference | None = None, guess: bool = False) -> Assembled | None:
    """None if nothing places the tiles. With `guess`, they are then taken to be contiguous."""
    tiles, label, limits = survey.tiles, survey.label, None
    if golden:
        placed = place(tiles, golden, label, survey.hinted(golden.shape))
        if placed.obstacle:
            return None
        board, origins, how, limits = placed.board, placed.origins, placed.how, placed.limits
    elif not (layout := _layout(survey, guess)):
        return None
    else:
        shape, origins, how = layout
        blank = Reference("", "", np.broadcast_to(np.zeros((), bool), math.prod(shape)))
        blank.shape = shape
        board = Board(tiles, blank, _form(survey, shape))
    chosen = np.flatnonzero([entry.selected for entry in survey.entries])
    if not chosen.size:
        return None
    if (origins[chosen] < 0).any():
        stray = survey.entries[chosen[origins[chosen].argmin()]].place
        raise AscdumpError(
            f"{survey.title}: occurrence {stray.occurrence} of block {stray.block} has no place in the array "
            f"{list(board.reference.shape)}; check --origin and --golden-shape"
        )
    return _fill(survey, board, origins, chosen, limits, how)


def _fill(survey: Survey, board: Board, origins: Array, chosen: Array, limits: Array | None, how: str) -> Assembled:
    tiles, form = board.tiles, board.form
    layers = int(times_each(origins[chosen]).max())
    _check_size(survey, layers * board.reference.size)
    dtype = tiles.load(0).dtype
    values = np.full((layers, *form.view), np.nan if dtype.kind in "fc" else 0, dtype)
    filled, times = np.zeros(values.shape, bool), dict.fromkeys(origins.tolist(), 0)
    for index in chosen.tolist():
        origin, limit = int(origins[index]), None if limits is None else tuple(limits[index].tolist())
        if sides := board.sides(index, origin, tiles.load(index), limit):
            box = tuple(slice(at, at + n) for at, n in zip(board.corner(origin), sides[0].shape, strict=True))
            values[times[origin]][box], filled[times[origin]][box] = sides[0], True
        times[origin] += 1
    shape = (layers,) * (layers > 1) + board.reference.shape
    return Assembled(values.reshape(shape), how, filled.size - int(np.count_nonzero(filled)), layers)


def _check_size(survey: Survey, size: int) -> None:
    if size > max(_SMALL, _SPARSEST * int(survey.tiles.size.sum())):
        raise AscdumpError(
            f"{survey.title}: its {survey.tiles.size.sum()} values would lie in an array of {size}; check their origins"
        )


def _tile(survey: Survey) -> Sizes:
    largest = int(survey.tiles.size.argmax())
    return survey.label.tile or survey.tiles.shapes[largest] or (int(survey.tiles.size[largest]),)


def _form(survey: Survey, shape: Sizes) -> Form:
    return plain_form(shape, math.prod(_tile(survey)), _tile(survey))


def _layout(survey: Survey, guess: bool) -> tuple[Sizes, Array, str] | None:
    """The array's shape, the tiles' origins and how they are known, without an array to look in."""
    tiles, label, shape = survey.tiles, survey.label, survey.label.golden_shape
    if (corners := survey.hinted_corners()) is not None:
        if not shape:
            shapes = [label.tile or it or (size,) for it, size in zip(tiles.shapes, tiles.size.tolist(), strict=True)]
            sizes = [(1,) * corners.shape[1] + (it if corners.shape[1] > 1 else (math.prod(it),)) for it in shapes]
            shape = tuple((corners + [it[-corners.shape[1] :] for it in sizes]).max(axis=0).clip(1).tolist())
        _check_size(survey, math.prod(shape))
        hinted = survey.hinted(shape)
        assert hinted is not None
        return shape, hinted, hint_in_words(label)
    if not label.tiling and (origins := _addressed(tiles)) is not None:
        shape = shape or (int((origins + tiles.size).max()),)
        return shape, np.where(origins < math.prod(shape), origins, -1), "at their GM addresses"
    if not (label.tiling or guess or len(tiles) == tiles.job[-1] + 1):
        return None
    order = np.lexsort((tiles.block, tiles.turn, tiles.job)) if label.tiling == "interleaved" else np.arange(len(tiles))
    tile, origins = _tile(survey), np.empty(len(tiles), np.int64)
    if shape and len((form := _form(survey, shape)).view) > 1:
        origins[order] = np.resize(form.cells(), len(tiles))
    else:
        origins[order] = np.cumsum(tiles.size[order]) - tiles.size[order]
        if shape:
            origins %= math.prod(shape)
        else:
            origins -= origins[np.searchsorted(tiles.job, tiles.job)]
            size = int((origins + tiles.size).max())
            shape = (size // math.prod(tile[1:]), *tile[1:]) if size % math.prod(tile[1:]) == 0 else (size,)
    return shape, origins, label.tiling or ("assumed contiguous" if guess else "as the only dump")


def _addressed(tiles: Tiles) -> Array | None:
    if tiles.addresses is None or tiles.addresses.min() == tiles.addresses.max():
        return None
    if np.ptp(tiles.addresses) < tiles.size.sum() and not tiles.producer[-1]:
        return np.asarray(tiles.addresses - tiles.addresses.min())
    # Each launch and rank may have a buffer of its own.
    lowest = np.minimum.reduceat(tiles.addresses, np.flatnonzero(np.diff(tiles.job, prepend=-1)))
    return np.asarray(tiles.addresses - lowest[tiles.job])


def differ_in_tiling(a: Survey, b: Survey) -> bool:
    """Whether two runs cut the same work differently, as against one lacking some dumps or values."""
    one, other = a.tiles, b.tiles
    if max(len(one), len(other)) == 1 or one.producer[-1] != other.producer[-1]:
        return False
    sizes = sorted(int(tiles.size.sum()) for tiles in (one, other))
    if one.size.max() != other.size.max():
        return sizes[0] == sizes[1] or (len(one) != len(other) and 2 * sizes[0] > sizes[1])
    shapes = {tiles.shapes[int(tiles.size.argmax())] for tiles in (one, other)}
    if len(shapes - {()}) > 1 or (len(one) == len(other) and len(set(one.block)) != len(set(other.block))):
        return True
    if (a.label.tiling or a.label.origin) and len(one) == len(other):
        some = range(0, len(one), len(one) // _TRIED + 1)
        pairs = [(one.load(at), other.load(at)) for at in some]
        return 2 * sum(x.size != y.size or mismatches(x, y, one.tolerance).mean() > 1 / 2 for x, y in pairs) >= len(
            pairs
        )
    told = [survey.hinted_corners() if survey.label.origin_printf else _addressed(survey.tiles) for survey in (a, b)]
    if told[0] is None or told[1] is None or np.array_equal(told[0], told[1]):
        return False
    return bool(sorted(told[0].tolist()) == sorted(told[1].tolist()))


def place_in_other_run(a: Survey, b: Survey) -> Placed | None:
    """A's tiles in the array that B's make up. A formula or a tiling describes B, and a printf both."""
    if assembly := assemble(b):
        return _place_in(a, b, assembly)
    for assembly in _guesses(a, b):
        if assembly and _is_mostly_found(placed := _place_in(a, b, assembly)):
            return placed
    return None


def _guesses(a: Survey, b: Survey) -> Iterator[Assembled | None]:
    """B's tiles may be contiguous, or else be found in the array that A's make up."""
    yield assemble(b, guess=True)
    mine = assemble(a) or assemble(a, guess=True)
    with suppress(AscdumpError):  # Some of B's may have no place there.
        theirs = assemble(b, Reference("A", a.largest["dtype"], mine.values)) if mine else None
        if mine and theirs and theirs.values.size - theirs.unfilled > 3 / 4 * b.tiles.size.sum():
            yield theirs._replace(how=f"as found among A's, {mine.how}")


def _place_in(a: Survey, b: Survey, assembly: Assembled) -> Placed:
    reference = Reference(f"B's tiles ({assembly.how})", b.largest["dtype"], assembly.values)
    is_printed = a.label.origin_printf and assembly.layers == 1
    label = replace(a.label, tiling=None, tile=None)
    return place(a.tiles, reference, label, a.hinted(reference.shape) if is_printed else None)


def _is_mostly_found(placed: Placed) -> bool:
    """Tiles that hang over the edge of a wrongly guessed array would be compared only in part."""
    board, origins = placed.board, placed.origins
    some = range(0, len(origins), len(origins) // _TRIED + 1)
    are_alike = 2 * sum(board.likeness(at, int(origins[at])) for at in some) >= len(some)
    due = min(board.reference.size, int(board.tiles.size.sum()))
    is_covered = placed.gaps.missing or board.tiles.covered(board.form, origins) >= due
    return bool(not placed.obstacle and are_alike and is_covered)
