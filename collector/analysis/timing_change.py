"""How a kernel's timing has changed against a baseline, and whether that is more than noise.

The cores and ranks of a launch share its luck, so a launch is one sample however many they are. Neighbouring launches
share some too, so many are averaged into a few batches. Where a side has several jobs, each job is one sample.
"""

import math
from collections import defaultdict
from itertools import zip_longest
from typing import Literal

from typing_extensions import TypedDict

from collector.analysis.intervals import stage_name, stage_title
from collector.analysis.launch_times import LaunchTimes, StageKey, Total, cut_of
from collector.analysis.noise import Noise, noise_of
from collector.analysis.question import EachRun
from collector.common.errors import NoOutput
from collector.model.cores import counted, name_and_count
from collector.model.labels import Labels

#: The chance that all intervals of one comparison hold the truth.
CONFIDENCE = 0.95
_FEWEST_BATCHES, _FEWEST_JOBS = 6, 3
#: An interval wider than a factor of e to this says nothing more.
_WIDEST = 20
_WHOLE = StageKey(-1, -1)

Unit = Literal["launch", "job"]
#: `unproven` is a change between single samples, which nothing can tell from noise.
Verdict = Literal["slower", "faster", "noise", "unproven", "added", "removed"]


class Mean(TypedDict):
    cycles: float
    us: float | None
    #: How many durations it is the mean of, and how many independent samples those make.
    count: int
    samples: int


class Change(TypedDict):
    name: str
    #: The name, with ids in decimal too.
    title: str
    old: Mean | None
    new: Mean | None
    #: 0.05 is 5% slower.
    change: float | None
    #: Its confidence interval, if there are samples enough for one.
    low: float | None
    high: float | None
    verdict: Verdict
    over_limit: bool


class Measured(TypedDict):
    jobs: list[str]
    devices: int
    launches: int


class ChangeResult(TypedDict):
    hz: float | None
    old: Measured
    new: Measured
    #: What the samples are.
    unit: Unit
    confidence: float
    fail_over: float | None
    passed: bool
    stages: list[Change]
    #: From a launch's first stamp to its last, on the slowest rank.
    launch: Change
    warnings: list[str]


class _Side:
    """Each stage's samples, by their place among the side's batches or jobs."""

    def __init__(self, each: EachRun[LaunchTimes], cut: int, unit: Unit) -> None:
        jobs = {job.name: [it for run in job.runs for it in each.runs[run].devices()] for job in each.jobs()}
        jobs = {name: devices for name, devices in jobs.items() if devices}
        launches = [
            (job, list(filter(None, together)))
            for job, devices in enumerate(jobs.values())
            for together in zip_longest(*devices)
        ]
        self.extent = Measured(jobs=list(jobs), devices=max(map(len, jobs.values()), default=0), launches=len(launches))
        self.samples = defaultdict[StageKey, defaultdict[int, Total]](lambda: defaultdict(Total))
        self.broken = 0
        batches = max(_FEWEST_BATCHES, math.isqrt(len(launches)))
        for index, (job, together) in enumerate(launches):
            place = job if unit == "job" else index * batches // len(launches)
            if any(it.is_broken for it in together):
                self.broken += 1
            else:
                self.samples[_WHOLE][place].add(max(it.ended - it.began for it in together))
            for launch in together:
                for (start, end, cuts), total in launch.stages.items():
                    if cuts & cut:
                        self.samples[StageKey(start, end)][place].add(total.cycles, total.count)
        self.core_means = defaultdict[StageKey, list[float]](list)
        for run in each.runs.values():
            for (start, end, cuts), cores in run.cores.items():
                if cuts & cut:
                    self.core_means[StageKey(start, end)] += [total.mean for total in cores.values()]

    def mean(self, key: StageKey, hz: float | None) -> Mean | None:
        if not (samples := self.samples.get(key)):
            return None
        count = sum(it.count for it in samples.values())
        cycles = sum(it.cycles for it in samples.values()) / count
        return {"cycles": cycles, "us": cycles * 1e6 / hz if hz else None, "count": count, "samples": len(samples)}


class TimingChange:
    """Compares what `new` and `old` were fed. A slowdown over `fail_over`, such as 0.05, fails unless it is noise."""

    def __init__(
        self,
        new: EachRun[LaunchTimes],
        old: EachRun[LaunchTimes],
        labels: Labels,
        *,
        hz: float | None = None,
        built_in: bool = False,
        fail_over: float | None = None,
    ) -> None:
        self._each = {"the baseline": old, "the new run": new}
        self._labels, self._hz, self._limit = labels, hz, fail_over
        timed = (sum(any(each.runs[run].cores for run in job.runs) for job in each.jobs()) for each in (new, old))
        self._unit: Unit = "job" if max(timed) >= _FEWEST_JOBS else "launch"
        cut = cut_of([*new.runs.values(), *old.runs.values()], built_in)
        self._new, self._old = _Side(new, cut, self._unit), _Side(old, cut, self._unit)

    def result(self) -> ChangeResult:
        for name, side in zip(self._each, (self._old, self._new), strict=True):
            if not side.samples:
                raise NoOutput(f"no launch of {name} has two timestamps on one core; add stamps or widen the filters")
        keys = [*{**self._new.core_means, **self._old.core_means}, _WHOLE]
        risk = (1 - CONFIDENCE) / max(1, len(self._new.samples.keys() & self._old.samples.keys()))  # Bonferroni's
        *stages, launch = changes = [self._change(key, risk) for key in keys]
        return {
            "hz": self._hz,
            "old": self._old.extent,
            "new": self._new.extent,
            "unit": self._unit,
            "confidence": CONFIDENCE,
            "fail_over": self._limit,
            "passed": not any(it["over_limit"] for it in changes),
            "stages": stages,
            "launch": launch,
            "warnings": self._input_warnings() + self._doubts(changes),
        }

    def _change(self, key: StageKey, risk: float) -> Change:
        old, new = self._old.mean(key, self._hz), self._new.mean(key, self._hz)
        name, title = ("whole launch" if key == _WHOLE else it(*key, self._labels) for it in (stage_name, stage_title))
        found = Change(
            name=name,
            title=title,
            old=old,
            new=new,
            change=None,
            low=None,
            high=None,
            verdict="noise",
            over_limit=False,
        )
        if not (old and new):
            found["verdict"] = "unproven" if key == _WHOLE else "added" if new else "removed"
            return found
        before, after = max(old["cycles"], 1), max(new["cycles"], 1)  # a stage can be shorter than one tick
        found["change"] = change = after / before - 1
        if noise := self._noise(key):
            factor = math.exp(min(noise.margin(risk), _WIDEST))
            # The clock counts whole cycles, so one of them is never a change.
            low, high = (after - 1) / before / factor - 1, (after + 1) / before * factor - 1
            found["low"], found["high"] = low, high
            found["verdict"] = "slower" if low > 0 else "faster" if high < 0 else "noise"
        else:
            # What the cores of one launch differ by is the least that its noise can be.
            least = noise_of(self._new.core_means.get(key, [after]), self._old.core_means.get(key, [before]))
            if abs(after - before) > 1 and abs(math.log(after / before)) > (least.margin(risk) if least else 0):
                found["verdict"] = "unproven"
        found["over_limit"] = self._limit is not None and found["verdict"] != "noise" and change > self._limit
        return found

    def _noise(self, key: StageKey) -> Noise | None:
        """Where both sides ran the same launches, each is set against its like, so a cold first one is no noise."""
        new, old = self._new.samples[key], self._old.samples[key]
        same = self._new.extent["launches"] == self._old.extent["launches"] and new.keys() == old.keys()
        after, before = [it.mean for it in new.values()], [it.mean for it in old.values()]
        return noise_of(after, before, paired=same and self._unit == "launch")

    def _input_warnings(self) -> list[str]:
        texts = [
            f"in {name}, {text}"
            for name, each in self._each.items()
            for text in dict.fromkeys(text for own in each.result().values() for text in own)
        ]
        if (old := self._old.extent["devices"]) != (new := self._new.extent["devices"]):
            texts.append(f"the baseline ran on {counted(old, 'device')}, and the new run on {new}")
        return texts

    def _doubts(self, changes: list[Change]) -> list[str]:
        texts, more = [], "more jobs" if self._unit == "job" else "more launches"
        if single := [it for it in changes if it["change"] is not None and it["low"] is None]:
            texts.append(
                f"one {self._unit} on each side cannot tell a change from noise{_in(single, changes)}; time {more}"
                + ("" if self._limit is None else ". Until then, what is unproven counts against the limit")
            )
        if self._limit is not None and (
            vague := [it for it in changes if it["verdict"] == "noise" and (it["high"] or 0) > self._limit]
        ):
            texts.append(f"noise could hide a slowdown over the limit{_in(vague, changes)}; time {more}")
        if self._old.broken or self._new.broken:
            texts.append("launches with lost or doubtful stamps do not count for the whole launch")
        elif recounted := list(filter(self._is_recounted, changes)):
            texts.append(f"the count for each launch has changed{_in(recounted, changes)}; the times are of one pass")
        return texts

    def _is_recounted(self, change: Change) -> bool:
        if not (change["old"] and change["new"]):
            return False
        old, new = (
            mean["count"] / side.extent["launches"]
            for mean, side in ((change["old"], self._old), (change["new"], self._new))
        )
        return not math.isclose(old, new, rel_tol=0.05)


def _in(some: list[Change], changes: list[Change]) -> str:
    return "" if len(some) == len(changes) else f", in {name_and_count([it['title'] for it in some], 2)}"
