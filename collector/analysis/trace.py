"""Intervals as Chrome trace events, which Perfetto opens: a process for each run, and a track for each core."""

from collector.analysis.intervals import Interval, stage_name
from collector.model.cores import Writer
from collector.model.labels import Labels

Event = dict[str, object]


class Trace:
    """Keeps no events. A trace file is `{"traceEvents": [...]}` around all that `events` returns."""

    def __init__(self, hz: float, labels: Labels | None = None) -> None:
        self._hz, self._labels = hz, labels or Labels()
        self._pids: dict[str, int] = {}
        self._tids: dict[tuple[str, Writer], int] = {}

    def events(self, interval: Interval, run: str = "") -> list[Event]:
        """The interval's slice, after the events that name its process and track if they are new."""
        (start, end), core = interval, interval.core
        events: list[Event] = []
        if run not in self._pids:
            self._pids[run] = len(self._pids) + 1
            events.append({"ph": "M", "name": "process_name", "pid": self._pids[run], "args": {"name": run}})
        is_new = (run, core) not in self._tids
        track = {"pid": self._pids[run], "tid": self._tids.setdefault((run, core), len(self._tids) + 1)}
        if is_new:
            events.append({"ph": "M", "name": "thread_name", **track, "args": {"name": str(core)}})
            events.append({"ph": "M", "name": "thread_sort_index", **track, "args": {"sort_index": core.core_id}})
        times = {"ts": start["cycle"] * 1e6 / self._hz, "dur": interval.cycles * 1e6 / self._hz}
        details = {"cycles": interval.cycles} | ({"block": end["block_idx"]} if "block_idx" in end else {})
        name = stage_name(start["desc"], end["desc"], self._labels)
        return [*events, {"ph": "X", "name": name, **track, **times, "args": details}]
