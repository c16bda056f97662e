"""`summary`: one flat JSON object of numbers, always with the same keys."""

import time
from collections import Counter

import msgspec

from collector.daemon.vitals import Vitals
from collector.model.messages import CoreStatus

_RATES = {"records": "records", "bytes": "bytes", "printf": "printf", "tensor": "tensors", "timestamp": "timestamps"}
_TOTALS = {"records": "records", "assert": "asserts", "loss": "losses"}
_ACTIVE_US = 5_000_000


class Summary:
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._reported: Counter[str] = Counter()
        self._reported_at = time.monotonic()
        #: By source: rows in which no core was active. A source gives the same list until something changes.
        self._idle: dict[str, list[CoreStatus]] = {}

    def report(self, **dropped: int) -> bytes:
        """The rates are over the time since the last report."""
        vitals, now, now_us = self._vitals, time.monotonic(), time.time_ns() // 1000
        counts = Counter(records=vitals.records.total(), bytes=vitals.bytes.total())
        for (_, kind), count in vitals.records.items():
            counts[kind] += count
        new, seconds = counts - self._reported, now - self._reported_at
        self._reported, self._reported_at = counts, now
        active = self._active_cores(now_us)
        fills = [core["fill"] for core in active if "fill" in core] or [0.0]
        return msgspec.json.encode(
            {
                "host": vitals.store.host,
                "collector": vitals.store.collector,
                "time_us": now_us,
                **{f"{name}_per_s": round(new[key] / seconds, 1) for key, name in _RATES.items()},
                **{name: counts[key] for key, name in _TOTALS.items()},
                **vitals.nonfinite,
                **dropped,
                "active_cores": len(active),
                "ring_fill_max": round(max(fills), 4),
                "ring_fill_mean": round(sum(fills) / len(fills), 4),
                "backlog": vitals.unsent(),
            }
        )

    def _active_cores(self, now_us: int) -> list[CoreStatus]:
        active: list[CoreStatus] = []
        was_idle, self._idle = self._idle, {}
        for name, rows in self._vitals.sources.cores().items():
            asked = () if rows is was_idle.get(name) else rows
            if found := [core for core in asked if now_us - core.get("last_us", 0) < _ACTIVE_US]:
                active += found
            else:
                self._idle[name] = rows
        return active
