"""Nearly all records are plain: printfs, timestamps and finite tensors, with only the usual fields.

A message that has no others is decoded into structs, in a third of the time that maps take. Those that tell nothing
new of their core or launch then go together as a passage, which a question can take as a whole.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Literal, TypeGuard

import msgspec
from msgspec import UNSET, Struct, UnsetType

from collector.model.records import LAUNCH_STAMP, CoreType, Kind, Record

#: A passage costs about as much as so many records.
_SHORTEST = 8


class _OfCore(Struct, tag_field="kind", gc=False, eq=False, forbid_unknown_fields=True):
    core_type: CoreType
    core_id: int
    n: int


class Printf(_OfCore, tag="printf"):
    block_idx: int
    text: str
    poll_us: int | UnsetType = UNSET
    launch: int | UnsetType = UNSET


class Stamp(_OfCore, tag="timestamp"):
    block_idx: int
    desc: int
    cycle: int
    pc: int
    entry: int
    poll_us: int | UnsetType = UNSET
    launch: int | UnsetType = UNSET


class _FiniteStats(Struct, gc=False, forbid_unknown_fields=True):
    min: int | float
    max: int | float
    mean: float
    nan: Literal[0]
    inf: Literal[0]
    zero: int


class FiniteTensor(_OfCore, tag="tensor", kw_only=True):
    desc: int
    dtype: str
    position: str
    addr: int
    count: int
    block_idx: int
    shape: list[int] | UnsetType = UNSET
    stats: _FiniteStats
    poll_us: int | UnsetType = UNSET
    data: bytes | UnsetType = UNSET
    launch: int | UnsetType = UNSET


Plain = Printf | Stamp | FiniteTensor
#: The records of one message.
Listed = list[Plain] | list[Record]

decode_plain = msgspec.msgpack.Decoder(list[Plain]).decode


def are_plain(listed: Listed) -> TypeGuard[list[Plain]]:
    return bool(listed) and isinstance(listed[0], _OfCore)


def as_records(plain: Sequence[Plain | Record]) -> list[Record]:
    records: list[Record] = msgspec.to_builtins(plain, builtin_types=[bytes])
    return records


class Passage:
    """Plain records of the same core and block as the record before them. Another such record follows them.

    Their timestamps have the `entry` of the core's latest one, open no launch, and never go back.
    """

    def __init__(self, plain: list[Plain]) -> None:
        self.plain = plain

    @cached_property
    def printfs(self) -> list[Printf]:
        return [it for it in self.plain if type(it) is Printf]

    @cached_property
    def stamps(self) -> list[Stamp]:
        return [it for it in self.plain if type(it) is Stamp]

    @cached_property
    def tensors(self) -> list[FiniteTensor]:
        return [it for it in self.plain if type(it) is FiniteTensor]

    @cached_property
    def texts(self) -> list[str]:
        return [it.text for it in self.printfs]

    @property
    def counts(self) -> dict[Kind, int]:
        """Of the kinds that it has."""
        kinds: dict[Kind, Sequence[Plain]] = {"printf": self.printfs, "timestamp": self.stamps, "tensor": self.tensors}
        return {kind: len(records) for kind, records in kinds.items() if records}


def cut(plain: list[Plain]) -> Iterator[tuple[list[Plain], Passage | None]]:
    """In order: some records of one core and block, and the passage that follows them, if any."""
    for _, group in groupby(plain, attrgetter("core_id", "block_idx", "core_type")):
        stretch, given = list(group), 0
        if len(stretch) > _SHORTEST:
            for before, after in pairwise([0, *_telling_stamps(stretch), len(stretch) - 1]):
                if after - before > _SHORTEST:
                    yield stretch[given : before + 1], Passage(stretch[before + 1 : after])
                    given = after
        yield stretch[given:], None


def _telling_stamps(stretch: list[Plain]) -> Iterator[int]:
    """The places of the first, and of those that do not simply follow the one before."""
    stamps, at = [it for it in stretch if type(it) is Stamp], 0
    telling = [
        it
        for last, it in pairwise(stamps)
        if it.entry != last.entry or it.cycle < last.cycle or it.desc == LAUNCH_STAMP
    ]
    for stamp in stamps[:1] + telling:
        yield (at := stretch.index(stamp, at))
