"""A decoder's cores as rows of the `cores` topic."""

import time
from collections.abc import Callable
from typing import cast

from collector.model.messages import CoreStatus
from collector.model.records import Origin
from collector.wire import Decoder, Stored


class Activity(Stored, array_like=True):
    """When each core of one decoder last gave a record. It is stored beside the decoder."""

    #: By core: its number of records, and when that last changed.
    marks: dict[str, tuple[int, int]] = {}

    @property
    def last_us(self) -> int:
        return max((at for _, at in self.marks.values()), default=0)

    def note(self, decoder: Decoder) -> None:
        """Call it after each read."""
        now_us = time.time_ns() // 1000
        for core, _, part in decoder.progress(0):
            if core.type and self.marks.get(key := part + core.key, (0, 0))[0] != core.n:
                self.marks[key] = core.n, now_us

    def rows(self, origin_of: Callable[[str], Origin], decoder: Decoder, size: int = 0) -> list[CoreStatus]:
        """`origin_of` takes a part. Offsets that the format does not have are 0."""
        rows, origins = [], dict[str, Origin]()
        for core, offsets, part in decoder.progress(size):
            if core.type:
                origin = origins.get(part) or origins.setdefault(part, origin_of(part))
                row = {field: value for field, value in origin.items() if field in ("run", "device")}
                row |= {"core_type": core.type, "core_id": core.id, "read_offset": 0, "write_offset": 0, "laps": 0}
                row |= {**offsets, "records": core.n, "losses": core.losses}
                if core.n and (mark := self.marks.get(part + core.key)):
                    row["last_us"] = mark[1]
                rows.append(cast(CoreStatus, row))
        return rows
