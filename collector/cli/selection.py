"""Gives the analysis commands their records: from dump files, or from the history on the broker."""

import inspect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from collector.analysis.holes import Holes
from collector.cli.options import Command, broker_options, filter_options
from collector.common.errors import AscdumpError
from collector.model.cores import Writer, counted, name_numbers, name_writers, run_of, writer_of
from collector.model.filters import Filter
from collector.model.records import Kind, Record

_ON_BROKER = "run:"
_MOST_DESCS_LISTED, _MOST_RUNS_LISTED = 12, 3


class Selection:
    """`sources` are paths, or `run:NAME`. With none, it is all that the broker's collectors have stored."""

    def __init__(
        self, sources: tuple[str, ...], record_filter: Filter, brokers: tuple[str, ...], config_path: Path | None
    ) -> None:
        self.filter, self._brokers, self._config_path = record_filter, brokers, config_path
        self.paths = [Path(source) for source in sources if not source.startswith(_ON_BROKER)]
        runs = tuple(source.removeprefix(_ON_BROKER) for source in sources if source.startswith(_ON_BROKER))
        if self.paths and runs:
            raise AscdumpError("files and runs on the broker cannot be read together; give one or the other")
        self._named = Filter(runs=runs)
        self._name = ", ".join(sources) if self.paths else "the broker"
        self._census, self._holes = _Census(), Holes()
        self._matched: set[Kind] = set()
        #: Every run that was read, and whether it is among the chosen.
        self._runs: dict[str, bool] = {}

    def records(self, data: bool = False) -> Iterator[Record]:
        """More than the filter matches: other cores and kinds stay, since launches and occurrences are told by them."""
        descs = replace(self.filter, kinds=frozenset(), pattern=None)
        for record in self._read(data):
            if not self._is_chosen(record):
                continue
            self._census.add(record)
            if record["kind"] not in self._matched and self.filter.matches(record):
                self._matched.add(record["kind"])
            if record["kind"] != "tensor" or descs.matches_content(record):
                yield record

    def _is_chosen(self, record: Record) -> bool:
        """`run:NAME` may begin with the host, collector and source, which tell runs of one name apart."""
        if (run := run_of(record)) not in self._runs:
            self._runs[run] = self._named.matches_origin({"run": run}) and self.filter.matches_origin(record)
        return self._runs[run]

    def _read(self, data: bool) -> Iterator[Record]:
        from collector.reading import api

        if self.paths:
            return api.read(*self.paths)
        from collector.cli.history import history
        from collector.settings import config

        records = history(config.load(self._config_path, self._brokers).broker, self.filter, data)
        hosts = Filter(self.filter.hosts)
        return self._holes.place(filter(hosts.matches_origin, records) if hosts.hosts else records)

    def matched(self, kind: Kind | None = None) -> bool:
        return kind in self._matched if kind else bool(self._matched - {"loss", "notice"})

    def require_run(self) -> None:
        """After `records`."""
        if not any(self._runs.values()) and (unread := self._holes.unread()):
            remedy = "check the name and that its daemon runs, or read the dump files"
            raise AscdumpError(f"no run was found, and {unread[0].get('text', 'records were lost')}; {remedy}")
        if not self._runs:
            remedy = "was ASCEND_DUMP_PATH set before the job started?" if self.paths else "is 'ascdump run' running?"
            raise AscdumpError(f"{self._name} holds no records; {remedy}")
        if not any(self._runs.values()):
            latest = ", ".join(list(self._runs)[-_MOST_RUNS_LISTED:])
            runs = counted(len(self._runs), "run") + (", such as" if len(self._runs) > _MOST_RUNS_LISTED else ":")
            raise AscdumpError(f"no run matches: {self._name} holds {runs} {latest}; check the name and --host")

    def require_match(self, kind: Kind | None = None, why_none: str = "") -> None:
        """After `records`: an answer about nothing is no answer, so say what there was instead."""
        if self.matched(kind):
            return
        self.require_run()
        holds = f"{self._name if all(self._runs.values()) else 'the chosen run'} holds {self._census}"
        if kind and not self._census.kinds[kind]:
            raise AscdumpError(f"there is no {kind}: {holds}; {why_none or 'check that the kernel dumps one'}")
        raise AscdumpError(f"no {kind or 'record'} matches: {holds}; widen the filters")

    def holds_dumps(self) -> bool:
        from collector.sources.offline import FileReader, list_inputs

        reader = FileReader([item for item in list_inputs(self.paths) if item.size], on_error=lambda _error: None)
        next(iter(reader), None)
        return reader.recognised > 0

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        """When each stream file was last appended to, oldest first, with its run and core."""
        from collector.model.runs import origin_of
        from collector.sources.offline import list_inputs
        from collector.wire.names import core_in_name

        files = [(item.path.stat().st_mtime_ns // 1000, item) for item in list_inputs(self.paths)]
        for time_us, item in sorted(files):
            if core := core_in_name(item.path.name):
                yield origin_of(item.folder)["run"], Writer(-1, *core).key, time_us


def selection_options(command: Command) -> Command:
    """Gives the command a `selection` argument."""

    @wraps(command)
    def with_selection(
        sources: tuple[str, ...], record_filter: Filter, brokers: tuple[str, ...], config_path: Path | None, **rest: Any
    ) -> Any:
        return command(selection=Selection(sources, record_filter, brokers, config_path), **rest)

    with_selection.__doc__ = (
        f"{inspect.getdoc(command)}\n\nSOURCE is a dump file or folder, or run:NAME on the broker. "
        "With none, every run on the broker is read."
    )
    return click.argument("sources", metavar="[SOURCE]...", nargs=-1)(filter_options(broker_options(with_selection)))


class _Census:
    """What the input holds, in a few words."""

    def __init__(self) -> None:
        self.kinds: Counter[Kind] = Counter()
        self._cores: set[Writer] = set()
        self._descs: defaultdict[Kind, set[int]] = defaultdict(set)

    def add(self, record: Record) -> None:
        self.kinds[record["kind"]] += 1
        if "core_id" in record:
            self._cores.add(writer_of(record))
        if "desc" in record and len(descs := self._descs[record["kind"]]) <= _MOST_DESCS_LISTED:
            descs.add(record["desc"])

    def __str__(self) -> str:
        kinds = ", ".join(f"{count} {kind}{self._name_descs(kind)}" for kind, count in self.kinds.most_common())
        return f"{kinds} records" + (f" on {name_writers(self._cores)}" if self._cores else "")

    def _name_descs(self, kind: Kind) -> str:
        if not (descs := sorted(self._descs[kind])):
            return ""
        names = ", ".join(map(hex, descs)) if kind == "timestamp" else name_numbers(descs)
        return f" (desc {names}{', ...' * (len(descs) > _MOST_DESCS_LISTED)})"
