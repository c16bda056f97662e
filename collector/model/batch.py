"""Records as readers give them and questions take them."""

from collections import defaultdict
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from collector.model.cores import Writer, writer_of
from collector.model.records import Origin, Record


class _Fields(NamedTuple):
    origin: Origin
    records: list[Record]


class Batch(_Fields):
    """Some records of one run and device. A reader's own `loss` or `notice` has no `seq`, and may name no run."""

    @cached_property
    def by_writer(self) -> dict[Writer, list[Record]]:
        """Each writer's records in order, under the name that it has last. Worked out once, for every question."""
        device, names, records = self.origin.get("device", -1), {}, defaultdict[Writer, list[Record]](list)
        for writer, stretch in groupby(self.records, writer_of):
            names[writer.key] = writer
            records[writer.key] += stretch
        return {name if device < 0 else name._replace(device=device): records[key] for key, name in names.items()}
