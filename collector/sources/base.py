"""What the daemon needs from a source."""

from typing import Protocol

from collector.model.messages import CoreStatus

#: The most cores that a source reports. A host with eight devices has 864.
MAX_ROWS = 1024


class Source(Protocol):
    name: str

    @property
    def turned_at(self) -> float:
        """`time.monotonic()` when its loop last came round: every second or so, also when idle or waiting for room."""

    @property
    def behind_since(self) -> float:
        """`time.monotonic()` when the oldest input appeared that it knows of and has not committed, or infinity."""

    async def run(self) -> None:
        """Collect until cancelled."""

    def cores(self) -> list[CoreStatus]:
        """The cores of the most recently active runs, a bounded number. A row is never changed afterwards."""
