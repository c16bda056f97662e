"""Pairs a run's dumps with golden arrays.

An array of one dump's size is what every dump of its desc should be. A larger one is cut into tiles, which are assigned
to the blocks; where the counts allow several ways, the values choose. Blocks that dump more tiles than they were given
start over, as a relaunch does. Dumps of unequal sizes that add up to the array, as with a tail tile in each block, take
it end to end.
"""

import math
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path
from statistics import median_high

import numpy as np

from collector.analysis.arrange import arrange, label_for
from collector.analysis.dumps import Dump, Dumps, Place, Share
from collector.analysis.findings import Pair, Side
from collector.analysis.golden_file import GoldenFile
from collector.analysis.tiling import Assignment, Tiling, possible_assignments
from collector.common.errors import AscdumpError
from collector.model.cores import counted
from collector.model.labels import Labels, TensorLabel
from collector.model.records import Record
from collector.tensors.compare import Tolerance, mismatches
from collector.tensors.dtypes import BY_NAME
from collector.tensors.values import Array

_ROUGHLY = Tolerance(rtol=0.05)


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
        #: How each array was cut and shared, for the user to check.
        self.notes: list[str] = []
        self._tiles: dict[int, _Tiles] = {}
        #: For each block, the tiles that it should dump, and how many dumps it has and should have.
        self._assigned: dict[Place, tuple[range, int, int]] = {}
        #: For each block that takes its array end to end, where its next dump starts.
        self._offsets: dict[Place, int] = {}
        for desc in dumps.descs():
            if desc in files:
                self._assume_dtype(desc)
                self._plan(desc)

    def _assume_dtype(self, desc: int) -> None:
        """An operand with no recorded dtype is taken to have that of its .npy file, if its size agrees."""
        dump = self._dumps.largest(desc)
        if dump["dtype"] != "unknown" or "operand" not in dump:
            return
        dtype = GoldenFile(self._files[desc], "unknown").npy_dtype
        if dtype in BY_NAME and dtype != "uint8":
            title, shape = self._labels.describe(desc, "tensor", dump), dump.get("shape")
            if BY_NAME[dtype].bits * math.prod(shape or [BY_NAME[dtype].count(dump["count"])]) != 8 * dump["count"]:
                raise AscdumpError(
                    f"{title} has no recorded dtype, and its {dump['count']} bytes are no {dtype} {shape or 'values'}, "
                    f"the type of {self._files[desc]}; save the golden data in the operand's own type"
                )
            self._dumps.assume(desc, dtype)
            self.notes.append(f"{title}: no dtype is recorded, so it is read as {dtype}, like its golden file")

    def _plan(self, desc: int) -> None:
        label, producers = self._labels.tensor(desc), self._dumps.shares(desc)
        alone = all(sum(share.dumps for share in shares.values()) == 1 for shares in producers.values())
        largest = self._dumps.largest(desc)
        label, title = label_for(largest, label), self._labels.describe(desc, "tensor", largest)
        tiles = self._tiles[desc] = _cut(self._files[desc], largest, label, alone)
        for producer, shares in producers.items():
            if self._tiling == "contiguous" and not label.shape and tiles.is_filled_unevenly_by(shares.values()):
                starts = accumulate((share.elements for share in shares.values()), initial=0)
                self._offsets |= {Place(*producer, block, desc, 0): next(starts) for block in shares}
                how = f"is taken end to end by {counted(len(shares), 'block')}"
            else:
                how = self._assign(producer, desc, {block: share.dumps for block, share in shares.items()})
            if (note := f"{title}: {tiles.file} {how}") not in self.notes:
                self.notes.append(note)

    def _assign(self, producer: tuple[int, int, str], desc: int, counts: dict[int, int]) -> str:
        """Returns how, in words."""
        tiles = self._tiles[desc]
        launched = self._dumps.launched_blocks(producer[-1], counts)
        assignment, *others = possible_assignments(tiles.count, counts, launched, self._tiling)
        if others:
            assignment = max(assignment, *others, key=lambda assignment: self._likeness(producer, desc, assignment))
        # The typical block says how many launches there were, so that the odd one is named and not all the others.
        rounds = median_high(
            [math.ceil(n / len(assignment[block])) for block, n in counts.items() if assignment[block]] or [1]
        )
        for block, own in assignment.items():
            count = counts.get(block, 0)
            due = rounds * len(own) if tiles.count > 1 else count
            self._assigned[Place(*producer, block, desc, 0)] = own, count, due
        if tiles.count == 1:
            fewest, most = min(counts.values()), max(counts.values())
            return "is compared with every dump" + f"; blocks have from {fewest} to {most} each" * (fewest < most)
        way = "all for each of" if sum(map(len, assignment.values())) > tiles.count else f"{self._tiling} over"
        return f"is cut into {tiles.count} tiles of {list(tiles.shape)}, {way} {counted(len(assignment), 'block')}"

    def _likeness(self, producer: tuple[int, int, str], desc: int, assignment: Assignment) -> int:
        """How many dumps are roughly what `assignment` expects of them."""
        alike = 0
        for dump in self._dumps:
            if dump.place[:3] == producer and dump.place.desc == desc:
                _, _, a, b = self._pair(dump, assignment[dump.place.block])
                if a and b and a.values.size == b.values.size:
                    alike += 2 * int(mismatches(a.values, b.values, _ROUGHLY).sum()) < a.values.size
        return alike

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
        for place, (_, present, due) in self._assigned.items():
            for occurrence in range(present, due):
                yield Pair(place._replace(occurrence=occurrence), math.inf, None, absent)
        for desc in self._files.keys() - self._tiles.keys():
            yield Pair(Place(-1, -1, "", 0, desc, 0), math.inf, None, absent)

    def _next_stretch(self, dump: Dump) -> Pair:
        side, start = Side.of(dump, TensorLabel()), self._offsets[_block_of(dump)]
        stop = self._offsets[_block_of(dump)] = start + side.values.size
        return Pair(dump.place, dump.step, side, Side(self._tiles[dump.place.desc].file.flat(start, stop)))

    def _next_tile(self, dump: Dump) -> Pair:
        own, _, due = self._assigned[_block_of(dump)]
        return self._pair(dump, own if dump.place.occurrence < due else range(0))

    def _pair(self, dump: Dump, own: range) -> Pair:
        place, tiles = dump.place, self._tiles[dump.place.desc]
        side = Side.of(dump, self._labels.tensor(place.desc))
        if not own:
            return Pair(place, dump.step, side, None)
        tile = tiles.tile(own[place.occurrence % len(own)])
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
