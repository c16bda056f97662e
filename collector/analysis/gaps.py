"""An answer is only as whole as its input, so each one says what the input lacks."""

from collections import defaultdict

from collector.analysis.cores import Core, name_cores
from collector.records import Record


class Gaps:
    def __init__(self) -> None:
        self._cores: defaultdict[str, set[Core]] = defaultdict(set)

    def add(self, record: Record) -> None:
        if record["kind"] == "loss":
            self._cores[f"records were lost ({record['reason']})"].add(Core.of(record))
        elif record["kind"] == "notice" and record["reason"] == "may_repeat":
            self._cores["some records may be repeats that the runtime sent twice"].add(Core.of(record))

    def warnings(self) -> list[str]:
        named = {what: name_cores(core for core in cores if core.core_type) for what, cores in self._cores.items()}
        return [f"{what} on {cores}" if cores else what for what, cores in named.items()]
