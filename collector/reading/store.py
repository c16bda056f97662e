"""Reads a daemon's store directly, whether the daemon runs or not."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.index import BACKLOG_S, CaughtUp, Index, Start, missing, still_reading
from collector.model.messages import MALFORMED, Envelope, Gone, Topic, decode_envelope
from collector.model.records import Origin, Record
from collector.mqtt.subscribe.join import Join
from collector.reading.launches import Launches
from collector.reading.reader import Reader
from collector.store import progress
from collector.store.tables import Tables
from collector.store.visitor import Visitor

_READ_BYTES = 4 << 20
_POLL_S = 0.05
_NOTED_EVERY_S = 1.0


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.name, self.why_empty = f"the store in {path}", "check that it is the right daemon's"
        self.visitor, self._path = Visitor(path), path
        #: The store's extent at first, without its runs.
        self.head = self.visitor.look(_head_of)

    def indexes(self, backlog_s: float | None = BACKLOG_S, since_s: float = 0) -> list[Index]:
        since_us, remarks = int((time.time() - since_s) * 1e6), self.wait(backlog_s)
        index = self.visitor.look(lambda tables: _head_of(tables, with_runs=True))
        index.remarks = remarks
        if since_s:
            index.recent_from, _ = self.visitor.look(lambda tables: tables.locate("records", since_us, None))
        return [index]

    def reader(
        self,
        start: Start,
        *,
        follow: bool = False,
        data: bool = False,
        backlog_s: float | None = BACKLOG_S,
        wanted: Callable[[Origin], bool] = bool,
        launches: bool = True,
    ) -> "StoreReader":
        reader = StoreReader(self, start, follow, data, None if follow or start.spans else backlog_s, wanted)
        reader.numbers_launches = launches
        return reader

    def wait(self, backlog_s: float | None) -> list[Record]:
        """Until the daemon has stored the input that it has now. If it has not by then, a notice says so."""
        asked_at, until = time.time(), time.monotonic() + (backlog_s or 0)
        while backlog_s is not None:
            noted = progress.read(self._path)
            if not noted.running or abs(time.time() - noted.at) > 3 * _NOTED_EVERY_S:  # or it was killed
                return [still_reading(self.head.name, stopped=True)] if noted.behind_s else []
            if noted.at - noted.behind_s >= asked_at:
                break
            if backlog_s < _NOTED_EVERY_S or time.monotonic() >= until:
                return [still_reading(self.head.name)] if noted.behind_s > min(backlog_s, _NOTED_EVERY_S) else []
            time.sleep(_POLL_S)
        return []


def _head_of(tables: Tables, with_runs: bool = False) -> Index:
    """Only its messages tell whose store it is."""
    span = tables.spans["records"]
    runs = [run for _, run in tables.runs()] if with_runs else []
    for seq in range(span.last, span.oldest - 1, -1):
        with suppress(*MALFORMED, IndexError):
            newest = decode_envelope(tables.read("records", seq, seq, 1)[0][0].payload)
            return Index(newest.host, newest.collector, tables.epoch, span.oldest, span.last, runs)
    return Index("localhost", "daemon", tables.epoch, span.oldest, span.last, runs)


class StoreReader(Reader):
    """Gives what the broker's reader would give of this daemon, but only the runs that are `wanted`."""

    skipped = 0

    def __init__(
        self,
        folder: StateFolder,
        start: Start,
        follow: bool,
        data: bool,
        backlog_s: float | None,
        wanted: Callable[[Origin], bool],
    ) -> None:
        super().__init__(folder.name, folder.why_empty)
        self._folder, self._start, self._follow, self._backlog_s = folder, start, follow, backlog_s
        self._wanted, self._records = wanted, _Cursor(folder.visitor, "records")
        self._data = _Cursor(folder.visitor, "data") if data else None

    def __iter__(self) -> Iterator[Batch]:
        return (event for event in self.events() if isinstance(event, Batch))

    def events(self) -> Generator[Batch | CaughtUp | None, None, None]:
        """With a None for every short while in which nothing comes."""
        if remarks := self._folder.wait(self._backlog_s):
            yield Batch(self._folder.head.origin, remarks)
        history, skip = self._folder.visitor.look(self._locate)
        with closing(Launches()) as launches:
            for batch in self._batches(history, skip):
                yield from launches.add(batch, -math.inf) if self.numbers_launches else [batch]
                yield from launches.stored()
            yield from launches.all()
            yield CaughtUp()
            if self._follow and self._folder.visitor.reads_a_copy:
                raise AscdumpError(f"{self.name} cannot be followed, as its daemon does not share it; use its broker")
            while self._follow:
                last = self._folder.visitor.look(lambda tables: tables.spans["records"].last)
                history = range(history.stop, max(last + 1, history.stop))
                for batch in self._batches(history, 0):
                    yield from launches.add(batch, time.monotonic(), is_live=True)
                yield from launches.live(time.monotonic())
                time.sleep(_POLL_S)
                yield None

    def _locate(self, tables: Tables) -> tuple[range, int]:
        start = self._start
        if tables.epoch in start.spans:
            return start.spans[tables.epoch], 0
        since_us = 0 if start.beginning else int((time.time() - start.since_s) * 1e6) if start.since_s else None
        first, skip = tables.locate("records", since_us, start.last_records)
        if read_to := start.after.get(tables.epoch):
            first, skip = read_to + 1, 0
        return range(first, tables.spans["records"].last + 1), skip

    def _batches(self, span: range, skip: int) -> Iterator[Batch]:
        head = self._folder.head
        for found in self._records.over(span):
            if isinstance(found, Envelope) and self._wanted(found.origin):
                try:
                    batch = self._decode(found, skip)
                except MALFORMED:
                    batch = Batch(head.origin, [missing(Gone(found.seq, found.seq, "corrupt"), head.name)])
                yield batch
            elif isinstance(found, Gone):
                yield Batch(head.origin, [missing(found, head.name)])
            skip = 0

    def _decode(self, message: Envelope, skip: int) -> Batch:
        if not (self._data and message.data_seq):
            return Batch.decode(message.origin, message.records, skip)
        join, (first, last) = Join(message, skip), message.data_seq
        for found in self._data.over(range(first, last + 1)):
            if isinstance(found, Gone):
                join.reason = found.reason
            else:
                join.add(found.pieces)
        return join.finish()


class _Cursor:
    """Goes forwards through one topic, reading ahead."""

    def __init__(self, visitor: Visitor, topic: Topic) -> None:
        self._visitor, self._topic = visitor, topic
        self._ahead: deque[Envelope | Gone] = deque()

    def over(self, span: range) -> Iterator[Envelope | Gone]:
        seq = span.start
        while seq < span.stop:
            if not self._ahead:
                self._ahead += self._visitor.look(lambda tables, seq=seq: self._read(tables, seq))  # type: ignore[misc]
            found = self._ahead[0]
            last = found.last if isinstance(found, Gone) else found.seq
            if last < span.stop:
                self._ahead.popleft()
            if last >= seq:
                yield Gone(seq, min(last, span.stop - 1), found.reason) if isinstance(found, Gone) else found
                seq = last + 1

    def _read(self, tables: Tables, first: int) -> list[Envelope | Gone]:
        stored = tables.spans[self._topic]
        if first < stored.oldest:
            return [Gone(first, stored.oldest - 1, "retention")]
        messages, go_on = tables.read(self._topic, first, stored.last, _READ_BYTES)
        whole = {seq: decode_envelope(payload) for seq, payload in messages}
        return [whole.get(seq) or Gone(seq, seq, "corrupt") for seq in range(first, max(go_on, first + 1))]
