"""Pairs one desc's dumps with the parts of an array where they belong, and says what came of it."""

import math
from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np
from typing_extensions import NotRequired, TypedDict

from collector.analysis.dumps import name_place
from collector.analysis.findings import Pair, Problem, Side
from collector.analysis.golden.gaps import Gap
from collector.analysis.golden.mistakes import Mistake, mistake, shifted, type_that_reads
from collector.analysis.golden.placing import Placed, PlacedBy
from collector.analysis.golden.survey import Survey
from collector.model.cores import counted, run_of, writer_of
from collector.model.filters import Filter
from collector.model.records import Record
from collector.tensors.values import Array

_HINTS = "say where they lie with --origin or --origin-printf, or how blocks share them with --tiling"


class MapTile(TypedDict):
    state: Literal["right", "wrong", "missing"]
    #: Its first element and its extent in the placement's `view`. A dump that has no place has no corner.
    corner: list[int] | None
    extent: list[int]
    #: None for what is not known, and for the dump of a missing tile.
    run: str | None
    core: str | None
    n: int | None
    block: int | None
    occurrence: int
    launch: int | None
    rank: int | None


class Placement(TypedDict):
    array: str
    #: The array's shape as saved, and reshaped so that a tile is a box in it.
    shape: list[int]
    view: list[int]
    #: A whole tile's extent in `view`.
    tile: list[int]
    by: PlacedBy
    how: str
    #: How many of the array's elements were compared.
    covered: int
    tiles: list[MapTile]


class Location(TypedDict):
    """In the array as saved: the first element that is wrong or missing, and its tile's first."""

    golden_index: NotRequired[list[int]]
    golden_origin: NotRequired[list[int]]
    mistake: NotRequired[Mistake]


class Comparison:
    """Its pairs' `tile` counts the dumps, and then the gaps. `other` is a dump of the run that the array came from."""

    def __init__(self, survey: Survey, placed: Placed, chosen: Filter, other: Record | None = None) -> None:
        self.survey, self.placed, self._other = survey, placed, other
        self._board, self._form, self._reference = placed.board, placed.board.form, placed.board.reference
        self._span = placed.origins.min(where=placed.origins >= 0, initial=self._reference.size), placed.origins.max()
        self._gaps = [gap for gap in placed.gaps.missing if self._is_chosen(gap, chosen)]
        self._extents = (
            placed.board.tiles.extents(self._form, placed.origins) if placed.limits is None else placed.limits
        )
        self._tiles: dict[int, MapTile] = {}
        self._origins: list[int] = placed.origins.tolist()

    def _is_chosen(self, gap: Gap, chosen: Filter) -> bool:
        """Which core would have written a dump that is not there, nobody can say. Other ranks have other parts."""
        if chosen.cores or (chosen.ranks and not self._span[0] <= gap.origin <= self._span[1]):
            return False
        launch = self.survey.entries[gap.beside].launch
        wanted = ((chosen.blocks, gap.block), (chosen.launches, launch if gap.block >= 0 else None))
        return all(not ranges or any(number in it for it in ranges) for ranges, number in wanted)

    def pairs(self) -> Iterator[Pair]:
        """A missing dump has no step of its own, so it comes after every dump that is there."""
        entries = self.survey.entries
        for index in (index for index, entry in enumerate(entries) if entry.selected):
            pair = self.pair(index)
            assert pair.a and pair.a.dump
            self._note(pair, self._origins[index], self._extents[index], pair.a.dump.record)
            yield pair
        for index, gap in enumerate(self._gaps, len(entries)):
            beside = entries[gap.beside]
            occurrence = gap.later + beside.place.occurrence * (gap.block == beside.place.block)
            place = beside.place._replace(block=gap.block, occurrence=occurrence)
            launch = beside.launch if gap.block >= 0 else None
            pair = Pair(place, math.inf, None, Side(np.empty(0)), launch, index)
            self._note(pair, gap.origin, self._form.room(np.array(gap.origin)), None)
            yield pair

    def _note(self, pair: Pair, origin: int, extent: Array, record: Record | None) -> None:
        self._tiles[pair.tile] = {
            "state": "right" if record else "missing",
            "corner": self._board.corner(origin) if origin >= 0 else None,
            "extent": extent.tolist(),
            "run": run_of(record) if record else None,
            "core": str(writer_of(record)) if record else None,
            "n": record.get("n") if record else None,
            "block": pair.place.told_block,
            "occurrence": pair.place.occurrence,
            "launch": pair.launch,
            "rank": pair.place.rank if pair.place.rank >= 0 else None,
        }

    def pair(self, index: int) -> Pair:
        dump, origin = self.survey.dump(index), self._origins[index]
        a, b = Side.of(dump, self.survey.label), None
        if origin >= 0:
            limit = None if self.placed.limits is None else tuple(self.placed.limits[index].tolist())
            sides = self._board.sides(index, origin, a.values.ravel(), limit)
            if a.short_of or index in self.placed.gaps.short or not sides:
                due = a.short_of or self.placed.gaps.short.get(index) or int(self._extents[index].prod())
                a, b = a._replace(short_of=due), Side(np.empty(0))
            else:
                shape = self._shape_of(a.values, sides[0])
                a = a._replace(values=sides[0].reshape(shape), axes=a.axes if len(shape) == a.values.ndim else None)
                b = Side(sides[1].reshape(shape))
        return Pair(dump.place, dump.step, a, b, dump.record.get("launch"), index, self._other)

    def map_tile(self, pair: Pair) -> MapTile:
        """For one of `pairs`."""
        return self._tiles[pair.tile]

    def _shape_of(self, dumped: Array, box: Array) -> tuple[int, ...]:
        """As it was dumped, if that says anything and the order is the same."""
        if dumped.ndim > 1 and dumped.size == box.size and not self._form.strip:
            return dumped.shape
        if len(self._form.axes) == box.ndim:
            return box.shape
        shape = tuple(box.shape[axis] for axis in sorted(self._form.axes))
        return shape if math.prod(shape) == box.size else box.shape

    def before(self, pair: Pair) -> Array | None:
        """What the block dumped last."""
        index, entries = pair.tile - 1, self.survey.entries
        if index < 0 or entries[index].place[:4] != pair.place[:4] or not (pair.a and pair.a.dump):
            return None
        sides = self._board.sides(pair.tile, int(self.placed.origins[pair.tile]), self._board.tiles.load(index))
        return sides[0].reshape(pair.a.values.shape) if sides and sides[0].size == pair.a.values.size else None

    def locate(self, pair: Pair, problem: Problem) -> Location:
        if pair.tile >= len(self.survey.entries):
            origin = self._index(self._gaps[pair.tile - len(self.survey.entries)].origin)
            return {"golden_index": origin, "golden_origin": origin}
        if (start := int(self.placed.origins[pair.tile])) < 0 or problem["kind"] == "unplaced":
            return {}
        extent = self._extents[pair.tile]
        if "values" in problem:
            within = np.unravel_index(
                np.ravel_multi_index(problem["values"]["index"], problem["values"]["shape"]), extent
            )
        else:
            room = self._form.room(np.array(start)) if problem["count"] < math.prod(self._form.box) else self._form.view
            within = np.unravel_index(min(problem["count"], math.prod(room) - 1), room)
        first = min(start + int(np.dot(within, self._form.strides)), self._reference.size - 1)
        location: Location = {"golden_index": self._index(first), "golden_origin": self._index(start)}
        if "values" in problem and (found := self._misplacement(pair.tile)):
            location["mistake"] = found
        return location

    def _index(self, offset: int) -> list[int]:
        return [int(at) for at in np.unravel_index(offset, self._reference.shape)]

    def _misplacement(self, index: int) -> Mistake | None:
        origins, found = self.placed.origins, self.placed.found
        origin, there = int(origins[index]), int(found.origins[index])
        if not found.alone[index] or there == origin or self._board.likeness(index, there) < 0.9:
            return None
        whose = f"its values are those of the tile at {self._index(there)}"
        for owner in sorted(np.flatnonzero(origins == there).tolist(), key=lambda owner: abs(owner - index))[:1]:
            whose += f" ({name_place(self.survey.entries[owner].place)})"
            if found.origins[owner] == origin:
                return mistake("swapped", f"{whose}, which has its values: the two are swapped")
            if found.origins[owner] == there:
                return mistake("repeated", f"{whose}: a buffer may be stale, or an offset left out")
            return mistake("misplaced", whose)
        return shifted(self._board, origin, there) or mistake("misplaced", whose)

    def placement(self, wrong: Collection[int]) -> Placement:
        """After `pairs`."""
        tiles = [
            it | {"state": "wrong"} if at in wrong and it["run"] is not None else it for at, it in self._tiles.items()
        ]
        origins = self.placed.origins
        compared = np.array([entry.selected for entry in self.survey.entries]) & (origins >= 0)
        compared[list(self.placed.gaps.short)] = False
        return {
            "array": self._reference.name,
            "shape": list(self._reference.shape),
            "view": list(self._form.view),
            "tile": list(self._form.box),
            "by": self.placed.by,
            "how": self.placed.how,
            "covered": self._form.covered(origins[compared], self._extents[compared]),
            "tiles": tiles,
        }

    def notes(self) -> Iterator[str]:
        """How the array was cut and shared, for the user to check."""
        placed, form, dtype = self.placed, self._form, self.survey.largest["dtype"]
        if self._reference.lends_dtype:
            yield f"{self.survey.title}: no dtype is recorded, so it is read as {dtype}, like its golden file"
        if placed.by == "whole":
            how = f"is compared with every dump{placed.how}"
        else:
            places = len(np.union1d(placed.origins[placed.origins >= 0], [gap.origin for gap in placed.gaps.missing]))
            how = f"is cut into {counted(places, 'tile')} of {form.tile_shape}, {placed.how}"
            how += f", as {list(form.view)}" * (len(form.view) > 1 and form.view != self._reference.shape)
        yield f"{self.survey.title}: {self._reference} {how}" + ", each stored as NZ" * (form.strip > 1)

    def warnings(self) -> Iterator[str]:
        placed, title = self.placed, self.survey.title
        is_partial = self._form.covered(placed.origins, self._extents) < self._reference.size
        if placed.obstacle:
            raw = ", and a raw file's --golden-dtype and --golden-shape" * bool(self._reference.raw_head)
            yield (
                f"{title}: nothing places the tiles, as {placed.obstacle}, so their places are assumed; {_HINTS}; "
                f"flat dumps of 2-D tiles need --tile too{raw}"
            )
            other = type_that_reads(self._reference.raw_head, self._board.tiles.load(0)[:8])
            if other and self._reference.dtype != f"raw {other}":
                yield f"{title}: {self._reference.name} looks like {other}; give --golden-dtype {other}"
        if placed.caveat:
            yield f"{title}: {placed.caveat}"
        if placed.by in ("pattern", "content") and is_partial and self._board.tiles.repeats(placed.origins).any():
            yield f"{title}: blocks repeat their tiles; unless each is a launch of its own, an offset is left out"
        if self._form.strip == 1:
            yield f"{title}: every tile is stored column-major; if that is not meant, all are transposed"
        if placed.gaps.excuse and is_partial:
            yield f"{title}: the tiles that were not dumped do not count as missing, {placed.gaps.excuse}"
        if self._gaps and not (self.survey.label.coverage or placed.obstacle):
            yield f"{title}: if the kernel leaves tiles out on purpose, give --coverage part"
