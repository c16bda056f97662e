"""Turns a run of TLVs into one core's records.

A damaged record costs the bytes from its head to the next plausible head. They make one `corrupt` loss, however many
calls they span. The compiled loop takes what is ordinary, and this module whatever it stops at.
"""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import cast

from msgspec.msgpack import encode

from collector.model.packed import Item, Packed, unpack
from collector.model.records import CoreType, Record, loss
from collector.wire import loop, tlv
from collector.wire.bodies import SCALAR, SIMT, Body, Dialect, Fragment, Shape
from collector.wire.core import Assembly, Blob, CoreState, Damage
from collector.wire.limits import BATCH_BYTES, BATCH_TEXT, MAX_BLOCKS, Malformed

_MAX_UNKNOWN_IN_A_ROW = 8
_NONE = encode({})

Marks = Mapping[str, int]


def parse_packed(core: CoreState, dialect: Dialect, buf: bytes, marks: Marks | None = None) -> Iterator[list[Item]]:
    """Decode all of `buf`, which ends at the end of a record, in lists of bounded size.

    Every record but a loss gets the fields of `marks`.
    """
    at = 0
    while at < len(buf):
        items: list[Item] = []
        at = _parse_some(core, dialect, buf, at, items, marks)
        yield items


def parse(core: CoreState, dialect: Dialect, buf: bytes) -> Iterator[list[Record]]:
    """For a caller that looks at each record."""
    return map(unpack, parse_packed(core, dialect, buf))


def read_body(dialect: Dialect, buf: bytes, at: int) -> tuple[Body, int]:
    """The record at `at`, and where it ends."""
    if at + 8 > len(buf):
        raise Malformed("a record's head is cut short")
    code, length = tlv.HEAD.unpack_from(buf, at)
    end = at + 8 + length
    if code not in dialect.readers:
        return _unknown(dialect, buf, at, code, end), end
    least, reader = dialect.readers[code]
    if length < least or length % 8 or end > len(buf):
        raise Malformed("a record has an impossible length")
    body, used = reader(buf, at, end)
    if end - used > tlv.MAX_PADDING and _hides_record(dialect, buf, used, end):
        raise Malformed("a record's length takes in the record after it")
    return body, end


def _unknown(dialect: Dialect, buf: bytes, at: int, code: int, end: int) -> Record:
    if not _leads_to_record(dialect, buf, at) or _hides_record(dialect, buf, at + 8, end):
        raise Malformed("bytes that are no record")
    return loss("unknown_type", f"a record of the unknown type {code:#x}", count=1, size=end - at)


def _leads_to_record(dialect: Dialect, buf: bytes, at: int) -> bool:
    """Whether heads of unknown types run from `at` to a record that we know, or to the end."""
    for _ in range(_MAX_UNKNOWN_IN_A_ROW):
        code, length = tlv.HEAD.unpack_from(buf, at)
        at += 8 + length
        if code == 0 or code in dialect.readers or length % 8 or at > len(buf):
            return False
        if dialect.framing.plausible(buf, at):
            return True
        if not length:  # 64-bit numbers read like this
            return False
    return True


def _hides_record(dialect: Dialect, buf: bytes, start: int, end: int) -> bool:
    """Whether a record that a wrong length took in starts in `[start, end)`. It would be aligned as `end` is, and
    the old data in a tensor's padding is too short to hold such a head."""
    while (found := dialect.framing.find(buf, start, end - tlv.MAX_PADDING)) is not None and (end - found) % 8:
        start = found + 1
    return found is not None


def _parse_some(core: CoreState, dialect: Dialect, buf: bytes, at: int, items: list[Item], marks: Marks | None) -> int:
    stop = min(len(buf), at + BATCH_BYTES)
    made: list[Record] = []
    text_size = 0
    while at < stop and text_size < BATCH_TEXT:
        if core.damage:
            found = dialect.framing.find(buf, at, stop)
            resume = stop if found is None else found
            core.damage.size += resume - at
            if (at := resume) >= stop:
                break
        elif taken := _take_ordinary(core, dialect, buf, at, stop, marks):
            at, packed = taken
            items.append(packed)
            text_size += len(packed.records)
            continue
        try:
            body, at = read_body(dialect, buf, at)
        except Malformed as why:
            core.damage = core.damage or Damage(str(why))
            core.damage.size += 1
            at += 1
            continue
        records = core.end_damage()
        if isinstance(body, dict):
            text_size += len(body.get("text", ""))
        _apply(core, body, records)
        items += records
        made += records
    if made:
        _complete(made, marks)
    return at


def is_readable(dialect: Dialect, record: bytes) -> bool:
    """Whether `record` is no damage."""
    if loop.compiled and dialect is SCALAR and loop.compiled.pack(record, 0, 1, 0, False, True, _NONE, _NONE)[0]:
        return True
    try:
        return bool(read_body(dialect, record, 0))
    except Malformed:
        return False


def _take_ordinary(
    core: CoreState, dialect: Dialect, buf: bytes, at: int, stop: int, marks: Marks | None
) -> tuple[int, Packed] | None:
    if not loop.compiled or core.damage or not (dialect is SCALAR or dialect is SIMT):
        return None
    identity, takes_tensors = _identity(core.type, core.id), not core.awaits_tensor
    end, fields = loop.compiled.pack(
        buf, at, stop, core.n, dialect is SIMT, takes_tensors, identity, encode(marks) if marks else _NONE
    )
    if end == at:
        return None
    core.n += (packed := Packed(*fields)).count
    return end, packed


@lru_cache(MAX_BLOCKS)
def _identity(core_type: CoreType | None, core_id: int) -> bytes:
    return encode(CoreState(core_type, core_id).identity)


def _complete(records: list[Record], marks: Marks | None) -> None:
    if tensors := [record for record in records if record["kind"] == "tensor"]:
        from collector.tensors.stats import add_stats  # numpy takes longer to load than a small file to decode

        add_stats(tensors)
    if marks:
        for record in records:
            if record["kind"] != "loss":
                record.update(cast(Record, marks))


def _apply(core: CoreState, body: Body, records: list[Record]) -> None:
    if isinstance(body, Fragment):
        body = _assemble(core, body, records)
    elif isinstance(body, Shape):
        core.shape, core.other_shapes = body.dims or None, []
        return
    elif body and body["kind"] == "tensor":
        if core.assembly:
            records += core.end_assembly()
        _take_shape(core, body)
    if body is None:
        return
    if body["kind"] == "loss":
        core.shape, core.other_shapes = None, []
    records.append(core.number(body))


def _take_shape(core: CoreState, tensor: Record) -> None:
    if core.other_shapes:
        shapes, core.other_shapes = [*core.other_shapes, core.shape or []], []
        nearest = min(filter(None, shapes), key=lambda it: abs(math.prod(it) - tensor["count"]), default=[])
        core.shape = nearest if shapes[0] or math.prod(nearest) == tensor["count"] else None
        if "shape" not in tensor:
            tensor["doubtful"] = True
    if core.shape:
        tensor.setdefault("shape", core.shape)
        core.shape = None


def _assemble(core: CoreState, fragment: Fragment, records: list[Record]) -> Record | None:
    """Returns the tensor once it is whole."""
    if fragment.tensor:
        records += core.end_assembly()
        _take_shape(core, fragment.tensor)
        core.assembly = Assembly(fragment.tensor, fragment.total)
    assembly = core.assembly
    if assembly is None or (assembly.total, assembly.received) != (fragment.total, fragment.offset):
        records += core.end_assembly()
        return loss("truncated", "a piece of a tensor whose earlier pieces are missing", size=len(fragment.data))
    assembly.pieces.append(Blob(fragment.data))
    assembly.received += len(fragment.data)
    if assembly.received < assembly.total:
        return None
    core.assembly = None
    assembly.tensor["data"] = b"".join([piece.data for piece in assembly.pieces])
    return assembly.tensor
