"""The latest stages of each core, to be drawn against the device's clock."""

from collections import defaultdict, deque
from itertools import islice

from collector.analysis.intervals import BUILT_IN, OWN, Interval, Intervals, stage_name
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.web.query import Chosen

_MOST_A_CORE, _MOST_SHOWN, _MOST_LANES = 2048, 16_000, 512


class TimelinePanel:
    """Takes the records of one run and device."""

    def __init__(self, labels: Labels, chosen: Filter) -> None:
        self._labels, self._intervals = labels, Intervals(labels, chosen)
        self._lanes: defaultdict[Writer, deque[Interval]] = defaultdict(lambda: deque(maxlen=_MOST_A_CORE))

    def add(self, batch: Batch) -> None:
        for interval in self._intervals.add(batch):
            self._lanes[interval.writer].append(interval)

    def panel(self, cores: Chosen, built_in: bool) -> dict[str, object]:
        """A lane's bars are triples in a flat list: the stage, its start in cycles after `zero`, and its length."""
        has_own = any(it.cuts & OWN for lane in self._lanes.values() for it in lane)
        cut = OWN if has_own and not built_in else BUILT_IN
        chosen = sorted((it for it in self._lanes if str(it) in cores), key=lambda it: it[2:])
        most = min(_MOST_SHOWN // max(len(chosen[:_MOST_LANES]), 1), _MOST_A_CORE - 1)
        lanes = {
            writer: list(islice((it for it in reversed(self._lanes[writer]) if it.cuts & cut), most))[::-1]
            for writer in chosen[:_MOST_LANES]
        }
        zero = min((it.began for lane in lanes.values() for it in lane), default=0)
        stages = {key: at for at, key in enumerate(dict.fromkeys(it[2:4] for lane in lanes.values() for it in lane))}
        return {
            "stages": [stage_name(start, end, self._labels) for start, end in stages],
            "zero": zero,
            "has_built_in": has_own and bool(self._intervals.built_in_seen),
            "lanes": [
                {
                    "core": str(writer._replace(device=-1)),
                    "bars": [number for it in lane for number in (stages[it[2:4]], it.began - zero, it.cycles)],
                }
                for writer, lane in lanes.items()
                if lane
            ],
            "latest": most if any(len(self._lanes[it]) > most for it in lanes) else None,
            "unlisted": len(chosen) - len(lanes),
        }
