"""Intervals as Chrome trace events, which Perfetto opens: a process for each run, and a track for each core."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from fractions import Fraction

import msgspec

from collector.analysis.intervals import Interval, stage_name
from collector.model.cores import Writer
from collector.model.labels import Labels

OPENING = b'{"displayTimeUnit": "ns", "traceEvents": ['
_HOUR_NS = 3600 * 10**9
_unpack = msgspec.msgpack.Decoder(tuple[str, list[Interval]]).decode


class Trace:
    """Hands intervals to `keep`, packed, and makes a file of those that were kept."""

    def __init__(self, labels: Labels, keep: Callable[[bytes], object]) -> None:
        self._labels, self._keep = labels, keep
        self._earliest: dict[tuple[str, int], int] = {}

    def add(self, run: str, intervals: list[Interval]) -> None:
        """They are of one device."""
        clock, began = (run, intervals[0].writer.device), min(interval.began for interval in intervals)
        self._earliest[clock] = min(began, self._earliest.get(clock, began))
        self._keep(msgspec.msgpack.encode((run, intervals)))

    def file(
        self, kept: Iterable[bytes], hz: float, cuts: Mapping[str, int], cores: Container[str] | None = None
    ) -> Iterator[bytes]:
        """In pieces. `cuts` says for each run which of its intervals are wanted."""
        tracks, separator = _Tracks(hz, self._labels, self._earliest), "\n"
        yield OPENING
        for run, intervals in map(_unpack, kept):
            chosen = (it for it in intervals if it.cuts & cuts[run] and (cores is None or str(it.writer) in cores))
            if events := [json.dumps(event) for interval in chosen for event in tracks.events(run, interval)]:
                yield (separator + ",\n".join(events)).encode()
                separator = ",\n"
        yield b"\n]}\n"


class _Tracks:
    def __init__(self, hz: float, labels: Labels, earliest: dict[tuple[str, int], int]) -> None:
        self._labels, self._cycle_ns = labels, 10**9 / Fraction(hz)
        self._zeros_ns = {clock: self._ns(cycle) // _HOUR_NS * _HOUR_NS for clock, cycle in earliest.items()}
        self._pids: dict[str, int] = {}
        self._tids: dict[tuple[str, Writer, int], int] = {}
        self._lane_ends: defaultdict[str, list[int]] = defaultdict(list)

    def events(self, run: str, interval: Interval) -> Iterator[dict[str, object]]:
        """The interval's slice, after the events that name its process and track if they are new."""
        core, block, start, end, _, cycles, *_ = interval
        if run not in self._pids:
            self._pids[run] = len(self._pids) + 1
            yield {"ph": "M", "name": "process_name", "pid": self._pids[run], "args": {"name": run}}
        is_new = (key := (run, core, self._lane(run, interval) if core.is_nobody else 0)) not in self._tids
        track = {"pid": self._pids[run], "tid": self._tids.setdefault(key, len(self._tids) + 1)}
        if is_new:
            order = max(core.core_id, core.block, key[2])
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": str(core)}}
            yield {"ph": "M", "name": "thread_sort_index", **track, "args": {"sort_index": order}}
        details = {"cycles": cycles, "start": start, "end": end} | ({} if block is None else {"block": block})
        name = stage_name(start, end, self._labels)
        yield {"ph": "X", "name": name, **track, **self._times(run, interval), "args": details}

    def _ns(self, cycle: int) -> int:
        return cycle * self._cycle_ns.numerator // self._cycle_ns.denominator

    def _times(self, run: str, interval: Interval) -> dict[str, float]:
        """Whole nanoseconds, as Perfetto keeps them, since the hour of the clock in which the run began.

        A float is too coarse for the microseconds since the device started. A slice must not end after the next begins.
        """
        zero = self._zeros_ns[run, interval.writer.device]
        start, end = (self._ns(cycle) - zero for cycle in (interval.began, interval.began + interval.cycles))
        ts, next_ts = start / 1000, end / 1000
        dur = min((end - start) / 1000, next_ts - ts)
        while ts + dur > next_ts:
            dur = math.nextafter(dur, 0)
        return {"ts": ts, "dur": dur}

    def _lane(self, run: str, interval: Interval) -> int:
        """Cores that have no name run side by side all the same. A slice takes the lane that fell free last."""
        ends = self._lane_ends[run]
        free = [lane for lane, end in enumerate(ends) if end <= interval.began]
        lane = max(free, key=ends.__getitem__, default=len(ends))
        ends[lane : lane + 1] = [interval.began + interval.cycles]
        return lane
