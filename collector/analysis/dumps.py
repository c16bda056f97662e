"""A run's tensors by logical block, desc and occurrence, which stay the same from run to run as the cores do not.

They are held in a temporary database on disk, so that only the tensor being looked at is in memory.
"""

import marshal
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from collector.analysis.cores import CoreKey, block_of, core_key, run_of
from collector.analysis.gaps import Gaps
from collector.analysis.where import BLOCK_HEAD
from collector.errors import AscdumpError
from collector.labels import Labels
from collector.records import Record

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE dump (
        id INTEGER PRIMARY KEY, rank, device, core_type, block, tag, run, core,
        launch,  -- the cycle at which the core's latest stamped launch began
        dated,   -- whether that launch ran this block, and so is the dump's own
        size, form
    );
    CREATE TABLE body (id INTEGER PRIMARY KEY, selected, record, data);
"""
_IN_ORDER = """
    SELECT rank, device, core_type, block, tag,
        row_number() OVER (PARTITION BY run, device, core_type, block, tag ORDER BY launch, id) - 1 AS occurrence,
        row_number() OVER (PARTITION BY run, device, core_type, block ORDER BY launch, id), id
    FROM dump ORDER BY rank, device, run, core_type, block, tag, occurrence
"""
_UNORDERED = """
    SELECT block FROM dump GROUP BY run, device, core_type, block, tag HAVING min(core) < max(core) AND NOT min(dated)
"""
_MOST_WARNINGS = 10


class Place(NamedTuple):
    """-1 stands for a rank or device that the data does not give."""

    rank: int
    device: int
    core_type: str
    block: int
    desc: int
    #: Counts this block's dumps of this desc from 0, across launches.
    occurrence: int


class Dump(NamedTuple):
    place: Place
    #: Counts this block's dumps of any desc, so it tells which of two came first in the kernel.
    step: int
    record: Record
    selected: bool
    #: Whether its bytes are those of the occurrence before.
    repeats: bool


@contextmanager
def collect_dumps(records: Iterable[Record], select: Callable[[Record], bool] | None = None) -> Iterator["Dumps"]:
    """Tensors that `select` refuses are kept and marked, as they count among the occurrences."""
    database = sqlite3.connect("")
    try:
        database.executescript(_SCHEMA)
        dumps = Dumps(database, select)
        for record in records:
            dumps.add(record)
        yield dumps
    except sqlite3.OperationalError as error:
        raise AscdumpError(f"cannot keep the tensors on disk ({error}); set TMPDIR to a folder with room") from error
    finally:
        database.close()


class Dumps:
    def __init__(self, database: sqlite3.Connection, select: Callable[[Record], bool] | None) -> None:
        self._database, self._select = database, select
        self._gaps = Gaps()
        #: Each core's latest launch: the cycle at which it began, and the block that the core ran.
        self._launches: dict[tuple[str, CoreKey], tuple[int, int]] = {}
        self._slots: defaultdict[str, set[int]] = defaultdict(set)
        self._block_counts: dict[str, int] = {}

    def add(self, record: Record) -> None:
        self._gaps.add(record)
        core_type = record.get("core_type", "")
        if record["kind"] == "tensor":
            self._add_tensor(record)
        elif record["kind"] == "meta":
            self._slots[core_type].add(record["core_id"])
        elif record["kind"] == "printf" and (head := BLOCK_HEAD.match(record["text"])):
            self._block_counts[core_type] = int(head[1])
        elif "entry" in record:
            core = run_of(record), core_key(record)
            # Never backwards, so that sorting by launch cannot reorder what one core wrote.
            self._launches[core] = max(record["entry"], self._launches.get(core, (0, 0))[0]), block_of(record)

    def _add_tensor(self, record: Record) -> None:
        if "data" not in record:
            return  # The subscriber reports a loss for bytes that are gone.
        run, block = run_of(record), block_of(record)
        launch, launched_block = self._launches.get((run, core_key(record)), (0, -1))
        place = record.get("rank", -1), record.get("device", -1), record.get("core_type", ""), block, record["desc"]
        form = f"{record['dtype']} {record.get('shape') or [record['count']]}"
        order = ascii(run), record.get("core_id"), float(launch), launched_block == block
        self._database.execute(
            "INSERT INTO dump VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?)", (*place, *order, record["count"], form)
        )
        fields = marshal.dumps({field: value for field, value in record.items() if field != "data"})
        selected = not self._select or self._select(record)
        self._database.execute("INSERT INTO body VALUES (NULL,?,?,?)", (selected, fields, record["data"]))

    def __iter__(self) -> Iterator[Dump]:
        """In the order of their places, run by run."""
        previous = b""
        for *place, step, row_id in self._database.execute(_IN_ORDER):
            record, selected = self._body(row_id)
            yield Dump(Place(*place), step, record, selected, place[-1] > 0 and record["data"] == previous)
            previous = record["data"]

    def _body(self, row_id: int) -> tuple[Record, bool]:
        query = "SELECT selected, record, data FROM body WHERE id = ?"
        [(selected, fields, data)] = self._database.execute(query, (row_id,))
        record: Record = marshal.loads(fields)
        record["data"] = data
        return record, bool(selected)

    def runs(self) -> dict[tuple[int, int], list[str]]:
        """The runs that have tensors, by rank and device."""
        runs = defaultdict(list)
        for rank, device, row_id in self._database.execute("SELECT rank, device, min(id) FROM dump GROUP BY 1, 2, run"):
            runs[rank, device].append(run_of(self._body(row_id)[0]))
        return runs

    def descs(self) -> list[int]:
        return [desc for (desc,) in self._database.execute("SELECT DISTINCT tag FROM dump ORDER BY tag")]

    def largest(self, desc: int) -> Record:
        [(row_id, _)] = self._database.execute("SELECT id, max(size) FROM dump WHERE tag = ?", (desc,))
        return self._body(row_id)[0]

    def counts(self, desc: int) -> dict[tuple[int, int, str], dict[int, int]]:
        """How often each block dumped `desc`, by rank, device and core type."""
        counts: defaultdict[tuple[int, int, str], dict[int, int]] = defaultdict(dict)
        query = "SELECT rank, device, core_type, block, count(*) FROM dump WHERE tag = ? GROUP BY 1, 2, 3, 4"
        for rank, device, core_type, block, count in self._database.execute(query, (desc,)):
            counts[rank, device, core_type][block] = count
        return counts

    def launched_blocks(self, core_type: str, seen: Iterable[int]) -> list[int]:
        """The blocks that the kernel had, as far as the run tells, with those that dumped nothing."""
        if self._slots[core_type]:
            return sorted(self._slots[core_type] | set(seen))
        return list(range(max(min(self._block_counts.get(core_type, 0), 1 << 16), max(seen) + 1)))

    def warnings(self, labels: Labels) -> list[str]:
        """Whatever makes it doubtful that a place means the same thing in another run."""
        mixed = self._database.execute(
            "SELECT tag, count(*), min(form), max(form) FROM (SELECT DISTINCT tag, form FROM dump) "
            "GROUP BY tag HAVING count(*) > 1 LIMIT ?",
            (_MOST_WARNINGS,),
        )
        warnings = [f"{gap}, which may shift the occurrences after that" for gap in self._gaps.warnings()] + [
            f"{labels.describe(desc, 'tensor')} is used with {count} dtypes or shapes, such as {one} and {other}"
            for desc, count, one, other in mixed
        ]
        if found := self._database.execute(_UNORDERED).fetchone():
            warnings.append(
                f"block {found[0]} ran on more than one core, and with no timestamp before each dump the order of "
                "its occurrences is a guess"
            )
        return warnings
