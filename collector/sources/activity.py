"""A decoder's cores as rows of the `cores` topic."""

import time

from msgspec import Struct

from collector.model.cores import core_key
from collector.model.messages import CoreStatus
from collector.model.records import Origin
from collector.wire.core import Core
from collector.wire.detect import Decoder
from collector.wire.ring.decoder import RingDecoder


class Activity(Struct, array_like=True):
    """When each core of one decoder last gave a record. It is stored beside the decoder."""

    #: By core: its number of records, and when that last changed.
    marks: dict[str, tuple[int, int]] = {}

    @property
    def last_us(self) -> int:
        return max((at for _, at in self.marks.values()), default=0)

    def note(self, decoder: Decoder) -> None:
        """Call it after each read."""
        now_us = time.time_ns() // 1000
        for core in decoder.cores:
            if core.type and self.marks.get(key := core_key(core.type, core.id), (0, 0))[0] != core.n:
                self.marks[key] = core.n, now_us

    def rows(self, origin: Origin, decoder: Decoder) -> list[CoreStatus]:
        """Only a ring has offsets of its own; in other rows they are 0."""
        if not isinstance(decoder, RingDecoder):
            return [self._row(origin, core) for core in decoder.cores if core.type]
        rows = []
        for ring in decoder.rings.values():
            if ring.core.type:
                rows.append(row := self._row(origin, ring.core))
                row["read_offset"], row["write_offset"], row["pack_idx"] = ring.read or 0, ring.write, ring.pack_idx
                row["ring_length"], row["fill"], row["laps"] = ring.length, ring.unread / ring.length, ring.laps
        return rows

    def _row(self, origin: Origin, core: Core) -> CoreStatus:
        assert core.type
        row: CoreStatus = {
            "run": origin["run"],
            "core_type": core.type,
            "core_id": core.id,
            "read_offset": 0,
            "write_offset": 0,
            "laps": 0,
            "records": core.n,
            "losses": core.losses,
        }
        if "device" in origin:
            row["device"] = origin["device"]
        if core.n and (mark := self.marks.get(core_key(core.type, core.id))):
            row["last_us"] = mark[1]
        return row
