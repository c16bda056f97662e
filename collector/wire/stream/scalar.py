"""Plans an AIC or AIV stream file lap by lap, keeping track of the position in the ring.

Where the file contradicts the ring (a type filter, several writers, a missing lap) we are *adrift*: nothing is
removed but what cannot be a record, until a SKIP shows the ring's end again.
"""

from bisect import bisect_right

from collector.model.records import loss, notice
from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.core import Stored
from collector.wire.decoder import Ending
from collector.wire.head import HEAD_BYTES, find_head
from collector.wire.limits import BATCH_BYTES
from collector.wire.stream.drift import follow_adrift
from collector.wire.stream.lap import LOOKAHEAD, Lap
from collector.wire.stream.plan import Step, announce
from collector.wire.stream.verdict import Known, Verdict, combine, judge
from collector.wire.view import View

_IN_DOUBT = "the next records equal those one lap of the ring earlier, and may be the runtime's repeats of them"
_ADRIFT = "this file does not follow one ring (a type filter, several writers or a missing lap), so records may repeat"


class PastLap(Stored, array_like=True):
    """A lap as ranges of the file. Its re-send began at a ring position from `first_w` to `last_w`."""

    start: int
    end: int
    first_w: int
    last_w: int

    def versions(self, view: View, length: int) -> list[bytes]:
        places = dict.fromkeys((self.first_w, self.last_w))
        return [view.read(self.start, w) + view.read(self.end - length + w, length - w) for w in places]


class ScalarPlanner(Stored, tag="scalar"):
    ring_length: int
    #: Everything before this is planned.
    offset: int
    lap_start: int
    #: No re-send of this lap begins before this.
    suspect_from: int
    laps: int = 0
    #: The last two, the latest first.
    past: list[PastLap] = []
    #: Whether the runtime re-sends, once a lap has shown it.
    resends: bool | None = None
    #: This lap's re-send, as (w, r), once it is known exactly.
    cut: tuple[int, int] | None = None
    #: The part of it that we have removed while its ends were in doubt.
    removed: tuple[int, int] | None = None
    adrift: bool = False
    was_adrift: bool = False
    several_writers: bool = False
    #: Whether the `may_repeat` notice that covers what comes next is out.
    warned: bool = False
    seen_size: int = 0
    #: Where the last two appends of exactly one ring ended.
    crossings: list[int] = []

    def plan(self, view: View, ending: Ending) -> list[Step]:
        """Advance, if the bytes allow, and return the steps that this takes."""
        if view.size - self.seen_size == self.ring_length:
            self.crossings = [*self.crossings[-1:], view.size]
        self.seen_size = view.size
        window = BATCH_BYTES
        while self.offset < view.size:
            before = self.offset, self.lap_start, self.adrift
            if self.adrift:
                steps = self._plan_adrift(view, window, ending)
            elif self.past and self.resends is not False and self.cut is None:
                steps, window = self._plan_unsure(view, ending), view.size
            else:
                steps = self._plan_sure(view, window, ending)
            if steps or self.offset != before[0]:
                return steps
            if before != (self.offset, self.lap_start, self.adrift):
                window = BATCH_BYTES
            elif self.offset + window >= view.size:
                break
            else:
                window *= 4
        return []

    def owes_nothing(self, view: View) -> bool:
        """Whether what is left of the file could be framing alone."""
        left = view.size - self.offset
        if left != 8 or self.adrift or view.size >= self.lap_start + self.ring_length:
            return left <= 0 or left == 8
        if not self.past or self.resends is False or self.cut:
            return False
        word, earlier = view.read(self.offset, 8), self.past[0].versions(view, self.ring_length)
        is_resent = any(version.startswith(word, self.offset - self.lap_start) for version in earlier)
        return is_resent and not tlv.SCALAR.plausible(word, 0)

    def _walker(self, view: View, start: int, size: int, ending: Ending) -> Walker:
        buf = view.read(start, size)
        impatient = ending > Ending.OPEN if start + len(buf) >= view.size else size > self.ring_length
        return Walker(tlv.SCALAR, buf, self.ring_length, impatient)

    def _plan_sure(self, view: View, window: int, ending: Ending) -> list[Step]:
        """Nothing is left to remove from this lap, so we know where it ends."""
        w, r = self.cut or (0, 0)
        start, end = self.offset, self.lap_start + self.ring_length + r - w
        walker = self._walker(view, start, min(window, end - start + 2 * self.ring_length), ending)
        if start + len(walker.buf) > end + LOOKAHEAD:  # first try without walking the next lap
            short = walker._replace(buf=walker.buf[: end - start + LOOKAHEAD], impatient=False)
            if reading := next(
                (it for it in Lap(short, 0, past_damage=False).plain_readings(end - start) if it.end), None
            ):
                return self._advance(start, reading.chain.bounds, end, w, w)
        for past_damage in (False, True):
            lap = Lap(walker, 0, past_damage=past_damage)
            if verdict := combine(lap.plain_readings(end - start)):
                return self._advance(start, verdict.chain.bounds, verdict.end and end, w, w)
            if lap.chain.stop is Stop.BROKEN and find_head(walker.buf, lap.chain.last) is not None:
                break
        early = end - start - lap.chain.reach
        if lap.chain.stop is Stop.SKIP and 0 < early <= r - w:
            text = "this lap is shorter than it should be, so records that we removed as re-sent may have been real"
            return [announce(loss("corrupt", text, size=early)), *self._go_adrift()]
        return self._go_adrift()

    def _plan_unsure(self, view: View, ending: Ending) -> list[Step]:
        length, start = self.ring_length, self.lap_start
        if self.warned and view.size < start + length - 8:  # the notice covers these, and the lap cannot end yet
            chain = self._walker(view, self.offset, length, ending).follow(0)
            if chain.stop is Stop.END:
                return self._advance(self.offset, chain.bounds, None, 0, 0)
        walker = self._walker(view, start, 2 * length + LOOKAHEAD, ending)
        patient = not walker.impatient and not self.warned
        before = self.past[0].versions(view, length)
        known = Known(
            resends=bool(self.resends),
            wary=self.was_adrift and not self.resends,
            crossing_end=next((end - start for end in self.crossings if start < end <= start + length), None),
            removed=self.removed,
            before=before,
            older_laps=lambda: [lap.versions(view, length) for lap in self.past[1:]],
        )
        for past_damage in (False, True):
            lap = Lap(walker, self.suspect_from - start, past_damage=past_damage)
            runs = lap.runs(before)
            suspect = min([run.starts[0] for run in runs], default=lap.chain.last)
            if lap.open_match is not None and patient and view.size not in self.crossings:
                return self._take_until(start + min(suspect, lap.open_match))
            if verdict := judge(lap, runs, known):
                return self._obey(verdict, lap, patient, ending)
            if lap.open_match is not None and ending < Ending.FINAL:
                return self._take_until(start + min(suspect, lap.open_match))
            if lap.chain.stop is Stop.BROKEN and find_head(walker.buf, lap.chain.last) is not None:
                break
        return self._go_adrift()

    def _obey(self, verdict: Verdict, lap: Lap, patient: bool, ending: Ending) -> list[Step]:
        start, chain = self.lap_start, verdict.chain
        end = start + verdict.end if verdict.end and verdict.one_ending else None
        if not verdict.last_r and end is None:
            return self._take_until(start + chain.last)
        # A few more bytes may yet explain a break. At an idle end only the 8 unused ones of a lap may wait.
        undecided_until = chain.reach + LOOKAHEAD if ending is Ending.OPEN else chain.last + 16
        goes_on = chain.stop is Stop.END or len(lap.buf) < undecided_until
        stuck = end is None and (not goes_on or len(lap.buf) > 2 * self.ring_length)
        if not verdict.exact and patient and end is None and not stuck:
            return self._take_until(start + verdict.first_w)

        steps = self._take_until(start + verdict.first_w) if verdict.last_r else []
        if not verdict.exact and not self.warned:
            self.warned = True
            steps.append(announce(notice("may_repeat", _IN_DOUBT)))
        if verdict.cuts:
            steps += self._take(start + verdict.last_w)
            unended = lap.open_match is not None or verdict.first_r == len(lap.buf) < self.ring_length
            may_grow = unended and ending < Ending.FINAL and start + chain.last not in self.crossings
            if may_grow and verdict.first_r == chain.last:
                return steps  # the rest of the re-send may be on its way
            self.offset = max(self.offset, start + verdict.first_r)
            self.removed = verdict.last_w, verdict.first_r
            if verdict.exact:
                self.cut = verdict.first_w, verdict.first_r
        if end and chain.stop is Stop.SKIP and not (self.was_adrift and not verdict.cuts):
            self.resends = end - start > self.ring_length
        if stuck and not verdict.exact:
            return steps + self._go_adrift()
        return steps + self._advance(start, chain.bounds, end, verdict.first_w, verdict.last_w)

    def _take_until(self, offset: int) -> list[Step]:
        """Take records that cannot be re-sent ones."""
        self.suspect_from = max(self.suspect_from, offset)
        return self._take(offset)

    def _take(self, offset: int) -> list[Step]:
        steps = [Step(self.offset, offset)] if offset > self.offset else []
        self.offset = max(self.offset, offset)
        return steps

    def _advance(self, start: int, bounds: list[int], end: int | None, first_w: int, last_w: int) -> list[Step]:
        """Take the records up to the lap's `end`, or all of them if it has not ended."""
        if end is None:
            return self._take(start + bounds[-1])
        last = bisect_right(bounds, end - start) - 1
        last -= last > 0 and start + bounds[last - 1] == end - 8  # the unused tail, which we walked past as damage
        steps = self._take(start + bounds[last])
        self._begin_lap(PastLap(self.lap_start, end, first_w, last_w))
        self.warned = False
        return steps

    def _begin_lap(self, past: PastLap) -> None:
        self.past = [past, *self.past[:1]]
        if self.cut and not self.adrift:  # the lap ended where the cut said that it would
            self.resends = True
        self.offset = self.lap_start = self.suspect_from = past.end
        self.cut, self.removed, self.adrift = None, None, False
        self.laps += 1

    def _go_adrift(self) -> list[Step]:
        self.warned |= self.was_adrift and not self.resends
        self.adrift = True
        return []

    def _plan_adrift(self, view: View, window: int, ending: Ending) -> list[Step]:
        length = self.ring_length
        drift = follow_adrift(view, self.offset, self._walker(view, self.offset, window, ending), self.several_writers)
        steps, self.offset = drift.steps, drift.offset
        self.several_writers |= drift.met_head
        # A file that only lacks its head cannot repeat anything before its ring wraps.
        if not self.warned and (self.lap_start >= HEAD_BYTES or drift.met_wrap or self.offset > length):
            self.warned = True
            steps.insert(0, announce(notice("may_repeat", _ADRIFT)))
        if drift.at_ring_end and self.offset >= length:
            whole_lap = length <= self.offset - self.lap_start <= 2 * length
            self.past, self.was_adrift = [], True
            self._begin_lap(PastLap(self.lap_start, self.offset, 0, length if whole_lap else 0))
            self.warned = not self.resends
        return steps
