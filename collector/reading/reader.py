"""What every source of records offers. The broker's reader is in `broker`, and a stopped daemon's in `store`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.runs import origin_of
from collector.reading.holes import Holes
from collector.reading.launches import with_launches
from collector.sources.offline import FileReader, list_inputs, stop
from collector.wire.names import core_in_name


class Reader(ABC):
    def __init__(self, name: str, why_empty: str) -> None:
        self.name, self.why_empty = name, why_empty
        #: After `by_run`, it knows what could not be read at all.
        self.holes = Holes()

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]:
        """In order within each core. What is missing is a `loss`, which need not name a run."""

    def by_run(self) -> Iterator[Batch]:
        """For questions: every batch names its run, and a run's losses tell all that it may lack."""
        for batch in self:
            yield from self.holes.place(batch)
        yield from self.holes.at_end()

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        """When each core of a run last wrote, oldest first, where the batches have no `time_us`."""
        return iter(())


class Files(Reader):
    def __init__(self, paths: list[Path]) -> None:
        super().__init__(", ".join(map(str, paths)), "was ASCEND_DUMP_PATH set before the job started?")
        self.paths = paths

    def __iter__(self) -> Iterator[Batch]:
        return with_launches(starmap(Batch, FileReader(list_inputs(self.paths), stop)))

    def holds_dumps(self) -> bool:
        reader = FileReader([item for item in list_inputs(self.paths) if item.size], on_error=lambda _error: None)
        next(iter(reader), None)
        return reader.recognised > 0

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        named = [(item, core) for item in list_inputs(self.paths) if (core := core_in_name(item.path.name))]
        for time_ns, item, core in sorted((item.path.stat().st_mtime_ns, item, core) for item, core in named):
            yield origin_of(item.folder)["run"], Writer(-1, *core), time_ns // 1000
