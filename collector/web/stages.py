"""A run's timing: the answer of `ascdump timing`, each core's share in it, and the latest intervals for a trace."""

import json
from collections.abc import Iterator

import msgspec

from collector.analysis.intervals import Interval
from collector.analysis.timing import Timing, TimingResult
from collector.analysis.trace import Trace
from collector.model.labels import Labels
from collector.model.records import Record
from collector.web.query import CoreId, Cores, core_of
from collector.web.shelf import Shelf

_MOST_STAGES = 100


class Stages:
    def __init__(self, labels: Labels) -> None:
        self.timing = Timing(labels)
        self.shelf: Shelf[bytes] = Shelf()
        self._labels = labels
        #: For each stage and core: how often, and the total and most cycles.
        self._by_core: dict[tuple[int, int], dict[CoreId, list[int]]] = {}
        self._chunks = 0

    def add(self, records: list[Record]) -> None:
        """Lines and tensors may be left out."""
        rows = []
        for start, end in filter(None, map(self.timing.add, records)):
            stage, core, cycles = (start["desc"], end["desc"]), core_of(end), end["cycle"] - start["cycle"]
            rows.append((*core, end.get("block_idx"), *stage, start["cycle"], end["cycle"]))
            if stage in self._by_core or len(self._by_core) < _MOST_STAGES:
                times = self._by_core.setdefault(stage, {}).setdefault(core, [0, 0, 0])
                times[:] = times[0] + 1, times[1] + cycles, max(times[2], cycles)
        if rows:
            self._chunks += 1
            self.shelf.put(self._chunks, packed := msgspec.msgpack.encode(rows), len(packed))

    def panel(self, result: TimingResult, cores: Cores) -> dict[str, object]:
        stages = [{**it, **self._shares((it["start"], it["end"]), cores)} for it in result["stages"][:_MOST_STAGES]]
        warnings = list(result["warnings"])
        if len(result["stages"]) > _MOST_STAGES:
            warnings.append(f"only the first {_MOST_STAGES} stages are shown; 'ascdump timing' lists the rest")
        if self.shelf.dropped:
            warnings.append("the trace holds the latest intervals only; 'ascdump timing --trace' writes them all")
        return {"stages": stages, "warnings": warnings}

    def _shares(self, stage: tuple[int, int], cores: Cores) -> dict[str, object]:
        by_core = sorted(self._by_core[stage].items(), key=lambda item: (item[0][1] or 0, item[0][0] or ""))
        means = [
            {"type": core[0], "id": core[1], "mean": total / count, "chosen": core in cores}
            for core, (count, total, _) in by_core
        ]
        if not (chosen := [times for core, times in by_core if core in cores]):
            return {"cores": means}
        counts, totals, longest = zip(*chosen, strict=True)
        return {
            "cores": means,
            "chosen": {"count": sum(counts), "mean": sum(totals) / sum(counts), "max": max(longest)},
        }

    def trace(self, run: str, hz: float, cores: Cores) -> Iterator[bytes]:
        """A trace file for Perfetto, in pieces."""
        trace, separator = Trace(hz, self._labels), "\n"
        chunks = sorted(self.shelf.newest_first())
        yield b'{"displayTimeUnit": "ns", "traceEvents": ['
        for _, packed in chunks:
            rows = (row for row in msgspec.msgpack.decode(packed) if (row[0], row[1]) in cores)
            if events := [event for row in rows for event in trace.events(_interval(*row), run)]:
                yield (separator + json.dumps(events)[1:-1]).encode()
                separator = ",\n"
        yield b"\n]}\n"


def _interval(*row: object) -> Interval:
    core = {
        key: value for key, value in zip(("core_type", "core_id", "block_idx"), row, strict=False) if value is not None
    }
    stamps = ({"kind": "timestamp", **core, "desc": row[3 + end], "cycle": row[5 + end]} for end in (0, 1))
    return Interval(*msgspec.convert(list(stamps), list[Record]))
