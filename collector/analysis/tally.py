"""What came of comparing one desc's dumps."""

import math
from collections.abc import Iterator
from operator import add
from typing import NamedTuple, cast

import numpy as np
from typing_extensions import NotRequired, TypedDict

from collector.analysis.arrange import rounding_words
from collector.analysis.dumps import Place, form_of, name_place
from collector.analysis.findings import DumpSource, Fault, Pair, Problem, judge, rounding_of, source_of, tolerance_of
from collector.analysis.golden.comparison import Comparison, Location, Placement
from collector.analysis.golden.mistakes import mistake, reordering_error, within_a_tile
from collector.model.cores import counted
from collector.model.labels import Labels
from collector.model.records import Record
from collector.tensors.compare import Tolerance


class About(TypedDict):
    desc: int
    #: As in its records.
    operand: NotRequired[str]
    stand_ins: NotRequired[list[str]]


class DiffFinding(About, Location):
    core_type: str
    #: None where the data names no block.
    block: int | None
    occurrence: int
    rank: NotRequired[int]
    device: NotRequired[int]
    launch: NotRequired[int]
    #: Which core wrote each side's dump; None for golden data, and for a dump that is missing.
    a: DumpSource | None
    b: DumpSource | None
    problem: Problem


class DescSummary(About):
    name: str | None
    compared: int
    different: int
    #: The blocks that have a difference.
    blocks: list[int]
    first: DiffFinding | None
    #: Where its dumps lie in the golden array, or in the one that the other run's make up.
    placement: NotRequired[Placement]


class _Difference(NamedTuple):
    order: tuple[float, Place]
    tile: int
    outliers: int


class Tally:
    def __init__(self, desc: int, labels: Labels, comparison: Comparison | None = None) -> None:
        self._label, self._labels, self._comparison = labels.tensor(desc), labels, comparison
        self._about: About = {"desc": desc}
        self._compared = self._values = 0
        self._differences: list[_Difference] = []
        #: The first of those that a share of mismatches may excuse, and of the others.
        self._firsts: dict[bool, tuple[_Difference, Pair, Fault, Tolerance]] = {}
        self._doubts: dict[str, str] = {}
        #: The largest error of each difference that looks like accumulation order.
        self._reordered: dict[_Difference, float] = {}
        #: The most that was added to the tolerances, and why, by side.
        self.rounding, self.rounded = Tolerance(), dict[str, str]()

    def add(self, pair: Pair) -> None:
        records = _records_of(pair)
        for record in records[:1] if not self._compared else ():
            self._about.update(cast(About, {key: record[key] for key in ("operand", "stand_ins") if key in record}))
        self._compared += 1
        rounding = rounding_of(records)
        if any(rounding):
            self.rounding = Tolerance(*map(max, self.rounding, rounding))
            for name, record in zip("AB" if pair.a else "B", records, strict=False):
                if words := rounding_words(record):
                    self.rounded.setdefault(name, words)
        compared, tolerance = self.as_judged(pair)
        self._values += compared.a.values.size if compared.a and compared.b else 0
        if fault := judge(compared, tolerance):
            self._differences.append(difference := _Difference((pair.step, pair.place), pair.tile, fault.outliers))
            first = self._firsts.get(is_slight := fault.outliers > 0)
            if first is None or difference < first[0]:
                self._firsts[is_slight] = difference, compared, fault, tolerance
            if (error := _reordering_error(compared)) is not None:
                self._reordered[difference] = error
        for topic, doubt in _doubts(compared, agree=not fault):
            self._doubts.setdefault(topic, doubt)

    def as_judged(self, pair: Pair) -> tuple[Pair, Tolerance]:
        """What is compared of a pair, and within what tolerance."""
        records = _records_of(pair)
        tolerance = Tolerance(*map(add, tolerance_of(records, self._label), rounding_of(records)))
        return pair.by_field(self._label.records) if self._label.records else pair, tolerance

    def differing(self) -> set[tuple[Place, int]]:
        """The place and tile of each pair that counts as different."""
        is_lenient = self._is_lenient
        return {(it.order[1], it.tile) for it in self._differences if not (it.outliers and is_lenient)}

    @property
    def _outliers(self) -> int:
        return sum(difference.outliers for difference in self._differences)

    @property
    def _is_lenient(self) -> bool:
        return 0 < self._outliers <= (self._label.mismatch_share or 0) * self._values

    def summary(self) -> tuple[tuple[float, Place] | None, DescSummary]:
        """With where in the kernel's order its first difference is."""
        is_lenient, comparison = self._is_lenient, self._comparison
        differences = [it for it in self._differences if not (it.outliers and is_lenient)]
        firsts = [first for is_slight, first in self._firsts.items() if not (is_slight and is_lenient)]
        order, finding = None, None
        if firsts:
            first = min(firsts, key=lambda first: first[0])
            order, finding = first[0].order, self.finding(*first[1:])
        elif comparison and not comparison.placed.can_pass:
            pair = comparison.pair(0)
            order, finding = (
                (math.inf, pair.place),
                self.finding(pair, Fault(lambda: {"kind": "unplaced"}), Tolerance()),
            )
        summary = {
            **self._about,
            "name": self._label.name,
            "compared": self._compared,
            "different": len(differences),
            "blocks": sorted({difference.order[1].block for difference in differences} - {-1}),
            "first": finding,
        }
        if comparison:
            summary["placement"] = comparison.placement({difference.tile for difference in differences})
        return order, cast(DescSummary, summary)

    def finding(self, pair: Pair, fault: Fault, tolerance: Tolerance) -> DiffFinding:
        place, problem, comparison = pair.place, fault.explain(), self._comparison
        numbers = {"rank": place.rank, "device": place.device, "launch": -1 if pair.launch is None else pair.launch}
        finding = {
            **self._about,
            "core_type": place.core_type,
            "block": place.told_block,
            "occurrence": place.occurrence,
            "a": source_of(pair.a),
            "b": source_of(pair.b),
            "problem": problem,
            **{name: number for name, number in numbers.items() if number >= 0},
        }
        located = comparison.locate(pair, problem) if comparison and not self._label.records else Location()
        if "values" in problem and "mistake" not in located and pair.a and pair.b and not self._label.records:
            record, a = pair.records[0], pair.a.values
            before, b = comparison.before(pair) if comparison else None, pair.b.values.reshape(a.shape)
            if found := within_a_tile(a, b, before, record["dtype"], record["data"], tolerance):
                located["mistake"] = found
            elif _reordering_error(pair) is not None:
                located["mistake"] = mistake("accumulation", "the errors are those of a sum taken in another order")
        return cast(DiffFinding, finding | located)

    def warnings(self) -> Iterator[str]:
        title = self._labels.describe(self._about["desc"], "tensor", self._about)
        yield from self._comparison.warnings() if self._comparison else ()
        yield from (f"{title} {doubt}" for doubt in self._doubts.values())
        if self._label.mismatch_share and self._outliers:
            yield (
                f"{title}: {counted(self._outliers, 'stray value')} out of tolerance, "
                f"{100 * self._outliers / self._values:.3g}%, {'within' if self._is_lenient else 'over'} the "
                f"{100 * self._label.mismatch_share:g}% allowed"
            )
        if self._reordered and not (self._is_lenient and len(self._firsts) == 1):
            # A margin, as other inputs will give other errors.
            atol, count = float(f"{2 * max(self._reordered.values()):.0e}"), len(self._reordered)
            yield (
                f"{title}: {count} of {counted(len(self._differences), 'difference')} look{'s' * (count == 1)} like "
                f"accumulation order; --atol {atol:g}, or `atol` in its label, would allow for that"
            )
            if other := min((it for it in self._differences if it not in self._reordered), default=None):
                yield f"{title}: the first difference that does not is at {name_place(other.order[1])}"


def _records_of(pair: Pair) -> list[Record]:
    return [*pair.records, pair.assembled_from] if pair.assembled_from else pair.records


def _reordering_error(pair: Pair) -> float | None:
    a, b = pair.a, pair.b
    if not (a and b and a.dump) or a.short_of or a.values.size != b.values.size:
        return None
    return reordering_error(a.values.ravel(), b.values.ravel(), a.dump.record["dtype"])


def _doubts(pair: Pair, agree: bool) -> Iterator[tuple[str, str]]:
    records = pair.records
    if len(records) == 2 and len({(record["dtype"], *record.get("shape", ())) for record in records}) > 1:
        yield "form", f"is {form_of(records[0])} in A, but {form_of(records[1])} in B"
    # The statistics count a layout's padding too, so they only say where to look.
    if agree and pair.a and "stats" in records[0] and records[0]["stats"]["nan"] and np.isnan(pair.a.values).any():
        block = f" (block {pair.place.block})" * (pair.place.block >= 0)
        yield "nan", f"has NaN in the same places in A and B{block}, which counts as equal"
