"""Decodes a message of plain lines several times faster, for readers that need no record for each line.

In each stretch of printfs from one core and block, those between the first and the last become one record, a passage.
Its `text` is all of theirs, its `count` says how many they were, and its other fields are the earliest one's.
"""

from collections.abc import Sequence
from itertools import groupby, repeat
from operator import attrgetter

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from collector.model.messages import PackedList, decode_records
from collector.model.packed import Item, Packed, unpack
from collector.model.records import HEAD_OPENINGS, CoreType, Record, without_head


class _Printf(Struct, tag_field="kind", tag="printf", gc=False, forbid_unknown_fields=True, kw_only=True):
    core_type: CoreType
    core_id: int
    n: int
    block_idx: int
    text: str
    poll_us: int | UnsetType = UNSET


_decode_printfs = msgspec.msgpack.Decoder(list[_Printf]).decode


def decode_in_passages(raw: Raw) -> list[Record]:
    try:
        printfs = _decode_printfs(raw)
    except msgspec.ValidationError:
        return decode_records(raw)
    stretches = groupby(printfs, attrgetter("core_id", "block_idx", "core_type"))
    return [record for _, stretch in stretches for record in _joined(list(stretch))]


def unpack_in_passages(items: Sequence[Item]) -> list[Record]:
    printfs = [item for item in items if type(item) is Packed and item.printfs == item.count]
    if len(printfs) < len(items):
        return unpack(items)
    return decode_in_passages(PackedList([it.records for it in printfs], sum(it.count for it in printfs)).raw())


def _joined(printfs: list[_Printf]) -> list[Record]:
    texts = [it.text for it in printfs[1:-1]]
    can_join = (
        len(texts) > 1
        and printfs[0].text.endswith("\n")
        and all(map(str.endswith, texts, repeat("\n")))
        and len(set(map(str.startswith, texts, repeat(HEAD_OPENINGS)))) == 1
        and without_head(printfs[-1].text).strip()  # or the core's last words would be inside the passage
    )
    records: list[Record] = msgspec.to_builtins([*printfs[:2], printfs[-1]] if can_join else printfs)
    if can_join:
        records[1].update({"text": "".join(texts), "count": len(texts)})
    return records
