"""What `alert`, the metrics and `runs` report of a job: its failed asserts, and its NaN and Inf that count."""

from collections.abc import Iterator
from typing import Literal

from collector.analysis.nonfinite import Nonfinite, finding_in, may_be_excused
from collector.model.labels import Labels
from collector.model.messages import decode_pieces, owner_of, whole_tensors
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
            if unpacked is None:
                unpacked = whole_tensors(piece for pieces in batch.data for piece in decode_pieces(pieces.raw()))
            if data := unpacked.get(owner_of(record)):
                found = finding_in(record | {"data": data[0]}, labels)
        yield record, found
