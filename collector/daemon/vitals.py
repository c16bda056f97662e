"""How the daemon is doing: the facts behind its status text, `summary`, /healthz and /metrics."""

import time
from collections import Counter
from collections.abc import Callable

from collector.daemon.faults import Fault, faults_in, findings_in
from collector.daemon.sources import Sources
from collector.model.labels import Labels
from collector.model.messages import TOPICS
from collector.model.records import Origin, Record
from collector.mqtt.publish.publisher import Publisher
from collector.store import Delivery, Store

#: A source turns every second or so. One that has not for this long is stuck.
_STALLED_S = 30


class Vitals:
    def __init__(self, store: Store, sources: Sources, publisher: Publisher) -> None:
        self.store, self.sources, self.publisher = store, sources, publisher
        #: By source and kind.
        self.records: Counter[tuple[str, str]] = Counter()
        #: By source and reason.
        self.losses: Counter[tuple[str, str]] = Counter()
        self.faults: Counter[tuple[str, Fault]] = Counter()
        self.fault_listeners: list[Callable[[Origin, Fault, Record], None]] = []
        #: They say what is padding, and so no fault.
        self.labels = Labels()
        self.bytes: Counter[str] = Counter()
        self.nonfinite = dict.fromkeys(("nan_tensors", "nan_values", "inf_tensors", "inf_values"), 0)
        self.outbox_age_s = dict.fromkeys(TOPICS, 0.0)
        #: Why the last reload was refused, if it was.
        self.reload_error: str | None = None
        store.listeners.append(self._count)
        store.judge = lambda batch: findings_in(batch, self.labels)

    async def refresh(self) -> None:
        """Asks the store now, so that a scrape is answered even while the disk hangs."""
        self.outbox_age_s = {topic: await self.store.unsent_age_s(topic) for topic in TOPICS}

    def unsent(self) -> int:
        return sum(len(self.store.unsent(topic)) for topic in TOPICS)

    def stalled(self) -> list[str]:
        return self.sources.idle_since(time.monotonic() - _STALLED_S)

    def problems(self) -> list[str]:
        """What keeps us from collecting. A missing broker does not."""
        full = ["the store is full"] if self.store.full else []
        return full + [f"source {name} is stuck" for name in self.stalled()]

    def summary(self) -> str:
        address = self.publisher.address
        parts = [
            *self.problems(),
            f"connected to {address}" if address else "no broker",
            f"records: {self.records.total():,}",
            f"losses: {self.losses.total():,}",
            f"messages unsent: {self.unsent():,}",
        ]
        if self.publisher.has_namesake:
            parts.append("another daemon has this name")
        if self.reload_error:
            parts.append(f"reload refused: {self.reload_error}")
        return "; ".join(parts)

    def _count(self, delivery: Delivery, _: object) -> None:
        source = delivery.source
        self.bytes[source] += delivery.size
        for batch in delivery.batches:
            for kind, count in batch.kinds.items():
                self.records[source, kind] += count
            for fault, record in faults_in(batch, self.labels):
                self.faults[source, fault] += 1
                for listener in self.fault_listeners:
                    listener(batch.origin, fault, record)
            for record in batch.problems:
                if record["kind"] == "loss":
                    self.losses[source, record["reason"]] += 1
                elif record["kind"] == "tensor":
                    for name, count in (("nan", record["stats"]["nan"]), ("inf", record["stats"]["inf"])):
                        self.nonfinite[f"{name}_values"] += count
                        self.nonfinite[f"{name}_tensors"] += count > 0
