"""An answer is only as whole as its input, so each one says what the input lacks."""

from collections import defaultdict

from collector.model.cores import Writer, counted, name_writers, writer_of
from collector.model.records import Record

_LONGEST_CORE_LIST = 60


class Gaps:
    def __init__(self) -> None:
        self._cores: defaultdict[str, set[Writer]] = defaultdict(set)
        self._doubts: dict[str, str] = {}

    def add(self, record: Record) -> None:
        if record["kind"] == "loss" and "host" in record and not {"seq", "core_id"} & record.keys():
            # A reader's own loss, which cannot say whose records they were.
            self._doubts.setdefault(record["reason"], f"this run may be incomplete, as {record.get('text')}")
        elif record["kind"] == "loss":
            self._cores[f"records were lost ({record['reason']})"].add(writer_of(record))
        elif record["kind"] == "notice" and record["reason"] == "may_repeat":
            self._cores["some records may be repeats that the runtime sent twice"].add(writer_of(record))

    def warnings(self) -> list[str]:
        known = [what + _on([core for core in cores if core.core_type]) for what, cores in self._cores.items()]
        return known + list(self._doubts.values())


def _on(cores: list[Writer]) -> str:
    names = name_writers(cores)
    if len(names) > _LONGEST_CORE_LIST:
        names = f"{counted(len(cores), 'core')}, such as {min(cores)}"
    return f" on {names}" if names else ""
