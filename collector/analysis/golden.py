"""Pairs a run's dumps with golden arrays.

An array of one dump's size is what every dump of its desc should be. A larger one is cut into tiles, which are dealt
to the blocks. A block that dumps more tiles than it was dealt starts over, as a relaunch does.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from collector.analysis.arrange import arrange
from collector.analysis.cores import counted
from collector.analysis.dumps import Dump, Dumps, Place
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
        self._dumps, self._files, self._labels = dumps, files, labels
        #: How each array was cut and dealt, for the user to check.
        self.notes: list[str] = []
        self._tiles = {
            desc: _cut(files[desc], dumps.largest(desc), labels.tensor(desc)) for desc in dumps.descs() if desc in files
        }
        #: For each block, the tiles that it should dump, and how many dumps it has and should have.
        self._dealt: dict[Place, tuple[range, int, int]] = {}
        for desc, tiles in self._tiles.items():
            for producer, counts in dumps.counts(desc).items():
                hands = self._deal(desc, tiles, producer[-1], counts, tiling)
                rounds = max(math.ceil(counts.get(block, 0) / len(hand)) for block, hand in hands.items() if hand)
                for block, hand in hands.items():
                    due = rounds * len(hand) if tiles.count > 1 else 0
                    self._dealt[Place(*producer, block, desc, 0)] = hand, counts.get(block, 0), due

    def _deal(
        self, desc: int, tiles: _Tiles, core_type: str, counts: dict[int, int], tiling: Tiling
    ) -> dict[int, range]:
        array = f"{self._labels.describe(desc, 'tensor')}: {tiles.file.path.name} {list(tiles.file.shape)}"
        if tiles.count == 1:
            self.notes.append(f"{array} is compared with every dump")
            return dict.fromkeys(counts, range(1))
        # A kernel may dump from chosen blocks only. If their dumps make up the whole array, nothing is missing.
        complete = sum(counts.values()) == tiles.count and len(set(counts.values())) == 1
        blocks = sorted(counts) if complete else self._dumps.launched_blocks(core_type, counts)
        cut = f"{tiles.count} tiles of {list(tiles.shape)}, {tiling} over {counted(len(blocks), 'block')}"
        self.notes.append(f"{array} is cut into {cut}")
        each, everything = math.ceil(tiles.count / len(blocks)), range(tiles.count)
        return {
            block: everything[at * each : (at + 1) * each] if tiling == "contiguous" else everything[at :: len(blocks)]
            for at, block in enumerate(blocks)
        }

    def pairs(self, with_missing: bool = True) -> Iterator[Pair]:
        """A missing dump has no step of its own, so it comes after every dump that is there."""
        for dump in self._dumps:
            if dump.selected and dump.place.desc in self._tiles:
                yield self._pair(dump)
        if not with_missing:
            return
        absent = Side(np.empty(0))
        for place, (_, present, due) in self._dealt.items():
            for occurrence in range(present, due):
                yield Pair(place._replace(occurrence=occurrence), math.inf, None, absent)
        for desc in self._files.keys() - self._tiles.keys():
            yield Pair(Place(-1, -1, "", 0, desc, 0), math.inf, None, absent)

    def _pair(self, dump: Dump) -> Pair:
        place, tiles = dump.place, self._tiles[dump.place.desc]
        side = Side.of(dump, self._labels.tensor(place.desc))
        hand, _, _ = self._dealt[place._replace(occurrence=0)]
        if not hand:
            return Pair(place, dump.step, side, None)
        tile = tiles.tile(hand[place.occurrence % len(hand)])
        values = side.values if side.short_of else tiles.trim(side.values, tile)
        if values.ndim < tile.ndim and values.size == tile.size and not side.axes:
            values = values.reshape(tile.shape)
        axes = side.axes if values.ndim == side.values.ndim else None
        return Pair(place, dump.step, side._replace(values=values, axes=axes), Side(tile))


def _cut(path: Path, largest: Record, label: TensorLabel) -> _Tiles:
    file, values = GoldenFile(path, largest["dtype"]), arrange(largest, label).values
    if not 0 < values.size <= file.size:
        raise AscdumpError(
            f"the golden file {path} has {file.size} values, but a dump of desc {largest['desc']} has {values.size}; "
            "check its dtype, or give the dump's --layout and logical --shape"
        )
    # A dump that does not fill its declared shape is short, not a smaller tile.
    declared = largest.get("shape", [])
    if not label.shape and values.size < math.prod(declared) <= file.size:
        return _Tiles(file, tuple(declared))
    return _Tiles(file, file.shape if values.ndim == 1 and values.size == file.size and file.shape else values.shape)
