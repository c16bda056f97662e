"""Did a job pass? The verdict for CI."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, get_args

from typing_extensions import TypedDict

from collector.analysis.gaps import DataGaps
from collector.analysis.nonfinite import finding_in
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import name_numbers, run_of, writer_of
from collector.model.filters import Filter
from collector.model.jobs import jobs_of
from collector.model.labels import Labels
from collector.model.records import Origin, Record, without_head

Fault = Literal["assert", "nan", "inf", "loss", "empty"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
BY_DEFAULT: tuple[Fault, ...] = ("assert", "nan", "loss", "empty")

_EXAMPLES = 5
_LONGEST_TEXT = 1000
_NO_HOST_LINES = Filter(no_host_lines=True)


class Example(TypedDict):
    run: str
    rank: int | None
    launch: int | None
    core: str | None
    desc: int | None
    text: str


class FaultFound(TypedDict):
    kind: Fault
    #: Whether it is one that the check fails on.
    fails: bool
    count: int
    ranks: list[int]
    #: A few, from the earliest launches.
    examples: list[Example]


class JobVerdict(TypedDict):
    job: str
    passed: bool
    #: What kernels wrote: printfs, asserts, tensors and timestamps. A line that may be the host's does not count.
    records: int
    faults: list[FaultFound]


class CheckResult(TypedDict):
    passed: bool
    fail_on: list[Fault]
    jobs: list[JobVerdict]
    #: Why there is no output, if there is none.
    empty: str | None
    #: That of the command, if one was run. Minus the signal that ended it.
    exit_status: int | None
    warnings: list[str]


def parse_faults(texts: Iterable[str]) -> list[Fault]:
    """From what a user types: `assert,nan` is the list, while `+inf` and `-loss` change the default one."""
    items = [item for text in texts for item in text.lower().replace(",", " ").split()]
    chosen: set[str] = set(BY_DEFAULT if all(item[0] in "+-" for item in items) else ())
    for item in items:
        if (name := item.lstrip("+-")) not in FAULTS:
            raise AscdumpError(f"{item!r} is nothing to fail on: choose from {', '.join(FAULTS)}, or add one as +inf")
        chosen = chosen - {name} if item[0] == "-" else chosen | {name}
    return [fault for fault in FAULTS if fault in chosen]


class _Checked:
    """One run."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self.records = origin, 0
        self.counts: Counter[Fault] = Counter()
        self.examples: defaultdict[Fault, list[Example]] = defaultdict(list)

    def note(self, fault: Fault, record: Record, device: int, text: str) -> None:
        self.counts[fault] += 1
        example: Example = {
            "run": run_of(self.origin),
            "rank": self.origin.get("rank"),
            "launch": record.get("launch"),
            "core": writer_of(record, device).name or None,
            "desc": record.get("desc"),
            "text": text[:_LONGEST_TEXT],
        }
        self.examples[fault] = _earliest([*self.examples[fault], example])


class Check:
    def __init__(self, labels: Labels, chosen: Filter, fail_on: Collection[Fault] = BY_DEFAULT) -> None:
        self._labels, self._chosen, self._fail_on = labels, chosen, fail_on
        self._runs: dict[str, _Checked] = {}
        self._gaps = DataGaps(chosen)
        #: The descs with -inf, of which no label says whether they are masks.
        self._masks: set[int] = set()

    def add(self, batch: Batch) -> None:
        origin, device = batch.origin, batch.origin.get("device", -1)
        run = self._runs.get(key := run_of(origin)) or self._runs.setdefault(key, _Checked(origin))
        self._gaps.add(Batch(origin, batch.of_kind("notice")))
        batch = self._chosen.narrow(batch)
        printfs = batch.of_kind("printf")
        run.records += sum(map(_NO_HOST_LINES.matches_core, printfs)) + len(
            batch.of_kind("assert", "tensor", "timestamp")
        )
        if "inf" in self._fail_on:
            descs = {it["desc"] for it in batch.of_kind("tensor") if "neg_inf" in it and "doubtful" not in it}
            self._masks |= {desc for desc in descs if self._labels.tensor(desc).mask is None}
        for record in batch.of_kind("assert", "loss", "tensor"):
            if record["kind"] == "assert":
                run.note("assert", record, device, without_head(record["text"]).strip())
            elif record["kind"] == "loss":
                run.note("loss", record, device, f"{record.get('text', 'records were lost')} ({record['reason']})")
            elif found := finding_in(record, self._labels):
                tensor = self._labels.describe(record["desc"], "tensor", record)
                if found.nan:
                    run.note("nan", record, device, f"{tensor} has {found.nan} NaN")
                if found.inf:
                    run.note("inf", record, device, f"{tensor} has {found.inf} Inf")

    def result(self, why_empty: str = "there are no records", exit_status: int | None = None) -> CheckResult:
        jobs = [
            self._verdict(job.name, [self._runs[key] for key in job.runs])
            for job in jobs_of(run.origin for run in self._runs.values())
        ]
        is_empty = not any(job["records"] for job in jobs)
        fails = bool(exit_status) or (is_empty and "empty" in self._fail_on) or not all(job["passed"] for job in jobs)
        return {
            "passed": not fails,
            "fail_on": list(self._fail_on),
            "jobs": jobs,
            "empty": why_empty if is_empty else None,
            "exit_status": exit_status,
            "warnings": self._gaps.warnings() + self._assumed_masks(),
        }

    def _assumed_masks(self) -> list[str]:
        descs = name_numbers(sorted(self._masks))
        return [f"the -inf in desc {descs} was taken for a mask's; if it is none, label it mask = false"] * bool(descs)

    def _verdict(self, name: str, runs: list[_Checked]) -> JobVerdict:
        faults: list[FaultFound] = [
            {
                "kind": fault,
                "fails": fault in self._fail_on,
                "count": sum(run.counts[fault] for run in hit),
                "ranks": [run.origin["rank"] for run in hit if "rank" in run.origin],
                "examples": _earliest(example for run in hit for example in run.examples[fault]),
            }
            for fault in FAULTS
            if (hit := [run for run in runs if run.counts[fault]])
        ]
        passed = not any(fault["fails"] for fault in faults)
        return {"job": name, "passed": passed, "records": sum(run.records for run in runs), "faults": faults}


def _earliest(examples: Iterable[Example]) -> list[Example]:
    return sorted(examples, key=lambda it: (it["launch"] is None, it["launch"] or 0))[:_EXAMPLES]
