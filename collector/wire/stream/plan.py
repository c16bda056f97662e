"""What a planner hands to the decoder."""

from msgspec import Struct

from collector.model.records import Record


class Step(Struct, omit_defaults=True):
    """Report `note`, and then parse `[start, end)` of the file, which is whole records or damage."""

    start: int
    end: int
    note: Record | None = None


def announce(note: Record) -> Step:
    return Step(0, 0, note)
