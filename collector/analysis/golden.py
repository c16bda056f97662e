"""Pairs a run's dumps with golden arrays.

An array of one dump's size is what every dump of its desc should be. A larger one is cut into tiles, which are dealt
to the blocks. A block that dumps more tiles than it was dealt starts over, as a relaunch does. Dumps of unequal sizes
that add up to the array, as with a tail tile in each block, take it end to end.
"""

import math
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from collector.analysis.arrange import arrange
from collector.analysis.cores import counted
from collector.analysis.dumps import Dump, Dumps, Place, Share
from collector.analysis.findings import Pair, Side
from collector.analysis.golden_file import GoldenFile
from collector.errors import AscdumpError
from collector.labels import Labels, TensorLabel
from collector.records import Record
from collector.tensors.values import Array

#: Each block takes a stretch of consecutive tiles, or the blocks take one tile each in turn.
Tiling = Literal["contiguous", "interleaved"]


class _Tiles:
    """A golden array in tiles of `shape`: on a grid if it has the dimensions for one, and otherwise end to end."""

    def __init__(self, file: GoldenFile, shape: tuple[int, ...]) -> None:
        self.file, self.shape, self._size = file, shape, math.prod(shape)
        self._box = (1,) * (len(file.shape) - len(shape)) + shape
        self._grid: list[int] = []
        if 1 < len(shape) <= len(file.shape) and all(np.greater_equal(file.shape, self._box)):
            self._grid = [math.ceil(whole / part) for whole, part in zip(file.shape, self._box, strict=True)]
        self.count = math.prod(self._grid) if self._grid else math.ceil(file.size / self._size)

    def is_filled_unevenly_by(self, shares: Collection[Share]) -> bool:
        dumps, elements = map(sum, zip(*shares, strict=True))
        return math.prod(self._grid[1:]) == 1 and elements == self.file.size < dumps * self._size

    def tile(self, index: int) -> Array:
        """One at the array's edge can be smaller than the rest."""
        if not self._grid:
            return self.file.flat(index * self._size, (index + 1) * self._size)
        corner = np.unravel_index(index, self._grid)
        box = self.file.box(tuple(slice(at * n, (at + 1) * n) for at, n in zip(corner, self._box, strict=True)))
        return box.reshape(box.shape[-len(self.shape) :])

    def trim(self, values: Array, tile: Array) -> Array:
        """`values` without what hangs over the array's edge."""
        if tile.size == self._size or values.size <= tile.size:
            return values
        if self._grid and values.size == self._size:
            return values.reshape(self.shape)[tuple(map(slice, tile.shape))]
        return values if self._grid else values.ravel()[: tile.size]


class Golden:
    def __init__(self, dumps: Dumps, files: dict[int, Path], labels: Labels, tiling: Tiling = "contiguous") -> None:
        self._dumps, self._files, self._labels, self._tiling = dumps, files, labels, tiling
        #: How each array was cut and dealt, for the user to check.
        self.notes: list[str] = []
        self._tiles: dict[int, _Tiles] = {}
        #: For each block, the tiles that it should dump, and how many dumps it has and should have.
        self._dealt: dict[Place, tuple[range, int, int]] = {}
        #: For each block that takes its array end to end, where its next dump starts.
        self._offsets: dict[Place, int] = {}
        for desc in dumps.descs():
            if desc in files:
                self._plan(desc)

    def _plan(self, desc: int) -> None:
        label, producers = self._labels.tensor(desc), self._dumps.shares(desc)
        alone = all(sum(share.dumps for share in shares.values()) == 1 for shares in producers.values())
        tiles = self._tiles[desc] = _cut(self._files[desc], self._dumps.largest(desc), label, alone)
        for producer, shares in producers.items():
            if self._tiling == "contiguous" and not label.shape and tiles.is_filled_unevenly_by(shares.values()):
                starts = accumulate((share.elements for share in shares.values()), initial=0)
                self._offsets |= {Place(*producer, block, desc, 0): next(starts) for block in shares}
                how = f"is taken end to end by {counted(len(shares), 'block')}"
            else:
                counts = {block: share.dumps for block, share in shares.items()}
                hands = self._deal(tiles.count, producer[-1], counts)
                rounds = max(math.ceil(counts.get(block, 0) / len(hand)) for block, hand in hands.items() if hand)
                for block, hand in hands.items():
                    due = rounds * len(hand) if tiles.count > 1 else 0
                    self._dealt[Place(*producer, block, desc, 0)] = hand, counts.get(block, 0), due
                cut = f"{tiles.count} tiles of {list(tiles.shape)}, {self._tiling} over {counted(len(hands), 'block')}"
                how = f"is cut into {cut}" if tiles.count > 1 else "is compared with every dump"
            if (note := f"{self._labels.describe(desc, 'tensor')}: {tiles.file} {how}") not in self.notes:
                self.notes.append(note)

    def _deal(self, tiles: int, core_type: str, counts: dict[int, int]) -> dict[int, range]:
        if tiles == 1:
            return dict.fromkeys(counts, range(1))
        # A kernel may dump from chosen blocks only, or share unevenly. If the dumps make up the array, that is all.
        complete = sum(counts.values()) == tiles
        blocks = list(counts) if complete else self._dumps.launched_blocks(core_type, counts)
        if self._tiling == "interleaved":
            return {block: range(at, tiles, len(blocks)) for at, block in enumerate(blocks)}
        sizes = counts.values() if complete else [math.ceil(tiles / len(blocks))] * len(blocks)
        stretches = pairwise(accumulate(sizes, initial=0))
        return {block: range(tiles)[start:stop] for block, (start, stop) in zip(blocks, stretches, strict=True)}

    def pairs(self, with_missing: bool = True) -> Iterator[Pair]:
        """A missing dump has no step of its own, so it comes after every dump that is there."""
        for dump in self._dumps:
            if dump.place.desc in self._tiles:
                pair = self._next_stretch(dump) if _block_of(dump) in self._offsets else self._next_tile(dump)
                if dump.selected:
                    yield pair
        if not with_missing:
            return
        absent = Side(np.empty(0))
        for place, (_, present, due) in self._dealt.items():
            for occurrence in range(present, due):
                yield Pair(place._replace(occurrence=occurrence), math.inf, None, absent)
        for desc in self._files.keys() - self._tiles.keys():
            yield Pair(Place(-1, -1, "", 0, desc, 0), math.inf, None, absent)

    def _next_stretch(self, dump: Dump) -> Pair:
        side, start = Side.of(dump, TensorLabel()), self._offsets[_block_of(dump)]
        stop = self._offsets[_block_of(dump)] = start + side.values.size
        return Pair(dump.place, dump.step, side, Side(self._tiles[dump.place.desc].file.flat(start, stop)))

    def _next_tile(self, dump: Dump) -> Pair:
        place, tiles = dump.place, self._tiles[dump.place.desc]
        side = Side.of(dump, self._labels.tensor(place.desc))
        hand, _, _ = self._dealt[_block_of(dump)]
        if not hand:
            return Pair(place, dump.step, side, None)
        tile = tiles.tile(hand[place.occurrence % len(hand)])
        values = side.values if side.short_of else tiles.trim(side.values, tile)
        if values.ndim < tile.ndim and values.size == tile.size and not side.axes:
            values = values.reshape(tile.shape)
        axes = side.axes if values.ndim == side.values.ndim else None
        return Pair(place, dump.step, side._replace(values=values, axes=axes), Side(tile))


def _block_of(dump: Dump) -> Place:
    return dump.place._replace(occurrence=0)


def _cut(path: Path, largest: Record, label: TensorLabel, alone: bool) -> _Tiles:
    """`alone` says that `largest` is its desc's only dump."""
    file, values = GoldenFile(path, largest["dtype"]), arrange(largest, label).values
    if not 0 < values.size <= file.size:
        raise AscdumpError(
            f"the golden file {path} has {file.size} values, but a dump of desc {largest['desc']} has {values.size}; "
            "check its dtype, or give the dump's --layout and logical --shape"
        )
    if alone and file.size % values.size:
        return _Tiles(file, file.shape)
    # A dump that does not fill its declared shape is short, not a smaller tile.
    declared = largest.get("shape", [])
    if not label.shape and values.size < math.prod(declared) <= file.size:
        return _Tiles(file, tuple(declared))
    return _Tiles(file, file.shape if values.ndim == 1 and values.size == file.size and file.shape else values.shape)
