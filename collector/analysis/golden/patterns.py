"""Rules that give each dump's origin from its block and turn, as kernels compute theirs.

The rule to believe is the one that is shortest together with its exceptions. So one stale tile is an exception, and
not the reason for a further term.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from collector.analysis.golden.forms import Form, Sizes
from collector.analysis.golden.gaps import lattice
from collector.analysis.golden.tiles import Board, Tiles, commonest, runs_of, times_each
from collector.model.cores import counted
from collector.tensors.values import Array

#: What each part of a rule costs, where an exception costs 1.
_TERM, _BEND, _BACKWARDS, _SWIZZLE, _UNEVEN = 0.6, 0.8, 2.1, 1.5, 2.0
_MOST_TERMS, _WIDEST_BAND, _ALIGNED = 4, 16, 8


class Pattern(NamedTuple):
    origins: Array
    cost: float
    words: str


class _Term(NamedTuple):
    """`min(x, most) // divisor % radix * stride`, where 0 leaves `most` or `radix` out."""

    stride: int
    divisor: int = 1
    radix: int = 0
    most: int = 0

    def digit(self, x: Array) -> Array:
        x = (np.minimum(x, self.most) if self.most else x) // self.divisor
        return x % self.radix if self.radix else x

    def written(self, name: str) -> str:
        name = f"min({name}, {self.most})" if self.most else name
        return name + f" // {self.divisor}" * (self.divisor > 1) + f" % {self.radix}" * (self.radix > 0)


class _Variable(NamedTuple):
    name: str
    values: Array
    terms: list[_Term]


class _Launches(NamedTuple):
    """One guess at how the blocks' dumps divide into launches."""

    #: How the origin depends on the rank and the launch.
    outer: list[_Variable]
    turn: Array
    #: For each way in which blocks may share a list of tiles, each dump's place in the list.
    counters: dict[str, Array]


def patterns(board: Board, anchors: Array) -> Iterator[Pattern]:
    """The plainer first. `anchors` are the origins that are known, and -1 for the rest."""
    tiles, form = board.tiles, board.form
    # Where only a part of each tile is dumped, the kernel's grid is coarser than the dumps' size would make it.
    grids = {tuple(map(len, axes)): axes for axes in (form.axes_of_cells(), lattice(board, anchors))}
    guesses = {size: list(_launches(board, size, anchors)) for size in grids if math.prod(size)}
    for size in guesses:
        yield from _walked(_orders(form, grids[size], True, len(tiles)), guesses[size])
    for guess in list(guesses.values())[-1]:
        yield from _learnt(tiles, form, anchors, guess)
    for size in guesses:
        yield from _walked(_orders(form, grids[size], False, len(tiles)), guesses[size])


def known_orders(board: Board) -> Iterator[Pattern]:
    """Row-major and column-major, where each launch and rank goes over the array anew, or goes on."""
    tiles, form = board.tiles, board.form
    guesses = list(_launches(board, form.grid, np.full(len(tiles), -1)))
    if tiles.producer[-1]:
        guesses.append(_Launches([], tiles.turn, {"rank after rank": np.arange(len(tiles))}))
    return _walked(_orders(form, form.axes_of_cells(), True, len(tiles)), guesses)


def _walked(orders: Iterator[tuple[Array, str, float]], guesses: list[_Launches]) -> Iterator[Pattern]:
    for (cells, order, cost), (outer, turn, counters) in product(orders, guesses):
        offsets = _total(outer, len(turn))
        onward = [f"each {it.name} further on" for it in outer if any(term.stride for term in it.terms)]
        for words, counter in counters.items():
            # A block that goes past the end does not start over, as it would with a relaunch.
            origins = np.where(counter < len(cells), cells[counter % len(cells)] + offsets, -1)
            yield Pattern(origins, cost + _cost(outer), ", ".join(filter(None, [order, words, *onward])))


def _launches(board: Board, grid: Sizes, anchors: Array) -> Iterator[_Launches]:
    """Without timestamps, a relaunch shows only in that the blocks start over."""
    tiles, size = board.tiles, board.reference.size
    known, per_job = anchors[anchors >= 0], np.bincount(tiles.job).max()
    guesses = [1, round(per_job / math.prod(grid)), int(np.gcd.reduce(tiles.share_size))]
    if len(known):
        guesses.append(round(np.median(times_each(known)) / (tiles.job[-1] + 1)))
    if len(grid) > 2:
        guesses += grid[: len(grid) - 2]
    for rounds in dict.fromkeys(n for n in guesses if n == 1 or 1 < n <= np.median(tiles.share_size)):
        each = -(-tiles.share_size // rounds)
        again, turn = np.divmod(tiles.turn, each)
        launch, block = tiles.launch * rounds + again, np.maximum(tiles.block, 0)
        rank = _Variable("rank", tiles.producer, _terms(tiles.producer, (launch, block, turn), anchors))
        name, choices = "launch" if rounds == 1 else "round", [_terms(launch, (tiles.producer, block, turn), anchors)]
        slices = int(launch.max()) + 1
        if not choices[0] and slices > 1:  # Nothing shows whether each has a slice of the array, or all of it.
            choices = [[_Term(size // slices)]] * (size % slices == 0) + [[_Term(0)]]
        counters = _counters(tiles, block, turn, each, math.prod(grid))
        for terms in choices:
            yield _Launches([it for it in (rank, _Variable(name, launch, terms)) if it.terms], turn, counters)


def _counters(tiles: Tiles, block: Array, turn: Array, each: Array, cells: int) -> dict[str, Array]:
    starts = np.cumsum(np.where(tiles.turn == 0, each, 0)) - each
    starts -= starts[np.searchsorted(tiles.job, tiles.job)]
    blocks = max(*tiles.launched, int(block.max())) + 1
    over, even = f"over {counted(blocks, 'block')}", -(-cells // blocks)
    counters = {
        f"contiguous {over}": starts + turn,
        f"interleaved {over}": turn * blocks + block,
        f"contiguous {over}, which begin {each.max()} tiles apart": block * each.max() + turn,
        f"contiguous {over}, which begin {even} tiles apart": block * even + turn,
        f"all for each of {counted(blocks, 'block')}": turn,
    }
    distinct = {counter.tobytes(): words for words, counter in reversed(counters.items())}
    return {words: counter for words, counter in counters.items() if words in distinct.values()}


def _orders(form: Form, axes: list[Array], plain: bool, dumps: int) -> Iterator[tuple[Array, str, float]]:
    """The orders in which kernels walk a grid, matrix by matrix."""
    if math.prod(map(len, axes)) > 64 * dumps + 4096:
        return
    # An uneven grid was read off the tiles themselves, and so explains nothing.
    base = _UNEVEN * any(len(np.unique(np.diff(axis))) > 1 for axis in axes)
    cells = form.origins(axes)
    if plain:
        yield cells, "", base + _TERM - 0.01
    by_row = cells.reshape(*map(len, axes)).transpose(form.walking_order(by_column=False)).squeeze()
    if by_row.ndim < 2:
        return
    by_row = by_row.reshape(-1, *by_row.shape[-2:])
    if plain:
        yield by_row.ravel(), "matrix by matrix", base + 2 * _TERM - 0.01
        yield by_row.swapaxes(1, 2).ravel(), "column-major", base + 2 * _TERM - 0.01
        return
    for grid, name in ((by_row, "rows"), (by_row.swapaxes(1, 2), "columns")):
        across, along = (axis.ravel() for axis in np.indices(grid.shape[1:]))
        for band, back in product(range(1, min(grid.shape[1], _WIDEST_BAND + 1)), (False, True)):
            order = np.lexsort((across, np.where(back & (across // band % 2 == 1), -along, along), across // band))
            words = f"in bands of {band} {name}" if band > 1 else f"along the {name}"
            if band > 1 or back:
                yield grid[:, across[order], along[order]].ravel(), words + ", back and forth" * back, base + _SWIZZLE
        if grid.shape[2] > 2:
            yield grid[:, across, (along + across) % grid.shape[2]].ravel(), f"along staggered {name}", base + _SWIZZLE


def _learnt(tiles: Tiles, form: Form, anchors: Array, guess: _Launches) -> Iterator[Pattern]:
    known, (outer, turn, counters) = anchors >= 0, guess
    if not known.any():
        return
    others, block = [variable.values for variable in outer] or [tiles.job], np.maximum(tiles.block, 0)
    choices = [
        [
            _Variable("block", block, _terms(block, (*others, turn), anchors, may_bend=True)),
            _Variable("i", turn, _terms(turn, (*others, block), anchors)),
        ],
        *([_Variable("t", counter, _terms(counter, tuple(others), anchors))] for counter in counters.values()),
    ]
    for inner, words in zip(choices, ["", *(f", where t is {it}" for it in counters)], strict=True):
        variables = outer + inner
        origins = _total(variables, len(tiles))
        [base] = commonest((anchors - origins)[known])
        cost = _cost(variables) + _TERM * (1 + (base != 0)) / 4
        yield Pattern(origins + base, cost, f"at {_formula(form, variables, base)}{words}")


def _terms(x: Array, others: tuple[Array, ...], anchors: Array, may_bend: bool = False, depth: int = 1) -> list[_Term]:
    """How the origin depends on `x`, as told by the steps between known dumps that differ in nothing else."""
    order = np.lexsort((x, *others))
    order = order[anchors[order] >= 0]
    if len(order) < 2:
        return []
    pairs = (np.diff(runs_of(*(other[order] for other in others))) == 0) & (np.diff(x[order]) > 0)
    before, after, steps = x[order][:-1][pairs], x[order][1:][pairs], np.diff(anchors[order])[pairs]
    if not len(steps):
        return []

    def cost(terms: list[_Term]) -> float:
        wrong = sum((term.digit(after) - term.digit(before)) * term.stride for term in terms) != steps
        return int(np.sum(wrong)) + _cost([_Variable("", x, terms)])

    strides = commonest((steps // (after - before))[after - before == (after - before).min()], 2)
    choices = [[_Term(stride)] for stride in strides]
    for stride in strides:
        breaks = np.unique(after[steps != stride * (after - before)])
        if not len(breaks):
            return [_Term(stride)]
        # The first blocks may take more. One step that is a few elements short is likelier a slip.
        is_clear = len(breaks) > 1 or stride - min(strides) >= _ALIGNED
        if may_bend and is_clear and stride > min(strides) >= stride / 2:
            choices.append([_Term(min(strides)), _Term(stride - min(strides), most=int(breaks[0]) - 1)])
        for radix in dict.fromkeys([int(breaks[0]), *commonest(np.diff(breaks))]) if depth < _MOST_TERMS else ():
            # A second digit must show twice, or run through the first one in full.
            shows = x.max() >= 2 * radix or (x.max() + 1) % radix == 0
            if radix > 1 and shows and np.mean(breaks % radix == 0) >= 1 / 3:
                higher = _terms(x // radix, (*others, x % radix), anchors, depth=depth + 1)
                choices.append([_Term(stride, 1, radix), *(it._replace(divisor=it.divisor * radix) for it in higher)])
    return min(choices, key=cost)


def _total(variables: list[_Variable], count: int) -> Array:
    parts = (term.digit(variable.values) * term.stride for variable in variables for term in variable.terms)
    return sum(parts, np.zeros(count, np.int64))


def _cost(variables: list[_Variable]) -> float:
    terms = [term for variable in variables for term in variable.terms]
    guessed = any(variable.name == "round" for variable in variables)
    return sum((_BEND if term.most else _TERM) + _BACKWARDS * (term.stride < 0) for term in terms) + guessed / 8


def _formula(form: Form, variables: list[_Variable], base: int) -> str:
    """In the view's coordinates, unless a term carries from one axis into the next."""
    parts = [(term.written(it.name), term.digit(it.values), term.stride) for it in variables for term in it.terms]
    parts.append(("", np.ones(1, np.int64), base))
    moves = [np.sign(stride) * form.corners(np.array(abs(stride))) for _, _, stride in parts]
    corners = sum(digit[:, None] * move for (_, digit, _), move in zip(parts, moves, strict=True))
    by_axis = len(form.view) > 1 and bool(np.all((corners >= 0) & (corners < np.array(form.view))))
    sums = []
    for factors in np.transpose(moves).tolist() if by_axis else [[stride for _, _, stride in parts]]:
        products = [
            " * ".join(filter(None, [name, str(factor) * (factor != 1 or not name)]))
            for (name, _, _), factor in zip(parts, factors, strict=True)
            if factor
        ]
        sums.append(" + ".join(products) or "0")
    return f"[{', '.join(sums)}]" if by_axis else f"offset {sums[0]}"
