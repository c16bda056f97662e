"""Records that are already msgpack, so that they reach the store without ever being Python objects."""

from collections import Counter
from collections.abc import Iterable
from typing import final

import msgspec

from collector.model.records import Kind, Record


class _WholePiece(msgspec.Struct, gc=False):
    data: bytes


_decode = msgspec.msgpack.Decoder().decode
_decode_pieces = msgspec.msgpack.Decoder(list[_WholePiece]).decode


@final
class Packed(msgspec.Struct, frozen=True, gc=False):
    """Some consecutive records. None of them is an assert, a loss, or a tensor that is not finite."""

    #: As they stand in a `records` message, and their tensors' bytes as in a `data` message, one piece each.
    records: bytes
    pieces: bytes
    printfs: int
    timestamps: int
    tensors: int

    @property
    def count(self) -> int:
        return self.printfs + self.timestamps + self.tensors

    def count_into(self, kinds: Counter[Kind]) -> None:
        if self.printfs:
            kinds["printf"] += self.printfs
        if self.timestamps:
            kinds["timestamp"] += self.timestamps
        if self.tensors:
            kinds["tensor"] += self.tensors

    def unpack(self) -> list[Record]:
        return unpack_items(self.records, self.count, self.pieces, self.tensors)


#: Decoders yield lists of these, in order.
Item = Record | Packed


def unpack(items: Iterable[Item]) -> list[Record]:
    records: list[Record] = []
    for item in items:
        if type(item) is Packed:  # several times as fast as isinstance, for a struct
            records += item.unpack()
        else:
            records.append(item)
    return records


def unpack_items(packed: bytes, count: int, pieces: bytes, tensors: int) -> list[Record]:
    """For records that are known to be sound, with a piece for each tensor or for none."""
    records: list[Record] = _decode(array_head(count) + packed)
    if pieces:
        owners = [record for record in records if record["kind"] == "tensor"]
        for tensor, piece in zip(owners, _decode_pieces(array_head(tensors) + pieces), strict=True):
            tensor["data"] = piece.data
    return records


def array_head(count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4, "big")
