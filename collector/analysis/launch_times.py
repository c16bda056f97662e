"""What each launch of a run took, as a whole and in each stage: the samples that two runs are compared by."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from collector.analysis.gaps import DataGaps
from collector.analysis.intervals import BUILT_IN, MOST_STAGES, OWN, Intervals
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels


class StageKey(NamedTuple):
    start: int
    end: int


@dataclass(slots=True)
class Total:
    cycles: int = 0
    count: int = 0

    def add(self, cycles: int, count: int = 1) -> None:
        self.cycles += cycles
        self.count += count

    @property
    def mean(self) -> float:
        return self.cycles / self.count


@dataclass(slots=True)
class Launch:
    """From the first stamp on any core of a device to the last."""

    began: int
    ended: int
    #: By the descs of the two stamps, and the cuts that the stage belongs to.
    stages: defaultdict[tuple[int, int, int], Total] = field(default_factory=lambda: defaultdict(Total))
    #: Stamps are lost or doubtful in it or next to it, so it may be only a part of a launch.
    is_broken: bool = False


class _Device:
    def __init__(self) -> None:
        self.numbered: dict[int, Launch] = {}
        #: Where no number is known, as in a ring's console text, stages that overlap in time are of one launch.
        self.unnumbered: list[Launch] = []

    def launch(self, number: int | None, began: int, ended: int) -> Launch:
        if number is None:
            launch = self._overlapping(began, ended)
        else:
            launch = self.numbered.get(number) or self.numbered.setdefault(number, Launch(began, ended))
        launch.began, launch.ended = min(launch.began, began), max(launch.ended, ended)
        return launch

    def _overlapping(self, began: int, ended: int) -> Launch:
        first = bisect_left(self.unnumbered, began, key=attrgetter("ended"))
        last = bisect_right(self.unnumbered, ended, key=attrgetter("began"))
        launch, *others = self.unnumbered[first:last] or [Launch(began, ended)]
        for other in others:
            launch.ended = other.ended
            for key, total in other.stages.items():
                launch.stages[key].add(total.cycles, total.count)
        self.unnumbered[first:last] = [launch]
        return launch


class LaunchTimes:
    """Takes the records of one run. It keeps two numbers for each stage of each launch."""

    def __init__(self, labels: Labels, chosen: Filter = EVERYTHING) -> None:
        self._intervals, self._gaps = Intervals(labels, chosen, keeps_breaks=True), DataGaps(chosen)
        self._devices = defaultdict[int, _Device](_Device)
        #: Each stage on each core, over all launches, in the order first seen.
        self.cores: dict[tuple[int, int, int], defaultdict[Writer, Total]] = {}
        self._left_out = False

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        for it in self._intervals.add(batch):
            launch = self._devices[it.writer.device].launch(it.launch, it.began, it.began + it.cycles)
            if (key := (it.start, it.end, it.cuts)) not in self.cores:
                if len(self.cores) >= MOST_STAGES:
                    self._left_out = True
                    continue
                self.cores[key] = defaultdict(Total)
            self.cores[key][it.writer.key].add(it.cycles)
            launch.stages[key].add(it.cycles)

    def devices(self) -> list[list[Launch]]:
        """Each one's launches, in order."""
        devices = []
        for number, device in self._devices.items():
            breaks = sorted(cycle for own, cycle in self._intervals.breaks if own == number)
            devices.append(sorted([*device.numbered.values(), *device.unnumbered], key=attrgetter("began")))
            for launch in devices[-1]:
                launch.is_broken = bisect_left(breaks, launch.began) < bisect_right(breaks, launch.ended)
        return devices

    def result(self) -> list[str]:
        """Its warnings."""
        return self._gaps.warnings() + [f"stages beyond the first {MOST_STAGES} were left out"] * self._left_out


def cut_of(runs: Iterable[LaunchTimes], built_in: bool) -> int:
    """Kernels with no stamps of their own are timed by the built-in ones."""
    return OWN if not built_in and any(cuts & OWN for run in runs for *_, cuts in run.cores) else BUILT_IN
