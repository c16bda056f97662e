"""How long each stage of a kernel takes, and on which core. A stage is a pair of consecutive timestamp descs."""

from collections import Counter, defaultdict
from statistics import median

from typing_extensions import NotRequired, TypedDict

from collector.analysis.gaps import Gaps
from collector.analysis.histogram import Histogram
from collector.analysis.intervals import SOC_HZ, Intervals, stage_name
from collector.analysis.trace import Trace
from collector.model.batch import Batch
from collector.model.cores import Writer, counted, name_writers, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels

#: A core stands out when its mean is this many times that of its typical peer, and more than a few ticks of the clock.
_OUTLIER_RATIO, _FEW_CYCLES = 2, 10
#: A kernel that counts in its descs would otherwise make stages without end.
_MOST_STAGES = 1000
# On a full ring the device sleeps 300 ms at a time, up to 15 times.
_WAIT_SECONDS, _MOST_WAITS, _WAIT_MARGIN = 0.3, 15, 0.05


class Durations(TypedDict):
    p50: float
    p99: float
    max: float


class CoreTime(TypedDict):
    core: str
    mean_cycles: float
    #: Its mean over the median mean of the other cores of its type, where there are any.
    ratio: NotRequired[float]


class CoreShare(TypedDict):
    core: str
    count: int
    total_cycles: int
    max_cycles: int


class Stage(TypedDict):
    name: str
    start: int
    end: int
    count: int
    cycles: Durations
    us: NotRequired[Durations]
    #: False where the percentiles are rounded, by at most 0.1%.
    exact: bool
    #: The core that took the maximum.
    max_on: str
    #: The core with the highest mean.
    slowest: CoreTime
    #: The cores that stand out, slowest first.
    outliers: list[CoreTime]
    cores: list[CoreShare]


class TimingResult(TypedDict):
    #: In the order in which they were first seen.
    stages: list[Stage]
    warnings: list[str]


def _stands_out(core: CoreTime) -> bool:
    return core.get("ratio", 0) >= _OUTLIER_RATIO and core["mean_cycles"] > _FEW_CYCLES


class _StageTimes:
    def __init__(self) -> None:
        self.histogram = Histogram()
        self.shares: dict[Writer, CoreShare] = {}
        self.max_on = ""
        #: By clock rate, how often each core took as long as a wait on a full ring.
        self.waits: dict[float, Counter[Writer]] = {}

    def add(self, core: Writer, durations: list[int], rates: list[float]) -> None:
        share = self.shares.setdefault(core, {"core": str(core), "count": 0, "total_cycles": 0, "max_cycles": 0})
        share["count"] += len(durations)
        share["total_cycles"] += sum(durations)
        share["max_cycles"] = max(share["max_cycles"], *durations)
        if not self.max_on or share["max_cycles"] > self.histogram.max:
            self.max_on = share["core"]
        self.histogram.add(durations)
        for hz in rates:
            for waits in [cycles / hz / _WAIT_SECONDS for cycles in durations]:
                if 0.5 < waits < _MOST_WAITS + 0.5 and abs(waits - round(waits)) <= _WAIT_MARGIN:
                    self.waits.setdefault(hz, Counter())[core] += 1

    def slowest_first(self) -> list[CoreTime]:
        means = {core: share["total_cycles"] / share["count"] for core, share in self.shares.items()}
        times = []
        for core in sorted(means, key=lambda core: (-means[core], core)):
            time: CoreTime = {"core": str(core), "mean_cycles": means[core]}
            peers = [mean for other, mean in means.items() if other != core and other.core_type == core.core_type]
            if peers:  # a stage can be shorter than one tick
                time["ratio"] = max(means[core], 1) / max(median(peers), 1)
            times.append(time)
        return times


class Timing:
    """Takes the records of one run, in bounded memory, and times the `chosen` stamps. With no `hz`, in cycles only."""

    def __init__(
        self, labels: Labels, chosen: Filter = EVERYTHING, hz: float | None = None, trace: Trace | None = None
    ) -> None:
        self._labels, self._hz, self._trace = labels, hz, trace
        self._possible_rates = [hz] if hz else sorted(set(SOC_HZ.values()))
        self._intervals, self._gaps = Intervals(chosen), Gaps(chosen)
        self._stages: dict[tuple[int, int], _StageTimes] = {}
        self._left_out = 0

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        intervals, alike = self._intervals.add(batch), defaultdict(list)
        if self._trace and intervals:
            self._trace.add(run_of(batch.origin), intervals)
        for writer, _, start, end, _, cycles in intervals:
            alike[(start, end), writer].append(cycles)
        for (key, writer), durations in alike.items():
            if key not in self._stages and len(self._stages) < _MOST_STAGES:
                self._stages[key] = _StageTimes()
            if key in self._stages:
                self._stages[key].add(writer, durations, self._possible_rates)
            else:
                self._left_out += len(durations)

    def result(self) -> TimingResult:
        warnings = self._gaps.warnings() + self._wait_warnings()
        if self._left_out:
            warnings.append(f"{counted(self._left_out, 'interval')} beyond the first {_MOST_STAGES} stages left out")
        return {"stages": [self._stage(*key, times) for key, times in self._stages.items()], "warnings": warnings}

    def _stage(self, start: int, end: int, times: _StageTimes) -> Stage:
        histogram, cores = times.histogram, times.slowest_first()
        p50, p99, longest = histogram.percentile(50), histogram.percentile(99), histogram.max
        stage: Stage = {
            "name": stage_name(start, end, self._labels),
            "start": start,
            "end": end,
            "count": histogram.count,
            "cycles": {"p50": p50, "p99": p99, "max": longest},
            "exact": histogram.exact,
            "max_on": times.max_on,
            "slowest": cores[0],
            "outliers": list(filter(_stands_out, cores)),
            "cores": [times.shares[core].copy() for core in sorted(times.shares, key=lambda core: core[2:])],
        }
        if hz := self._hz:
            stage["us"] = {"p50": p50 * 1e6 / hz, "p99": p99 * 1e6 / hz, "max": longest * 1e6 / hz}
        return stage

    def _wait_warnings(self) -> list[str]:
        return [
            f"{stage_name(*key, self._labels)} took close to a multiple of 300 ms at {hz / 1e6:g} MHz, "
            f"{counted(cores.total(), 'time')} on {name_writers(cores)}. That is how the device waits on a full ring, "
            "so the dumping may be what is slow: dump less, or enlarge the ring"
            for key, times in self._stages.items()
            for hz, cores in times.waits.items()
        ]
