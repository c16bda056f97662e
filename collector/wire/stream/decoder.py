"""Decodes one stream file, as it grows."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import ClassVar

from typing_extensions import Self

from collector.model.packed import Item
from collector.model.records import CoreType, Record, loss, notice
from collector.wire.bodies import SCALAR, dialect_of
from collector.wire.core import CoreState
from collector.wire.decoder import Decoded, Decoder, Ending, Progress
from collector.wire.head import BLOCK_OVERHEAD, HEAD_BYTES, RingHead, read_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.names import core_in_name
from collector.wire.parser import parse_packed
from collector.wire.stream.doubtful import parse_in_doubt
from collector.wire.stream.plan import Step
from collector.wire.stream.scalar import ScalarPlanner
from collector.wire.stream.simt import SimtPlanner
from collector.wire.view import View

_DEFAULT_SCALAR_RING = (32 << 10) - BLOCK_OVERHEAD
_DEFAULT_SIMT_RING = (2 << 20) - BLOCK_OVERHEAD
_SKIMMED_LAPS = 4
_IN_DOUBT = "the next records that are marked doubtful may be the runtime's copies of others; 'exec --tap' avoids this"


def _head_of(view: View) -> RingHead | None:
    return read_head(view.read(0, HEAD_BYTES))


class StreamDecoder(Decoder, tag="stream"):
    grows: ClassVar[bool] = True
    settles_at: ClassVar[Ending] = Ending.OVERDUE

    core: CoreState
    planner: ScalarPlanner | SimtPlanner
    steps: list[Step] = []
    #: The last `may_repeat` notice speaks for doubtful records up to this offset.
    warned_until: int = 0

    @classmethod
    def start(cls, core_type: CoreType, core_id: int, head: RingHead | None) -> Self:
        offset = HEAD_BYTES if head else 0
        planner: ScalarPlanner | SimtPlanner
        if core_type in ("simt", "aicpu"):
            planner = SimtPlanner(head.ring_length if head else _DEFAULT_SIMT_RING, offset, core_type == "aicpu")
        else:
            length = head.ring_length if head else _DEFAULT_SCALAR_RING
            planner = ScalarPlanner.start(length, offset, has_head=head is not None)
        return cls(CoreState(core_type, core_id), planner)

    @classmethod
    def recognise(cls, view: View, file_name: str) -> Self | None:
        """The name gives the core where the head is missing, or its flag is out of date."""
        start, named = view.read(0, HEAD_BYTES + 8), core_in_name(file_name)
        if not (head := read_head(start)):
            opens_with_record = named and dialect_of(named[0]).framing.plausible(start, 0)
            return cls.assume(view, file_name) if opens_with_record else None
        if len(start) < HEAD_BYTES + (0 if named else 8):
            return None
        agrees = named and dialect_of(named[0]) is dialect_of(head.core_type)
        return cls.start(*(named if named and agrees else head[:2]), head)

    @classmethod
    def assume(cls, view: View, file_name: str) -> Self | None:
        named = core_in_name(file_name)
        return cls.start(*named, None) if named and view.size >= 24 and not _head_of(view) else None

    def after(self, earlier: View, view: View) -> Self:
        if _head_of(view) or not (head := _head_of(earlier)):
            return self
        heir = self.start("aiv", self.core.id, head)
        heir.inherited = earlier.size
        return heir

    def progress(self, size: int) -> list[Progress]:
        read = max(0, self.offset - self.inherited)
        return [Progress(self.core, {"read_offset": read, "write_offset": max(read, size), "laps": self.planner.laps})]

    @property
    def offset(self) -> int:
        """How far into the view the records that were yielded reach."""
        return next((step.start for step in self.steps if step.end), self.planner.offset)

    @property
    def resends(self) -> bool | None:
        return self.planner.resends if isinstance(self.planner, ScalarPlanner) else None

    def learn(self, size: int, run_resends: Iterable[bool | None]) -> None:
        planner = self.planner
        if isinstance(planner, ScalarPlanner) and planner.resends is None and size > planner.ring_length:
            planner.resends = next((it for it in run_resends if it is not None), None)

    def skim(self, view: View) -> bool | None:
        while isinstance(self.planner, ScalarPlanner) and self.resends is None and self.planner.laps < _SKIMMED_LAPS:
            before = self.planner.offset
            if not self.planner.plan(view, Ending.FINAL) and self.planner.offset == before:
                break
        return self.resends

    def is_waiting(self, view: View) -> bool:
        return self.core.damage is not None or self.planner.offset < view.size

    def unread(self, view: View) -> int:
        return max(0, view.size - self.offset)

    def read(self, view: View, ending: Ending) -> Iterator[Decoded]:
        more_to_plan = True
        while more_to_plan:
            more_to_plan = bool(self.steps) or self._plan_batch(view, ending)
            if more_to_plan and not self.steps:
                yield Decoded([])
            while self.steps:
                yield from self._take_steps(view)
        if ending is Ending.FINAL:
            yield Decoded(self._finish(view))
        elif ending > Ending.OPEN:
            yield Decoded(self.core.end_damage())

    def _plan_batch(self, view: View, ending: Ending) -> bool:
        """Plans several laps, since parsing them together is cheaper. False once the bytes allow no more."""
        enough = self.planner.offset + BATCH_BYTES
        while self.planner.offset < enough:
            before, steps = self.planner.offset, self.planner.plan(view, ending)
            self.steps += steps
            if not steps and self.planner.offset == before:
                return False
        return True

    def _take_steps(self, view: View) -> Iterator[Decoded]:
        """The first step, or a part of it if it is long, and those after it that are short and have no note."""
        dialect, first = dialect_of(self.core.type), self.steps[0]
        start = max(first.start, self.inherited)
        parts = [view.read(start, min(first.end - start, 2 * BATCH_BYTES)) if start < first.end else b""]
        items: list[Item] = [*self.core.report(first.note)] if first.note else []
        if start + len(parts[0]) < first.end:
            # Leave the last record's head for next time, in case its length is what is damaged.
            bounds = dialect.framing.walk(parts[0], 0)
            parts = [parts[0][: bounds[-2]] if len(bounds) > 2 else view.read(start, first.end - start)]
        reached = start + len(parts[0])
        if reached >= first.end:
            joining = takewhile(
                lambda step: (
                    not (step.note or step.doubtful or first.doubtful) and step.end - first.start <= 2 * BATCH_BYTES
                ),
                self.steps[1:],
            )
            parts += [self._bytes_of(view, step) for step in joining]
        buf = b"".join(parts)
        if first.doubtful and buf and dialect is SCALAR:
            from collector.wire.stream.torn import without_torn  # it loads numpy

            buf = without_torn(view, start, buf, self.planner.ring_length)
        if first.doubtful and buf:
            items += self._warn(start, reached)
        for index, more in enumerate((parse_in_doubt if first.doubtful else parse_packed)(self.core, dialect, buf)):
            if len(buf) > 2 * BATCH_BYTES or index > 1:  # wide conversions make many batches of few bytes
                yield Decoded(items, resumable=False)
                items = []
            items += more
        first.start, first.note = reached, None
        if reached >= first.end:
            del self.steps[: len(parts)]
        yield Decoded(items)

    def _warn(self, start: int, end: int) -> list[Record]:
        is_covered, self.warned_until = start < self.warned_until, end + self.planner.ring_length
        return [] if is_covered else self.core.report(notice("may_repeat", _IN_DOUBT))

    def _bytes_of(self, view: View, step: Step) -> bytes:
        start = max(step.start, self.inherited)
        return view.read(start, step.end - start) if start < step.end else b""

    def _finish(self, view: View) -> list[Record]:
        records = self.core.finish()
        if self.planner.offset < view.size:
            left, self.planner.offset = view.size - self.planner.offset, view.size
            records += self.core.report(loss("truncated", "the file ends in an unfinished record", size=left))
        return records
