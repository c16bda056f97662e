"""What decoding remembers about one core between records."""

from typing import cast

from msgspec import Struct

from collector.model.cores import core_key
from collector.model.records import CoreType, Record, loss

CORE_TYPES: tuple[CoreType, ...] = ("aic", "aiv", "simt", "aicpu")


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Part of a cursor. Any change but a new last field with a default needs an upgrade in `sources/upgrades.py`."""


class Blob:
    """Some bytes of a tensor that is still arriving. A type of its own lets a checkpoint store them once."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.stored_as: str | None = None


class Assembly(Stored):
    """A tensor that is arriving in fragments."""

    tensor: Record
    total: int
    received: int = 0
    pieces: list[Blob] = []


class Damage(Stored):
    """Bytes that we are skipping in search of the next record."""

    why: str
    size: int = 0


class CoreState(Stored):
    #: None for a VF staging buffer, which names no core.
    type: CoreType | None = None
    id: int = 0
    n: int = 0
    losses: int = 0
    shape: list[int] | None = None
    assembly: Assembly | None = None
    damage: Damage | None = None
    #: What `shape` is instead if doubtful records were repeats, the earliest first. An empty one stands for none.
    other_shapes: list[list[int]] = []

    @property
    def key(self) -> str:
        return core_key(self.type, self.id) if self.type else ""

    @property
    def identity(self) -> dict[str, str | int]:
        """The fields that name it in a record."""
        return {"core_type": self.type, "core_id": self.id} if self.type else {}

    @property
    def awaits_tensor(self) -> bool:
        """Whether its next tensor depends on an earlier record."""
        return bool(self.shape or self.other_shapes or self.assembly)

    def number(self, record: Record) -> Record:
        """Make `record` this core's next one."""
        head = cast(Record, {"kind": record["kind"], **self.identity, "n": self.n})
        self.n += 1
        self.losses += record["kind"] == "loss"
        return head | record

    def report(self, record: Record) -> list[Record]:
        """Add a loss or a notice. A shape must not outlive a loss, which may have taken its tensor."""
        earlier = self.end_damage()
        if record["kind"] == "loss":
            self.shape, self.other_shapes = None, []
        return [*earlier, self.number(record)]

    def end_damage(self) -> list[Record]:
        if self.damage is None:
            return []
        damage, self.damage = self.damage, None
        return self.report(loss("corrupt", damage.why, size=damage.size))

    def end_assembly(self) -> list[Record]:
        if self.assembly is None:
            return []
        cut, self.assembly = self.assembly, None
        text = f"tensor {cut.tensor['desc']} stopped after {cut.received} of its {cut.total} bytes"
        return [self.number(loss("truncated", text, count=1, size=cut.total))]

    def finish(self) -> list[Record]:
        """The core's output has ended."""
        return self.end_damage() + self.end_assembly()
