"""What `alert` and the metrics report of a job: its failed asserts, and its tensors with a NaN or +Inf that counts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal

from collector.analysis.nonfinite import finding_in, may_be_excused
from collector.model.labels import Labels
from collector.model.messages import PackedList, decode_pieces
from collector.model.records import Record
from collector.store.delivery import PackedBatch

#: A tensor with both is a "nan".
Fault = Literal["assert", "nan", "inf"]


def faults_in(batch: PackedBatch, labels: Labels) -> Iterator[tuple[Fault, Record]]:
    """Tensors' bytes are unpacked only where a label may excuse a value."""
    unpacked = cache(lambda: _bytes_in(batch.data))
    for record in batch.problems:
        if record["kind"] == "assert" and "doubtful" not in record:
            yield "assert", record
        elif finding_in(record, labels):
            owner = record.get("core_type"), record.get("core_id"), record.get("n")
            has_bytes = may_be_excused(record, labels) and owner in unpacked()
            if found := finding_in(record | {"data": b"".join(unpacked()[owner])} if has_bytes else record, labels):
                yield found.kind, record


def _bytes_in(data: Sequence[PackedList]) -> dict[object, list[bytes]]:
    pieces: defaultdict[object, list[bytes]] = defaultdict(list)
    for piece in (piece for message in data for piece in decode_pieces(message.raw())):
        pieces[piece.core_type, piece.core_id, piece.n].append(piece.data)
    return pieces
