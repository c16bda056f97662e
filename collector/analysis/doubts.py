"""Keeps doubtful dumps from making a difference. Whether one is real decides the occurrence of each later one."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from collector.analysis.dumps import Dumps, Place
from collector.analysis.findings import Pair
from collector.model.cores import counted
from collector.model.labels import Labels


class Doubts:
    """Make it before the runs are aligned, which may forget their blocks."""

    def __init__(self, *runs: Dumps) -> None:
        #: By desc, and then by rank and device, if those are compared, and block.
        self._sure: dict[int, dict[tuple[int, ...], float]] = {}
        self._by_rank = any(len(run.runs()) > 1 for run in runs)
        self._passed_over: Counter[int] = Counter()
        for run in runs:
            for (rank, device, block, desc), count in run.sure_counts().items():
                counts = self._sure.setdefault(desc, {})
                for key in (self._key(rank, device, block), self._key(rank, device, -1)):
                    counts[key] = min(count, counts.get(key, math.inf))

    def __contains__(self, desc: int) -> bool:
        return desc in self._sure

    def is_sure(self, place: Place) -> bool:
        rank, device, _, block, desc, occurrence = place
        return occurrence < self._sure.get(desc, {}).get(self._key(rank, device, block), math.inf)

    def sure_pairs(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            if self.is_sure(pair.place):
                yield pair
            else:
                self._passed_over[pair.place.desc] += 1

    def warnings(self, labels: Labels) -> list[str]:
        return [
            f"{labels.describe(desc, 'tensor')} was not compared at {counted(count, 'occurrence')} that a doubtful "
            "dump may have shifted; collect with 'ascdump exec --tap' to compare them all"
            for desc, count in sorted(self._passed_over.items())
        ]

    def _key(self, rank: int, device: int, block: int) -> tuple[int, ...]:
        return (rank, device, block) if self._by_rank else (block,)
