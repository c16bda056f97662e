"""What every format's decoder offers.

A decoder is a struct that holds all of its own state, so encoding it is its checkpoint. It is given a view of its whole
input again and again, and each time yields what is new.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple

from typing_extensions import Self

from collector.model.packed import Item, unpack
from collector.model.records import Record
from collector.wire.core import CoreState, Stored
from collector.wire.view import View


class Ending(IntEnum):
    """What the end of the input means."""

    #: More is likely, so whatever more bytes could decide waits.
    OPEN = 0
    #: It has been still for a moment, so it ends where a write did. Half a record still waits.
    IDLE = 1
    #: We have waited long enough: records that later bytes would have proved or refuted go out as doubtful.
    OVERDUE = 2
    #: It is a complete copy, so what is cut off is lost. A later copy may still finish a half-written record.
    SNAPSHOT = 3
    #: Nothing will follow, so half a record is a loss.
    FINAL = 4


class Decoded(NamedTuple):
    items: Sequence[Item]
    #: Whether the decoder's state now reflects just what it has yielded, so that it may be saved or left.
    resumable: bool = True
    #: Where an input holds several runs, such as a log's ranks: this one's name below the input's.
    part: str = ""

    @property
    def records(self) -> list[Record]:
        """This makes an object of each, so the way to the store takes `items`."""
        return unpack(self.items)


class Progress(NamedTuple):
    """How far one core has been read."""

    core: CoreState
    #: The fields of a `cores` row that this format can tell.
    offsets: dict[str, int | float]
    part: str = ""


class Write(NamedTuple):
    offset: int
    data: bytes


class Decoder(Stored, kw_only=True):
    #: Its input is only ever appended to, so it is read as it grows. Any other may be rewritten in place.
    grows: ClassVar[bool] = False
    #: Although it grows, a copy of it says all that is needed to go on from an earlier copy.
    can_be_pushed: ClassVar[bool] = False
    #: Files of it that are read together are successive snapshots of one workspace.
    spans_files: ClassVar[bool] = False
    #: A device writes it in place, so it can be polled.
    can_be_polled: ClassVar[bool] = False
    #: While `pulse` stays the same, `read` surely has nothing new.
    pulse_tells_all: ClassVar[bool] = False
    #: Its input is a log: the owner's own file, whatever we read in it.
    is_log: ClassVar[bool] = False
    #: If it grows: after a read with this ending, waiting longer yields nothing more.
    settles_at: ClassVar[Ending] = Ending.IDLE

    #: Rises when the input begins a new run.
    generation: int = 1
    #: Whether the input's space is ours to hand back. Otherwise another consumer does, or the views are copies.
    consuming: bool = False
    #: This many bytes at the start of the view are another file's: they give the history, and no records.
    inherited: int = 0

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        """A new decoder, if the content shows this format."""
        return None

    @classmethod
    def assume(cls, view: View, file_name: str) -> Self | None:
        """A new decoder, if the name claims this format for content that no format recognises."""
        return None

    def after(self, earlier: View, view: View) -> Self:
        """The decoder for `view`, given the file that may hold its start. If it does, `inherited` is set."""
        return self

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        raise NotImplementedError

    def progress(self, size: int) -> list[Progress]:
        """`size` is that of the input."""
        raise NotImplementedError

    @property
    def device(self) -> int | None:
        """The device that all of its input is from, if the input says."""
        return None

    @property
    def cores(self) -> list[CoreState]:
        return [progress.core for progress in self.progress(0)]

    def finish(self) -> list[Decoded]:
        """What is still held, when no view will follow."""
        return [Decoded([record for core in self.cores for record in core.finish()])]

    @property
    def resends(self) -> bool | None:
        """Whether the runtime re-sends, if that is known. It holds for all the cores of a run."""
        return None

    def learn(self, size: int, run_resends: Iterable[bool | None]) -> None:
        """Takes what the run's other files have shown, if a file of `size` bytes has a use for it."""

    def skim(self, view: View) -> bool | None:
        """`resends`, from the first laps of a finished file. The decoder is then used up."""
        return None

    def is_waiting(self, view: View) -> bool:
        """For an input that grows: whether a read with a later `Ending` might yield more."""
        return False

    def unread(self, view: View) -> int:
        """For an input that grows: how many of its bytes may hold records that have not been yielded."""
        return 0

    def pulse(self, size: int) -> Iterable[tuple[int, int]]:
        """For an input that is polled: the count and the offset of a few bytes that change when it does."""
        return []

    def release(self, view: View) -> list[Write]:
        """The writes, in order, that hand back the space of all that was yielded. Call it once that is stored."""
        return []

    def is_like(self, other: "Decoder") -> bool:
        return type(self) is type(other)
