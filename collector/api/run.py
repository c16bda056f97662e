"""`collector.open`, and the run that it gives."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from typing_extensions import Self, Unpack

from collector.analysis.arrange import arrange, label_for
from collector.analysis.check import parse_faults
from collector.analysis.dumps import Dump, Dumps
from collector.analysis.golden.arrays import GoldenData
from collector.analysis.job_timing import timing_of_jobs
from collector.answers.check import check
from collector.answers.diff import diff, golden_at, is_golden
from collector.answers.timing import clock_rate, slowdown_limit, time_runs, timing_change
from collector.answers.where import where
from collector.api import arguments, table
from collector.api.answer import Answer
from collector.api.arguments import DiffOptions, Filters, LabelsGiven, Source
from collector.api.overview import Overview
from collector.api.snapshot import Snapshot
from collector.common.errors import AscdumpError
from collector.model.cores import name_numbers, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.model.labels import Labels
from collector.model.records import Record, with_origin
from collector.model.search import Search
from collector.output.reports import check as check_report
from collector.output.reports import diff as diff_report
from collector.output.reports import job_where as where_report
from collector.output.reports import timing as timing_report
from collector.output.reports import timing_change as change_report
from collector.output.reports.parts import shortened
from collector.reading.inputs import Storage, open_reader, with_jobs
from collector.reading.selection import Selection, no_run
from collector.tensors.values import Array

if TYPE_CHECKING:
    import pandas
    import polars

#: Arrays by their descs' names or numbers, the array of the only desc, or what `ascdump diff` takes as B.
Golden = Mapping[Any, ArrayLike] | ArrayLike | Source


def open(
    *sources: Source,
    labels: LabelsGiven = None,
    state_dir: Source | None = None,
    broker: str | Sequence[str] = (),
    config: Source | None = None,
    data: bool = True,
    **filters: Unpack[Filters],
) -> "Run":
    """Read dump files, folders, logs, packs, jsonl, archives or stored runs (`run:NAME`), as the commands do.

    The keywords are the commands' flags. `labels` is a file, or a dict of its tables. Without `data`, stored runs come
    without their tensors' bytes. The input is read once, now, and kept in a temporary file.
    """
    brokers, names = [broker] if isinstance(broker, str) else broker, [os.fspath(source) for source in sources]
    if brokers and state_dir:
        raise AscdumpError("state_dir and broker each say where runs are stored, so give only one")
    storage = Storage(brokers, None if config is None else Path(config), None if state_dir is None else Path(state_dir))
    loaded = arguments.load_labels(labels, names)
    return _read(names, storage, arguments.parse_filters(filters, loaded), loaded, data)


def _read(sources: list[str], storage: Storage, chosen: Filter, labels: Labels, data: bool) -> "Run":
    if len(sources) == 1 and is_golden(sources[0]):
        raise AscdumpError(f"{sources[0]} holds no dumps; open the run, and give golden data to its diff")
    chosen, notes = with_jobs(chosen, sources), list[str]()
    snapshot = Snapshot(open_reader(sources, storage, chosen, data=data, tell=notes.append), chosen)
    if snapshot.is_empty:
        raise no_run(snapshot, list(snapshot.passed_over), chosen)
    return Run(lambda: snapshot, labels, chosen, sources, storage, notes)


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """The records of one run or more. `collector.open` makes it."""

    _snapshot: Callable[[], Snapshot]
    _labels: Labels
    _filter: Filter = EVERYTHING
    _sources: Sequence[str] = ()
    _storage: Storage = field(default_factory=Storage)
    #: Such as which job `run:latest` is.
    _notes: list[str] = field(default_factory=list)

    def filter(self, **filters: Unpack[Filters]) -> "Run":
        """The part that passes these too, such as `rank=13, launch=range(30, 40), core="aiv:0-7", desc="y"`.

        Losses and notices stay, since what was lost might have passed.
        """
        chosen = arguments.parse_filters(filters, replace(self._labels, launch=None))
        return replace(self, _filter=arguments.narrowed(self._filter, with_jobs(chosen, self._sources)))

    def __iter__(self) -> Iterator[Record]:
        """In order within each core, as `ascdump decode` gives them."""
        search = Search(self._filter)
        for batch in self._snapshot():
            for origin, records in search.select(batch):
                yield from with_origin(origin, records)

    def table(self) -> dict[str, list[Any]]:
        """Columns, with a row for each record. `collector.to_array` takes a tensor's row."""
        return table.columns_of(self, self._labels)

    def to_pandas(self) -> "pandas.DataFrame":
        """The table, with whole numbers kept whole where a column has gaps."""
        return table.pandas_frame(self.table())

    def to_polars(self) -> "polars.DataFrame":
        """The table, with the same schema for every run."""
        return table.polars_frame(self.table())

    def tensors(self, desc: int | str, /, **filters: Unpack[Filters]) -> list[Array]:
        """Each dump of this desc or name, in its label's layout and shape, by rank, block and occurrence."""
        return list(map(self._values, self.filter(**filters)._dumps(desc)))

    def tensor(self, desc: int | str, /, *, occurrence: int | None = None, **filters: Unpack[Filters]) -> Array:
        """The one dump that matches. An occurrence counts a block's dumps of the desc from 0, as in `diff`."""
        matching: list[Dump] = []
        occurrences = set()
        for dump in self.filter(**filters)._dumps(desc):
            occurrences.add(dump.place.occurrence)
            if occurrence in (None, dump.place.occurrence):
                matching.append(dump._replace(record=dump.record | {"data": b""}) if matching else dump)
        if not matching:
            there = shortened(name_numbers(sorted(occurrences)))
            raise AscdumpError(f"no matching dump of {desc} is occurrence {occurrence}; choose from {there}")
        if len(matching) > 1:
            choices = _choices(matching)
            raise AscdumpError(f"{len(matching)} dumps of {desc} match; choose by {choices}, or call tensors")
        return self._values(matching[0])

    def _dumps(self, desc: int | str) -> Iterator[Dump]:
        selection = self.filter(desc=desc)._selection()
        with Dumps(self._labels, selection.filter) as dumps:
            selection.feed(dumps)
            selection.require_match("tensor")
            for text in dumps.warnings():
                warnings.warn(text, stacklevel=3)
            yield from (dump for dump in dumps if dump.selected)

    def _values(self, dump: Dump) -> Array:
        values = arrange(dump.record, label_for(dump.record, self._labels.tensor(dump.place.desc))).values
        return values if values.flags.writeable else values.copy()

    def where(self) -> Answer:
        """What went wrong first, and where each rank and core was last seen."""
        return Answer(result := where(self._selection(), self._labels), where_report.report(result))

    def check(self, fail_on: str | Sequence[str] = ()) -> Answer:
        """The verdict on asserts, NaN, losses and no output. `fail_on` changes that list, as in "+inf"."""
        faults = parse_faults([fail_on] if isinstance(fail_on, str) else fail_on)
        return Answer(result := check(self._selection(), self._labels, faults), check_report.report(result))

    def diff(self, reference: "Run | Golden", /, **options: Unpack[DiffOptions]) -> Answer:
        """The first difference from another run, or from golden data in files, numpy or torch."""
        labels = arguments.with_options(self._labels, options)
        result = diff(self._selection(), self._reference(reference), labels)
        return Answer(result, diff_report.report(result, labels))

    def _reference(self, given: "Run | Golden") -> Selection | GoldenData:
        if isinstance(given, str | os.PathLike) and (golden := golden_at(os.fspath(given))):
            return golden
        if isinstance(given, Run | str | os.PathLike):
            other = self._other(given, data=True)
            theirs = other.filter
            if theirs != replace(self._filter, hosts=theirs.hosts, runs=theirs.runs, ranks=theirs.ranks):
                raise AscdumpError("dumps are matched by block, desc and occurrence, so filter both runs alike")
            return other
        if isinstance(given, Mapping):
            if not given:
                raise AscdumpError('the golden data is empty; give it as {"y": values}')
            return {key: arguments.as_numpy(values) for key, values in given.items()}
        return {"golden": arguments.as_numpy(given)}

    def timing(
        self,
        *,
        soc: str | None = None,
        hz: float | None = None,
        built_in: bool = False,
        baseline: "Run | Source | None" = None,
        fail_over: str | float | None = None,
    ) -> Answer:
        """How long each stage takes or, with a `baseline`, how that has changed. `fail_over` is "5%" or 0.05."""
        rate = clock_rate(soc, hz)
        limit = slowdown_limit(None if fail_over is None else str(fail_over), baseline is not None)
        if baseline is None:
            times = timing_of_jobs(time_runs(self._selection(), self._labels, rate), built_in)
            return Answer({"hz": rate, **times}, timing_report.report(times))
        change = timing_change(self._selection(), self._other(baseline, False), self._labels, rate, built_in, limit)
        return Answer(change, change_report.report(change))

    def _selection(self) -> Selection:
        return Selection(self._snapshot(), self._filter)

    def _other(self, given: "Run | Source", data: bool) -> Selection:
        """As on the command line, our filters hold for it too."""
        if isinstance(given, Run):
            return Selection(given._snapshot(), arguments.inheriting(given._filter, self._filter))
        return _read([os.fspath(given)], self._storage, self._filter, self._labels, data)._selection()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Frees the temporary file now, and not only when the run is forgotten."""
        self._snapshot().close()

    def _overview(self) -> Answer:
        if not (snapshot := self._snapshot()).close.alive:
            return Answer({}, [f"{snapshot.name}: closed"])
        self._selection().feed(overview := Overview(self._labels, self._filter))
        return Answer({}, overview.report(snapshot.name, self._notes))

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview()._repr_html_()


def _choices(dumps: list[Dump]) -> str:
    """The keywords that tell them apart."""
    values = {
        "rank": {dump.place.rank for dump in dumps},
        "launch": {dump.record.get("launch", -1) for dump in dumps} - {-1},
        "block": {dump.place.block for dump in dumps},
        "occurrence": {dump.place.occurrence for dump in dumps},
    }
    told = [f"{name} ({shortened(name_numbers(sorted(its)))})" for name, its in values.items() if len(its) > 1]
    if len({run_of(dump.record) for dump in dumps}) > len(values["rank"]):
        told.append("run")
    return ", ".join(told or ["core"])
