"""The SQL that writes. Everything here blocks, and runs on the store's one thread.

Each topic is a table whose `seq` has no gaps: commits add at one end, and retention removes from the other.
Every call into SQLite hands the GIL over, so a commit makes few: its rows go in by the statement, not one by one.
"""

import heapq
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from collector.model.messages import TOPICS, Parent, Topic, encode
from collector.store import clock, files, index, space
from collector.store.delivery import Delivery
from collector.store.tables import CLOCK, OWN_SOURCE, PARENT, SHELVED, Message, StoredRange, Tables, encode_key

_MESSAGES_A_STATEMENT = 32  # SQLite copies what is bound
_CURSORS_A_STATEMENT = 256
_TIDY_INDEX_EVERY = 1024  # messages removed, since it reads the whole index


class StoredMessage(NamedTuple):
    """What retention needs to know of a message."""

    time_us: int
    topic: Topic
    seq: int
    records: int
    size: int


class Database(Tables):
    def __init__(self, state_dir: Path) -> None:
        sql = files.connect(state_dir)
        try:
            super().__init__(sql)
            self._check_cursors()
            self._written_us = self.time_of("records", self.spans["records"].last)
        except BaseException:
            sql.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def write(
        self, delivery: Delivery, parent: Parent | None = None, judge: index.Judge = index.by_statistics
    ) -> dict[Topic, list[Message]]:
        """With `parent`, the store takes the delivery's epoch."""
        time_us = self.note_clock()
        seq = {topic: span.last for topic, span in self.spans.items()}
        rows: dict[Topic, list[tuple[int, str | None, int, int, int, bytes]]] = {topic: [] for topic in TOPICS}
        tally = index.IndexAdditions()
        for batch in delivery.batches:
            size = 0
            for topic, count, payload in batch.seal(seq["records"] + 1, seq["data"] + 1, time_us):
                seq[topic] += 1
                rows[topic].append((seq[topic], batch.origin.get("run"), time_us, count, crc32(payload), payload))
                size += len(payload)
            tally.add(batch.origin, batch.kinds, judge(batch), size)
        with self._transaction():
            tally.save(self._sql)
            for topic in TOPICS:
                self._insert(f"INSERT INTO {topic}", rows[topic], _MESSAGES_A_STATEMENT)
            self._write_cursors(delivery.source, delivery.cursors)
            if parent:
                self._sql.execute("UPDATE store SET epoch = ?", (delivery.epoch,))
                self._write_cursors(OWN_SOURCE, {PARENT: encode(parent)})
        if parent:
            self.epoch, self.parent = delivery.epoch, parent
        self._written_us = time_us
        self.spans = {topic: replace(span, last=seq[topic]) for topic, span in self.spans.items()}
        return {topic: [Message(row[0], row[-1]) for row in rows[topic]] for topic in TOPICS}

    def note_clock(self) -> int:
        """Returns the time, having begun a new stretch if the clock was set."""
        span, now_us = self.spans["records"], time.time_ns() // 1000
        now = clock.stretch_from(span.last + 1, self.spans["data"].last + 1, now_us)
        stretches = clock.continued(self._stretches, now, now_us < self._written_us, span.oldest)
        if stretches is not self._stretches:
            self._write_cursors(OWN_SOURCE, {CLOCK: encode(stretches)})
            self._stretches = stretches
        return now_us

    def save_sent(self, sent: dict[Topic, int]) -> None:
        if sent != self.sent:
            with self._transaction():
                self._sql.executemany("UPDATE topics SET sent = ?2 WHERE topic = ?1", sent.items())
            self.sent = sent

    def sizes(self) -> tuple[int, int]:
        """The bytes of the file that are in use, and those that are free for reuse."""
        query = """SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        ((used, free),) = self._sql.execute(query).fetchall()
        return used, free

    def give_back(self, state_dir: Path, used: int, wanted: int) -> bool:
        return space.give_back(self._sql, state_dir, used, wanted)

    @contextmanager
    def oldest_first(self) -> Iterator[Iterator[StoredMessage]]:
        # Whatever a damaged row holds, this makes numbers of it.
        query = """SELECT ifnull(time_us | 0, 0), '{0}', seq, ifnull(count | 0, 0), ifnull(length(payload), 0)
                   FROM {0} ORDER BY seq"""
        with closing(self._sql.execute(query.format("records"))) as records:  # noqa: SIM117
            with closing(self._sql.execute(query.format("data"))) as data:
                yield map(StoredMessage._make, heapq.merge(records, data))

    def remove(self, entries: Sequence[StoredMessage], sent: Mapping[Topic, int]) -> None:
        """Removes the oldest messages, and in the same transaction counts those that were not sent."""
        spans = dict(self.spans)
        with self._transaction():
            for topic, newest in {entry.topic: entry for entry in entries}.items():
                unsent = [entry.records for entry in entries if entry.topic == topic and entry.seq > sent[topic]]
                was = spans[topic]
                dropped = (was.dropped + len(unsent), was.dropped_records + sum(unsent))
                spans[topic] = StoredRange(newest.seq + 1, was.last, newest.time_us, *dropped)
                self._sql.execute(f"DELETE FROM {topic} WHERE seq <= ?", (newest.seq,))
                self._sql.execute(
                    "UPDATE topics SET oldest = ?, removed_us = ?, dropped = ?, dropped_records = ? WHERE topic = ?",
                    (newest.seq + 1, newest.time_us, *dropped, topic),
                )
            if spans["records"].oldest // _TIDY_INDEX_EVERY > self.spans["records"].oldest // _TIDY_INDEX_EVERY:
                index.forget_gone(self._sql, spans["records"].oldest)
        self.spans = spans

    def _check_cursors(self) -> None:
        for (source,) in self._sql.execute("SELECT DISTINCT source FROM cursors").fetchall():
            self.cursors(source)

    def _write_cursors(self, source: str, cursors: Mapping[str, bytes | None]) -> None:
        tables: dict[str, list[tuple[bytes, bytes | None]]] = {}
        for name, value in cursors.items():
            table = "shelved" if name.startswith(SHELVED) else "cursors"
            tables.setdefault(table, []).append((encode_key(name), value))
        for table, rows in tables.items():
            self._insert(
                f"INSERT INTO {table}",
                [(source, key, value, crc32(value, crc32(key))) for key, value in rows if value is not None],
                _CURSORS_A_STATEMENT,
                "ON CONFLICT (source, key) DO UPDATE SET value = excluded.value, crc = excluded.crc",
            )
            if gone := [(source, key) for key, value in rows if value is None]:
                self._sql.executemany(f"DELETE FROM {table} WHERE source = ? AND key = ?", gone)

    def _insert(self, head: str, rows: Sequence[tuple[object, ...]], at_once: int, tail: str = "") -> None:
        for start in range(0, len(rows), at_once):
            some = rows[start : start + at_once]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self._sql.execute(f"{head} VALUES {places} {tail}", [value for row in some for value in row])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._sql.execute("BEGIN")
        with self._sql:
            yield
