"""The index of runs: a row for each, changed in the transaction that stores its messages.

Counts are of all that was collected, so a failed run stays failed. What retention has left of a run follows from its
`first_seq` and `last_seq`. Its row outlives its messages for a while, so that readers can tell what a job has lost.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple

from collector.model.index import JUST_AFTER_US
from collector.model.messages import MALFORMED, RunSummary, decode_envelope
from collector.model.records import Kind, Origin, nonfinite_counts
from collector.store.delivery import PackedBatch

#: Rows that are kept of runs whose messages have all gone.
GONE_RUNS_KEPT = 4096

_FIELDS = RunSummary.__struct_fields__
_SUMS = ", ".join(f"{it} = {it} + excluded.{it}" for it in ("records", "bytes", "asserts", "nan", "inf", "losses"))
TABLE = """CREATE TABLE runs (source TEXT, run TEXT, rank, first_seq, last_seq, first_us, last_us,
    records, bytes, asserts, nan, inf, losses, PRIMARY KEY (source, run))"""
_ADD = f"""INSERT INTO runs VALUES ({",".join("?" * len(_FIELDS))})
    ON CONFLICT (source, run) DO UPDATE SET last_seq = excluded.last_seq, last_us = excluded.last_us, {_SUMS}"""

#: Gives the NaN and the Inf that count in each of a batch's tensors.
Judge = Callable[[PackedBatch], Iterable[tuple[int, int]]]


def by_statistics(batch: PackedBatch) -> Iterable[tuple[int, int]]:
    return map(nonfinite_counts, batch.problems)


class IndexAdditions:
    """What some messages add to the index."""

    def __init__(self) -> None:
        self.runs: dict[tuple[str, str], RunSummary] = {}

    def add(self, origin: Origin, kinds: Mapping[Kind, int], findings: Iterable[tuple[int, int]], size: int) -> None:
        """One `records` message. `size` includes its `data` messages."""
        if "run" not in origin:
            return
        seq, time_us, key = origin["seq"], origin["time_us"], (origin["source"], origin["run"])
        run = self.runs.get(key) or self.runs.setdefault(
            key, RunSummary(*key, origin.get("rank"), seq, seq, time_us, 0)
        )
        run.last_seq, run.last_us = seq, time_us
        run.count(kinds, findings, size)

    def save(self, sql: sqlite3.Connection) -> None:
        if self.runs:
            sql.executemany(_ADD, map(astuple, self.runs.values()))


def read(sql: sqlite3.Connection, after: int, count: int) -> list[tuple[int, RunSummary]]:
    rows = sql.execute("SELECT rowid, * FROM runs WHERE rowid > ? ORDER BY rowid LIMIT ?", (after, count)).fetchall()
    try:
        return [(row[0], msgspec.convert(dict(zip(_FIELDS, row[1:], strict=True)), RunSummary)) for row in rows]
    except msgspec.ValidationError as error:
        raise sqlite3.DatabaseError(f"its index of runs makes no sense: {error}") from None


def forget_gone(sql: sqlite3.Connection, oldest: int) -> None:
    newest_to_go = "SELECT last_seq FROM runs WHERE last_seq < ? ORDER BY last_seq DESC LIMIT 1 OFFSET ?"
    sql.execute(f"DELETE FROM runs WHERE last_seq <= ({newest_to_go})", (oldest, GONE_RUNS_KEPT))


class _Kind(msgspec.Struct, gc=False):
    kind: Any


_decode_kinds = msgspec.msgpack.Decoder(list[_Kind]).decode


def from_messages(sql: sqlite3.Connection) -> IndexAdditions:
    """For a store of schema 1, which has no index and does not know what retention took."""
    tally, doubt_until_us = IndexAdditions(), None
    for seq, payload in sql.execute("SELECT seq, payload FROM records ORDER BY seq"):
        try:
            message = decode_envelope(payload)
            kinds = Counter(record.kind for record in _decode_kinds(message.records))
            is_new = (message.source, message.run) not in tally.runs
            records = msgspec.msgpack.decode(message.records) if is_new or "tensor" in kinds else []
        except (*MALFORMED, TypeError):
            continue  # its readers will see a loss
        query = "SELECT total(length(payload)) FROM data WHERE seq BETWEEN ? AND ?"
        data_size = int(sql.execute(query, message.data_seq).fetchone()[0]) if message.data_seq else 0
        tally.add(message.origin, kinds, map(nonfinite_counts, records), len(payload) + data_size)
        if doubt_until_us is None:
            doubt_until_us = message.time_us + JUST_AFTER_US if seq > 1 else 0
        if is_new and message.run and (message.time_us < doubt_until_us or (doubt_until_us and records[0].get("n"))):
            tally.runs[message.source, message.run].first_seq = 0
    return tally
