"""Gathers what is known of each dump of a desc, so that it can be placed and read again."""

import math
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from collector.analysis.arrange import arrange, label_for
from collector.analysis.dumps import Dump, Dumps, Place
from collector.analysis.findings import Side, rounding_of, tolerance_of
from collector.analysis.golden.arrays import Golden, Reference
from collector.analysis.golden.formula import Formula, PrintedNumbers
from collector.analysis.golden.tiles import NOWHERE, Tiles, runs_of
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of, writer_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.model.records import Record, is_told
from collector.tensors.compare import Tolerance
from collector.tensors.dtypes import BY_NAME, bits_of
from collector.tensors.layouts import c0_of
from collector.tensors.values import Array, decode_values

_CUBE_BUFFERS = ("L1", "L0A", "L0B", "L0C")
_CACHED_VALUES = 1 << 20
_VARIABLES = ["block", "blocks", "i", "occurrence", "launch", "rank"]


class BareDump(NamedTuple):
    """A dump without its record."""

    place: Place
    step: int
    selected: bool
    repeats: bool
    row: int
    launch: int | None
    size: int
    shape: tuple[int, ...]
    #: In GM, in bytes.
    address: int | None
    printed: list[int] | None


class LocatedDumps(Dumps):
    """Keeps with each tensor the numbers of the printf before it that tells its origin."""

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        super().__init__(labels, chosen)
        texts = {labels.tensor(desc).origin_printf for desc in (-1, *labels.tensors)}
        self._templates = {text: PrintedNumbers(text) for text in texts if text}
        self._printed: dict[tuple[str, Writer, str], list[int]] = {}

    def add(self, batch: Batch) -> None:
        if self._templates:
            batch = Batch(batch.origin, [self._with_numbers(run_of(batch.origin), it) for it in batch.records])
        super().add(batch)

    def _with_numbers(self, run: str, record: Record) -> Record:
        writer = writer_of(record).key
        if record["kind"] == "printf" and "doubtful" not in record:
            for text, template in self._templates.items():
                if numbers := template.read(record["text"]):
                    self._printed[run, writer, text] = numbers
        elif record["kind"] == "tensor" and (wanted := self.labels.tensor(record["desc"]).origin_printf):
            # Where a line has no block head, nobody is its writer.
            numbers = self._printed.get((run, writer, wanted)) or self._printed.get((run, Writer(), wanted))
            return cast(Record, {**record, "printed": numbers})
        return record


class Survey:
    """One desc's dumps, in the order of `tiles`."""

    def __init__(self, dumps: Dumps, entries: list[BareDump]) -> None:
        self._dumps, self.desc = dumps, entries[0].place.desc
        self.label = dumps.labels.tensor(self.desc)
        self.largest = dumps.largest(self.desc)
        self.title = dumps.labels.describe(self.desc, "tensor", self.largest)
        has_launches = all(entry.launch is not None for entry in entries)
        launch = {entry.row: entry.launch if has_launches else 0 for entry in entries}
        self.entries = entries = sorted(entries, key=lambda it: (it.place[:3], launch[it.row], it.place))
        self._is_arranged = bool(label_for(self.largest, self.label).layout)
        producers = {producer: at for at, producer in enumerate(dict.fromkeys(entry.place[:3] for entry in entries))}
        producer = np.array([producers[entry.place[:3]] for entry in entries])
        launches = np.unique([launch[entry.row] or 0 for entry in entries], return_inverse=True)[1]
        block = np.array([entry.place.block for entry in entries])
        share = runs_of(producer, launches, block)
        tolerance = tolerance_of([self.largest], self.label)
        self.tiles = Tiles(
            producer,
            launches,
            block,
            np.arange(len(entries)) - np.searchsorted(share, share),
            np.array([entry.size for entry in entries]),
            [entry.shape for entry in entries],
            lru_cache(_CACHED_VALUES // max(self.largest["count"], 256))(self._load),
            Tolerance(*map(sum, zip(tolerance, rounding_of([self.largest]), strict=True))),
            dumps.launched_blocks(entries[0].place.core_type, set(block.tolist())),
            self._addresses(),
            self._fractal(),
            math.prod(self.largest.get("shape", [])) > self.largest["count"],
            has_launches,
        )

    def only(self, mask: Array) -> "Survey":
        return Survey(self._dumps, list(compress(self.entries, mask)))

    def dump(self, index: int) -> Dump:
        entry = self.entries[index]
        return Dump(entry.place, entry.step, self._dumps.body(entry.row), entry.selected, entry.repeats, entry.row)

    def _load(self, index: int) -> Array:
        dump = self.dump(index)
        if self._is_arranged:
            return Side.of(dump, self.label).values.ravel()
        return decode_values(dump.record["data"], dump.record["dtype"])[: dump.record["count"]]

    def _addresses(self) -> Array | None:
        """A dump has only the low 32 bits of its address, and those may wrap within the array."""
        addresses = [entry.address for entry in self.entries if entry.address is not None]
        if len(addresses) < len(self.entries) or self._is_arranged:
            return None
        offsets = (np.array([(it - addresses[0]) % (1 << 32) for it in addresses]) + (1 << 31)) % (1 << 32) - (1 << 31)
        return np.asarray(offsets * 8 // bits_of(self.largest["dtype"]))

    def _fractal(self) -> int:
        dtype, position = self.largest["dtype"], self.largest["position"]
        return c0_of(dtype, position) if position in _CUBE_BUFFERS and not self._is_arranged else 0

    def hinted(self, shape: tuple[int, ...]) -> Array | None:
        """The origins that the label gives in an array of `shape`. One outside of it is nowhere."""
        if (corners := self.hinted_corners()) is None:
            return None
        if corners.shape[1] == 1:
            shape = (math.prod(shape),)
        elif corners.shape[1] == 2 < len(shape):
            shape = (math.prod(shape[:-1]), shape[-1])
        if corners.shape[1] != len(shape):
            raise AscdumpError(
                f"{self.title}: its origin has {corners.shape[1]} numbers, but the array is {list(shape)}; give one "
                "for each axis or a single offset, or give the array's --golden-shape"
            )
        inside = ((corners >= 0) & (corners < shape)).all(axis=1)
        return np.where(inside, np.ravel_multi_index(corners.T, shape, "clip"), NOWHERE)

    def hinted_corners(self) -> Array | None:
        label, tiles = self.label, self.tiles
        if not (label.origin or label.origin_printf):
            return None
        names = PrintedNumbers(label.origin_printf).names if label.origin_printf else []
        formula = Formula(label.origin or ", ".join(names), list(dict.fromkeys(_VARIABLES + names)))
        corners, blocks = [], max(tiles.launched) + 1
        for entry, turn, launch in zip(self.entries, tiles.turn.tolist(), tiles.launch.tolist(), strict=True):
            if names and entry.printed is None:
                raise AscdumpError(
                    f"{self.title}: no printf like {label.origin_printf!r} comes before occurrence "
                    f"{entry.place.occurrence} of block {entry.place.block}; check the text, and print it first"
                )
            numbers = max(entry.place.block, 0), blocks, turn, entry.place.occurrence, launch, max(entry.place.rank, 0)
            corners.append(formula(dict(zip(_VARIABLES + names, [*numbers, *(entry.printed or ())], strict=True))))
        return np.array(corners)


def open_references(dumps: Dumps, arrays: dict[int, Golden]) -> dict[int, Reference]:
    """Those of the descs that were dumped. An operand with no recorded dtype takes its array's, if its size agrees."""
    references = {}
    for desc in arrays.keys() & dumps.descs():
        dump, label = dumps.largest(desc), dumps.labels.tensor(desc)
        reference = references[desc] = arrays[desc].open(dump["dtype"], label)
        dtype, shape = BY_NAME.get(reference.dtype), dump.get("shape")
        if dump["dtype"] == "unknown" and "operand" in dump and dtype and dtype.name != "uint8":
            if dtype.bits * math.prod(shape or [dtype.count(dump["count"])]) != 8 * dump["count"]:
                raise AscdumpError(
                    f"{dumps.labels.describe(desc, 'tensor', dump)} has no recorded dtype, and its {dump['count']} "
                    f"bytes are no {dtype.name} {shape or 'values'}, the type of {reference.name}; save the golden "
                    "data in the operand's own type"
                )
            dumps.assume(desc, dtype.name)
            reference.lends_dtype, dump = True, dumps.largest(desc)
        size = arrange(dump, label_for(dump, label)).values.size
        if not size or (size > reference.size and not label.tile):
            raise AscdumpError(
                f"the golden file {reference.name} has {reference.size} values, but a dump of desc {desc} has {size}; "
                "check its dtype, or give the dump's --layout and logical --shape, or a padded one's --tile"
            )
    return references


def surveys(dumps: Dumps, descs: Collection[int]) -> Iterable[Survey]:
    entries: dict[int, list[BareDump]] = {}
    for dump in dumps if descs else ():
        record, desc = dump.record, dump.place.desc
        if desc in descs:
            values = Side.of(dump, dumps.labels.tensor(desc)).values
            is_in_gm = record["position"] == "GM" and is_told(record, "addr")
            where = record["addr"] if is_in_gm else None, cast("list[int] | None", record.get("printed"))
            what = record.get("launch"), values.size, values.shape if values.ndim > 1 else ()
            entry = BareDump(dump.place, dump.step, dump.selected, dump.repeats, dump.row, *what, *where)
            entries.setdefault(desc, []).append(entry)
    return (Survey(dumps, entries[desc]) for desc in sorted(entries))
