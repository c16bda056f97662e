"""The record: one thing that a kernel wrote, or one thing that we have to say about its output.

A record is a map with string keys, the same in Python, msgpack and JSON. A field that does not apply is absent.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, cast

from typing_extensions import Required, TypedDict

Kind = Literal["printf", "assert", "tensor", "timestamp", "meta", "loss", "notice"]
CoreType = Literal["aic", "aiv", "simt", "aicpu"]

#: What the device puts before the `text` of a scalar printf. The group is the number of blocks launched.
BLOCK_HEAD = re.compile(r"\A\[AI[CV] Block \d{1,10}/(\d{1,10})\] ")
HEAD_OPENINGS = ("[AIV Block", "[AIC Block")
LAUNCH_STAMP = 0
#: A slot's `flag` once the device has dropped a record.
OVERFLOWED = 7


class Stats(TypedDict, total=False):
    """`min`, `max` and `mean` are over the finite values, and absent if there are none. The rest are counts."""

    min: int | float
    max: int | float
    mean: float
    nan: Required[int]
    inf: Required[int]
    zero: Required[int]


class Slot(TypedDict):
    """The head of a linear workspace's slot, as it stood when its `meta`, or its thread's first record, was read."""

    #: Counts from 0 among the slots of its core type.
    index: int
    length: int
    remaining: int
    blocks: int
    flag: int


class Origin(TypedDict, total=False):
    """Where records came from. On the wire these fields stand once in a message; readers add them to each record."""

    host: str
    collector: str
    source: str
    run: str
    device: int
    rank: int
    epoch: str
    seq: int
    time_us: int


class Record(Origin, total=False):
    kind: Required[Kind]
    core_type: CoreType
    core_id: int
    n: int
    block_idx: int
    sub_block: int
    #: Counts the launches of its run and device from 0. Readers add it, where it can be known.
    launch: int
    op: str
    #: The required fields that the input did not tell, and that hold the value in `STAND_INS`.
    stand_ins: list[str]
    #: True if a stream file cannot tell it from the runtime's copy of another record. Otherwise absent.
    doubtful: bool
    #: From the tap: when the runtime took it from the device, in microseconds since the epoch.
    poll_us: int

    # printf and assert; a loss or a notice explains itself in `text` too
    text: str
    block: list[int]
    thread: list[int]
    file: str
    line: int

    # tensor; `desc` is a timestamp's tag too
    desc: int
    dtype: str
    dtype_code: int
    position: str
    addr: int
    shape: list[int]
    count: int
    stats: Stats
    #: How many of the infinities in `stats` are -inf, if any.
    neg_inf: int
    data: bytes
    # a tensor whose values were rounded in text
    decimals: int
    digits: int
    # a tensor of an operator dump
    operand: str
    layout: str
    logical_shape: list[int]

    # timestamp
    cycle: int
    pc: int
    entry: int

    # meta
    block_num: int
    mix: bool
    slot: Slot

    # loss and notice; a loss may have `count` too
    reason: str
    bytes: int


#: The fields that a record of each kind always has.
REQUIRED_FIELDS: dict[Kind, frozenset[str]] = {
    "printf": frozenset({"text"}),
    "assert": frozenset({"text"}),
    "tensor": frozenset({"desc", "dtype", "position", "addr", "count"}),
    "timestamp": frozenset({"desc", "cycle", "pc"}),
    "meta": frozenset({"block_num", "mix"}),
    "loss": frozenset({"reason"}),
    "notice": frozenset({"reason", "text"}),
}
#: What a required field holds where the input does not tell it.
STAND_INS = {"desc": 0, "position": "unknown", "addr": 0, "block_num": 0, "mix": False}


def with_stand_ins(record: Record) -> Record:
    """`record` itself, given the required fields that it lacks."""
    if untold := [field for field in STAND_INS if field in REQUIRED_FIELDS[record["kind"]] and field not in record]:
        record.update(cast("Record", {field: STAND_INS[field] for field in untold}))
        record["stand_ins"] = untold
    return record


def loss(reason: str, text: str, *, count: int | None = None, size: int | None = None) -> Record:
    record: Record = {"kind": "loss", "reason": reason, "text": text}
    if count is not None:
        record["count"] = count
    if size is not None:
        record["bytes"] = size
    return record


def notice(reason: str, text: str) -> Record:
    return {"kind": "notice", "reason": reason, "text": text}


def with_origin(origin: Origin, records: list[Record]) -> Iterator[Record]:
    """The same records, each given the fields of `origin`."""
    for record in records:
        record.update(cast("Record", origin))
        yield record


def as_readers_own(origin: Origin) -> Origin:
    """For a loss or a notice that a reader adds to a daemon's records. It is known by having no `seq`."""
    own = origin.copy()
    own.pop("seq", None)
    return own


def is_readers_own(origin: Origin) -> bool:
    return "host" in origin and "seq" not in origin


def is_told(record: Mapping[str, Any], field: str) -> bool:
    """Whether the input gave the field, so that it holds no stand-in."""
    return field not in record.get("stand_ins", ())


def is_nonfinite(record: Record) -> bool:
    """Whether it is a tensor with a NaN or an infinity."""
    return record["kind"] == "tensor" and "stats" in record and bool(record["stats"]["nan"] or record["stats"]["inf"])


def nonfinite_counts(tensor: Record) -> tuple[int, int]:
    """Its NaN and its Inf that may be findings, as far as statistics tell: no -inf is, nor a record in doubt."""
    if "doubtful" in tensor or "stats" not in tensor:
        return 0, 0
    return tensor["stats"]["nan"], tensor["stats"]["inf"] - tensor.get("neg_inf", 0)


def opens_launch(record: Record) -> bool:
    """A slot's head does, and the stamp with desc 0, which in a linear workspace has no `entry` to confirm it."""
    if record["kind"] == "timestamp":
        return record["desc"] == LAUNCH_STAMP and record.get("entry", record["cycle"]) == record["cycle"]
    return record["kind"] == "meta" or record.get("reason") == "reset"


def launched_blocks(texts_backwards: Iterable[str]) -> int:
    """How many blocks the launch has, by the last block head that tells; 0 if none does."""
    return next(filter(None, (int(head[1]) for text in texts_backwards if (head := BLOCK_HEAD.match(text)))), 0)


def without_head(text: str) -> str:
    return BLOCK_HEAD.sub("", text)
