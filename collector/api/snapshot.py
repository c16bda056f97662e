"""All that a reader gave, in a temporary file, so that every question is put to the same records."""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, takewhile
from tempfile import TemporaryFile

from collector.common.errors import AscdumpError
from collector.common.scratch import keeping
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.reading.reader import Files, Reader


class Snapshot(Reader):
    """Of the runs that are `chosen`, each is kept whole."""

    def __init__(self, reader: Reader, chosen: Filter = EVERYTHING) -> None:
        super().__init__(reader.name, reader.why_empty)
        self._offsets = [0]
        with keeping("the run", OSError):
            self._file = TemporaryFile()  # noqa: SIM115
            self.close = weakref.finalize(self, self._file.close)
            if isinstance(reader, Files):
                self._keep(reader.by_run(), chosen)
            else:
                self._keep_from_thread(reader, chosen)
        self.holes, self._last_writes = reader.holes, list(reader.last_writes())
        self.passed_over |= reader.passed_over

    def _keep_from_thread(self, reader: Reader, chosen: Filter) -> None:
        """A broker's reader turns an event loop, and in a notebook this thread has a running one already."""
        given_up, pool = threading.Event(), ThreadPoolExecutor(1)
        try:
            pool.submit(
                lambda: self._keep(takewhile(lambda _: not given_up.is_set(), reader.by_run()), chosen)
            ).result()
        finally:
            given_up.set()
            pool.shutdown(wait=False)

    def _keep(self, batches: Iterable[Batch], chosen: Filter) -> None:
        for batch in batches:
            if chosen.matches_origin(batch.origin):
                self._offsets.append(self._offsets[-1] + self._file.write(batch.dumps()))
            else:
                self.passed_over[run_of(batch.origin)] = None
        self._file.flush()

    @property
    def is_empty(self) -> bool:
        return len(self._offsets) == 1

    def __iter__(self) -> Iterator[Batch]:
        for start, end in pairwise(self._offsets):
            if self._file.closed:
                raise AscdumpError("this run is closed; ask within its `with` block, or open it again")
            yield Batch.loads(os.pread(self._file.fileno(), end - start, start))

    def by_run(self) -> Iterator[Batch]:
        return iter(self)

    def last_writes(self) -> Iterator[tuple[str, Writer, int]]:
        return iter(self._last_writes)
