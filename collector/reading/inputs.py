"""From what a user names to a reader. Commands, the page and Python all come through here."""

import glob
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from collector.common.errors import AscdumpError
from collector.model.filters import EVERYTHING, Filter
from collector.model.jobs import jobs_of
from collector.model.labels import Labels
from collector.model.runs import origin_of
from collector.reading.reader import Files, Reader

if TYPE_CHECKING:
    from collector.reading.broker import Daemons
    from collector.reading.store import StateFolder

_STORED = "run:"


class Storage(NamedTuple):
    """Where stored runs are: in a state folder, or else with the daemons on the broker that is configured."""

    brokers: Sequence[str] = ()
    config_path: Path | None = None
    state_dir: Path | None = None

    def open(self, hosts: tuple[str, ...] = ()) -> "StateFolder | Daemons":
        if self.state_dir:
            from collector.reading.store import StateFolder

            return StateFolder(self.state_dir)
        from collector.reading.broker import Daemons
        from collector.settings import config

        return Daemons(config.load(self.config_path, self.brokers).broker, hosts)


def split_sources(sources: Sequence[str], *, wants_stored: bool = False) -> tuple[list[Path], list[str]]:
    """The paths, or else the names of stored runs. `wants_stored` says that some are asked for in another way."""
    names = [source.removeprefix(_STORED) for source in sources if source.startswith(_STORED)]
    if (names or wants_stored) and len(names) < len(sources):
        raise AscdumpError("files and stored runs cannot be read together; give one or the other")
    return [] if names else list(map(Path, sources)), names


def open_reader(
    sources: Sequence[str],
    storage: Storage = Storage(),  # noqa: B008  It is immutable.
    record_filter: Filter = EVERYTHING,
    *,
    data: bool = True,
    tell: Callable[[str], None] = lambda _: None,
) -> Reader:
    """`sources` are paths of dumps, logs, packs, jsonl or archives, or `run:NAME`. With none, it is all that is stored.

    The filter only spares reading runs that it leaves out. `data` says whether tensors need their bytes. `tell` is
    told which job `run:latest` is.
    """
    paths, names = split_sources(sources)
    if paths:
        return Files(paths)
    from collector.reading.history import History

    return History(storage.open(record_filter.hosts), names, record_filter, tell=tell, data=data)


def with_jobs(record_filter: Filter, sources: Sequence[str]) -> Filter:
    """A job's name has the time of its first rank. As a choice among dump folders, it stands for all its runs."""
    if not any("*" in name and "rank" in name for name in record_filter.runs):
        return record_filter
    from collector.sources.offline import list_inputs

    inputs = list_inputs(split_sources(sources)[0], on_error=lambda _error: None)
    jobs = jobs_of(origin_of(folder) for folder in dict.fromkeys(item.folder for item in inputs))
    runs = (glob.escape(run) for job in jobs if job.name in record_filter.runs for run in job.runs)
    return replace(record_filter, runs=(*record_filter.runs, *runs))


def labels_for(sources: Sequence[str], path: Path | None) -> Labels:
    """The file that is named comes first, then a pack's own labels, and then the environment's."""
    if path is None and (packed := _labels_in(sources)):
        return packed
    return Labels.load(Path(named)) if (named := path or os.environ.get("ASCDUMP_LABELS")) else Labels()


def _labels_in(sources: Sequence[str]) -> Labels | None:
    """Those of the first pack that has any. What cannot be read is left for the reader to explain."""
    from collector.sources.files import FileView, Shrank
    from collector.sources.pack import PackReader, is_pack

    for path in filter(os.path.isfile, sources):
        with suppress(OSError, Shrank), Path(path).open("rb") as file:
            if is_pack(content := FileView.of(file.fileno())) and (document := PackReader(content, path).labels):
                return Labels.parse(document, f"the labels in {path}")
    return None
