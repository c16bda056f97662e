"""Where a run first departs from another run, or from golden data.

"First" is in the kernel's own order: of all the dumps that differ, the one with the fewest before it in its block.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import add
from pathlib import Path
from typing import cast

import numpy as np
from typing_extensions import NotRequired, TypedDict

from collector.analysis.arrange import arrange, label_for, reinterpret, rounding_words
from collector.analysis.dumps import Dump, Dumps, Place, form_of
from collector.analysis.findings import Pair, Problem, Side, Source, judge, source_of
from collector.analysis.golden import Golden
from collector.analysis.golden_file import golden_files
from collector.analysis.tiling import Tiling
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Record
from collector.tensors.compare import DEFAULT_TOLERANCES, Tolerance


class About(TypedDict):
    desc: int
    #: As in its records.
    operand: NotRequired[str]
    stand_ins: NotRequired[list[str]]


class Finding(About):
    core_type: str
    #: None where the data names no block.
    block: int | None
    occurrence: int
    rank: NotRequired[int]
    device: NotRequired[int]
    #: Which core wrote each side's dump; None for golden data, and for a dump that is missing.
    a: Source | None
    b: Source | None
    problem: Problem


class DescSummary(About):
    name: str | None
    compared: int
    different: int
    #: The blocks that have a difference.
    blocks: list[int]
    first: Finding | None


class Rounding(TypedDict):
    """The most that was added to the tolerances, for values that came from text."""

    rtol: float
    atol: float


class DiffResult(TypedDict):
    equal: bool
    first: Finding | None
    descs: list[DescSummary]
    warnings: list[str]
    #: How each golden array was cut and shared, for the user to check.
    golden: list[str]
    rounding: NotRequired[Rounding]


@dataclass
class _Tally:
    about: About
    compared: int = 0
    different: int = 0
    blocks: set[int] = field(default_factory=set)
    first: tuple[tuple[float, Place], Finding] | None = None


class Diff(Dumps):
    """Takes A. B is another run's dumps, or the path of golden data."""

    def __init__(
        self, labels: Labels, chosen: Filter, b: Dumps | Path, rtol: float | None, atol: float | None, tiling: Tiling
    ) -> None:
        super().__init__(labels, chosen)
        self._b, self._tolerances, self._tiling = b, (rtol, atol), tiling

    def result(self) -> DiffResult:
        return self._against_golden(self._b) if isinstance(self._b, Path) else self._against_run(self._b)

    def _against_run(self, b: Dumps) -> DiffResult:
        self.align(b)
        b.align(self)
        result = _compare(_pair_runs(self, b, self.labels), self.labels, *self._tolerances)
        in_a, in_b = self.warnings(), b.warnings()
        result["warnings"][:0] = [
            f"in {'B' if warning not in in_a else 'A and B' if warning in in_b else 'A'}, {warning}"
            for warning in dict.fromkeys(in_a + in_b)
        ]
        return result

    def _against_golden(self, path: Path) -> DiffResult:
        _one_run_each(self, "A")
        files, ignored = golden_files(path, self.descs(), self.chosen, self.labels)
        golden = Golden(self, files, self.labels, self._tiling)
        # Which core would have written a dump that is not there, nobody can say.
        result = _compare(golden.pairs(with_missing=not self.chosen.cores), self.labels, *self._tolerances)
        if not result["descs"]:
            raise AscdumpError(f"{path} has no golden file for the chosen cores' tensors; widen the filters")
        return result | {"warnings": self.warnings() + ignored + result["warnings"], "golden": golden.notes}


def _compare(pairs: Iterable[Pair], labels: Labels, rtol: float | None, atol: float | None) -> DiffResult:
    tallies: dict[int, _Tally] = {}
    most_rounding, rounded = Tolerance(), dict[str, str]()
    doubts: dict[tuple[int, str], str] = {}
    for pair in pairs:
        tally, order = tallies.setdefault(pair.place.desc, _Tally(_about(pair))), (pair.step, pair.place)
        tally.compared += 1
        view = labels.tensor(pair.place.desc).records
        compared = pair.by_field(view) if view else pair
        tolerance, rounding = _tolerance(pair, view, rtol, atol), _rounding(pair)
        most_rounding = Tolerance(*map(max, most_rounding, rounding))
        for name, side in (("A", pair.a), ("B", pair.b)):
            if side and side.dump and (words := rounding_words(side.dump.record)):
                rounded.setdefault(name, words)
        if explain := judge(compared, Tolerance(*map(add, tolerance, rounding))):
            tally.different += 1
            tally.blocks.add(pair.place.block)
            if tally.first is None or order < tally.first[0]:
                tally.first = order, _finding(pair, explain())
        for topic, doubt in _doubts(compared, agree=not explain):
            name = labels.describe(pair.place.desc, "tensor", tally.about)
            doubts.setdefault((pair.place.desc, topic), f"{name} {doubt}")
    firsts = [tally.first for tally in tallies.values() if tally.first]
    result: DiffResult = {
        "equal": not firsts,
        "first": min(firsts, key=lambda first: first[0])[1] if firsts else None,
        "descs": [_summary(desc, tallies[desc], labels) for desc in sorted(tallies)],
        "warnings": list(doubts.values()),
        "golden": [],
    }
    if rounded:
        result["rounding"] = {"rtol": most_rounding.rtol, "atol": most_rounding.atol}
        how = " and ".join(dict.fromkeys(rounded.values()))
        more = ", and ".join(f"{name} by {value:g}" for name, value in most_rounding._asdict().items() if value)
        result["warnings"].append(
            f"the values of {' and '.join(rounded)} came from text, {how}; to allow for that rounding, the tolerance "
            f"was raised: {more}"
        )
    return result


def _pair_runs(a: Dumps, b: Dumps, labels: Labels) -> Iterator[Pair]:
    """Matches by place. A pair counts if either of its dumps is selected, as a block changes core between runs."""
    producers = [_one_run_each(dumps, name) for dumps, name in ((a, "A"), (b, "B"))]
    # One rank may be compared with another.
    skipped = 2 if max(map(len, producers)) == 1 else 0

    def key(tagged: tuple[str, Dump]) -> tuple[int | str, ...]:
        return tagged[1].place[skipped:]

    for _, matched in groupby(heapq.merge((("a", dump) for dump in a), (("b", dump) for dump in b), key=key), key):
        dumps = dict(matched)
        if any(dump.selected for dump in dumps.values()):
            some = next(iter(dumps.values()))
            label = labels.tensor(some.place.desc)
            if len(dumps) == 2:
                dumps = {
                    "a": _comparable(dumps["a"], dumps["b"].record),
                    "b": _comparable(dumps["b"], dumps["a"].record),
                }
            sides = {name: Side.of(dump, label) for name, dump in dumps.items()}
            if len(sides) == 2 and label.shape and all(side.short_of for side in sides.values()):
                arrange(
                    some.record, label_for(some.record, label)
                )  # Raises: what fits neither run is a wrong label, not a finding.
            yield Pair(some.place, some.step, sides.get("a"), sides.get("b"))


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


def _one_run_each(dumps: Dumps, name: str) -> list[tuple[int, int]]:
    """The ranks and devices in `dumps`, having checked that none of them has several runs."""
    runs = dumps.runs()
    for names in runs.values():
        if len(names) > 1:
            listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
            raise AscdumpError(f"{name} holds {len(names)} runs ({listed}); name one by its path, or with --run")
    return list(runs)


def _dumps(pair: Pair) -> list[Dump]:
    return [side.dump for side in (pair.a, pair.b) if side and side.dump]


def _tolerance(pair: Pair, view: str | None, rtol: float | None, atol: float | None) -> Tolerance:
    """Where the runs differ in dtype, that of the less precise one. Sort records are exact, as they hold indices."""
    defaults = (DEFAULT_TOLERANCES.get(dump.record["dtype"], Tolerance()) for dump in _dumps(pair))
    default = Tolerance() if view else max(defaults, default=Tolerance())
    return Tolerance(default.rtol if rtol is None else rtol, default.atol if atol is None else atol)


def _rounding(pair: Pair) -> Tolerance:
    """How far the two may be apart only because they were printed."""
    records = [dump.record for dump in _dumps(pair)]
    return Tolerance(
        sum(10.0 ** (1 - max(record["digits"], 0)) for record in records if "digits" in record),
        sum(10.0 ** -max(record["decimals"], 0) for record in records if "decimals" in record),
    )


def _about(pair: Pair) -> About:
    about: About = {"desc": pair.place.desc}
    for dump in _dumps(pair)[:1]:
        for name in ("operand", "stand_ins"):
            if name in dump.record:
                about[name] = dump.record[name]
    return about


def _doubts(pair: Pair, agree: bool) -> Iterator[tuple[str, str]]:
    records = [dump.record for dump in _dumps(pair)]
    if len({(record["dtype"], *record.get("shape", ())) for record in records}) > 1:
        yield "form", f"is {form_of(records[0])} in A, but {form_of(records[1])} in B"
    # The statistics count a layout's padding too, so they only say where to look.
    if agree and pair.a and "stats" in records[0] and records[0]["stats"]["nan"] and np.isnan(pair.a.values).any():
        block = f" (block {pair.place.block})" * (pair.place.block >= 0)
        yield "nan", f"has NaN in the same places in A and B{block}, which counts as equal"


def _finding(pair: Pair, problem: Problem) -> Finding:
    place = pair.place
    finding = {
        **_about(pair),
        "core_type": place.core_type,
        "block": place.told_block,
        "occurrence": place.occurrence,
        "a": source_of(pair.a),
        "b": source_of(pair.b),
        "problem": problem,
        **{name: number for name, number in (("rank", place.rank), ("device", place.device)) if number >= 0},
    }
    return cast(Finding, finding)


def _summary(desc: int, tally: _Tally, labels: Labels) -> DescSummary:
    return {
        **tally.about,
        "name": labels.name(desc, "tensor"),
        "compared": tally.compared,
        "different": tally.different,
        "blocks": sorted(tally.blocks - {-1}),
        "first": tally.first[1] if tally.first else None,
    }
