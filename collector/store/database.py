"""The SQL. Everything here blocks, and runs on the store's one thread.

Each topic is a table whose `seq` has no gaps: commits add at one end, and retention removes from the other.
Every call into SQLite hands the GIL over, so a commit makes few: its rows go in by the statement, not one by one.
"""

import heapq
import logging
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from collector.model.messages import TOPICS, Topic
from collector.store import files
from collector.store.delivery import Delivery

log = logging.getLogger(__name__)

_MESSAGES_A_STATEMENT = 32  # SQLite copies what is bound
_CURSORS_A_STATEMENT = 256


class Message(NamedTuple):
    seq: int
    payload: bytes


class Entry(NamedTuple):
    """What retention needs to know of a message."""

    time_us: int
    topic: Topic
    seq: int
    records: int
    size: int


@dataclass(frozen=True)
class StoredRange:
    """What is stored of a topic: `oldest` to `last`, which is nothing when `oldest` is the greater."""

    oldest: int
    last: int
    #: When the newest message that retention removed was collected.
    removed_us: int
    #: The messages that retention removed before they were sent, ever, and the records in them.
    dropped: int
    dropped_records: int


class Database:
    def __init__(self, state_dir: Path) -> None:
        self._sql = files.connect(state_dir)
        #: Replaced, never changed, so the event loop may keep one.
        self.spans: dict[Topic, StoredRange] = {}
        self.sent: dict[Topic, int] = {}
        try:
            self.epoch: str = self._one("SELECT epoch FROM store")
            topics = self._sql.execute("SELECT * FROM topics ORDER BY rowid").fetchall()
            self._check(topics)
            for topic, oldest, sent, *removed in topics:
                last = self._one(f"SELECT max(seq) FROM {topic}") or oldest - 1
                self.spans[topic] = StoredRange(oldest, last, *removed)
                self.sent[topic] = sent
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sql.close()

    def write(self, delivery: Delivery) -> dict[Topic, list[Message]]:
        time_us = time.time_ns() // 1000
        seq = {topic: span.last for topic, span in self.spans.items()}
        rows: dict[Topic, list[tuple[int, str | None, int, int, int, bytes]]] = {topic: [] for topic in TOPICS}
        for batch in delivery.batches:
            for topic, count, payload in batch.seal(seq["records"] + 1, seq["data"] + 1, time_us):
                seq[topic] += 1
                rows[topic].append((seq[topic], batch.origin.get("run"), time_us, count, crc32(payload), payload))
        with self._transaction():
            for topic in TOPICS:
                self._insert(f"INSERT INTO {topic}", rows[topic], _MESSAGES_A_STATEMENT)
            self._write_cursors(delivery.source, delivery.cursors)
        self.spans = {topic: replace(span, last=seq[topic]) for topic, span in self.spans.items()}
        return {topic: [Message(row[0], row[-1]) for row in rows[topic]] for topic in TOPICS}

    def cursors(self, source: str) -> dict[str, bytes]:
        rows = self._sql.execute("SELECT key, value FROM cursors WHERE source = ?", (source,))
        return {key.decode(errors="surrogatepass"): value for key, value in rows}

    def save_sent(self, sent: dict[Topic, int]) -> None:
        if sent != self.sent:
            with self._transaction():
                self._sql.executemany("UPDATE topics SET sent = ?2 WHERE topic = ?1", sent.items())
            self.sent = sent

    def read(self, topic: Topic, first: int, last: int, max_bytes: int) -> tuple[list[Message], int]:
        """Messages from `first` on, and the seq to go on from. What lies before that and is not returned is gone."""
        messages = []
        query = f"SELECT seq, crc, payload FROM {topic} WHERE seq BETWEEN ? AND ? ORDER BY seq"
        with closing(self._sql.execute(query, (first, last))) as rows:
            for expected in range(max(first, self.spans[topic].oldest), last + 1):
                seq, crc, payload = next(rows, (None, 0, b""))
                if seq != expected:
                    raise files.StoreDamaged(f"{topic} message {expected} is not in its place")
                if not isinstance(payload, bytes) or crc32(payload) != crc:
                    log.error("%s message %d was damaged on disk; readers will see a loss. Check the disk", topic, seq)
                    continue
                messages.append(Message(seq, payload))
                if (max_bytes := max_bytes - len(payload)) <= 0:
                    return messages, seq + 1
        return messages, last + 1

    def time_of(self, topic: Topic, seq: int) -> int:
        return int(self._one(f"SELECT time_us | 0 FROM {topic} WHERE seq = ?", seq) or 0)

    def first_since(self, topic: Topic, time_us: int) -> int:
        """The first message collected at or after `time_us`; 1 if that is among those that are gone."""
        span = self.spans[topic]
        if span.oldest > 1 and span.removed_us >= time_us:
            return 1
        stored = range(span.oldest, span.last + 1)
        return span.oldest + bisect_left(stored, time_us, key=lambda seq: self.time_of(topic, seq))

    def first_of_last(self, count: int) -> tuple[int, int]:
        """The message in which the last `count` records start, and how many of its records come before them."""
        query = """SELECT seq, total - ?1 FROM (SELECT seq, sum(count) OVER (ORDER BY seq DESC) AS total FROM records)
                   WHERE total >= ?1 LIMIT 1"""
        return self._sql.execute(query, (count,)).fetchone() or (1, 0)

    def sizes(self) -> tuple[int, int]:
        """The bytes of the file that are in use, and those that are free for reuse."""
        query = """SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        ((used, free),) = self._sql.execute(query).fetchall()
        return used, free

    @contextmanager
    def oldest_first(self) -> Iterator[Iterator[Entry]]:
        # Whatever a damaged row holds, this makes numbers of it.
        query = """SELECT ifnull(time_us | 0, 0), '{0}', seq, ifnull(count | 0, 0), ifnull(length(payload), 0)
                   FROM {0} ORDER BY seq"""
        with closing(self._sql.execute(query.format("records"))) as records:  # noqa: SIM117
            with closing(self._sql.execute(query.format("data"))) as data:
                yield map(Entry._make, heapq.merge(records, data))

    def remove(self, entries: Sequence[Entry], sent: Mapping[Topic, int]) -> None:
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
        self.spans = spans

    def _check(self, topics: list[tuple[Any, ...]]) -> None:
        """SQLite has no checksums. Damage to where we are must show now, and not as wrong records later."""
        counters = all(isinstance(value, int) and value >= 0 for row in topics for value in row[1:])
        if not (counters and tuple(row[0] for row in topics) == TOPICS and isinstance(self.epoch, str)):
            raise files.StoreDamaged("its counters make no sense")
        for key, value, crc in self._sql.execute("SELECT key, value, crc FROM cursors").fetchall():
            if not (isinstance(key, bytes) and isinstance(value, bytes)) or crc32(value, crc32(key)) != crc:
                raise files.StoreDamaged("a cursor fails its checksum")

    def _write_cursors(self, source: str, cursors: Mapping[str, bytes | None]) -> None:
        rows = [(source, key.encode(errors="surrogatepass"), value) for key, value in cursors.items()]
        self._insert(
            "INSERT INTO cursors",
            [(source, key, value, crc32(value, crc32(key))) for _, key, value in rows if value is not None],
            _CURSORS_A_STATEMENT,
            "ON CONFLICT (source, key) DO UPDATE SET value = excluded.value, crc = excluded.crc",
        )
        if gone := [row[:2] for row in rows if row[2] is None]:
            self._sql.executemany("DELETE FROM cursors WHERE source = ? AND key = ?", gone)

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

    def _one(self, query: str, *parameters: object) -> Any:
        rows = self._sql.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None
