"""Follows a scalar stream file that has no reading. Every whole record is kept, and doubted if it can be a repeat."""

from bisect import bisect_left
from itertools import pairwise

from collector.model.records import loss, notice
from collector.wire import tlv
from collector.wire.bodies import SCALAR
from collector.wire.chain import Chain, Stop, Walker
from collector.wire.core import Stored
from collector.wire.decoder import Ending
from collector.wire.head import HEAD_BYTES, find_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.parser import is_readable
from collector.wire.stream.plan import Gaps, Span, Step, announce
from collector.wire.view import View

_GAP = "a lap of the ring lacks bytes near here: the runtime dropped an append or a lap, or devices share this file"
_NO_RING = "this file does not follow one ring: it has a type filter or several writers, or an append was dropped"
#: How much of a broken span we compare with earlier bytes, and how many such spans in one call.
_COMPARED_BYTES = 256
_MAX_BREAKS = 64
#: In a ring that needs a longer look back than this, any record can be a repeat.
_MAX_LOOK_BACK = 4 << 20


class Drift(Stored):
    #: The ring cannot have wrapped before this offset.
    repeats_from: int
    #: Whether bytes are missing, unless damage, a second writer or a type filter explains the file.
    owes_loss: bool = False
    #: A filter leaves whole records only, so a SKIP or a piece of a record rules it out.
    is_unfiltered: bool = False
    #: Then a SKIP says nothing of where the next record lies.
    several_writers: bool = False
    #: Where the last SKIP ended.
    lap_start: int | None = None
    has_warned: bool = False

    def follow(self, view: View, start: int, length: int, ending: Ending) -> tuple[list[Step], int, Span | None]:
        """The next steps, how far they reach, and the whole lap that ends there if one does."""
        window = BATCH_BYTES
        while True:
            buf = view.read(start, window)
            is_last = start + len(buf) >= view.size
            walker = Walker(tlv.SCALAR, buf, length, ending > Ending.OPEN if is_last else window > length)
            gaps, size, at_skip = self._scan(view, start, walker, goes_on=not is_last or ending is Ending.OPEN)
            if size or is_last:
                break
            window *= 4
        steps, end, lap = list(gaps.steps(start, start + size)), start + size, None
        if at_skip and not self.several_writers:
            if self.lap_start is not None and length <= end - self.lap_start < 2 * length:
                lap = self.lap_start, end
            self.owes_loss |= self.lap_start is not None and end - self.lap_start < length
            self.lap_start = end
        if size and self.owes_loss and self.is_unfiltered:
            self.owes_loss = False
            steps.insert(0, announce(loss("dropped", _GAP)))
        elif size and self.owes_loss and not self.has_warned:
            self.has_warned = True
            steps.insert(0, announce(notice("may_repeat", _NO_RING)))
        return steps, end, lap

    def _scan(self, view: View, start: int, walker: Walker, *, goes_on: bool) -> tuple[Gaps, int, bool]:
        """The gaps in the walker's bytes up to their first SKIP, how far that is, and whether there was one."""
        buf, length = walker.buf, walker.ring_length
        look_back = min(start, 3 * length, _MAX_LOOK_BACK)
        earlier = view.read(start - look_back, look_back)
        doubts_all = 3 * length > _MAX_LOOK_BACK
        seen = _records_in(earlier) if start + len(buf) > self.repeats_from - length and not doubts_all else set()
        gaps, at = Gaps(), 0
        for _ in range(_MAX_BREAKS):
            # With no head the ring's length is a guess, but a SKIP shows a wrap as well.
            chain, has_wrapped = walker.follow(at, strict=True), view.size > min(length, self.repeats_from)
            if has_wrapped:
                chain = _without_false_heads(chain, buf, earlier, seen)
            bounds, resume = walker.damage(chain) if chain.stop is Stop.BROKEN else (chain.bounds, chain.reach)
            head = find_head(buf[: resume + HEAD_BYTES], bounds[-1]) if chain.stop is Stop.BROKEN else None
            last = bounds[-1]
            is_damaged = chain.stop is Stop.BROKEN and head is None
            is_stale = is_damaged and resume > last
            is_stale = is_stale and _is_left_over(buf[last:resume], earlier + buf[:last], buf[resume:], length)
            previous = None
            for first, end in pairwise(bounds):
                record = buf[first:end]
                if start + first >= self.repeats_from and (doubts_all or record in seen):
                    # The record before old bytes may be torn.
                    gaps.doubted.append((start + (first if previous is None else previous), start + end))
                seen.add(record)
                previous = first
            # Only what follows a record shows that it is torn, and the append that holds it is a ring long.
            may_be_torn = has_wrapped or start + last >= self.repeats_from
            if goes_on and may_be_torn and previous is not None and (chain.stop is Stop.END or resume == last):
                return gaps, previous, False
            if goes_on and is_damaged and start + len(buf) == view.size <= length:
                return gaps, at, False  # with those before it, or the damage would first pass for a gap
            if is_damaged and previous is not None and has_wrapped:
                is_torn = not is_stale and _leads_damage(earlier, buf, previous, last)
                gaps.dropped += [(start + previous, start + last)] if is_torn else []
                gaps.doubted.append((start + previous, start + last))
            if last < chain.last and head is None and has_wrapped:
                # The damage begins with a record whose length hides another. The parser must not take it whole.
                gaps.doubted.append((start + last, start + resume))
            if chain.stop is Stop.END or (chain.stop is Stop.SKIP and resume > view.size - start):
                return gaps, last, False
            if chain.stop is Stop.SKIP or is_stale:
                gaps.dropped.append((start + last, start + resume))
                self.is_unfiltered, self.repeats_from = True, min(self.repeats_from, start + resume)
            elif head is not None:
                gaps.dropped.append((start + head, start + (resume := head + HEAD_BYTES)))
                self.several_writers, self.owes_loss = True, False
            elif resume > last:
                if (skip_at := buf.find(tlv.HEAD.pack(tlv.SKIP, length - 8), last, last + 16)) >= 0:
                    gaps.dropped.append((start + last, start + skip_at + 8))  # the parser would obey it
                    resume = max(resume, skip_at + 8)
                self.owes_loss &= skip_at >= 0 and resume == skip_at + 8  # the parser reports any damage
            if (chain.stop is Stop.SKIP and not self.several_writers) or resume == last or resume >= len(buf):
                return gaps, resume, chain.stop is Stop.SKIP
            at = resume
        return gaps, at, False


def _without_false_heads(chain: Chain, buf: bytes, earlier: bytes, seen: set[bytes]) -> Chain:
    """It breaks at a torn record that cannot be read, which old bytes follow, and at a SKIP from an old record."""
    records = [buf[start:end] for start, end in pairwise(chain.bounds)]
    for index, (record, following) in enumerate(pairwise([*records, b""])):
        if (following in seen or not following) and record not in seen and not is_readable(SCALAR, record):
            return Chain(chain.bounds[: index + 1], Stop.BROKEN, chain.bounds[index])
    last = chain.last
    if chain.stop is not Stop.SKIP or not any(buf[last : last + 8] in record for record in seen):
        return chain
    is_old = tlv.SCALAR.plausible(buf, last + 8) or buf[last : last + tlv.MAX_PADDING] in earlier + buf[:last]
    return Chain(chain.bounds, Stop.BROKEN, last) if is_old else chain


def _records_in(buf: bytes) -> set[bytes]:
    records: set[bytes] = set()
    at = 0
    while (found := tlv.SCALAR.find(buf, at, len(buf))) is not None:
        bounds = tlv.SCALAR.walk(buf, found)
        records.update(buf[start:end] for start, end in pairwise(bounds))
        at = bounds[-1] + 1
    return records


def _leads_damage(earlier: bytes, buf: bytes, start: int, end: int) -> bool:
    """Whether the record before some damage is likely torn, over a lap that the file lacks. The loss then covers it."""
    from collector.wire.stream.torn import is_one_off  # it loads numpy

    comes_again = buf.find(buf[start : start + 8], end) >= 0
    return comes_again and is_one_off(earlier + buf, len(earlier) + start, end - start, set())


def _is_left_over(span: bytes, earlier: bytes, later: bytes, ring_length: int) -> bool:
    """Whether `span` is what a wrap leaves: 8 unused bytes, or old ones, which a torn `later` record may lead."""
    ring_skip = tlv.HEAD.pack(tlv.SKIP, ring_length - 8)
    if (skip_at := span.find(ring_skip, 0, 16)) >= 0:
        span = span[skip_at + 8 :]
    if len(span) <= 8:
        return len(span) % 8 == 0
    if span[:_COMPARED_BYTES] in earlier or len(span) > ring_length:
        return len(span) <= ring_length
    if span[0] not in tlv.SCALAR.types:
        return False
    written = max(8, bisect_left(range(len(span)), True, key=lambda size: span[: size + 1] not in later))
    return written < 8 + tlv.HEAD.unpack_from(span)[1] and span[written:][:_COMPARED_BYTES] in earlier
