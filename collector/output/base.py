"""What the formats have in common."""

from typing import Literal

from collector.model.batch import Batch

Data = Literal["none", "hex", "values"]


class Formatter:
    """Each method returns what to print now."""

    #: Whether it prints tensors' bytes.
    needs_data = False

    def format(self, batch: Batch, now: float) -> bytes:
        raise NotImplementedError

    def flush(self, now: float | None = None) -> bytes:
        """What has been held back for long enough at `now`, or all of it."""
        return b""
