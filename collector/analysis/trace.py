"""Intervals as Chrome trace events, which Perfetto opens: a process for each run, and a track for each core."""

import json
from collections.abc import Callable, Container, Iterable, Iterator

import msgspec

from collector.analysis.intervals import Interval, stage_name
from collector.model.cores import Writer
from collector.model.labels import Labels

OPENING = b'{"displayTimeUnit": "ns", "traceEvents": ['
_unpack = msgspec.msgpack.Decoder(tuple[str, list[Interval]]).decode


class Trace:
    """Hands intervals to `keep`, packed, and makes a file of those that were kept."""

    def __init__(self, labels: Labels, keep: Callable[[bytes], object]) -> None:
        self._labels, self._keep = labels, keep

    def add(self, run: str, intervals: list[Interval]) -> None:
        self._keep(msgspec.msgpack.encode((run, intervals)))

    def file(self, kept: Iterable[bytes], hz: float, cores: Container[str] | None = None) -> Iterator[bytes]:
        """In pieces."""
        tracks, separator = _Tracks(hz, self._labels), "\n"
        yield OPENING
        for run, intervals in map(_unpack, kept):
            chosen = (it for it in intervals if cores is None or str(it.writer) in cores)
            if events := [json.dumps(event) for interval in chosen for event in tracks.events(run, interval)]:
                yield (separator + ",\n".join(events)).encode()
                separator = ",\n"
        yield b"\n]}\n"


class _Tracks:
    def __init__(self, hz: float, labels: Labels) -> None:
        self._hz, self._labels = hz, labels
        self._pids: dict[str, int] = {}
        self._tids: dict[tuple[str, Writer], int] = {}

    def events(self, run: str, interval: Interval) -> Iterator[dict[str, object]]:
        """The interval's slice, after the events that name its process and track if they are new."""
        core, block, start, end, began, cycles = interval
        if run not in self._pids:
            self._pids[run] = len(self._pids) + 1
            yield {"ph": "M", "name": "process_name", "pid": self._pids[run], "args": {"name": run}}
        is_new = (run, core) not in self._tids
        track = {"pid": self._pids[run], "tid": self._tids.setdefault((run, core), len(self._tids) + 1)}
        if is_new:
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": str(core)}}
            yield {"ph": "M", "name": "thread_sort_index", **track, "args": {"sort_index": core.core_id}}
        times = {"ts": began * 1e6 / self._hz, "dur": cycles * 1e6 / self._hz}
        details = {"cycles": cycles} | ({} if block is None else {"block": block})
        yield {"ph": "X", "name": stage_name(start, end, self._labels), **track, **times, "args": details}
