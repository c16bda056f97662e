"""What a planner hands to the decoder."""

from collector.model.records import Record
from collector.wire.core import Stored


class Step(Stored):
    """Report `note`, and then parse `[start, end)` of the file, which is whole records or damage."""

    start: int
    end: int
    note: Record | None = None


def announce(note: Record) -> Step:
    return Step(0, 0, note)
