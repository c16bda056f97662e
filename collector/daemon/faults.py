"""What `alert`, the metrics and `runs` report of a job: its failed asserts, and its NaN and Inf that count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from collector.analysis.nonfinite import Nonfinite, finding_in, may_be_excused
from collector.model.labels import Labels
from collector.model.messages import PackedList, decode_pieces
from collector.model.records import Record
from collector.store.delivery import PackedBatch

#: A tensor with both is a "nan".
Fault = Literal["assert", "nan", "inf"]


def faults_in(batch: PackedBatch, labels: Labels) -> Iterator[tuple[Fault, Record]]:
    for record, found in _judged(batch, labels):
        if found:
            yield found.kind, record
        elif record["kind"] == "assert" and "doubtful" not in record:
            yield "assert", record


def findings_in(batch: PackedBatch, labels: Labels) -> Iterator[Nonfinite]:
    return (found for _, found in _judged(batch, labels) if found)


def _judged(batch: PackedBatch, labels: Labels) -> Iterator[tuple[Record, Nonfinite | None]]:
    """Tensors' bytes are unpacked only where a label may excuse a value."""
    unpacked = None
    for record in batch.problems:
        if (found := finding_in(record, labels)) and may_be_excused(record, labels):
            owner = record.get("core_type"), record.get("core_id"), record.get("n")
            unpacked = _bytes_in(batch.data) if unpacked is None else unpacked
            if owner in unpacked:
                found = finding_in(record | {"data": b"".join(unpacked[owner])}, labels)
        yield record, found


def _bytes_in(data: Sequence[PackedList]) -> dict[object, list[bytes]]:
    pieces: defaultdict[object, list[bytes]] = defaultdict(list)
    for piece in (piece for message in data for piece in decode_pieces(message.raw())):
        pieces[piece.core_type, piece.core_id, piece.n].append(piece.data)
    return pieces
