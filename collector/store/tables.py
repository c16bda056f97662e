"""The SQL that reads, for the daemon and for those who visit its store. Everything here blocks."""

import logging
import sqlite3
import time
from bisect import bisect_left, bisect_right
from contextlib import closing
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct

from collector.model.messages import MALFORMED, TOPICS, Parent, RunSummary, Topic, encode
from collector.store import clock, files, index

log = logging.getLogger(__name__)

#: The source of what the store has to say about itself, and of its own cursors. No configured source has this name.
OWN_SOURCE = "(store)"
_EPOCH_KEY = encode("epoch")

#: A cursor whose key starts with this is kept apart: a start neither loads nor checks it, however many there are.
SHELVED = "/shelved/"
_SHELVED_FROM_SCHEMA = 3
PARENT, CLOCK = f"{SHELVED}parent", f"{SHELVED}clock"


class Message(NamedTuple):
    seq: int
    payload: bytes


class StoredRange(Struct, frozen=True):
    """What is stored of a topic: `oldest` to `last`, which is nothing when `oldest` is the greater."""

    oldest: int
    last: int
    #: When the newest message that retention removed was collected.
    removed_us: int
    #: The messages that retention removed before they were sent, ever, and the records in them.
    dropped: int
    dropped_records: int


class Tables:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self.epoch: str = self._one("SELECT epoch FROM store")
        topics = sql.execute("SELECT * FROM topics ORDER BY rowid").fetchall()
        # SQLite has no checksums. Damage to where we are must show now, and not as wrong records later.
        counters = all(isinstance(value, int) and value >= 0 for row in topics for value in row[1:])
        if not (counters and tuple(row[0] for row in topics) == TOPICS and isinstance(self.epoch, str)):
            raise files.StoreDamaged("its counters make no sense")
        #: Replaced, never changed, so the event loop may keep one.
        self.spans: dict[Topic, StoredRange] = {}
        self.sent: dict[Topic, int] = {}
        for topic, oldest, sent, *removed in topics:
            last = self._one(f"SELECT max(seq) FROM {topic}") or oldest - 1
            self.spans[topic] = StoredRange(oldest, last, *removed)
            self.sent[topic] = sent
        self.parent: Parent | None = self._own(PARENT, Parent)

    @cached_property
    def _stretches(self) -> list[clock.Stretch]:
        """The first release noted none, so its stores show only where times fall."""
        query = """SELECT seq FROM (SELECT seq, time_us < lag(time_us) OVER (ORDER BY seq) AS fell FROM records)
                   WHERE fell"""
        noted: list[clock.Stretch] | None = self._own(CLOCK, list[clock.Stretch])
        return noted or [clock.Stretch(seq, "", 0) for (seq,) in [(1,), *self._sql.execute(query)]]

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
                messages.append(Message(seq, self._in_this_epoch(payload) if self.parent else payload))
                if (max_bytes := max_bytes - len(payload)) <= 0:
                    return messages, seq + 1
        return messages, last + 1

    def runs(self, after: int = 0, count: int = -1) -> list[tuple[int, RunSummary]]:
        """Rows of the index, each with a number to go on `after`. A store of schema 1 is read through for them."""
        if self._one("PRAGMA user_version") == 1:
            return list(enumerate(index.from_messages(self._sql).runs.values(), 1))
        rows, errors_us = index.read(self._sql, after, count), self._clock_errors_us()
        for _, run in rows if any(errors_us) else ():
            run.first_us = max(run.first_us + errors_us[self._stretch_of(run.first_seq)], 0)
            run.last_us = max(run.last_us + errors_us[self._stretch_of(run.last_seq)], 0)
        return rows

    def cursors(self, source: str) -> dict[str, bytes]:
        """All but the shelved ones."""
        return _checked(self._sql.execute("SELECT key, value, crc FROM cursors WHERE source = ?", (source,)))

    def shelved(self, source: str, first: str, last: str, count: int = -1) -> dict[str, bytes]:
        """Those with keys from `first` to `last`, in order."""
        if self._one("PRAGMA user_version") < _SHELVED_FROM_SCHEMA:
            return {}
        query = "SELECT key, value, crc FROM shelved WHERE source = ? AND key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        return _checked(self._sql.execute(query, (source, encode_key(first), encode_key(last), count)))

    def has_failed(self, source: str, run: str) -> bool | None:
        """Whether it, or a part or later generation of it, had an assert, NaN or loss. None if the index lacks it."""
        query = """SELECT max(asserts + nan + losses) FROM runs WHERE source = ?1 AND run BETWEEN ?2 AND ?2 || '0'
                   AND substr(run, length(?2) + 1, 1) IN ('', '#', '/')"""
        return None if (problems := self._one(query, source, run)) is None else bool(problems)

    def time_of(self, topic: Topic, seq: int) -> int:
        return int(self._one(f"SELECT time_us | 0 FROM {topic} WHERE seq = ?", seq) or 0)

    def _first_since(self, topic: Topic, time_us: int) -> int:
        """The first message collected at or after `time_us`; 1 if that is among those that are gone."""
        span = self.spans[topic]
        firsts, errors_us = [1, *(it.first_of(topic) for it in self._stretches[1:])], self._clock_errors_us()
        removed_in = max(bisect_right(firsts, span.oldest - 1) - 1, 0)
        if span.oldest > 1 and time_us <= span.removed_us + errors_us[removed_in] < _now_us() + clock.STEP_US:
            return 1
        for first, stop, error_us in zip(firsts, [*firsts[1:], span.last + 1], errors_us, strict=True):
            stored = range(max(first, span.oldest), stop)
            at = bisect_left(stored, time_us - error_us, key=lambda seq: self.time_of(topic, seq))
            if at < len(stored):
                return stored[at]
        return span.last + 1

    def _clock_errors_us(self) -> list[int]:
        """For each stretch. One of another boot that would end in the future is taken to end as this boot began."""
        stop, now_us = self.spans["records"].last + 1, _now_us()
        now = clock.stretch_from(stop, self.spans["data"].last + 1, now_us)
        errors_us = clock.errors_us(self._stretches, now)
        for at, (stretch, following) in enumerate(pairwise([*self._stretches, now])):
            if stretch.boot != now.boot:
                end_us = self.time_of("records", following.first - 1)
                if end_us + errors_us[at] > now_us + clock.STEP_US:
                    errors_us[at] = now.booted_us - end_us
        return errors_us

    def _stretch_of(self, seq: int) -> int:
        return max(bisect_right(self._stretches, seq, key=lambda it: it.first) - 1, 0)

    def _first_of_last(self, count: int) -> tuple[int, int]:
        """The message in which the last `count` records start, and how many of its records come before them."""
        query = """SELECT seq, total - ?1 FROM (SELECT seq, sum(count) OVER (ORDER BY seq DESC) AS total FROM records)
                   WHERE total >= ?1 LIMIT 1"""
        return self._sql.execute(query, (count,)).fetchone() or (1, 0)

    def locate(self, topic: Topic, since_us: int | None, records: int | None) -> tuple[int, int]:
        """The earlier of two starts, a time and `records` from the end: a seq, and records of it to skip."""
        starts = [(self.spans[topic].last + 1, 0)]
        if since_us is not None:
            starts.append((self._first_since(topic, since_us), 0))
        if records and topic == "records":
            starts.append(self._first_of_last(records))
        return min(starts)

    def _in_this_epoch(self, payload: bytes) -> bytes:
        """A message is stored with the epoch that it was written in. Only names in ASCII come before that field."""
        at, epoch = payload.index(_EPOCH_KEY) + len(_EPOCH_KEY), encode(self.epoch)
        return payload if payload.startswith(epoch, at) else payload[:at] + epoch + payload[at + len(epoch) :]

    def _own(self, key: str, value_type: Any) -> Any:
        value = self.shelved(OWN_SOURCE, key, key).get(key)
        try:
            return None if value is None else msgspec.msgpack.decode(value, type=value_type)
        except (*MALFORMED, TypeError):
            raise files.StoreDamaged(f"its note {key} makes no sense") from None

    def _one(self, query: str, *parameters: object) -> Any:
        rows = self._sql.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None


def encode_key(key: str) -> bytes:
    return key.encode(errors="surrogatepass")


def _checked(rows: sqlite3.Cursor) -> dict[str, bytes]:
    cursors = {}
    for key, value, crc in rows.fetchall():
        if not (isinstance(key, bytes) and isinstance(value, bytes)) or crc32(value, crc32(key)) != crc:
            raise files.StoreDamaged("a cursor fails its checksum")
        cursors[key.decode(errors="surrogatepass")] = value
    return cursors


def _now_us() -> int:
    return time.time_ns() // 1000
