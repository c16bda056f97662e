"""What the daemon needs from a source."""

from typing import Protocol

from typing_extensions import NotRequired, TypedDict

from collector.model.records import CoreType

#: The most cores that a source reports. A host with eight devices has 864.
MAX_ROWS = 1024


class CoreStatus(TypedDict):
    """One row of the `cores` topic. A stream file's offsets are offsets in the file, and it has no packIdx."""

    run: str
    device: NotRequired[int]
    core_type: CoreType
    core_id: int
    read_offset: int
    write_offset: int
    pack_idx: NotRequired[int]
    ring_length: NotRequired[int]
    #: The share of the ring that was unread at the last look, 0 to 1.
    fill: NotRequired[float]
    laps: int
    records: int
    losses: int
    #: When its last record was collected.
    last_us: NotRequired[int]


class Source(Protocol):
    name: str

    @property
    def turned_at(self) -> float:
        """`time.monotonic()` when its loop last came round: every second or so, also when idle or waiting for room."""

    async def run(self) -> None:
        """Collect until cancelled."""

    def cores(self) -> list[CoreStatus]:
        """The cores of the most recently active runs, a bounded number. A row is never changed afterwards."""
