"""Places tiles by where their values were found, without taking a tile's word for where it belongs.

If the found tiles follow a pattern, that places all of them, and those found elsewhere are its exceptions. Without one,
each stays where it was found, unless another is there already, and the rest take the places that remain.
"""

import heapq
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice, product
from statistics import median_low

import numpy as np

from collector.analysis.golden.gaps import holes, shortfalls
from collector.analysis.golden.patterns import Pattern, known_orders, patterns
from collector.analysis.golden.search import Matches
from collector.analysis.golden.tiles import NOWHERE, Board, times_each, usual_step
from collector.tensors.values import Array

_MOST_PATTERNS, _MOST_TRIED, _MOST_LOST, _FEWEST_IN_ORDER, _FEWEST_OWNERS = 12, 24, 4, 6, 4
#: No pattern with two exceptions costs less.
_PLAIN_ENOUGH = 2.5
#: Enough terms fit anything, so a longer pattern needs more dumps behind it before it may call others wrong.
_SIMPLE, _DUMPS_A_COST = 1.6, 5


def by_content(board: Board, found: Matches) -> tuple[Array, str]:
    """The origins, and the pattern in words; none if there is none."""
    origins, pattern = _as_found(board, found)
    tiles, everything = board.tiles, np.arange(len(origins))
    choices = [("ranks", everything, tiles.producer)]
    choices += [
        ("blocks", mine, tiles.block[mine]) for mine in np.split(everything, np.flatnonzero(np.diff(tiles.job)) + 1)
    ]
    # In a batch of 2 x 2, either index may run faster.
    for name, mine, owners in choices if board.reference.shape[:2] != (2, 2) else ():
        if (mended := _unswapped(origins[mine], owners)) is not None:
            origins[mine], pattern = mended, f"with the {name}' shares in rising order"
    return origins, pattern


def _unswapped(origins: Array, owners: Array) -> Array | None:
    """If equal shares lie at even steps and in order but for two. Of few owners, two are too many for a pattern."""
    counts = np.unique(owners, return_counts=True)[1]
    if len(counts) < _FEWEST_OWNERS or counts.min() < counts.max() or origins.min() < 0:
        return None
    shares = origins.reshape(len(counts), -1)
    order = np.argsort(shares[:, 0], kind="stable")
    steps = np.diff(shares[order], axis=0)
    is_swap = np.sum(order != np.arange(len(order))) == 2 and 0 < steps.min() == steps.max()
    return shares[order].ravel() if is_swap else None


def _as_found(board: Board, found: Matches) -> tuple[Array, str]:
    pattern, lost = _by_pattern(board, found), np.flatnonzero(found.origins < 0)
    if not pattern:
        return _by_elimination(board, found)
    is_on_the_grid = found.alone.all() and _is_on_the_grid(board, found.origins)
    # Among whole tiles, one that strays leaves a gap that tells. Among a few parts of tiles, only the pattern does.
    is_dense = 4 * board.tiles.size.sum() > board.reference.size
    # A kernel that skips tiles may follow a pattern nearly. One that has just the pattern's tiles has swapped some.
    if is_on_the_grid and is_dense and (np.sort(pattern.origins) != np.sort(found.origins)).any():
        origins, order = _in_order(board, found.origins, within_blocks=False)
        if order and (origins == found.origins).all():
            return origins, order
    if 8 * len(lost) > len(board.tiles):  # Whole classes of tiles, such as tails, may be outside of what was learnt.
        choices = [(pattern.origins, pattern.words), _by_elimination(board, found)]
        likeness = [sum(board.likeness(at, int(it[at])) for at in lost[:_MOST_TRIED].tolist()) for it, _ in choices]
        return choices[bool(likeness[1] > 2 * likeness[0] + 0.05)]
    return pattern.origins, pattern.words


def _is_on_the_grid(board: Board, origins: Array) -> bool:
    return not (board.form.corners(origins) % board.form.box).any()


def _by_pattern(board: Board, found: Matches) -> Pattern | None:
    anchors = found.anchors
    vague = np.random.default_rng(0).permutation(np.flatnonzero((found.origins >= 0) & ~found.alone)).tolist()
    lost, likeness = np.flatnonzero(found.origins < 0)[:_MOST_LOST].tolist(), cache(board.likeness)
    fits, allowed = cache(board.fits), max(2, int((found.origins >= 0).sum()) // 4)

    def scored() -> Iterator[tuple[float, int, Pattern]]:
        seen = set()
        for number, pattern in enumerate(patterns(board, anchors)):
            exceptions = int(((pattern.origins != anchors) & found.alone).sum())
            if exceptions > allowed or (key := (hash(pattern.origins.tobytes()), pattern.cost // 1)) in seen:
                continue
            seen.add(key)
            exceptions += sum(not fits(index, int(pattern.origins[index])) for index in vague[:_MOST_TRIED])
            half_right = sum(likeness(index, int(pattern.origins[index])) > 1 / 2 for index in lost)
            yield pattern.cost + exceptions - half_right, number, pattern
            if not exceptions and pattern.cost < _PLAIN_ENOUGH and found.alone.all():
                return

    for _, _, pattern in heapq.nsmallest(_MOST_PATTERNS, scored()):
        origins = pattern.origins.copy()
        elsewhere = np.flatnonzero((found.origins >= 0) & (found.origins != origins)).tolist()
        moved = [index for index in elsewhere if not fits(index, int(origins[index]))]
        for index in [index for index in moved if _is_flush(board, origins[index], found.origins[index])]:
            origins[index] = found.origins[index]
            moved.remove(index)
        is_backed = not moved or pattern.cost < _SIMPLE or len(origins) - len(moved) >= _DUMPS_A_COST * pattern.cost
        if len(moved) <= allowed and is_backed and _explains(board, found, origins, np.array(moved, int)):
            return pattern._replace(origins=_without_lost_turns(board, found, origins, moved))
    return None


def _is_flush(board: Board, predicted: int, found: int) -> bool:
    """Whether a ragged last tile was moved back to end with the array, as some kernels do."""
    form = board.form
    return bool(np.all(np.minimum(board.corner(predicted), np.subtract(form.view, form.box)) == board.corner(found)))


def _explains(board: Board, found: Matches, origins: Array, moved: Array) -> bool:
    """Whether the exceptions are the kernel's fault and not the pattern's."""
    tiles, follows = board.tiles, found.origins >= 0
    follows[moved] = False
    if origins.min() < 0 or origins.max() >= board.reference.size:
        return False
    if times_each(origins).max() > times_each(origins[follows]).max(initial=tiles.job[-1] + 1):
        return False
    if not len(moved):
        return True
    if _is_on_the_grid(board, found.origins[found.alone]) and not _is_on_the_grid(board, origins):
        return False
    # The values of a swapped or stale tile are another's. One that is merely out of step needs more evidence.
    strays = int((~np.isin(found.origins[moved], origins)).sum())
    is_reordered = not np.isin(found.origins[moved], origins[follows]).all()
    if 3 * strays > follows.sum() or (tiles.block.min() < 0 and is_reordered):
        return False
    as_found = origins.copy()
    as_found[moved] = found.origins[moved]
    return tiles.covered(board.form, origins) >= tiles.covered(board.form, as_found)


def _without_lost_turns(board: Board, found: Matches, origins: Array, moved: list[int]) -> Array:
    """Where a block lacks a dump, those after it are one turn further on, and not in the wrong place."""
    tiles = board.tiles
    for share in np.unique(tiles.share[moved]):
        members = np.flatnonzero(tiles.share == share)
        rest = members[members >= min(set(moved).intersection(members.tolist()))]
        is_next = np.all(found.origins[rest[:-1]] == origins[rest[1:]]) and found.origins[rest[-1]] >= 0
        is_free = (origins == found.origins[rest[-1]]).sum() < (origins == origins[rest[0]]).sum()
        by = np.subtract(board.corner(found.origins[rest[-1]]), board.corner(origins[rest[-1]]))
        if len(members) < tiles.share_size.max() and is_next and is_free and not (by % board.form.box).any():
            origins[rest] = found.origins[rest]
    return origins


def nearest_order(board: Board, found: Matches) -> Pattern | None:
    """The usual order in which most tiles are, or are near, where they were found."""
    form = board.form
    corners = (form.corners(found.anchors) + np.array(form.box) // 2) // form.box * form.box
    near = np.where(found.alone, corners @ form.strides, NOWHERE)

    def merit(order: Pattern) -> tuple[float, ...]:
        origins = order.origins
        sharing = len(np.unique(origins * (board.tiles.block.max() + 2) + board.tiles.block))
        return origins.min() >= 0, len(np.unique(origins)), (origins == near).sum(), -sharing, -order.cost

    return max(known_orders(board), key=merit, default=None)


def _by_elimination(board: Board, found: Matches) -> tuple[Array, str]:
    """With the order that the tiles are in, if they keep one."""
    tiles, origins = board.tiles, found.anchors
    step = usual_step(tiles, origins) or 0

    def guesses(index: int) -> list[int]:
        beside = [at for at in (index - 1, index + 1) if 0 <= at < len(tiles) and origins[at] >= 0]
        return [int(origins[at]) + (index - at) * step for at in beside if tiles.share[at] == tiles.share[index]]

    counts = np.unique(origins[origins >= 0], return_counts=True)[1]
    usual = median_low(counts.tolist() or [1])
    if is_even := (counts > usual).sum() <= max(1, len(counts) // 4):
        for origin in np.unique(origins[(origins >= 0) & (times_each(origins) > usual)]).tolist():
            rivals = np.flatnonzero(origins == origin).tolist()
            rivals.sort(key=lambda index: (-guesses(index).count(origin), tiles.turn[index]))
            origins[rivals[usual:]] = NOWHERE
    vague = np.flatnonzero((found.origins >= 0) & ~found.alone).tolist()
    spare = Counter(dict.fromkeys(holes(board, origins).tolist(), usual)) + Counter(shortfalls(tiles, origins).tolist())
    if spare.total() < (origins < 0).sum():
        spare |= Counter(dict.fromkeys(holes(board, origins, abutting=True).tolist(), usual))

    def take(index: int, origin: int) -> None:
        origins[index] = origin
        spare[origin] -= 1
        if spare[origin] <= 0:
            del spare[origin]

    # Dumps that are alike share one walk over the spare places.
    walks = {first: iter(list(spare)) for first in np.unique(found.origins[vague])[: 4 * _MOST_TRIED].tolist()}
    for index in vague:
        first = int(found.origins[index])
        for places in ([*guesses(index), first], walks.get(first, ())):
            while origins[index] < 0 and (origin := next(places := iter(places), None)) is not None:
                if origin in spare and board.fits(index, origin):
                    take(index, origin)
    lost = np.flatnonzero(origins < 0).tolist()
    tried, in_order = _MOST_TRIED if len(lost) < _MOST_TRIED**2 else 1, sorted(spare)
    for index in lost:
        after = bisect(in_order, origins[index - 1])
        near = [*guesses(index), *in_order[after : after + tried], *islice(spare, tried)]
        if found.origins[index] >= 0 and not found.alone[index] and not (is_even and spare):
            origins[index] = found.origins[index]
        elif spare:
            # Rounded, so that a value that matches by chance does not outweigh the block's step.
            take(index, max((it for it in near if it in spare), key=lambda it: round(board.likeness(index, it), 1)))
    return _in_order(board, origins)


def _in_order(board: Board, origins: Array, within_blocks: bool = True) -> tuple[Array, str]:
    """A kernel that skips tiles still goes forward. If it would but for two tiles, those are swapped."""
    tiles, form = board.tiles, board.form
    if (origins < 0).any() or tiles.block.min() < 0:
        return origins, ""
    corners, keys = form.corners(origins).T, [("row", origins)]
    for major in ("row", "column"):
        axes = form.walking_order(major == "column")
        keys.append((major, np.asarray(np.ravel_multi_index(corners[axes], np.take(form.view, axes)))))
    everything = np.arange(len(tiles))
    walks = [
        ("block after block", everything, tiles.job),
        ("block by block in turn", np.lexsort((tiles.block, tiles.turn, tiles.job)), tiles.job),
        ("within each block", everything, tiles.share),
    ]
    for some, swaps in product((walks[:2], walks[2:] * within_blocks), (False, True)):
        for (words, walk, part), (major, key) in product(some, keys):
            within = np.diff(part[walk]) == 0
            back = np.flatnonzero(within & (np.diff(key[walk]) <= 0))
            if within.sum() < _FEWEST_IN_ORDER - 1 or len(back) > 2 * swaps:
                continue
            ends = walk[np.union1d(back, back + 1)].tolist()
            for pair in [[a, b] for a, b in product(ends, ends) if a < b] or [[]]:
                mended = everything.copy()
                mended[pair] = pair[::-1]
                if (np.diff(key[mended][walk])[within] > 0).all():
                    return origins[mended], f"in rising {major}-major order, {words}"
    return origins, ""
