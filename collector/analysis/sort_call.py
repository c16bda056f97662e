"""A call of a sort API, as a small TOML file describes it. Operands may be left to dumped tensors to describe."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from collector.analysis.dumps import Dump
from collector.common.errors import AscdumpError
from collector.common.toml_file import explain, read_toml
from collector.model.labels import Labels
from collector.model.records import Record, is_told
from collector.tensors.dtypes import BY_NAME, bits_of

Api = Literal["ProposalConcat", "ProposalExtract", "RpSort16", "Sort32", "Concat", "Extract", "MrgSort4", "MrgSort"]
Arch = Literal[1001, 2002, 2201, 3002, 3102, 3510, 5102]
Unit = Literal["elements", "bytes"]
_Position = Literal["GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF", "REG"]
_ScoreType = Literal["float16", "float32"]
_Natural = Annotated[int, msgspec.Meta(ge=0)]


class _OperandEntry(msgspec.Struct, forbid_unknown_fields=True):
    position: _Position | None = None
    addr: _Natural | None = None
    count: _Natural | None = None
    dtype: str | None = None
    #: For a merge's list: the records in it.
    length: _Natural | None = None
    #: The dump that says whatever is left out here.
    desc: _Natural | None = None
    occurrence: _Natural = 0


class CallFile(msgspec.Struct, forbid_unknown_fields=True):
    api: Api
    repeat: _Natural
    dst: _OperandEntry
    arch: Arch | None = None
    dtype: _ScoreType | None = None
    src0: _OperandEntry | None = None
    src1: _OperandEntry | None = None
    lists: Annotated[list[_OperandEntry], msgspec.Meta(max_length=4)] = []
    valid_bit: int | None = None
    stop_on_exhaustion: bool = False

    @property
    def entries(self) -> dict[str, _OperandEntry]:
        plain = {name: entry for name in ("dst", "src0", "src1") if (entry := getattr(self, name))}
        return plain | {f"lists[{index}]": entry for index, entry in enumerate(self.lists)}

    @property
    def dumps_needed(self) -> set[tuple[int, int]]:
        return {(entry.desc, entry.occurrence) for entry in self.entries.values() if entry.desc is not None}


@dataclass(frozen=True)
class Operand:
    """None stands for what nobody said."""

    dtype: str
    position: str | None = None
    addr: int | None = None
    count: int | None = None
    length: int = 0
    #: A dump may show only part of a tensor, so this is a lower bound.
    dumped_bytes: int | None = None

    @property
    def bits(self) -> int:
        return bits_of(self.dtype)

    def size(self, unit: Unit) -> int | None:
        if self.count is not None:
            return self.count if unit == "elements" else self.count * self.bits // 8
        return self.dumped_bytes * 8 // self.bits if self.dumped_bytes and unit == "elements" else self.dumped_bytes


@dataclass(frozen=True)
class SortCall:
    api: Api
    arch: int
    repeat: int
    #: `dst`, and then `src0` and `src1`, or a merge's `lists[0]` to `lists[3]`.
    operands: dict[str, Operand]
    valid_bit: int | None = None
    stop_on_exhaustion: bool = False


def load_call(path: Path, labels: Labels) -> CallFile:
    try:
        file = msgspec.convert(_with_desc_numbers(read_toml(path, "call file"), labels), CallFile)
        _check_keys(file)
    except msgspec.ValidationError as error:
        cause = explain(error, CallFile)
        raise AscdumpError(f"call file {path}: {cause}; 'ascdump check-sort --help' shows the form") from error
    return file


def _with_desc_numbers(value: object, labels: Labels, key: str = "") -> object:
    if isinstance(value, dict):
        return {key: _with_desc_numbers(item, labels, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_desc_numbers(item, labels) for item in value]
    if key == "desc" and isinstance(value, str):
        if (desc := labels.desc_named(value)) is None:
            raise msgspec.ValidationError(f"no label is named {value!r}, so give --labels or the desc's number")
        return desc
    return value


def _check_keys(file: CallFile) -> None:
    if file.api.startswith("MrgSort"):
        if file.src0 or file.src1 or file.valid_bit is None or any(entry.length is None for entry in file.lists):
            raise msgspec.ValidationError(
                f"{file.api} takes `valid_bit`, [dst], and [[lists]] that each have a `length`"
            )
    else:
        names = ["dst", "src0", "src1"] if file.api in ("Sort32", "Concat", "Extract") else ["dst", "src0"]
        if list(file.entries) != names:
            raise msgspec.ValidationError(f"{file.api} takes {', '.join(names)}, not {', '.join(file.entries)}")
    for name, entry in file.entries.items():
        if entry.dtype not in (None, *BY_NAME):
            raise msgspec.ValidationError(f"{name} has the unknown dtype {entry.dtype!r}")
        if not (entry.dtype or file.dtype or entry.desc is not None):
            raise msgspec.ValidationError(f"{name} needs a `dtype`, its own or the call's")


def find_operands(file: CallFile, dumps: Iterable[Dump]) -> dict[tuple[int, int], Record]:
    """The dumps that the call refers to, by desc and occurrence, from the first block that has them all."""
    needed = file.dumps_needed
    best: dict[tuple[int, int], Record] = {}
    for _, block in groupby(dumps, lambda dump: dump.place[:4]):
        found = {key: dump.record for dump in block if dump.selected and (key := dump.place[4:]) in needed}
        best = max(best, found, key=len)
        if len(best) == len(needed):
            return best
    absent = ", ".join(f"desc {desc} occurrence {occurrence}" for desc, occurrence in sorted(needed - best.keys()))
    raise AscdumpError(f"no block dumped all {len(needed)} operands: {absent} not found; check the descs and filters")


def resolve_call(file: CallFile, arch: int, dumped: dict[tuple[int, int], Record]) -> SortCall:
    """What the file says about an operand wins over what its dump says."""
    operands = {}
    for name, entry in file.entries.items():
        holds_indices = name == "src1" and file.api in ("Sort32", "Extract")
        operand = Operand("uint32" if holds_indices else file.dtype or "")
        if entry.desc is not None:
            record = dumped[entry.desc, entry.occurrence]
            position = record["position"] if is_told(record, "position") else None
            addr = record["addr"] if is_told(record, "addr") else None
            operand = Operand(record["dtype"], position, addr, dumped_bytes=len(record["data"]))
        given = {key: getattr(entry, key) for key in ("dtype", "position", "addr", "count", "length")}
        operands[name] = replace(operand, **{key: value for key, value in given.items() if value is not None})
    return SortCall(file.api, arch, file.repeat, operands, file.valid_bit, file.stop_on_exhaustion)
