"""A run's tensors by logical block, desc and occurrence, which stay the same from run to run as the cores do not.

They are held in a temporary database on disk, so that only the tensor being looked at is in memory.
"""

import marshal
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple, cast

from collector.analysis.gaps import DataGaps
from collector.analysis.hints import CubeDumps
from collector.common.scratch import keeping, scratch_database
from collector.model.batch import Batch
from collector.model.cores import MOST_BLOCKS, Writer, block_of, counted, name_numbers, run_of
from collector.model.filters import EVERYTHING, Filter
from collector.model.jobs import Job, jobs_of
from collector.model.labels import Labels
from collector.model.records import Origin, Record, is_told, launched_blocks
from collector.tensors.dtypes import bits_of

_SCHEMA = """
    CREATE TABLE dump (
        id INTEGER PRIMARY KEY, rank, device, core_type, block, tag, run, core, n,
        called,  -- its core's type at the time, which is all that console text has
        launch,  -- the cycle at which the core's latest stamped launch began, or else the launch's number
        dated,   -- whether that launch ran this block, and so is the dump's own
        size, form, selected,
        kept,    -- whether its bytes are there
        dumps    -- how many the row stands for, which is 1 unless passages are folded
    );
    CREATE TABLE doubt (rank, device, block, tag, launch, after_id);
    CREATE TABLE body (id INTEGER PRIMARY KEY, record, data);
"""
_IN_ORDER = """
    SELECT rank, device, core_type, block, tag,
        row_number() OVER (PARTITION BY run, device, core_type, block, tag ORDER BY launch, id) - 1 AS occurrence,
        row_number() OVER (PARTITION BY run, device, core_type, block ORDER BY launch, id), id, selected, kept
    FROM dump ORDER BY rank, device, run, core_type, block, tag, occurrence
"""
_OCCURRENCE = """
    SELECT sum(dump.dumps) - 1 FROM (SELECT * FROM dump WHERE (run, device, core, n) IS (?, ?, ?, ?) AND tag = ?) AS it
    JOIN dump USING (run, device, core_type, block, tag) WHERE (dump.launch, dump.id) <= (it.launch, it.id)
"""
_BEFORE_DOUBT = """
    SELECT rank, device, block, tag, coalesce(sum((launch, id) <= (since, after_id)), 0) FROM (
        SELECT rank, device, block, tag, min(launch) AS since, min(after_id) AS after_id FROM doubt GROUP BY 1, 2, 3, 4
    ) LEFT JOIN dump USING (rank, device, block, tag) GROUP BY 1, 2, 3, 4
"""
_UNORDERED = """
    SELECT block FROM dump GROUP BY run, device, core_type, block, tag HAVING min(core) < max(core) AND NOT min(dated)
"""
_SHARES = """
    SELECT rank, device, core_type, block, count(*), sum(size) FROM dump WHERE tag = ?
    GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
"""
_TOLD = """
    SELECT tag, max(core_type != ''), max(block >= 0), min(core_type != 'aic' OR core IS NOT NULL)
    FROM dump GROUP BY tag
"""
_NO_BLOCK = "SELECT tag FROM dump WHERE block < 0 GROUP BY run, tag HAVING count(*) > 1"
_MIXED = "SELECT tag, count(DISTINCT form), min(form), max(form) FROM dump GROUP BY tag HAVING min(form) < max(form)"
_MOST_WARNINGS = 10

#: A run, and a writer's key.
_Core = tuple[str, Writer]


class Place(NamedTuple):
    """-1 stands for a rank, device or block that the data does not give."""

    rank: int
    device: int
    core_type: str
    block: int
    desc: int
    #: Counts this block's dumps of this desc from 0, across launches.
    occurrence: int

    @property
    def told_block(self) -> int | None:
        return self.block if self.block >= 0 else None


class Dump(NamedTuple):
    place: Place
    #: Counts this block's dumps of any desc, so it tells which of two came first in the kernel.
    step: int
    record: Record
    selected: bool
    #: Whether its bytes are those of the occurrence before.
    repeats: bool
    #: What `Dumps.body` takes to read its record again.
    row: int


class Share(NamedTuple):
    dumps: int
    elements: int


def name_place(place: Place) -> str:
    numbers = {"rank": place.rank, "block": place.block, "occurrence": place.occurrence}
    return ", ".join(f"{name} {number}" for name, number in numbers.items() if number >= 0)


def form_of(tensor: Record) -> str:
    """Such as `float16 [8, 32]`."""
    return f"{tensor['dtype']} {tensor.get('shape') or [tensor['count']]}"


class Dumps(ExitStack):
    """What the questions about tensors build on, as a context manager.

    Tensors of a chosen desc that are not `chosen` are kept and marked, as they count among the occurrences.
    """

    #: Without them, only their places can be asked for.
    keeps_tensors = True
    #: If so, the dumps in a passage are only counted, and only the occurrence of another can be asked for.
    folds_passages = False

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        super().__init__()
        self.labels, self.chosen = labels, chosen
        self.enter_context(keeping("the tensors"))
        self._database = self.enter_context(closing(scratch_database(_SCHEMA)))
        self._cube_dumps = CubeDumps(labels)
        #: The types to read the tensors of some descs as, where none is recorded.
        self._assumed: dict[int, str] = {}
        self._untagged = False
        #: In a linear workspace, the slot of the first cube core.
        self._first_cube_slot = 0
        self._gaps, self._descs = DataGaps(EVERYTHING), Filter(descs=chosen.descs)
        #: Each core's latest launch: the cycle at which it began, and the block that the core ran.
        self._launches: dict[_Core, tuple[int, int]] = {}
        #: Each core's highest launch number, where it has no stamps.
        self._numbered: dict[_Core, int] = {}
        self._origins: dict[str, Origin] = {}
        self._slots: defaultdict[str, set[int]] = defaultdict(set)
        self._block_counts: dict[str, int] = {}
        self._dumped_as_aic: set[_Core] = set()

    def add(self, batch: Batch) -> None:
        self._gaps.add(batch)
        self._cube_dumps.add(batch)
        self._origins.setdefault(run := run_of(batch.origin), batch.origin)
        for writer, records, passage in (batch if self.folds_passages else batch.expanded()).parts:
            core = run, writer.key._replace(device=batch.origin.get("device", writer.device))
            sure = [record for record in records if "doubtful" not in record] if batch.doubtful else records
            if sure and writer.core_type == "aiv" and core in self._dumped_as_aic:
                self._correct_core_type(core)
            if launched := launched_blocks(it["text"] for it in reversed(sure) if it["kind"] == "printf"):
                self._block_counts[writer.core_type] = launched
            if batch.kinds != {"printf"}:
                self._add(core, batch.origin, records)
            for example, dumps in passage.forms if passage else ():
                if self._descs.matches_content(example):
                    self._add_tensor(core, example | cast(Record, batch.origin), dumps)

    def _add(self, core: _Core, origin: Origin, records: list[Record]) -> None:
        for record in records:
            if (kind := record["kind"]) == "tensor" and self._descs.matches_content(record):
                record.update(cast(Record, origin))
                (self._add_doubt if "doubtful" in record else self._add_tensor)(core, record)
            elif "doubtful" in record:
                continue
            elif kind == "meta":
                self._slots[core_type := record.get("core_type", "")].add(block_of(record))
                if core_type == "aic" and "core_id" in record and "slot" in record:
                    self._first_cube_slot = record["core_id"] - record["slot"]["index"]
            elif kind == "timestamp" and "entry" in record and "core_id" in record:
                # Never backwards, so that sorting by launch cannot reorder what one core wrote.
                self._launches[core] = max(record["entry"], self._launches.get(core, (0, 0))[0]), block_of(record)

    def _add_doubt(self, core: _Core, record: Record) -> None:
        launch = self._launches[core][0] if core in self._launches else self._numbered.get(core, 0)
        self._database.execute(
            "INSERT INTO doubt SELECT ?, ?, ?, ?, ?, coalesce(max(id), 0) FROM dump",
            (record.get("rank", -1), record.get("device", -1), block_of(record), record["desc"], float(launch)),
        )

    def sure_counts(self) -> dict[tuple[int, int, int, int], int]:
        """By rank, device, block and desc: the dumps before a doubtful one. Later ones may each be any occurrence."""
        return {tuple(place): count for *place, count in self._database.execute(_BEFORE_DOUBT)}

    def _correct_core_type(self, core: _Core) -> None:
        """A vector core passes for `aic` until its first scalar write, for a time that differs from run to run."""
        self._dumped_as_aic.remove(core)
        self._database.execute(
            "UPDATE dump SET core_type = 'aiv' WHERE core_type = 'aic' AND (run, device, core) = (?, ?, ?)",
            (ascii(core[0]), core[1].device, core[1].core_id),
        )

    def _add_tensor(self, core: _Core, record: Record, dumps: int = 1) -> None:
        """One whose bytes the store has dropped still counts among the occurrences."""
        block, run = block_of(record), core[0]
        self._untagged |= not is_told(record, "desc")
        if record.get("core_type") == "aic" and "core_id" in record:
            self._dumped_as_aic.add(core)
        launch, launched_block = self._launches.get(core, (0, None))
        if "launch" in record and core not in self._launches:
            launch, launched_block = max(record["launch"], self._numbered.get(core, 0)), block
            self._numbered[core] = launch
        place = record.get("rank", -1), record.get("device", -1), record.get("core_type", ""), block, record["desc"]
        order = ascii(run), record.get("core_id"), record.get("n"), place[2], float(launch), launched_block == block
        self._database.execute(
            "INSERT INTO dump VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            (*place, *order, record["count"], form_of(record), self.chosen.matches(record), "data" in record, dumps),
        )
        if self.keeps_tensors:
            fields = marshal.dumps({field: value for field, value in record.items() if field != "data"})
            self._database.execute("INSERT INTO body VALUES (NULL,?,?)", (fields, record.get("data")))

    def occurrence_of(self, run: str, writer: Writer, tensor: Record) -> int:
        self._database.execute("CREATE INDEX IF NOT EXISTS by_run ON dump (run, tag)")
        which = ascii(run), writer.device, tensor.get("core_id"), tensor.get("n"), tensor["desc"]
        return int(self._database.execute(_OCCURRENCE, which).fetchone()[0])

    def jobs(self) -> list[Job]:
        return jobs_of(self._origins.values())

    def occurrences(self) -> dict[int, bool]:
        """Those of the chosen dumps, and whether the store still has the bytes of any."""
        query = f"SELECT occurrence, max(kept) FROM ({_IN_ORDER}) WHERE selected GROUP BY 1 ORDER BY 1"
        return dict(self._database.execute(query))

    def __iter__(self) -> Iterator[Dump]:
        """In the order of their places, run by run."""
        previous = None
        for *place, step, row_id, selected, kept in self._database.execute(_IN_ORDER):
            record = self.body(row_id)
            if kept:
                yield Dump(
                    Place(*place), step, record, bool(selected), place[-1] > 0 and record["data"] == previous, row_id
                )
            previous = record["data"]

    def body(self, row_id: int) -> Record:
        [(fields, data)] = self._database.execute("SELECT record, data FROM body WHERE id = ?", (row_id,))
        record: Record = marshal.loads(fields)
        record["data"] = data
        dtype = self._assumed.get(record["desc"])
        if dtype and data is not None and record["dtype"] == "unknown":
            from collector.analysis.arrange import reinterpret

            return reinterpret(record, dtype)
        return record

    def assume(self, desc: int, dtype: str) -> None:
        """Reads the dumps of `desc` that have no known dtype as this one."""
        self._assumed[desc] = dtype
        self._database.execute("UPDATE dump SET size = size * 8 / ? WHERE tag = ?", (bits_of(dtype), desc))

    def align(self, other: "Dumps") -> None:
        """Forgets what the other run's text does not tell of a place, so that the two can be matched."""
        for desc, typed, in_blocks, cube_cores in other._database.execute(_TOLD).fetchall():
            if not in_blocks:
                self._database.execute("UPDATE dump SET block = -1, launch = 0 WHERE tag = ?", (desc,))
            if not typed:
                self._database.execute("UPDATE dump SET core_type = '' WHERE tag = ?", (desc,))
            elif not cube_cores:  # the console counts the cube cores' slots from 0
                query = """UPDATE dump SET core_type = called, block = block - ?
                           WHERE tag = ? AND called = 'aic' AND core >= 0"""
                self._database.execute(query, (self._first_cube_slot, desc))

    def runs(self) -> dict[tuple[int, int], list[str]]:
        """The runs that have tensors, by rank and device."""
        runs = defaultdict(list)
        for rank, device, row_id in self._database.execute("SELECT rank, device, min(id) FROM dump GROUP BY 1, 2, run"):
            runs[rank, device].append(run_of(self.body(row_id)))
        return runs

    def descs(self) -> list[int]:
        return [desc for (desc,) in self._database.execute("SELECT DISTINCT tag FROM dump WHERE kept ORDER BY tag")]

    def largest(self, desc: int) -> Record:
        [(row_id, _)] = self._database.execute("SELECT id, max(size) FROM dump WHERE tag = ? AND kept", (desc,))
        return self.body(row_id)

    def shares(self, desc: int) -> dict[tuple[int, int, str], dict[int, Share]]:
        """What each block dumped of `desc`, in the order of the blocks, by rank, device and core type."""
        shares: defaultdict[tuple[int, int, str], dict[int, Share]] = defaultdict(dict)
        for rank, device, core_type, block, *share in self._database.execute(_SHARES, (desc,)):
            shares[rank, device, core_type][block] = Share(*share)
        return shares

    def launched_blocks(self, core_type: str, seen: Collection[int]) -> list[int]:
        """The blocks that the kernel had, as far as the run tells, with those that dumped nothing."""
        if self._slots[core_type] or max(seen) < 0:
            return sorted(self._slots[core_type] | set(seen))
        return list(range(max(min(self._block_counts.get(core_type, 0), MOST_BLOCKS), max(seen) + 1)))

    def warnings(self, only_desc: int | None = None) -> list[str]:
        """Whatever makes it doubtful that a place means the same thing in another run."""
        mixed = [row for row in self._database.execute(_MIXED) if only_desc in (None, row[0])]
        mixed = [row for row in mixed if row[0] or not self._untagged]
        warnings = [f"{gap}; later occurrences may be shifted" for gap in self._gaps.warnings()] + [
            f"{self.labels.describe(desc, 'tensor')} is used with {count} dtypes or shapes, such as {one} and {other}"
            for desc, count, one, other in mixed[:_MOST_WARNINGS]
        ]
        if unlisted := mixed[_MOST_WARNINGS:]:
            warnings.append(f"that goes for {counted(len(unlisted), 'more desc')}")
        if found := self._database.execute(_UNORDERED).fetchone():
            warnings.append(
                f"block {found[0]} ran on more than one core, and with no timestamp before each dump the order of "
                "its occurrences is a guess"
            )
        if descs := sorted({desc for (desc,) in self._database.execute(_NO_BLOCK) if only_desc in (None, desc)}):
            warnings.append(
                f"the text names no block for desc {name_numbers(descs)}, so occurrences count the dumps of all cores "
                "in the order printed, which can differ between runs"
            )
        return warnings + list(self._cube_dumps.hints(only_desc).values())
