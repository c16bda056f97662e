"""Decodes one stream file, as it grows."""

import re
from collections.abc import Iterator

from msgspec import Struct

from collector.records import CoreType, Record, loss
from collector.wire.bodies import dialect_of
from collector.wire.core import CORE_TYPES, Core
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, RingHead
from collector.wire.limits import BATCH_BYTES
from collector.wire.parser import parse
from collector.wire.stream.plan import Step
from collector.wire.stream.scalar import ScalarPlanner
from collector.wire.stream.simt import SimtPlanner
from collector.wire.view import Batch, Ending, View

_FILE_NAME = re.compile(rf"asc_kernel_data_({'|'.join(CORE_TYPES)})_([0-9]{{1,9}})\.bin(\.gz)?")
_DEFAULT_SCALAR_RING = (32 << 10) - BLOCK_OVERHEAD
_DEFAULT_SIMT_RING = (2 << 20) - BLOCK_OVERHEAD


def core_in_name(file_name: str) -> tuple[CoreType, int] | None:
    """The core that one of the runtime's file names stands for."""
    match = _FILE_NAME.fullmatch(file_name)
    return None if match is None else (next(it for it in CORE_TYPES if it == match[1]), int(match[2]))


class StreamDecoder(Struct, tag="stream", omit_defaults=True):
    core: Core
    planner: ScalarPlanner | SimtPlanner
    generation: int = 1
    #: This many bytes at the start of the view are another file's: they give the ring's history, and no records.
    inherited: int = 0
    steps: list[Step] = []

    @classmethod
    def start(cls, core_type: CoreType, core_id: int, head: RingHead | None) -> "StreamDecoder":
        offset = HEAD_BYTES if head else 0
        planner: ScalarPlanner | SimtPlanner
        if core_type in ("simt", "aicpu"):
            planner = SimtPlanner(head.ring_length if head else _DEFAULT_SIMT_RING, offset, core_type == "aicpu")
        else:
            length = head.ring_length if head else _DEFAULT_SCALAR_RING
            planner = ScalarPlanner(length, offset, lap_start=offset, suspect_from=offset, adrift=head is None)
        return cls(Core(core_type, core_id), planner)

    @property
    def cores(self) -> list[Core]:
        return [self.core]

    @property
    def offset(self) -> int:
        """How far into the view the records that were yielded reach."""
        return next((step.start for step in self.steps if step.end), self.planner.offset)

    def is_waiting(self, view: View) -> bool:
        """Whether a read with a later `Ending` might yield more."""
        return self.core.damage is not None or not self.planner.owes_nothing(view)

    def read(self, view: View, ending: Ending) -> Iterator[Batch]:
        while True:
            while self.steps:
                yield from self._take_step(view)
            before = self.planner.offset
            self.steps = self.planner.plan(view, ending)
            if not self.steps:
                if self.planner.offset == before:
                    break
                yield Batch([])
        if ending is Ending.FINAL:
            yield Batch(self._finish(view))
        elif ending is Ending.IDLE:
            yield Batch(self.core.end_damage())

    def _take_step(self, view: View) -> Iterator[Batch]:
        step, dialect = self.steps[0], dialect_of(self.core.type)
        start = max(step.start, self.inherited)
        buf = view.read(start, min(step.end - start, 2 * BATCH_BYTES)) if start < step.end else b""
        if start + len(buf) < step.end:
            # Leave the last record's head for next time, in case its length is what is damaged.
            bounds = dialect.framing.walk(buf, 0)
            buf = buf[: bounds[-2]] if len(bounds) > 2 else view.read(start, step.end - start)
        records = self.core.report(step.note) if step.note else []
        for index, more in enumerate(parse(self.core, dialect, buf)):
            if len(buf) > 2 * BATCH_BYTES or index > 1:  # wide conversions make many batches of few bytes
                yield Batch(records, resumable=False)
                records = []
            records += more
        step.start, step.note = start + len(buf), None
        if step.start >= step.end:
            del self.steps[0]
        yield Batch(records)

    def _finish(self, view: View) -> list[Record]:
        records = self.core.finish()
        if not self.planner.owes_nothing(view):
            left, self.planner.offset = view.size - self.planner.offset, view.size
            records += self.core.report(loss("truncated", "the file ends in an unfinished record", size=left))
        return records
