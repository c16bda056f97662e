"""What the formats have in common."""

from typing import Literal

from collector.model.records import Origin, Record

Data = Literal["none", "hex", "values"]


class Formatter:
    """Each method returns what to print now."""

    #: Whether it prints tensors' bytes.
    needs_data = False

    def format(self, origin: Origin, records: list[Record], now: float) -> bytes:
        raise NotImplementedError

    def flush(self, now: float | None = None) -> bytes:
        """What has been held back for long enough at `now`, or all of it."""
        return b""
