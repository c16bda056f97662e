"""A comparison's tiles, made ready to draw: the map of a desc's, and one of them as A, B and their difference."""

import math
from typing import NamedTuple

import numpy as np

from collector.analysis.diff_tiles import BarePair, State
from collector.analysis.findings import Pair
from collector.analysis.tally import DescSummary, DiffFinding
from collector.model.cores import writer_of
from collector.output.reports.diff import details
from collector.output.reports.parts import told
from collector.output.reports.tile_map import cells_of, coverage
from collector.tensors.compare import Tolerance, mismatches
from collector.tensors.values import Array
from collector.web.picture import MOST_VALUES, Sheet, Viewport, histogram
from collector.web.query import record_id

#: Where several tiles share a cell, the last of these stands for it.
_SIGNS: dict[State, str] = {"right": ".", "missing": "?", "wrong": "X"}
_GRAVITY = {state: at for at, state in enumerate(_SIGNS)}
_MOST_CELLS = 1 << 22


class OnBoard(NamedTuple):
    tile: BarePair
    state: State
    #: None for a dump that has no place in the array.
    cell: int | None

    @property
    def name(self) -> str:
        """By the record of its dump, so that a link means the same tile for ever. A missing one goes by its place."""
        (rank, device, core_type, block, _, occurrence), record = self.tile.place, self.tile.record
        if record and record[1] is not None:
            own = record_id(record[0], record[1])
        elif self.tile.placed and self.tile.placed["corner"]:
            own = f"at:{','.join(map(str, self.tile.placed['corner']))}:{occurrence}"
        else:
            own = f"block:{core_type}:{block}:{occurrence}"
        return "/".join([*(f"{what}:{it}" for what, it in (("rank", rank), ("device", device)) if it >= 0), own])


class Mosaic:
    """The whole array, where the tiles have places in one. Otherwise blocks go across, and their occurrences down."""

    def __init__(self, summary: DescSummary, tiles: list[tuple[BarePair, State]]) -> None:
        self._summary, placement = summary, summary.get("placement")
        placed = [tile.placed for tile, _ in tiles if tile.placed and tile.placed["corner"] is not None]
        cells: list[int | None]
        if placement and placement["by"] != "whole" and placed:
            axes, found = cells_of(placement | {"tiles": placed})
            each, sizes = iter(found.tolist()), [len(starts) for starts in axes]
            cells = [next(each) if it.placed and it.placed["corner"] is not None else None for it, _ in tiles]
            long_axes = [size for size in sizes if size > 1]
            self._count = math.prod(sizes)
            self._layout: dict[str, object] = {
                "about": f"{placement['array']} {placement['shape']}: {coverage(placement)}",
                "width": long_axes[-1] if len(long_axes) > 1 else None,
                "starts": [starts.tolist() for starts in axes],
                **{key: placement.get(key) for key in ("view", "shape")},
            }
        else:
            blocks = {block: at for at, block in enumerate(sorted({tile.place[:4] for tile, _ in tiles}))}
            first = min(tile.place.occurrence for tile, _ in tiles)
            numbers = [(it.place.occurrence - first) * len(blocks) + blocks[it.place[:4]] for it, _ in tiles]
            cells, self._count = list(numbers), (max(numbers) // len(blocks) + 1) * len(blocks)
            self._layout = {
                "about": "blocks across, and their occurrences down",
                "width": len(blocks),
                "blocks": [_name_block(*block) for block in blocks],
                "first_occurrence": first,
            }
        self._tiles = [OnBoard(*pair, cell) for pair, cell in zip(tiles, cells, strict=True)]

    def panel(self) -> dict[str, object]:
        """`cells` has a sign for each, and a blank where nothing was dumped and nothing is missed."""
        signs = [" "] * self._count if self._count <= _MOST_CELLS else []
        for it in sorted(self._tiles, key=lambda it: _GRAVITY[it.state]) if signs else ():
            if it.cell is not None:
                signs[it.cell] = _SIGNS[it.state]
        counts: dict[str, int] = {state: sum(it.state == state for it in self._tiles) for state in _SIGNS}
        unplaced = sum(it.cell is None for it in self._tiles)
        return {**self._layout, **counts, "cells": "".join(signs), "unplaced": unplaced, "first": self._first().name}

    def find(self, name: str, cell: int | None) -> OnBoard | None:
        if cell is None:
            return next((it for it in self._tiles if it.name == name), None)
        return max((it for it in self._tiles if it.cell == cell), key=lambda it: _GRAVITY[it.state], default=None)

    def _first(self) -> OnBoard:
        """The one that `diff` names."""
        if not (first := self._summary["first"]):
            return self._tiles[0]
        place = first.get("rank", -1), first.get("device", -1), first["core_type"], first["block"], first["occurrence"]
        named = (
            it
            for it in self._tiles
            if (*it.tile.place[:3], it.tile.place.told_block, it.tile.place.occurrence) == place
        )
        return max(named, key=lambda it: _GRAVITY[it.state], default=self._tiles[0])


def _name_block(rank: int, device: int, core_type: str, block: int) -> str:
    parts = told(rank=rank if rank >= 0 else None, device=device if device >= 0 else None)
    return ", ".join([*parts, f"{core_type} block {block}".lstrip() if block >= 0 else "any block"])


class TilePicture:
    def __init__(self, found: OnBoard, pair: Pair, tolerance: Tolerance, finding: DiffFinding | None) -> None:
        self.tile, place = found.tile, pair.place
        sides = {name: side for name, side in (("a", pair.a), ("b", pair.b)) if side and side.values.size}
        values = {name: side.values for name, side in sides.items() if side.values.size <= MOST_VALUES}
        self._wrong: Sheet | None = None
        if len(values) == 2 and values["a"].size == values["b"].size:
            a, b = values["a"], values["b"].reshape(values["a"].shape)
            values |= {"b": b, "difference": _difference(a, b)}
            self._wrong = Sheet(np.where(mismatches(a, b, tolerance), np.float32("nan"), np.float32(0)))
        self._sheets = {name: Sheet(it) for name, it in values.items()}
        self._about = {
            "tile": found.name,
            "desc": place.desc,
            "cell": found.cell,
            "state": found.state,
            "title": ", ".join([_name_block(*place[:4]), *told(occurrence=place.occurrence, launch=pair.launch)]),
            "details": details(finding) if finding else [],
            "tolerance": tolerance._asdict(),
            "axes": pair.a.axes if pair.a else None,
            "histograms": {name: histogram(it) for name, it in values.items()},
            "cores": {name: writer_of(side.dump.record).name for name, side in sides.items() if side.dump},
        }

    def within(self, window: Viewport) -> dict[str, object]:
        grids = {name: sheet.grid(window) for name, sheet in self._sheets.items()}
        if self._wrong:
            grids["difference"]["wrong"] = self._wrong.grid(window)["marks"]
        return self._about | {"grids": grids}

    def next_wrong(self, after: int, backwards: bool) -> dict[str, int] | None:
        return self._wrong.next_mark(after, backwards) if self._wrong else None


@np.errstate(all="ignore")
def _difference(a: Array, b: Array) -> Array:
    """Equal values differ by nothing, be they NaN or infinite. Doubles cannot tell large integers apart."""
    if a.dtype.kind in "iu" and b.dtype.kind in "iu":
        wide_a, wide_b = a.astype(np.uint64), b.astype(np.uint64)
        return np.where(a > b, (wide_a - wide_b).astype(np.float64), 0 - (wide_b - wide_a).astype(np.float64))
    between = np.subtract(a, b, dtype=np.result_type(a, b, np.float64))
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, between)
