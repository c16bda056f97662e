"""An answer is only as whole as its input, so each one says what the input lacks."""

from collections import defaultdict

from collector.model.batch import Batch
from collector.model.cores import Writer, count_writers, name_writers, writer_of
from collector.model.filters import Filter

_LONGEST_CORE_LIST = 60


class Gaps:
    def __init__(self, chosen: Filter) -> None:
        self._chosen = chosen
        self._cores: defaultdict[str, set[Writer]] = defaultdict(set)
        self._doubts: dict[str, str] = {}

    def add(self, batch: Batch) -> None:
        origin = batch.origin
        for record in filter(self._chosen.matches_core, [it for it in batch.records if "doubtful" in it]):
            self._cores["records marked doubtful were left out"].add(writer_of(record, origin.get("device", -1)))
        for record in filter(self._chosen.matches_core, batch.of_kind("loss", "notice")):
            writer = writer_of(record, origin.get("device", -1))
            if record["kind"] == "loss" and "host" in origin and "seq" not in origin:
                # A reader's own loss, which cannot say whose records they were.
                self._doubts.setdefault(record["reason"], f"this run may be incomplete, as {record.get('text')}")
            elif record["kind"] == "loss":
                self._cores[f"records were lost ({record['reason']})"].add(writer)
            elif record["kind"] == "notice" and record["reason"] == "may_repeat":
                self._cores["some records may be repeats that the runtime sent twice"].add(writer)

    def warnings(self) -> list[str]:
        known = [what + _on([core for core in cores if not core.is_nobody]) for what, cores in self._cores.items()]
        return known + list(self._doubts.values())


def _on(cores: list[Writer]) -> str:
    names = name_writers(cores)
    if len(names) > _LONGEST_CORE_LIST:
        names = f"{count_writers(cores)}, such as {min(cores)}"
    return f" on {names}" if names else ""
