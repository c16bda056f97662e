"""Decides where each of a desc's dumps belongs: by the user's hints, else by GM addresses, else by content."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from collector.analysis.golden.arrays import Reference
from collector.analysis.golden.content import by_content, nearest_order
from collector.analysis.golden.declared import by_tiling
from collector.analysis.golden.forms import Form
from collector.analysis.golden.gaps import Uncovered, find_gaps, spans
from collector.analysis.golden.patterns import known_orders
from collector.analysis.golden.search import Matches, forms_to_try, probes_of, search
from collector.analysis.golden.tiles import NOWHERE, Board, Tiles, commonest, times_each
from collector.model.labels import TensorLabel
from collector.tensors.values import Array

#: `whole`: each dump is the whole array. `assumption`: nothing placed the tiles, so a usual order was assumed.
PlacedBy = Literal["whole", "hint", "address", "pattern", "content", "assumption"]
_MOST_TRIED = 16

_NONE_FOUND, _ALIKE = "the values of none are in the array", "they are all alike"
_CROWDED = "their values are in the array, but crowd into a part of it (if that is meant, give --coverage part)"
_STUCK = "blocks repeat their tiles and leave others out (if that is meant, give --coverage part)"


@dataclass
class Placed:
    board: Board
    origins: Array
    by: PlacedBy
    how: str
    gaps: Uncovered
    #: Where each dump's values are in the array, if anywhere.
    found: Matches
    #: For `assumption`: why nothing placed them.
    obstacle: str = ""
    #: How much of each dump counts, if tails are padded in the middle of the array.
    limits: Array | None = None
    #: What kind of fault these places would not show.
    caveat: str = ""

    @property
    def can_pass(self) -> bool:
        """Tiles that are all alike are right wherever each belongs, if they are right in their assumed places."""
        return self.obstacle in ("", _ALIKE)


def place(tiles: Tiles, reference: Reference, label: TensorLabel, hinted: Array | None) -> Placed:
    """`hinted` are the origins that the user's formula or printf gives."""
    if tiles.size.max() == reference.size and hinted is None and not label.tile:
        return _as_the_whole(tiles, reference)
    may_be_turned = len(tiles) > 1 and tiles.addresses is None and not label.tiling
    strips = (tiles.fractal,) * bool(tiles.fractal) + (1,) * may_be_turned
    board, found = search(tiles, reference, label.tile, strips)

    if hinted is not None:
        return _placed(board, found, label, hinted, "hint", hint_in_words(label))
    if label.tiling:
        return _as_declared(board, found, label)
    if (addressed := _by_address(board, found)) is not None:
        return _placed(board, found, label, addressed, "address", "at their GM addresses")
    places = np.unique(found.origins[found.origins >= 0])
    if not len(places):
        return replace(_as_declared(board, found, label), by="assumption", obstacle=_NONE_FOUND)
    if len(places) == 1 and not found.alone.any():
        return _as_assumed(tiles, reference, found, label)
    return _by_values(board, found, label)


def _placed(board: Board, found: Matches, label: TensorLabel, origins: Array, by: PlacedBy, how: str) -> Placed:
    gaps = find_gaps(board, origins, label.coverage)
    return Placed(board, origins, by, how, gaps, found, limits=padded_tails(board, origins))


def _by_values(board: Board, found: Matches, label: TensorLabel) -> Placed:
    origins, pattern = by_content(board, found)
    by: PlacedBy = "pattern" if pattern else "content"
    placed = _placed(board, found, label, origins, by, pattern or "in no order that is known")
    if not pattern and len(origins) > 2:
        placed.caveat = "the tiles follow no pattern, so a swap could pass; --origin-printf would tell"
    if len(origins) == 1:
        return placed if label.coverage else _alone(placed)
    if (
        label.coverage == "part"
        or origins.min() < 0
        or board.tiles.covered(board.form, origins) == board.reference.size
    ):
        return placed
    if _crowd_together(board, origins) and (order := nearest_order(board, found)):
        return replace(_placed(board, found, label, order.origins, "assumption", order.words), obstacle=_CROWDED)
    return replace(placed, by="assumption", obstacle=_STUCK) if _stand_still(board.tiles, origins) else placed


def _as_assumed(tiles: Tiles, reference: Reference, found: Matches, label: TensorLabel) -> Placed:
    """Tiles that are all alike, in whichever usual form and order most are right in."""
    boards = [Board(tiles, reference, form) for form in forms_to_try(tiles, reference, label.tile, ())[:_MOST_TRIED]]
    probes = probes_of(tiles).tolist()

    def choices() -> Iterator[tuple[Board, Array, str]]:
        origins, _, how = by_tiling(boards[0], "contiguous")
        yield boards[0], origins, how
        for board in boards:
            for origins, _, how in known_orders(board):
                if origins.min() >= 0 and len(np.unique(origins)) == board.cell_count:
                    yield board, origins, how

    best, most = next(choices()), 0
    for choice in choices():
        if (right := sum(choice[0].fits(index, int(choice[1][index])) for index in probes)) > most:
            best, most = choice, right
        if most == len(probes):
            break
    return replace(_placed(best[0], found, label, best[1], "assumption", best[2]), obstacle=_ALIKE)


def hint_in_words(label: TensorLabel) -> str:
    return f"at {label.origin}" if label.origin else f"where {label.origin_printf!r} says"


def _as_the_whole(tiles: Tiles, reference: Reference) -> Placed:
    tiles, whole = replace(tiles, shapes=[()] * len(tiles)), reference.shape
    boards = [Board(tiles, reference, Form(whole, whole, tuple(range(len(whole)))))]
    if tiles.fractal and len(whole) == 2 and whole[-1] % tiles.fractal == 0:
        boards.append(Board(tiles, reference, boards[0].form._replace(strip=tiles.fractal)))
        boards.sort(key=lambda board: -board.likeness(int(tiles.size.argmax()), 0))
    short = dict.fromkeys(np.flatnonzero(tiles.size < reference.size).tolist(), reference.size)
    counts = np.unique(tiles.producer * (tiles.block.max() + 2) + tiles.block, return_counts=True)[1]
    how = f"; blocks have from {counts.min()} to {counts.max()} each" * int(counts.min() < counts.max())
    nowhere = Matches(np.full(len(tiles), NOWHERE), np.zeros(len(tiles), bool))
    return Placed(boards[0], np.zeros(len(tiles), np.int64), "whole", how, Uncovered([], short), nowhere)


def _as_declared(board: Board, found: Matches, label: TensorLabel) -> Placed:
    origins, missing, how = by_tiling(board, label.tiling or "contiguous")
    due = spans(board, origins).prod(axis=1)
    short = {int(index): int(due[index]) for index in np.flatnonzero((origins >= 0) & (board.tiles.size < due))}
    gaps = Uncovered([], {}) if label.coverage == "part" else Uncovered(missing, short)
    placed = Placed(board, origins, "hint", how, gaps, found)
    return _alone(placed) if len(origins) == 1 and not label.coverage else placed


def _alone(placed: Placed) -> Placed:
    """The only dump, if it is much of the array from its start, should have been all of it."""
    size, whole = int(placed.board.tiles.size[0]), placed.board.reference.size
    is_cut = placed.origins[0] == 0 and placed.gaps.missing and (whole % size or placed.board.tiles.unfilled)
    return replace(placed, gaps=Uncovered([], {0: whole})) if is_cut else placed


def _by_address(board: Board, found: Matches) -> Array | None:
    """None if the addresses are not those of the array, as in a workspace."""
    tiles, addresses, size = board.tiles, board.tiles.addresses, board.reference.size
    if addresses is None or addresses.min() == addresses.max():
        return None
    origins = addresses.copy()
    for job in range(tiles.job[-1] + 1):
        # The lowest address is the array's first, unless more tiles are right if it is not.
        mine = tiles.job == job
        bases = [int(addresses.min()), int(addresses[mine].min())]
        bases += commonest((addresses - found.origins)[mine & found.alone], 2)
        origins[mine] -= max(bases, key=lambda base: _fitness(board, found, mine, addresses - base))
    inside = (origins >= 0) & (origins < size)
    agree = np.sum((origins == found.origins)[found.alone])
    if found.alone.any() and 4 * agree >= 3 * found.alone.sum() and inside.mean() >= 3 / 4:
        return np.where(inside, origins, NOWHERE)
    # The values do not bear the addresses out. Those still count if they lay the tiles out as the array's would be.
    repeats = times_each(origins * (tiles.job[-1] + 1) + tiles.job)
    are_apart = repeats.max() == 1 or (not found.alone.any() and repeats.min() == repeats.max())
    are_aligned = len(board.form.view) == 1 or np.isin(origins, board.form.cells()).all()
    are_samples = found.alone.any() and tiles.size.sum() < size and 2 * agree < len(tiles)
    return origins if inside.all() and are_apart and are_aligned and not are_samples else None


def _fitness(board: Board, found: Matches, mine: Array, origins: Array) -> tuple[bool, int, int]:
    """Tiles that make up the array leave no choice. Otherwise the values decide."""
    inside = mine & (origins >= 0) & (origins < board.reference.size)
    is_full = board.tiles.covered(board.form, np.where(inside, origins, NOWHERE)) == board.reference.size
    return is_full, int((mine & found.alone & (origins == found.origins)).sum()), int(inside.sum())


def _crowd_together(board: Board, origins: Array) -> bool:
    """Whether there are dumps for all the array, or for each block, but an offset was left out or is off."""
    tiles, places = board.tiles, np.unique(origins)
    blocks = len(np.unique(tiles.block))
    if blocks > 1 and len(np.unique(origins * (tiles.block.max() + 1) + tiles.block)) == blocks * len(places):
        return True
    is_the_start = tiles.covered(board.form, origins) >= places[-1]
    return bool(np.bincount(tiles.job).max() == board.cell_count or (len(tiles) == board.cell_count and is_the_start))


def _stand_still(tiles: Tiles, origins: Array) -> bool:
    """Whether blocks dump one place twice running, in a way that launches with no timestamps would not."""
    times = times_each(origins * (tiles.share[-1] + 1) + tiles.share)
    are_uneven = 4 * np.sum(times == commonest(times)[0]) < 3 * len(times)
    return bool(tiles.repeats(origins).any() and (tiles.has_launches or are_uneven))


def padded_tails(board: Board, origins: Array) -> Array | None:
    """A block's last tile may be dumped with its whole buffer, whose end is then where the next block's values are."""
    tiles, form, placed = board.tiles, board.form, origins >= 0
    extents = tiles.extents(form, origins)
    limits = np.minimum(extents, np.where(extents > form.box, extents, spans(board, origins)))
    overlapping = np.flatnonzero(placed & (limits < extents).any(axis=1))[:_MOST_TRIED].tolist()
    halos = sum(board.fits(index, int(origins[index])) for index in overlapping)
    if tiles.addresses is not None or 2 * halos >= len(overlapping):
        return None
    return limits if form.covered(origins, limits) == tiles.covered(form, origins) else None
