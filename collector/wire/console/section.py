"""The lines from one head to the next are a core's. But nothing marks where the last core of a launch ends.

A linear head says how many bytes the core wrote, and `cce::printf` ends each core with an empty line. Lines beyond
that are held. If more of the launch follows they were the core's after all; otherwise nobody can say whose they are.
"""

from collector.common.patterns import lazy
from collector.model.records import Record
from collector.wire.console.markers import VERSION_LINE
from collector.wire.core import Stored

#: No core can have written more.
SLOT_BYTES = 1 << 20
_LONG_NUMBER = lazy(r"[-\d.]{11,}|[0-9a-fA-F]{11,}")
_LAST = [3]
_PRINTF_HEAD, _ARGUMENT = 16, 10


class Section(Stored):
    #: What its records have in common.
    owner: Record
    #: The least that the lines must have taken of this is counted off.
    room: int = SLOT_BYTES
    #: Where it stands among the heads of its launch, which come in order. Empty for `cce::printf`.
    order: list[int] = []
    #: Its head named no operator, as in the pass in which the runtime prints nothing but asserts.
    may_be_asserts: bool = False
    held: str = ""
    is_empty: bool = True

    @property
    def is_cce(self) -> bool:
        return not self.order

    def claim(self, text: str) -> str:
        """The lines at the start of `text` that are surely its own. It holds the rest."""
        at = 0
        while at < len(text) and not self.held:
            line = text[at : text.find("\n", at) + 1 or len(text)]
            self.room -= len(line) if self.is_cce else _least_size(line)
            if self.room < 0 or (self.is_cce and line == "\n"):
                break
            at += len(line)
        self.held += text[at:]
        self.is_empty = False
        return text[:at]

    def release(self) -> str:
        held, self.held = self.held, ""
        return held

    def end(self) -> None:
        """No more lines are its own."""
        self.room, self.order = 0, _LAST

    def is_followed_by(self, other: "Section") -> bool:
        """Whether `other` is a later core of the same launch."""
        if self.is_cce or other.is_cce:
            return self.is_cce and other.is_cce
        return self.owner.get("op") == other.owner.get("op") and self.order < other.order


def _least_size(line: str) -> int:
    """What a printf of this line takes in a slot. A long number may have been one argument."""
    if line == "\n":
        return 1
    size = _PRINTF_HEAD + len(_LONG_NUMBER.sub("." * _ARGUMENT, line))
    return size + _ARGUMENT * bool(VERSION_LINE.match(line))
