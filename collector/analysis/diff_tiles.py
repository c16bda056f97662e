"""A diff that remembers every pair that it judged, so that any of them can be looked at again."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from collector.analysis.diff import Diff, DiffResult, pair_of
from collector.analysis.dumps import Dump, Dumps, Place
from collector.analysis.findings import Pair, Side, judge
from collector.analysis.golden.comparison import MapTile
from collector.analysis.tally import DiffFinding
from collector.model.cores import Writer, writer_of
from collector.tensors.compare import Tolerance

State = Literal["right", "missing", "wrong"]


class BarePair(NamedTuple):
    """A pair without its values."""

    place: Place
    #: As in the pair.
    number: int
    launch: int | None
    #: Who wrote A's dump, and its `n`. None if A has none.
    record: tuple[Writer, int | None] | None
    #: Of `a` and `b`, without their records.
    dumps: dict[str, Dump]
    #: Where it lies, if its desc has a placement.
    placed: MapTile | None


class TiledDiff(Diff):
    def result(self) -> DiffResult:
        self._tiles = defaultdict[int, list[BarePair]](list)
        return super().result()

    def _count(self, pair: Pair) -> None:
        super()._count(pair)
        dumps = {name: side.dump for name, side in (("a", pair.a), ("b", pair.b)) if side and side.dump}
        record = (writer_of(own.record), own.record.get("n")) if (own := dumps.get("a")) else None
        bare = {name: dump._replace(record={"kind": "tensor"}) for name, dump in dumps.items()}
        comparison = self._comparisons.get(pair.place.desc)
        placed = comparison.map_tile(pair) if comparison else None
        self._tiles[pair.place.desc].append(BarePair(pair.place, pair.tile, pair.launch, record, bare, placed))

    def tiles(self, desc: int) -> list[tuple[BarePair, State]]:
        """After `result`."""
        differing = self._tallies[desc].differing()
        return [
            (it, "missing" if not it.record else "wrong" if (it.place, it.number) in differing else "right")
            for it in self._tiles[desc]
        ]

    def look_at(self, tile: BarePair) -> tuple[Pair, Tolerance, DiffFinding | None]:
        """The pair as it was judged, and how its sides differ."""
        tally = self._tallies[tile.place.desc]
        pair, tolerance = tally.as_judged(self._pair(tile))
        fault = judge(pair, tolerance)
        return pair, tolerance, tally.finding(pair, fault, tolerance) if fault else None

    def _pair(self, tile: BarePair) -> Pair:
        if not tile.dumps:
            return Pair(tile.place, 0, None, Side(np.empty(0)), tile.launch, tile.number)
        if comparison := self._comparisons.get(tile.place.desc):
            return comparison.pair(tile.number)
        assert isinstance(self._b, Dumps)
        runs = {"a": self, "b": self._b}
        dumps = {name: dump._replace(record=runs[name].body(dump.row)) for name, dump in tile.dumps.items()}
        return pair_of(dumps, self.labels.tensor(tile.place.desc))
