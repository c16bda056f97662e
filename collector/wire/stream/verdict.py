"""Weighs the readings of a lap. We drop only the bytes that every remaining reading calls re-sent."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from collector.wire import tlv
from collector.wire.chain import Chain
from collector.wire.stream import evidence, padding
from collector.wire.stream.lap import Lap, Reading, Run


class Verdict(NamedTuple):
    """What readings agree on: `[last_w, first_r)` was re-sent, and nothing outside `[first_w, last_r)` was."""

    chain: Chain
    end: int | None
    #: False if they differ on where, or whether, the lap ends.
    one_ending: bool
    first_w: int
    last_w: int
    first_r: int
    last_r: int

    @property
    def cuts(self) -> bool:
        return self.last_w < self.first_r

    @property
    def exact(self) -> bool:
        return self.one_ending and self.first_w == self.last_w and self.first_r == self.last_r


class Known(NamedTuple):
    """What we know besides the lap's own bytes."""

    #: Whether this runtime is known to re-send.
    resends: bool
    #: The file has contradicted the ring before, so a matching length alone proves nothing.
    wary: bool
    #: Where an append of exactly one ring ended, if we saw one.
    crossing_end: int | None
    #: Bytes that we have removed already, so that the re-send must cover them.
    removed: tuple[int, int] | None
    #: The lap before, in all its versions.
    before: list[bytes]
    #: Likewise the one before that, if we have it. It is seldom needed, so it is read on demand.
    older_laps: Callable[[], list[list[bytes]]]


def combine(readings: Iterable[Reading]) -> Verdict | None:
    verdict: Verdict | None = None
    no_resend = False
    for reading in readings:
        no_resend |= reading.run is None
        this = Verdict(reading.chain, reading.end, True, *reading[3:])
        if verdict is not None and verdict.last_r:
            this = Verdict(
                min(verdict.chain, this.chain, key=lambda chain: chain.last),
                verdict.end,
                verdict.one_ending and verdict.end == this.end,
                min(verdict.first_w, this.first_w) if this.last_r else verdict.first_w,
                max(verdict.last_w, this.last_w),
                min(verdict.first_r, this.first_r),
                max(verdict.last_r, this.last_r),
            )
        verdict = this
    return verdict._replace(first_r=0) if verdict and no_resend else verdict


def judge(lap: Lap, runs: list[Run], known: Known) -> Verdict | None:
    """None if no reading fits."""
    runs = [run for run in runs if next(lap.readings(run), None)]
    plain = [reading for reading in lap.plain_readings(lap.ring_length) if reading.end is None or not known.resends]
    if known.removed:
        runs, plain = _covering(runs, *known.removed, lap.ring_length), []
    if fragments := [run for run in runs if run.broken]:
        start = fragments[-1].starts[0]
        if lap.chain.last > start + 8 and lap.is_fragment(start):  # we walked past it as damage
            runs, plain = [run._replace(starts=run.starts[:1]) for run in fragments], []
    elif known.wary and runs and not plain:
        return _by_content(lap, runs, known) or _keep_all(_weigh(lap, runs))
    verdict = _weigh(lap, runs, plain)
    if verdict is None or verdict.exact:
        return verdict

    if known.crossing_end is not None and (known.resends or fragments):
        seen = _covering(runs, known.crossing_end - 1, known.crossing_end, known.crossing_end)
        if narrowed := _weigh(lap, seen):
            verdict, runs = narrowed, seen
    if not verdict.exact:
        verdict = _by_content(lap, runs, known) or verdict
    if verdict.cuts and not verdict.exact and verdict.first_r <= (known.crossing_end or 0) <= verdict.last_r:
        assert known.crossing_end
        verdict = _weigh(lap, _covering(runs, verdict.last_w, known.crossing_end, known.crossing_end)) or verdict
    if verdict.cuts and verdict.first_w == verdict.last_w and not verdict.exact:
        verdict = _by_padding(lap, runs, known, verdict) or verdict
    return _settle_if_alike(lap, verdict)


def _weigh(lap: Lap, runs: list[Run], plain: Iterable[Reading] = ()) -> Verdict | None:
    def readings() -> Iterable[Reading]:
        for run in runs:
            # Output that repeats can have very many readings. Once two share no bytes, more tell us nothing.
            first_r = lap.ring_length
            for count, reading in enumerate(lap.readings(run)):
                first_r = min(first_r, reading.first_r)
                yield reading
                if count and first_r <= reading.last_w:
                    yield reading._replace(end=None, first_w=run.starts[0], last_r=run.ends[-1])
                    break
        yield from plain

    return combine(readings())


def _keep_all(verdict: Verdict | None) -> Verdict | None:
    return verdict and verdict._replace(first_r=0)


def _covering(runs: list[Run], last_w: int, first_r: int, last_r: int) -> list[Run]:
    """What is left of `runs` if w and r lie within these bounds."""
    narrowed = [
        run._replace(
            starts=[w for w in run.starts if w <= last_w], ends=[r for r in run.ends if first_r <= r <= last_r]
        )
        for run in runs
    ]
    return [run for run in narrowed if run.starts and run.ends]


def _by_content(lap: Lap, runs: list[Run], known: Known) -> Verdict | None:
    """The verdict of the readings that cover every record that the kernel would not have repeated."""
    matched = [_between(run.chain, run.starts[0], run.ends[-1]) for run in runs]
    in_doubt = {at for starts in matched for at in starts} | {run.starts[0] for run in runs}
    chains = {id(chain): chain for chain in (lap.chain, *(run.chain for run in runs))}.values()
    new = {at for chain in chains for at in _between(chain, 0, lap.ring_length)} - in_doubt
    new.update(tlv.SCALAR.walk(lap.buf[: lap.chain.bounds[0]], 0)[:-1])  # taken by earlier reads
    laps = known.before, *known.older_laps()
    before, *older = ([evidence.Sample.of_lap(it) for it in versions] for versions in laps)
    history = evidence.History(before, [[evidence.Sample(lap.buf, sorted(new))], *older])

    def proofs(starts: Iterable[int]) -> Iterator[int]:
        return (at for at in starts if history.proves(lap.buf, at))

    def any_proof_is_from(test: Callable[[Hashable], bool]) -> bool:
        return any(test(evidence.site_of(lap.buf, at)) for at in proofs(starts))

    proven = [pair for pair in zip(runs, matched, strict=True) if next(proofs(pair[1]), None) is not None]
    if len(proven) != 1:  # a lap has one re-send, so proofs in two places prove nothing
        return None
    [(run, starts)] = proven
    if not any_proof_is_from(history.has_sampled) and any(history.has_repeated(lap.buf, at) for at in starts):
        return None
    if not (known.resends or run.broken):
        # A launch that is just one lap long brings all that followed the file's version line back to the same place.
        may_be_relaunch = not older and before[0].starts[1:2] == run.starts[:1]
        if may_be_relaunch or not any_proof_is_from(history.has_witnessed):
            return None
    return _weigh(lap, _covering([run], next(proofs(starts)), next(proofs(reversed(starts))) + 1, run.ends[-1]))


def _by_padding(lap: Lap, runs: list[Run], known: Known, verdict: Verdict) -> Verdict | None:
    """For when only r is in doubt."""
    w, runs = verdict.first_w, _covering(runs, verdict.first_w, verdict.first_r, verdict.last_r)
    if len(runs := [run._replace(starts=[w]) for run in runs if w in run.starts]) != 1:
        return None
    [run] = runs
    ends = padding.fitting_ends(lap.buf, known.before, w, run.ends, run.chain.bounds)
    return _weigh(lap, [run._replace(ends=ends)]) if ends else None


def _settle_if_alike(lap: Lap, verdict: Verdict) -> Verdict:
    """Where only the place of the re-send is in doubt, and each place leaves the same records, take the last."""
    size = verdict.last_r - verdict.last_w
    if verdict.exact or verdict.end is None or not verdict.one_ending or verdict.first_r != verdict.first_w + size:
        return verdict
    early = _between(lap.chain, verdict.first_w, verdict.last_w)
    late = _between(verdict.chain, verdict.first_r, verdict.last_r)
    if not evidence.same_records(lap.buf, early, late):
        return verdict
    return verdict._replace(first_w=verdict.last_w, first_r=verdict.last_r)


def _between(chain: Chain, start: int, end: int) -> list[int]:
    """The starts of the chain's records in `[start, end)`."""
    return chain.bounds[bisect_left(chain.bounds, start) : min(bisect_left(chain.bounds, end), len(chain.bounds) - 1)]
