"""Places tiles as `--tiling` says: row-major, a stretch for each block or one each in turn."""

import math
from itertools import accumulate, pairwise
from statistics import median_high

import numpy as np

from collector.analysis.golden.gaps import Gap
from collector.analysis.golden.tiles import NOWHERE, Board
from collector.model.cores import counted
from collector.model.labels import Tiling
from collector.tensors.values import Array

#: For each block, the tiles that it should dump.
_Assignment = dict[int, range]
_MOST_TRIED = 256


def by_tiling(board: Board, tiling: Tiling) -> tuple[Array, list[Gap], str]:
    """The origins, the dumps that are missing, and how, in words. Blocks with more than their share start over."""
    tiles, cells = board.tiles, board.form.cells()
    origins, missing, how = np.full(len(tiles), NOWHERE), list[Gap](), ""
    for producer in np.unique(tiles.producer):
        mine = np.flatnonzero(tiles.producer == producer)
        blocks = {int(block): mine[tiles.block[mine] == block] for block in np.unique(tiles.block[mine])}
        is_uneven = tiles.size[mine].sum() == board.reference.size < len(mine) * math.prod(board.form.box)
        if tiling == "contiguous" and is_uneven and math.prod(board.form.grid[1:]) == 1:
            order = np.concatenate(list(blocks.values()))
            origins[order] = np.cumsum(tiles.size[order]) - tiles.size[order]
            how = f"end to end over {counted(len(blocks), 'block')}"
            continue
        counts = {block: len(dumps) for block, dumps in blocks.items()}
        assignment = max(
            _possible_assignments(len(cells), counts, tiles.launched, tiling),
            key=lambda it: _likeness(board, cells, blocks, it),
        )
        # The typical block says how many launches there were, so that the odd one is named and not all the others.
        rounds = median_high([math.ceil(n / len(assignment[it])) for it, n in counts.items() if assignment[it]] or [1])
        for block, own in assignment.items():
            due, dumps = np.tile(cells[own], rounds), blocks.get(block, mine[:0])
            origins[dumps[: len(due)]] = due[: len(dumps)]
            beside, first = (int(dumps[-1]), 1) if len(dumps) else (int(mine[0]), 0)
            missing += [Gap(it, beside, block, later) for later, it in enumerate(due[len(dumps) :].tolist(), first)]
        way = "all for each of" if sum(map(len, assignment.values())) > len(cells) else f"{tiling} over"
        how = f"{way} {counted(len(assignment), 'block')}"
    return origins, missing, how


def _likeness(board: Board, cells: Array, blocks: dict[int, Array], assignment: _Assignment) -> float:
    return sum(
        board.likeness(index, int(cells[own[turn % len(own)]]))
        for block, dumps in blocks.items()
        if (own := assignment[block])
        for turn, index in enumerate(dumps[: _MOST_TRIED // len(blocks) + 2].tolist())
    )


def _possible_assignments(tiles: int, counts: dict[int, int], launched: list[int], tiling: Tiling) -> list[_Assignment]:
    """The usual one first. `counts` is how many dumps each block has, and `launched` the blocks known to have run."""
    # A kernel may dump from chosen blocks only, or share unevenly. If the dumps make up the array, that is all.
    if sum(counts.values()) == tiles:
        return [_assign(tiles, counts, tiling)]
    most = max(counts.values())
    assignments = [_assign(tiles, dict.fromkeys(launched, math.ceil(tiles / len(launched))), tiling)]
    if (needed := math.ceil(tiles / most)) > max(launched) + 1 > 0:  # the last blocks may have written nothing at all
        assignments.append(_assign(tiles, dict.fromkeys(range(needed), most), tiling))
    if most % tiles == 0 and len(counts) > 1:  # each block may go through the whole array
        assignments.append(dict.fromkeys(counts, range(tiles)))
    return assignments


def _assign(tiles: int, sizes: dict[int, int], tiling: Tiling) -> _Assignment:
    if tiling == "interleaved":
        return {block: range(at, tiles, len(sizes)) for at, block in enumerate(sizes)}
    stretches = pairwise(accumulate(sizes.values(), initial=0))
    return {block: range(tiles)[start:stop] for block, (start, stop) in zip(sizes, stretches, strict=True)}
