"""`summary`: one flat JSON object of numbers, always with the same keys."""

import time
from collections import Counter
from collections.abc import Iterable

import msgspec

from collector.model.messages import TOPICS, CoreStatus
from collector.model.records import Record
from collector.store import Store
from collector.store.delivery import Delivery

_TOTALS = {"records": "records", "assert": "asserts", "loss": "losses"} | {
    name: name for name in ("nan_tensors", "nan_values", "inf_tensors", "inf_values")
}
_RATES = {"records": "records", "bytes": "bytes", "printf": "printf", "tensor": "tensors", "timestamp": "timestamps"}
_ACTIVE_US = 5_000_000


class Counts:
    """Since the daemon started."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()
        self._reported_at = time.monotonic()

    def add(self, delivery: Delivery) -> None:
        self._counts["bytes"] += delivery.size
        for batch in delivery.batches:
            self._counts["records"] += batch.items.count
            self._counts.update(batch.kinds)

    def add_nonfinite(self, records: list[Record]) -> None:
        for stats in (record["stats"] for record in records if "stats" in record):
            for name, count in (("nan", stats["nan"]), ("inf", stats["inf"])):
                self._counts[f"{name}_values"] += count
                self._counts[f"{name}_tensors"] += count > 0

    def report(self) -> dict[str, float]:
        """The rates are over the time since the last report."""
        now, new = time.monotonic(), self._counts - self._reported
        rates = {f"{name}_per_s": round(new[key] / (now - self._reported_at), 1) for key, name in _RATES.items()}
        self._reported, self._reported_at = self._counts.copy(), now
        return rates | {name: self._counts[key] for key, name in _TOTALS.items()}


def summary(store: Store, sources: Iterable[list[CoreStatus]], counts: dict[str, float]) -> bytes:
    now_us = time.time_ns() // 1000
    active = [core for rows in sources for core in rows if now_us - core.get("last_us", 0) < _ACTIVE_US]
    fills = [core["fill"] for core in active if "fill" in core] or [0.0]
    return msgspec.json.encode(
        {
            "host": store.host,
            "collector": store.collector,
            "time_us": now_us,
            **counts,
            "active_cores": len(active),
            "ring_fill_max": round(max(fills), 4),
            "ring_fill_mean": round(sum(fills) / len(fills), 4),
            "backlog": sum(len(store.unsent(topic)) for topic in TOPICS),
        }
    )
