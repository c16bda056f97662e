"""Records that are already msgpack, so that they reach the store without ever being Python objects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import final

import msgspec

from collector.model.passages import FiniteTensor, Listed, decode_plain
from collector.model.records import Kind, Record


class _WholePiece(msgspec.Struct, gc=False):
    data: bytes


_decode = msgspec.msgpack.Decoder().decode
_decode_pieces = msgspec.msgpack.Decoder(list[_WholePiece]).decode


@final
class Packed(msgspec.Struct, frozen=True, gc=False):
    """Some consecutive records of one core. None of them is an assert, a loss, or a tensor that is not finite."""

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
        records: list[Record] = _decode(array_head(self.count) + self.records)
        if self.tensors:
            tensors = (record for record in records if record["kind"] == "tensor")
            for tensor, piece in zip(tensors, _decode_pieces(array_head(self.tensors) + self.pieces), strict=True):
                tensor["data"] = piece.data
        return records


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


def unpack_listed(items: Sequence[Item]) -> Listed:
    """For `Batch.of`."""
    packed = [item for item in items if type(item) is Packed]
    if len(packed) < len(items):
        return unpack(items)
    try:
        plain = decode_plain(b"".join([array_head(sum(it.count for it in packed)), *(it.records for it in packed)]))
    except msgspec.ValidationError:
        return unpack(items)
    if count := sum(it.tensors for it in packed):
        pieces = _decode_pieces(b"".join([array_head(count), *(it.pieces for it in packed)]))
        for tensor, piece in zip([it for it in plain if type(it) is FiniteTensor], pieces, strict=True):
            tensor.data = piece.data
    return plain


def array_head(count: int) -> bytes:
    return b"\xdd" + count.to_bytes(4, "big")
