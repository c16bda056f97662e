"""An answer is only as whole as its input, so each one says what the input lacks."""

from collections import defaultdict

from collector.model.batch import Batch
from collector.model.cores import Writer, count_writers, name_writers, writer_of
from collector.model.filters import Filter
from collector.model.records import Origin, Record, is_readers_own
from collector.model.runs import name_ranks

_LONGEST_CORE_LIST = 60


class DataGaps:
    def __init__(self, chosen: Filter) -> None:
        self._chosen = chosen
        #: For each kind of gap, the ranks and the cores that have it.
        self._known: defaultdict[str, tuple[set[int], set[Writer]]] = defaultdict(lambda: (set(), set()))
        self._doubts: dict[str, str] = {}
        self._ranks: set[int] = set()

    def add(self, batch: Batch) -> None:
        origin = batch.origin
        self._ranks.add(origin.get("rank", -1))
        for record in filter(self._chosen.matches_core, batch.doubtful):
            self._note("records marked doubtful were left out", origin, record)
        for record in filter(self._chosen.matches_core, batch.of_kind("loss", "notice")):
            if record["kind"] == "loss" and is_readers_own(origin):
                # A reader's own loss, which cannot say whose records they were.
                self._doubts.setdefault(record["reason"], f"this run may be incomplete, as {record.get('text')}")
            elif record["kind"] == "loss":
                self._note(f"records were lost ({record['reason']})", origin, record)
            elif record["reason"] == "may_repeat":
                self._note("some records may be repeats that the runtime sent twice", origin, record)
            elif record["reason"] == "filtered":
                self._doubts.setdefault(record["text"], record["text"])
            elif record["reason"] == "renumbered":
                self._note("some launch numbers are too low; read the dump files for the right ones", origin, record)

    def _note(self, what: str, origin: Origin, record: Record) -> None:
        ranks, cores = self._known[what]
        ranks.update([origin["rank"]] if "rank" in origin else [])
        if not (writer := writer_of(record, origin.get("device", -1))).is_nobody:
            cores.add(writer)

    def warnings(self) -> list[str]:
        known = [
            what + _on(cores) + (f", in {name_ranks(ranks)}" if ranks and len(self._ranks) > 1 else "")
            for what, (ranks, cores) in self._known.items()
        ]
        return known + list(self._doubts.values())


def _on(cores: set[Writer]) -> str:
    names = name_writers(cores)
    if len(names) > _LONGEST_CORE_LIST:
        names = f"{count_writers(cores)}, such as {min(cores)}"
    return f" on {names}" if names else ""
