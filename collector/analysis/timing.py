"""How long each stage of a kernel takes, and on which core. A stage is a pair of consecutive timestamp descs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from typing_extensions import NotRequired, TypedDict

from collector.analysis.gaps import DataGaps
from collector.analysis.histogram import Histogram
from collector.analysis.intervals import BUILT_IN, MOST_STAGES, OWN, Interval, Intervals, stage_name, stage_title
from collector.analysis.trace import Trace
from collector.model.batch import Batch
from collector.model.cores import Writer, counted, name_writers, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels

#: A core stands out when its mean is this many times that of its typical peer, and more than a few ticks of the clock.
_OUTLIER_RATIO, _FEW_CYCLES = 2, 10
_MOST_PENDING = 1 << 16
# On a full ring the device sleeps so many cycles at a time, up to 15 times.
_WAIT_CYCLES, _MOST_WAITS, _WAIT_MARGIN = 15_000_000, 15, 0.05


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
    #: The name, with ids in decimal too.
    title: str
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
    #: Of a run.
    cores: NotRequired[list[CoreShare]]
    #: Of a job: each rank, such as `rank 13`, against the typical one, slowest first.
    ranks: NotRequired[list[CoreTime]]


class TimingResult(TypedDict):
    #: In the order in which they were first seen.
    stages: list[Stage]
    #: The names of the built-in stamps that the stages pass over.
    passed_over: list[str]
    warnings: list[str]


def stands_out(time: CoreTime) -> bool:
    return time.get("ratio", 0) >= _OUTLIER_RATIO and time["mean_cycles"] > _FEW_CYCLES


def slowest_first(means: Iterable[tuple[str, str | None, float]]) -> list[CoreTime]:
    """From each one's name, the kind of its peers if it has any, and its mean."""
    times, peers = [], defaultdict(list)
    for name, kind, mean in sorted(means, key=lambda it: -it[2]):
        times.append(time := CoreTime(core=name, mean_cycles=mean))
        peers[kind].append(time)
    for alike in (alike for kind, alike in peers.items() if kind is not None and len(alike) > 1):
        middle = {(len(alike) - 2) // 2, (len(alike) - 1) // 2}  # of the others
        for index, time in enumerate(alike):
            typical = fmean(alike[at + (at >= index)]["mean_cycles"] for at in middle)
            time["ratio"] = max(time["mean_cycles"], 1) / max(typical, 1)  # a stage can be shorter than one tick
    return times


class StageTimes:
    def __init__(self) -> None:
        self.histogram = Histogram()
        self.shares: dict[Writer, CoreShare] = {}
        self.max_on = ""
        #: How often each core took as long as a wait on a full ring.
        self.waits: Counter[Writer] = Counter()

    def add(self, by_core: list[tuple[Writer, list[int]]]) -> None:
        most = self.histogram.max
        for core, durations in by_core:
            if not (share := self.shares.get(core)):
                share = self.shares[core] = {"core": str(core), "count": 0, "total_cycles": 0, "max_cycles": 0}
            share["count"] += len(durations)
            share["total_cycles"] += sum(durations)
            share["max_cycles"] = max(share["max_cycles"], longest := max(durations))
            if not self.max_on or longest > most:
                self.max_on, most = share["core"], longest
            for waits in [cycles / _WAIT_CYCLES for cycles in durations] if 2 * longest > _WAIT_CYCLES else ():
                if 0.5 < waits < _MOST_WAITS + 0.5 and abs(waits - round(waits)) <= _WAIT_MARGIN:
                    self.waits[core] += 1
        self.histogram.add([cycles for _, durations in by_core for cycles in durations])

    def means(self) -> list[tuple[str, str | None, float]]:
        """For `slowest_first`."""
        return [
            (share["core"], None if core.is_nobody else core.core_type, share["total_cycles"] / share["count"])
            for core, share in sorted(self.shares.items())
        ]


class Timing:
    """Takes the records of one run, in bounded memory, and times the `chosen` stamps. With no `hz`, in cycles only."""

    def __init__(
        self, labels: Labels, chosen: Filter = EVERYTHING, hz: float | None = None, trace: Trace | None = None
    ) -> None:
        self._labels, self._hz, self._trace = labels, hz, trace
        self._intervals, self._gaps = Intervals(labels, chosen), DataGaps(chosen)
        self._stages: dict[int, dict[tuple[int, int], StageTimes]] = {OWN: {}, BUILT_IN: {}}
        self._left_out: Counter[int] = Counter()
        #: Durations that are yet to be counted, which costs as much for one as for many.
        self._pending = defaultdict[tuple[int, int, Writer, int], list[int]](list)
        self._pending_count = 0

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        rows, pending = self._intervals.add_as_rows(batch), self._pending
        if self._trace and (intervals := list(map(Interval._make, rows))):
            self._trace.add(run_of(batch.origin), intervals)
            rows = iter(intervals)
        for writer, _, start, end, _, cycles, cuts, _ in rows:
            pending[start, end, writer, cuts].append(cycles)
        self._pending_count += batch.size
        if self._pending_count > _MOST_PENDING or len(pending) > _MOST_PENDING // 8:
            self._settle()

    def _settle(self) -> None:
        by_stage = defaultdict[tuple[int, int, int], list[tuple[Writer, list[int]]]](list)
        for (start, end, writer, cuts), durations in self._pending.items():
            for cut in self._stages:
                if cut & cuts:
                    by_stage[start, end, cut].append((writer, durations))
        self._pending.clear()
        self._pending_count = 0
        for (start, end, cut), by_core in by_stage.items():
            stages, key = self._stages[cut], (start, end)
            if key not in stages and len(stages) < MOST_STAGES:
                stages[key] = StageTimes()
            if key in stages:
                stages[key].add(by_core)
            else:
                self._left_out[cut] += sum(len(durations) for _, durations in by_core)

    def cut(self, built_in: bool) -> int:
        """A kernel with no stamps of its own is timed by the built-in ones."""
        self._settle()
        return BUILT_IN if built_in or not self._stages[OWN] else OWN

    def stages(self, built_in: bool) -> dict[tuple[int, int], StageTimes]:
        return self._stages[self.cut(built_in)]

    def result(self, built_in: bool = False) -> TimingResult:
        stages = self._stages[cut := self.cut(built_in)]
        warnings = self._gaps.warnings() + [self._wait_warning(*key, it) for key, it in stages.items() if it.waits]
        if left_out := self._left_out[cut]:
            warnings.append(f"{counted(left_out, 'interval')} beyond the first {MOST_STAGES} stages left out")
        if self._intervals.shared_entries:
            warnings.append(
                "the text names no core, and some cores began at the same cycle: of their stamps only neighbours "
                "were paired, which may be of two cores where a launch spans several polls"
            )
        passed_over = sorted(self._intervals.built_in_seen) if cut == OWN else []
        return {
            "stages": [self._stage(*key, times) for key, times in stages.items()],
            "passed_over": [str(self._labels.name(desc, "timestamp")) for desc in passed_over],
            "warnings": warnings,
        }

    def _stage(self, start: int, end: int, times: StageTimes) -> Stage:
        shares = [times.shares[core].copy() for core in sorted(times.shares, key=lambda core: core[2:])]
        return self.describe(start, end, times.histogram, times.max_on, slowest_first(times.means())) | {
            "cores": shares
        }

    def describe(self, start: int, end: int, histogram: Histogram, max_on: str, cores: list[CoreTime]) -> Stage:
        p50, p99, longest = histogram.percentile(50), histogram.percentile(99), histogram.max
        stage: Stage = {
            "name": stage_name(start, end, self._labels),
            "title": stage_title(start, end, self._labels),
            "start": start,
            "end": end,
            "count": histogram.count,
            "cycles": {"p50": p50, "p99": p99, "max": longest},
            "exact": histogram.exact,
            "max_on": max_on,
            "slowest": cores[0],
            "outliers": list(filter(stands_out, cores)),
        }
        if hz := self._hz:
            stage["us"] = {"p50": p50 * 1e6 / hz, "p99": p99 * 1e6 / hz, "max": longest * 1e6 / hz}
        return stage

    def _wait_warning(self, start: int, end: int, times: StageTimes) -> str:
        wait = f"{_WAIT_CYCLES:,} cycles (300 ms on A2 and A3, 15 ms on 950)"
        if self._hz:
            wait = f"{_WAIT_CYCLES * 1e3 / self._hz:.4g} ms ({_WAIT_CYCLES:,} cycles)"
        title = stage_title(start, end, self._labels)
        return (
            f"{title} took close to a multiple of {wait}, {counted(times.waits.total(), 'time')} on "
            f"{name_writers(times.waits)}. That is how the device waits on a full ring, so the dumping may be what is "
            "slow: dump less, or raise simd_printf_fifo_size_per_core in the JSON file given to aclInit. A tensor "
            "larger than the ring vanishes without a trace"
        )
