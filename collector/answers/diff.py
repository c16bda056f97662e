"""Where a run departs from another, or from golden data."""

from pathlib import Path

from collector.analysis.check import Check
from collector.analysis.diff import Diff, DiffResult
from collector.analysis.golden.arrays import GOLDEN_SUFFIXES, RAW_SUFFIXES, GoldenData, golden_candidates
from collector.analysis.golden.survey import LocatedDumps
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.output.reports.check import failed_asserts
from collector.reading.inputs import split_sources
from collector.reading.reader import Files
from collector.reading.selection import Selection


def is_golden(source: str) -> bool:
    """Dump files end in .bin too, so only the content tells."""
    if not (paths := split_sources([source])[0]):
        return False
    [path] = paths
    may_be_golden = bool(golden_candidates(path)) if path.is_dir() else path.suffix.lower() in GOLDEN_SUFFIXES
    return may_be_golden and (
        (path.suffix.lower() not in RAW_SUFFIXES and not path.is_dir()) or not Files(paths).holds_dumps()
    )


def golden_at(source: str) -> Path | None:
    """None if it is a run."""
    if is_golden(source):
        return Path(source)
    if (path := Path(source)).is_file() and path.stat().st_size and not Files([path]).holds_dumps():
        raise AscdumpError(f"{source} holds no dumps; if it is golden data, save it as .npy, or name raw values .bin")
    return None


def diff(run: Selection, reference: Selection | GoldenData, labels: Labels) -> DiffResult:
    whole_runs = Filter(run.filter.hosts, run.filter.runs, ranks=run.filter.ranks)
    asserts = {side: Check(labels, whole_runs) for side in "AB"}
    with (
        LocatedDumps(labels, run.filter) as expected,
        Diff(labels, run.filter, expected if isinstance(reference, Selection) else reference) as question,
    ):
        _feed(run, question, asserts["A"])
        if isinstance(reference, Selection):
            _feed(reference, expected, asserts["B"])
        if not (isinstance(reference, Selection) and reference.matched("tensor")):
            run.require_match("tensor")
        result = question.result()
    result["warnings"][:0] = [text for side, found in asserts.items() for text in failed_asserts(found.result(), side)]
    return result


def _feed(selection: Selection, dumps: LocatedDumps, asserts: Check) -> None:
    selection.feed(dumps, asserts)
    selection.require_run()
    selection.require_bytes()
