"""Where a run first departs from another run, or from golden data.

"First" is in the kernel's own order: of all the dumps that differ, the one with the fewest before it in its block.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby

import numpy as np
from typing_extensions import NotRequired, TypedDict

from collector.analysis.arrange import arrange, label_for, reinterpret
from collector.analysis.doubts import Doubts
from collector.analysis.dumps import Dump, Dumps, Place, form_of
from collector.analysis.findings import Pair, Side
from collector.analysis.golden.arrays import GoldenData, golden_arrays
from collector.analysis.golden.assembly import differ_in_tiling, place_in_other_run
from collector.analysis.golden.comparison import Comparison
from collector.analysis.golden.doubted import place_despite_doubt
from collector.analysis.golden.placing import place
from collector.analysis.golden.survey import LocatedDumps, open_references, surveys
from collector.analysis.tally import DescSummary, DiffFinding, Tally
from collector.common.errors import AscdumpError
from collector.model.cores import name_some
from collector.model.filters import Filter
from collector.model.labels import Labels, TensorLabel
from collector.model.records import Record
from collector.tensors.compare import Tolerance


class Rounding(TypedDict):
    """The most that was added to the tolerances, for values that came from text."""

    rtol: float
    atol: float


class DiffResult(TypedDict):
    equal: bool
    first: DiffFinding | None
    descs: list[DescSummary]
    warnings: list[str]
    #: How each golden array was cut and shared, for the user to check.
    golden: list[str]
    rounding: NotRequired[Rounding]


class Diff(LocatedDumps):
    """Takes A. B is another run's dumps, or golden data. Tolerances and hints are in the labels."""

    def __init__(self, labels: Labels, chosen: Filter, b: LocatedDumps | GoldenData) -> None:
        super().__init__(labels, chosen)
        self._b = b
        self._comparisons: dict[int, Comparison] = {}
        self._tallies: dict[int, Tally] = {}

    def result(self) -> DiffResult:
        self._comparisons = {}
        if isinstance(self._b, Dumps):
            pairs, warnings = self._against_run(self._b, doubts := Doubts(self, self._b))
        else:
            pairs, warnings = self._against_golden(self._b, doubts := Doubts(self))
        tallies = self._tallies = {}
        for pair in chain(doubts.sure_pairs(pairs), *(it.pairs() for it in self._comparisons.values())):
            if (desc := pair.place.desc) not in tallies:
                tallies[desc] = Tally(desc, self.labels, self._comparisons.get(desc))
            self._count(pair)
        warnings += (passed_over := doubts.warnings(self.labels))
        if not (tallies or passed_over or isinstance(self._b, Dumps)):
            raise AscdumpError("there is no golden file for the chosen cores' tensors; widen the filters")
        result = _result([tallies[desc] for desc in sorted(tallies)], warnings)
        result["golden"] = [note for comparison in self._comparisons.values() for note in comparison.notes()]
        return result

    def _count(self, pair: Pair) -> None:
        self._tallies[pair.place.desc].add(pair)

    def _against_run(self, b: Dumps, doubts: Doubts) -> tuple[Iterable[Pair], list[str]]:
        """The pairs of the descs that are tiled alike, and warnings."""
        self.align(b)
        b.align(self)
        producers = [one_run_each(dumps, name) for dumps, name in ((self, "A"), (b, "B"))]
        in_a, in_b = self.warnings(), b.warnings()
        warnings = [
            f"in {'B' if warning not in in_a else 'A and B' if warning in in_b else 'A'}, {warning}"
            for warning in dict.fromkeys(in_a + in_b)
        ]
        descs = [it for it in set(self.descs()) & set(b.descs()) if it not in doubts and self._may_be_retiled(it, b)]
        for mine, theirs in zip(surveys(self, descs), surveys(b, descs), strict=True):
            if not differ_in_tiling(mine, theirs):
                continue
            if placed := place_in_other_run(mine, theirs):
                self._comparisons[mine.desc] = Comparison(mine, placed, self.chosen, theirs.largest)
            else:
                warnings.append(
                    f"{mine.title} is tiled differently in A and B, and nothing places the tiles; give "
                    "--origin-printf, or --golden-shape with B's --origin or --tiling"
                )
        # One rank may be compared with another.
        return _pair_runs(self, b, self._comparisons, by_rank=max(map(len, producers)) > 1), warnings

    def _may_be_retiled(self, desc: int, b: Dumps) -> bool:
        records, label = (self.largest(desc), b.largest(desc)), self.labels.tensor(desc)
        if label.records or label.shape or any(it["dtype"] == "unknown" or "operand" in it for it in records):
            return False
        is_told = bool(label.origin_printf or label.origin or label.tiling) or records[0]["position"] == "GM"
        return is_told or form_of(records[0]) != form_of(records[1]) or self.shares(desc) != b.shares(desc)

    def _against_golden(self, data: GoldenData, doubts: Doubts) -> tuple[Iterable[Pair], list[str]]:
        """The pairs of the descs that were not dumped at all, and warnings."""
        one_run_each(self, "A")
        arrays, ignored = golden_arrays(data, self.descs(), self.chosen, self.labels)
        references = open_references(self, arrays)
        for survey in surveys(self, references):
            reference = references[survey.desc]
            if survey.desc in doubts:
                is_sure = np.array([doubts.is_sure(entry.place) for entry in survey.entries])
                placed = place_despite_doubt(survey, reference, is_sure)
            else:
                placed = place(survey.tiles, reference, survey.label, survey.hinted(reference.shape))
            self._comparisons[survey.desc] = Comparison(survey, placed, self.chosen)
        absent = [] if self.chosen.cores else arrays.keys() - references.keys()
        pairs = [Pair(Place(-1, -1, "", 0, desc, 0), math.inf, None, Side(np.empty(0))) for desc in absent]
        return pairs, self.warnings() + ignored


def _result(tallies: list[Tally], warnings: list[str]) -> DiffResult:
    summaries = [tally.summary() for tally in tallies]
    firsts = [(order, summary["first"]) for order, summary in summaries if order]
    result: DiffResult = {
        "equal": not firsts,
        "first": min(firsts, key=lambda first: first[0])[1] if firsts else None,
        "descs": [summary for _, summary in summaries],
        "warnings": warnings + [warning for tally in tallies for warning in tally.warnings()],
        "golden": [],
    }
    if rounded := dict(sorted(item for tally in tallies for item in tally.rounded.items())):
        most = Tolerance(*map(max, zip(*(tally.rounding for tally in tallies), strict=True)))
        result["rounding"] = {"rtol": most.rtol, "atol": most.atol}
        how = " and ".join(dict.fromkeys(rounded.values()))
        more = ", and ".join(f"{name} by {value:g}" for name, value in most._asdict().items() if value)
        result["warnings"].append(
            f"the values of {' and '.join(rounded)} came from text, {how}; to allow for that rounding, the tolerance "
            f"was raised: {more}"
        )
    return result


def _pair_runs(a: Dumps, b: Dumps, left_out: Collection[int], by_rank: bool) -> Iterator[Pair]:
    """Matches by place. A pair counts if either of its dumps is selected, as a block changes core between runs."""

    def key(tagged: tuple[str, Dump]) -> tuple[int | str, ...]:
        return tagged[1].place[0 if by_rank else 2 :]

    for _, matched in groupby(heapq.merge((("a", dump) for dump in a), (("b", dump) for dump in b), key=key), key):
        dumps = dict(matched)
        some = next(iter(dumps.values()))
        if any(dump.selected for dump in dumps.values()) and some.place.desc not in left_out:
            yield pair_of(dumps, a.labels.tensor(some.place.desc))


def pair_of(dumps: dict[str, Dump], label: TensorLabel) -> Pair:
    """From the dumps that two runs, `a` and `b`, have at one place."""
    some = next(iter(dumps.values()))
    if len(dumps) == 2:
        dumps = {"a": _comparable(dumps["a"], dumps["b"].record), "b": _comparable(dumps["b"], dumps["a"].record)}
    sides = {name: Side.of(dump, label) for name, dump in dumps.items()}
    if len(sides) == 2 and label.shape and all(side.short_of for side in sides.values()):
        # Raises: what fits neither run is a wrong label, not a finding.
        arrange(some.record, label_for(some.record, label))
    return Pair(some.place, some.step, sides.get("a"), sides.get("b"), some.record.get("launch"))


def _comparable(dump: Dump, other: Record) -> Dump:
    """Takes the other's dtype if it has none. The console prints no values beyond the shape, so those are left out."""
    record = dump.record
    if record["dtype"] == "unknown" != other["dtype"] and len(record["data"]) == len(other["data"]):
        return dump._replace(record=reinterpret(record, other["dtype"]))
    is_text = "core_id" not in other or other.keys() & {"decimals", "op"}
    ends_with_shape = "shape" in other and other["count"] == math.prod(other["shape"]) < record["count"]
    if is_text and ends_with_shape and form_of(record) == form_of(other):
        return dump._replace(record=record | {"count": other["count"]})
    return dump


def one_run_each(dumps: Dumps, name: str) -> list[tuple[int, int]]:
    """The ranks and devices in `dumps`, having checked that none of them has several runs."""
    runs = dumps.runs()
    for names in runs.values():
        if len(names) > 1:
            jobs = [job for job in dumps.jobs() if job.runs.keys() & names]
            names, what = [job.name for job in jobs], "jobs" if any(len(job.runs) > 1 for job in jobs) else "runs"
            listed = name_some(names, 3)
            raise AscdumpError(f"{name} holds {len(names)} {what} ({listed}); name one by its path, or with --run")
    return list(runs)
