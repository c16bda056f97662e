"""Follows a scalar stream file whose position in the ring is unknown. Every whole record is kept."""

from dataclasses import dataclass, field

from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.head import HEAD_BYTES, find_head
from collector.wire.stream.plan import Step
from collector.wire.view import View

#: How much of a broken span we compare with earlier bytes, and how many such spans in one call.
_COMPARED_BYTES = 256
_MAX_BREAKS = 64
_MAX_LOOK_BACK = 4 << 20


@dataclass
class Drift:
    offset: int
    steps: list[Step] = field(default_factory=list)
    met_head: bool = False
    met_wrap: bool = False
    #: We stopped after a SKIP.
    at_ring_end: bool = False


def follow_adrift(view: View, start: int, walker: Walker, several_writers: bool) -> Drift:
    """`walker` holds the bytes from `start`. With several writers a SKIP says nothing of where the next record lies."""
    drift, at = Drift(start), 0

    def keep(until: int) -> None:
        if until > at:
            drift.steps.append(Step(start + at, start + until))

    for _ in range(_MAX_BREAKS):
        chain = walker.follow(at, strict=True)
        if chain.stop is not Stop.BROKEN:
            keep(chain.last)
            at = chain.last if chain.stop is Stop.END else chain.reach
            drift.met_wrap |= chain.stop is Stop.SKIP
            drift.at_ring_end = chain.stop is Stop.SKIP and not several_writers and not drift.met_head
            if chain.stop is Stop.END or drift.at_ring_end:
                break
            continue
        bounds, resume = walker.damage(chain)
        broken_at = bounds[-1]
        head = find_head(walker.buf[: resume + HEAD_BYTES], broken_at)
        if head is not None:
            resume = head
        harmless = _is_leftover(view, start + broken_at, walker.buf[broken_at:resume], walker.ring_length)
        keep(broken_at if harmless else resume)
        drift.met_wrap |= harmless
        drift.met_head |= head is not None
        at = resume if head is None else head + HEAD_BYTES
        if at == broken_at:
            break
    drift.offset = start + at
    return drift


def _is_leftover(view: View, offset: int, span: bytes, ring_length: int) -> bool:
    """Whether `span` is what a wrap leaves: 8 unused bytes, or the end of a record that we have had."""
    ring_skip = tlv.HEAD.pack(tlv.SKIP, ring_length - 8)
    if (skip_at := span.find(ring_skip, 0, 16)) >= 0:
        span = span[skip_at + 8 :]
    if len(span) <= 8:
        return len(span) % 8 == 0
    look_back = min(offset, 3 * ring_length, _MAX_LOOK_BACK)
    return len(span) <= ring_length and span[:_COMPARED_BYTES] in view.read(offset - look_back, look_back)
