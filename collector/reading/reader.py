"""What every source of records offers. The broker's reader is in `broker`, and a state folder's in `store`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from collector.common.errors import AscdumpError, stop
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.reading.holes import Holes
from collector.reading.launches import with_launches

if TYPE_CHECKING:
    from collector.sources.offline import FileReader, Input


_WHY_EMPTY = "was ASCEND_DUMP_PATH set before the job started? A log, pack or archive is read only if you name it"


class Reader(ABC):
    #: Clearing it before reading is faster, and leaves the records without their `launch`.
    numbers_launches = True

    def __init__(self, name: str, why_empty: str) -> None:
        self.name, self.why_empty = name, why_empty
        #: After `by_run`, it knows what could not be read at all.
        self.holes = Holes()
        #: The runs that it left out because others were named, by `run_of`.
        self.passed_over: dict[str, None] = {}

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]:
        """In order within each core. What is missing is a `loss`, which need not name a run."""

    def by_run(self) -> Iterator[Batch]:
        """For questions: every batch names its run, and a run's losses tell all that it may lack."""
        for batch in self:
            yield from self.holes.place(batch)
        yield from self.holes.at_end()

    def progress(self) -> tuple[int, int]:
        """How many bytes it has read, and of how many. Both are 0 where that is not known."""
        return 0, 0

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        """Once it is read: when each core of a run last wrote, oldest first, where the batches have no `time_us`."""
        return iter(())

    def holder_of(self, run: str) -> str | None:
        """The pack, archive or jsonl file that a run is from, unless the run's own name begins with that."""
        return None


class Files(Reader):
    """A file that cannot be read is passed to `on_error`, which may raise or go on."""

    def __init__(self, paths: list[Path], on_error: Callable[[AscdumpError], None] = stop) -> None:
        super().__init__(", ".join(map(str, paths)), _WHY_EMPTY)
        self._paths, self._on_error = paths, on_error
        self._reader: FileReader | None = None
        self._size = 0

    def inputs(self) -> "list[Input]":
        from collector.sources.offline import list_inputs

        return list_inputs(self._paths, self._on_error)

    def __iter__(self) -> Iterator[Batch]:
        from collector.sources.offline import FileReader

        self._reader = FileReader(inputs := self.inputs(), self._on_error)
        self._size = sum(item.size for item in inputs)
        return with_launches(self._reader) if self.numbers_launches else iter(self._reader)

    @property
    def found_dumps(self) -> bool:
        """As far as it is read."""
        return bool(self._reader and self._reader.recognised)

    def progress(self) -> tuple[int, int]:
        return self._reader.bytes_done if self._reader else 0, self._size

    def holds_dumps(self) -> bool:
        from collector.sources.offline import FileReader

        reader = FileReader([item for item in self.inputs() if item.size], on_error=lambda _error: None)
        next(iter(reader), None)
        return reader.recognised > 0

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        return iter(sorted(self._reader.last_writes if self._reader else [], key=lambda it: it[2]))

    def holder_of(self, run: str) -> str | None:
        return holder.name if (holder := self._reader and self._reader.holders.get(run)) else None
