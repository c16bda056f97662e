"""The ways in which a kernel's blocks may share the tiles of a golden array."""

import math
from itertools import accumulate, pairwise
from typing import Literal

#: Each block takes a stretch of consecutive tiles, or the blocks take one tile each in turn.
Tiling = Literal["contiguous", "interleaved"]
#: For each block, the tiles that it should dump.
Assignment = dict[int, range]


def possible_assignments(tiles: int, counts: dict[int, int], launched: list[int], tiling: Tiling) -> list[Assignment]:
    """The usual one first. `counts` is how many dumps each block has, and `launched` the blocks known to have run."""
    whole = dict.fromkeys(counts, range(tiles))
    if tiles == 1:
        return [whole]
    # A kernel may dump from chosen blocks only, or share unevenly. If the dumps make up the array, that is all.
    if sum(counts.values()) == tiles:
        return [_assign(tiles, counts, tiling)]
    most = max(counts.values())
    assignments = [_assign(tiles, dict.fromkeys(launched, math.ceil(tiles / len(launched))), tiling)]
    if (needed := math.ceil(tiles / most)) > max(launched) + 1:  # the last blocks may have written nothing at all
        assignments.append(_assign(tiles, dict.fromkeys(range(needed), most), tiling))
    if most % tiles == 0 and len(counts) > 1:  # each block may go through the whole array
        assignments.append(whole)
    return assignments


def _assign(tiles: int, sizes: dict[int, int], tiling: Tiling) -> Assignment:
    if tiling == "interleaved":
        return {block: range(at, tiles, len(sizes)) for at, block in enumerate(sizes)}
    stretches = pairwise(accumulate(sizes.values(), initial=0))
    return {block: range(tiles)[start:stop] for block, (start, stop) in zip(sizes, stretches, strict=True)}
