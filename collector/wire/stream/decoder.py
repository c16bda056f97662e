"""Decodes one stream file, as it grows."""

import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from collector.model.records import CoreType, Record, loss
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
        more_to_plan = True
        while more_to_plan:
            more_to_plan = bool(self.steps) or self._plan_batch(view, ending)
            if more_to_plan and not self.steps:
                yield Batch([])
            while self.steps:
                yield from self._take_steps(view)
        if ending is Ending.FINAL:
            yield Batch(self._finish(view))
        elif ending is Ending.IDLE:
            yield Batch(self.core.end_damage())

    def _plan_batch(self, view: View, ending: Ending) -> bool:
        """Plans several laps, since parsing them together is cheaper. False once the bytes allow no more."""
        enough = self.planner.offset + BATCH_BYTES
        while self.planner.offset < enough:
            before, steps = self.planner.offset, self.planner.plan(view, ending)
            self.steps += steps
            if not steps and self.planner.offset == before:
                return False
        return True

    def _take_steps(self, view: View) -> Iterator[Batch]:
        """The first step, or a part of it if it is long, and those after it that are short and have no note."""
        dialect, first = dialect_of(self.core.type), self.steps[0]
        start = max(first.start, self.inherited)
        parts = [view.read(start, min(first.end - start, 2 * BATCH_BYTES)) if start < first.end else b""]
        records = self.core.report(first.note) if first.note else []
        if start + len(parts[0]) < first.end:
            # Leave the last record's head for next time, in case its length is what is damaged.
            bounds = dialect.framing.walk(parts[0], 0)
            parts = [parts[0][: bounds[-2]] if len(bounds) > 2 else view.read(start, first.end - start)]
        reached = start + len(parts[0])
        if reached >= first.end:
            joining = takewhile(
                lambda step: not step.note and step.end - first.start <= 2 * BATCH_BYTES, self.steps[1:]
            )
            parts += [self._bytes_of(view, step) for step in joining]
        buf = b"".join(parts)
        for index, more in enumerate(parse(self.core, dialect, buf)):
            if len(buf) > 2 * BATCH_BYTES or index > 1:  # wide conversions make many batches of few bytes
                yield Batch(records, resumable=False)
                records = []
            records += more
        first.start, first.note = reached, None
        if reached >= first.end:
            del self.steps[: len(parts)]
        yield Batch(records)

    def _bytes_of(self, view: View, step: Step) -> bytes:
        start = max(step.start, self.inherited)
        return view.read(start, step.end - start) if start < step.end else b""

    def _finish(self, view: View) -> list[Record]:
        records = self.core.finish()
        if not self.planner.owes_nothing(view):
            left, self.planner.offset = view.size - self.planner.offset, view.size
            records += self.core.report(loss("truncated", "the file ends in an unfinished record", size=left))
        return records
