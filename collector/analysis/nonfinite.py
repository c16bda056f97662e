"""Whether a tensor's NaN or infinity is a finding.

These are not: -inf, of which attention masks are made, unless a label says that it is no mask; whatever lies in a
layout's padding; the indices of sort records; and a record that is in doubt.
"""

from contextlib import suppress
from typing import Literal, NamedTuple

from collector.common.errors import AscdumpError
from collector.model.labels import Labels, TensorLabel
from collector.model.records import Record, is_nonfinite, nonfinite_counts


class Nonfinite(NamedTuple):
    #: How many values count. `inf` leaves out a mask's -inf.
    nan: int
    inf: int

    @property
    def kind(self) -> Literal["nan", "inf"]:
        return "nan" if self.nan else "inf"


def finding_in(record: Record, labels: Labels) -> Nonfinite | None:
    """For any record. Padding can be told only if the tensor has its bytes; see `needs_bytes`."""
    if not is_nonfinite(record) or not (found := _counts(record, label := labels.tensor(record["desc"]))):
        return None
    if "data" in record and may_be_excused(record, labels):
        with suppress(AscdumpError):  # a label that does not fit excuses nothing
            return _counts(_meaningful(record, label), label)
    return found


def may_be_excused(tensor: Record, labels: Labels) -> bool:
    """Whether some of its elements may mean nothing."""
    label = labels.tensor(tensor["desc"])
    return bool(label.layout or label.records or "layout" in tensor)


def needs_bytes(labels: Labels) -> bool:
    return any(label.layout or label.records for label in labels.tensors.values())


def _counts(tensor: Record, label: TensorLabel) -> Nonfinite | None:
    found = Nonfinite(*nonfinite_counts(tensor | {"neg_inf": 0} if label.mask is False else tensor))
    return found if any(found) else None


def _meaningful(record: Record, label: TensorLabel) -> Record:
    from collector.analysis.arrange import arrange, as_tensor, label_for, sort_records

    label = label_for(record, label)
    values = sort_records(record, label.records)["score"] if label.records else arrange(record, label).values
    return as_tensor(values)
