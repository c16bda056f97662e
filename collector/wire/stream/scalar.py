"""Plans an AIC or AIV stream file, by following every reading of it from lap to lap.

Where none is left (a type filter, several writers, damage or a missing append) we are *adrift*, until two SKIPs have
shown a whole lap again.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from collector.model.records import loss, notice
from collector.wire import tlv
from collector.wire.chain import Stop, Walker
from collector.wire.core import Stored
from collector.wire.decoder import Ending
from collector.wire.limits import BATCH_BYTES
from collector.wire.stream.drift import Drift
from collector.wire.stream.plan import Gaps, Span, Step, agree, announce
from collector.wire.view import BytesView, Joined, ReadAhead, View, Window

if TYPE_CHECKING:
    from collector.wire.stream.lap import Reading

_CUT_SHORT = "the file ends within an append: it is a partial copy, or the runtime dropped an earlier append"
_WAS_TORN = "the runtime may have sent the last record half written; the next one is then its true form"
_TOO_MANY = "the next laps can be read in too many ways: repeats are kept, and a dropped append would go unseen"
#: Readings that end a lap at one place are followed apart up to this number, since the next lap may tell them apart.
_MAX_APART = 4
_MAX_PATHS = 64
_MAX_LAPS_HELD = 4


class PastLap(Stored, array_like=True):
    """A lap as ranges of the file. Its re-send began at a ring position from `first_w` to `last_w`."""

    start: int
    end: int
    first_w: int
    last_w: int

    def versions(self, view: View, length: int) -> list[View]:
        """The ring as this lap left it."""
        places, tail = dict.fromkeys((self.first_w, self.last_w)), self.end - length
        if length <= BATCH_BYTES:
            return [BytesView(view.read(self.start, w) + view.read(tail + w, length - w)) for w in places]
        return [Joined(Window(view, self.start, w), Window(view, tail + w, length - w)) for w in places]


class Path(Stored):
    """A reading of the file up to the start of a lap."""

    start: int
    #: The last two laps, the latest first.
    past: list[PastLap] = []
    #: Whether the runtime re-sends. One that does, does so on every lap but the first.
    resends: bool | None = None
    #: Those that are not planned yet.
    gaps: Gaps | None = None


class Whole(NamedTuple):
    """A reading of the file up to its end."""

    path: Path
    last_lap: "Reading"


class ScalarPlanner(Stored, tag="scalar"):
    ring_length: int
    #: Everything before this is planned.
    offset: int
    #: Empty while we are adrift.
    paths: list[Path] = []
    drift: Drift | None = None
    laps: int = 0
    #: By every reading, all from `offset` up to here is new records.
    plain_until: int = 0
    #: Records are in doubt, and a few more bytes seldom change that. We look again at this size, or at rest.
    #: With all of the file planned, it says that the rest of an append has yet to come.
    next_look: int = 0
    #: What we have dropped of a lap that had not ended, and which its re-send must therefore cover.
    removed: Span | None = None
    #: The record before that re-send, if we took it before the next append could show that the poll had torn it.
    unconfirmed: Span | None = None
    seen_size: int = 0
    #: Where the last appends of exactly one ring ended.
    crossings: list[int] = []
    #: Whether this runtime re-sends, once this file or another of its run has shown it.
    resends: bool | None = None
    #: A type filter leaves nothing to drop, so once we have dropped anything there is none.
    is_unfiltered: bool = False

    @classmethod
    def start(cls, ring_length: int, offset: int, *, has_head: bool) -> "ScalarPlanner":
        if has_head:
            return cls(ring_length, offset, [Path(offset)], plain_until=offset + ring_length - 8)
        return cls(ring_length, offset, drift=Drift(ring_length))

    def plan(self, view: View, ending: Ending) -> list[Step]:
        """Advance, if the bytes allow, and return the steps that this takes."""
        if view.size - self.seen_size == self.ring_length:
            self.crossings = [*self.crossings[-3:], view.size]
        self.seen_size = view.size
        if ending is Ending.FINAL and self.offset == view.size < self.next_look:
            self.next_look = 0
            return [announce(loss("truncated", _CUT_SHORT))]
        while self.offset < view.size and (ending > Ending.OPEN or view.size >= self.next_look):
            before, self.next_look = (self.offset, self.paths), 0
            steps = self._plan_adrift(view, ending) if self.drift else self._plan_plain(view, ending)
            if steps is None:
                steps = self._plan_usual_laps(view, ending)
            if steps is None:
                steps = self._plan_lap(view, ending)
            if steps or self.offset != before[0] or self.paths is before[1]:
                return steps
        return []

    def _plan_plain(self, view: View, ending: Ending) -> list[Step] | None:
        """Between a re-send and the end of its lap, a poll costs only its own bytes."""
        if view.size > self.plain_until:
            return None
        buf = view.read(self.offset, BATCH_BYTES)
        is_last = self.offset + len(buf) == view.size
        chain = Walker(tlv.SCALAR, buf, self.ring_length, is_last and ending > Ending.OPEN).follow(0)
        if chain.stop is not Stop.END or not (chain.last or is_last):
            return None
        return self._take(Gaps(), self.offset + chain.last)

    def _plan_usual_laps(self, view: View, ending: Ending) -> list[Step] | None:
        """A batch of whole laps that have one reading each. None if the next is not such a one."""
        [path, *others], length = self.paths, self.ring_length
        start, past, is_untouched = path.start, path.past, not self.removed or self.removed[0] < path.start
        if others or not (path.resends and is_untouched and length <= BATCH_BYTES and start + length < view.size):
            return None
        from collector.wire.stream.usual import new_until, only_reading

        dropped: list[Span] = []
        old, *versions = (it.read(0, length) for it in past[0].versions(view, length))
        while not versions and start + length < view.size and start < path.start + BATCH_BYTES:
            buf = view.read(start, 2 * length + tlv.CHECKED_BYTES)
            if not (found := only_reading(buf, old, self._limits(start, past[0]))):
                break
            w, r, until, end = found
            dropped += (start + w, start + r), (start + until, start + end)
            past, old = [PastLap(start, start + end, w, w), past[0]], buf[:w] + buf[r:end]
            start += end
        if not dropped:
            return None
        self.laps += len(dropped) // 2 - 1
        gaps = (path.gaps or Gaps()) + Gaps([(a, b) for a, b in dropped if a < b])
        steps = self._move_on([Path(start, past, True, gaps)])
        # A core that fills its ring between polls ends each one in a re-send, and the lap before is at hand.
        may_wait = ending is Ending.OPEN and start < view.size <= start + length and view.size in self.crossings
        if may_wait and (new := new_until(view.read(start, length), old, self._limits(start, past[0]))) is not None:
            steps += self._take(Gaps(), start + new)
            self.next_look = view.size + 1
        return steps

    def _removed_in(self, lap_start: int) -> Span | None:
        return self.removed if self.removed and lap_start <= self.removed[0] < lap_start + self.ring_length else None

    def _limits(self, start: int, before: PastLap) -> tuple[int, int, int]:
        """The fields of `Limits`."""
        first_r, last_r, removed = before.first_w, self.ring_length, self._removed_in(start)
        for end in self.crossings:
            if start < end <= start + self.ring_length:
                first_r, last_r = max(first_r, end - start), end - start
        return removed[0] - start if removed else self.ring_length, first_r, last_r

    def _plan_lap(self, view: View, ending: Ending) -> list[Step]:
        from collector.wire.stream.lap import TooManyEndsError  # only a file that wraps pays for loading numpy

        paths, wholes = self.paths, []
        try:
            while paths:
                path, *paths = paths
                readings = self._readings(path, view, ending)
                wholes += [Whole(path, it) for it in readings if it.end is None]
                paths = _merged([*paths, *(_next_path(path, it) for it in readings if it.end is not None)])
                if len(paths) + len({id(whole.path) for whole in wholes}) > _MAX_PATHS:
                    raise TooManyEndsError
                if paths and not wholes:
                    return self._move_on(paths)
        except TooManyEndsError:
            return self._go_adrift(is_gap=False)
        return self._take_agreed(wholes, view.size, ending) if wholes else self._go_adrift(is_gap=True)

    def _readings(self, path: Path, view: View, ending: Ending) -> "list[Reading]":
        from collector.wire.stream.lap import Lap, Limits, Reading
        from collector.wire.stream.usual import usual_readings

        start, length = path.start, self.ring_length
        if start == view.size:
            return [Reading(Gaps(), None, 0, None)]
        before = path.past[0].versions(view, length) if path.past else []
        rest: View = Window(view, start, view.size - start)
        if length <= BATCH_BYTES:  # a search makes hundreds of small reads
            rest = ReadAhead(rest, 2 * length + tlv.CHECKED_BYTES)
        impatient = ending > Ending.OPEN
        if not path.past or path.resends is False:
            return Lap(rest, length, before, [], impatient=impatient).without_resend()
        removed, limits = self._removed_in(start), Limits(*self._limits(start, path.past[0]))
        resends, readings = bool(removed or path.resends), None
        if len(before) == 1 and length <= BATCH_BYTES:
            may_wait = not impatient and self.resends is not False
            readings = usual_readings(rest, before[0].read(0, length), limits, resends=resends, may_wait=may_wait)
        if readings is None:
            older = path.past[1].versions(view, length) if path.past[1:] else []
            readings = Lap(rest, length, before, older, impatient=impatient).readings(limits, resends=resends)
        if removed:
            readings = [it for it in readings if start + (it.gaps.doubted or it.gaps.dropped)[0][1] >= removed[1]]
        if removed and self.unconfirmed and self._came_again(view):
            readings = [it._replace(gaps=self._keeping_first_copy(it.gaps, start)) for it in readings]
        return [it for it in readings if (it.w is not None) is self.resends] or readings

    def _came_again(self, view: View) -> bool:
        assert self.unconfirmed and self.removed
        start, end = self.unconfirmed
        return view.read(start, end - start) == view.read(self.removed[1], end - start)

    def _keeping_first_copy(self, gaps: Gaps, lap_start: int) -> Gaps:
        """The unconfirmed record was whole, so where a reading drops it, its second copy can go instead."""
        assert self.unconfirmed
        start, end = (at - lap_start for at in self.unconfirmed)
        groups = gaps.dropped, gaps.doubted
        return Gaps(*([(end, b + end - start) if a == start else (a, b) for a, b in spans] for spans in groups))

    def _move_on(self, paths: list[Path]) -> list[Step]:
        """A lap has ended. While several paths are left, later laps may yet settle what they disagree on."""
        self.laps += paths[0].start > self.paths[0].start and len(self.paths) == 1
        gaps, until = agree([path.gaps or Gaps() for path in paths]), paths[0].start
        if len(paths) > 1:
            until = _first_doubt(gaps, self.offset, until, past=until - _MAX_LAPS_HELD * self.ring_length)
        steps = self._take(gaps, until)
        for path in paths:
            path.gaps = path.gaps and path.gaps.after(self.offset)
        self.paths, self.plain_until = paths, 0
        if len(shown := {path.resends for path in paths}) == 1 and None not in shown:
            [self.resends] = shown
        return steps

    def _take_agreed(self, wholes: list[Whole], size: int, ending: Ending) -> list[Step]:
        torn = [path.start + lap.torn_at for path, lap in wholes if lap.torn_at is not None]
        at_rest = [it for it in wholes if not it.last_lap.unfinished and it.last_lap.torn_at is None]
        is_cut_short = all(it.last_lap.unfinished for it in wholes)
        if ending > Ending.OPEN:  # a file at rest ends with a whole append, if it can
            wholes = at_rest or wholes
        gaps = agree([_all_gaps(path, lap) for path, lap in wholes])
        until = min(path.start + lap.until for path, lap in wholes)
        if ending < Ending.OVERDUE:
            until = _first_doubt(gaps, self.offset, until)
        last_start = max(path.start for path, _ in wholes)
        for start, end in gaps.dropped:
            if last_start <= start < until and self.offset < end:
                if self.removed and self.removed[0] >= last_start:
                    start = min(start, self.removed[0])
                self.removed = start, min(end, until)
        steps = self._take(gaps, until)
        if torn and steps and not steps[-1].doubtful and self.removed and steps[-1].end == self.removed[0] > max(torn):
            self.unconfirmed = max(torn), self.removed[0]
        if ending is Ending.FINAL and is_cut_short and self.offset == size:
            steps.append(announce(loss("truncated", _CUT_SHORT)))
        elif ending > Ending.OPEN and is_cut_short and self.offset == size:
            self.next_look = size + 1
        if self.removed and len(self.paths) == 1 and self.removed[0] >= self.paths[0].start:
            self.resends = True
        if doubted := gaps.after(self.offset).doubted:
            self.next_look = size + min(max(1, size - doubted[-1][1]), self.ring_length // 8)
        elif not self.unconfirmed and all(_is_past_resend(path, lap) for path, lap in wholes):
            starts = (path.start + sum(end - start for start, end in lap.gaps.dropped) for path, lap in wholes)
            self.plain_until = min(starts) + self.ring_length - 8
        return steps

    def _take(self, gaps: Gaps, until: int) -> list[Step]:
        steps = list(gaps.steps(self.offset, until))
        if self.unconfirmed and steps:
            if list(gaps.steps(*self.unconfirmed)) != [Step(*self.unconfirmed)]:
                steps.insert(0, announce(notice("may_repeat", _WAS_TORN)))
            self.unconfirmed = None
        self.is_unfiltered |= any(end <= until for _, end in gaps.dropped)
        self.offset = max(self.offset, until)
        return steps

    def _go_adrift(self, *, is_gap: bool) -> list[Step]:
        first = self.paths[0]
        steps = self._take(agree([path.gaps or Gaps() for path in self.paths]), first.start)
        repeats_from = first.start if first.past else first.start + self.ring_length
        self.drift = Drift(repeats_from, owes_loss=is_gap, is_unfiltered=self.is_unfiltered)
        self.paths, self.plain_until, self.removed = [], 0, None
        return steps if is_gap else [*steps, announce(notice("may_repeat", _TOO_MANY))]

    def _plan_adrift(self, view: View, ending: Ending) -> list[Step]:
        assert self.drift
        steps, self.offset, lap = self.drift.follow(view, self.offset, self.ring_length, ending)
        if lap:
            resends = lap[1] - lap[0] > self.ring_length
            self.paths = [Path(lap[1], [PastLap(*lap, 0, self.ring_length * resends)])]
            self.drift, self.laps = None, self.laps + 2
        return steps


def _next_path(path: Path, lap: "Reading") -> Path:
    assert lap.end is not None
    end = path.start + lap.end
    past = [PastLap(path.start, end, *(lap.w or (0, 0))), *path.past[:1]]
    return Path(end, past, lap.w is not None if path.past else None, _all_gaps(path, lap))


def _all_gaps(path: Path, lap: "Reading") -> Gaps:
    start, earlier = path.start, path.gaps or Gaps()
    dropped = earlier.dropped + [(start + a, start + b) for a, b in lap.gaps.dropped if a < b]
    return Gaps(dropped, earlier.doubted + [(start + a, start + b) for a, b in lap.gaps.doubted if a < b])


def _is_past_resend(path: Path, lap: "Reading") -> bool:
    return not lap.unfinished and lap.torn_at is None and (lap.w is not None or not path.past or path.resends is False)


def _merged(paths: list[Path]) -> list[Path]:
    """In the order of the file, with those that have met again as one."""
    if len(paths) < 2:
        return paths
    groups = defaultdict(list)
    for path in paths:
        groups[path.start, path.past[0].start if path.past else 0, path.resends].append(path)
    merged = []
    for group in groups.values():
        laps = defaultdict(list)
        for path in group:
            laps[tuple((it.first_w, it.last_w) for it in path.past[:1])].append(path)
        merged += [_as_one(same) for same in (laps.values() if len(laps) <= _MAX_APART else [group])]
    return sorted(merged, key=lambda path: path.start)


def _as_one(paths: list[Path]) -> Path:
    first = paths[0]
    if len(paths) == 1:
        return first
    first_w, last_w = min(it.past[0].first_w for it in paths), max(it.past[0].last_w for it in paths)
    past = [PastLap(first.past[0].start, first.start, first_w, last_w), *first.past[1:]]
    return Path(first.start, past, first.resends, agree([it.gaps or Gaps() for it in paths]))


def _first_doubt(gaps: Gaps, start: int, end: int, past: int = 0) -> int:
    """Where the first doubtful step begins that goes beyond `past`."""
    steps = gaps.steps(start, end) if gaps.doubted else ()
    return next((step.start for step in steps if step.doubtful and step.end > past), end)
