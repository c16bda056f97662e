"""The Prometheus metrics. A label is a configured source or a word from a fixed set: never a run, a core or a desc."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from collector.daemon.faults import Fault
from collector.daemon.vitals import Vitals
from collector.model.messages import TOPICS
from collector.model.records import REQUIRED_FIELDS

#: These start at 0, since `increase()` cannot see the step with which a series appears.
_USUAL_LOSSES = ("overrun", "overflow", "corrupt", "truncated", "unknown_type", "store_full")
_FAULTS: dict[Fault, tuple[str, str]] = {
    "assert": ("asserts", "Asserts that failed."),
    "nan": ("nan_tensors", "Tensors with a NaN outside their padding."),
    "inf": ("inf_tensors", "Tensors with no such NaN, but with +Inf."),
}


class Metrics(Collector):
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals

    def collect(self) -> Iterator[Metric]:
        yield from self._sources()
        yield from self._store()
        yield from self._broker()
        yield _gauge("reload_ok", "0 if the last reload was refused.", not self._vitals.reload_error)

    def _sources(self) -> Iterator[Metric]:
        vitals = self._vitals
        sources, stalled = vitals.sources.by_name, vitals.stalled()
        records = {(name, kind): vitals.records[name, kind] for name in sources for kind in REQUIRED_FIELDS}
        losses = {(name, reason): 0 for name in sources for reason in _USUAL_LOSSES} | vitals.losses
        size = {name: vitals.bytes[name] for name in sources}
        fill = {
            name: max((core.get("fill", 0) for core in sources[name].cores()), default=0)
            for name in vitals.sources.rings
        }
        yield _counter("records", "Records collected.", records, "source", "kind")
        yield _counter("losses", "Loss records, by cause.", losses, "source", "reason")
        for fault, (metric, about) in _FAULTS.items():
            yield _counter(metric, about, {name: vitals.faults[name, fault] for name in sources}, "source")
        yield _counter("collected_bytes", "Bytes of records and tensors collected.", size, "source")
        yield _gauge("ring_fill_ratio", "The unread share of the fullest ring.", fill, "source")
        yield _gauge("source_up", "0 if its loop is stuck.", {name: name not in stalled for name in sources}, "source")

    def _store(self) -> Iterator[Metric]:
        store = self._vitals.store
        unsent = {topic: len(store.unsent(topic)) for topic in TOPICS}
        dropped = {topic: span.dropped for topic, span in store.spans.items()}
        yield _gauge("outbox_messages", "Messages that the broker has not taken yet.", unsent, "topic")
        yield _gauge("outbox_age_seconds", "The age of the oldest of those.", self._vitals.outbox_age_s, "topic")
        yield _counter("retention_unsent_messages", "Messages removed before they were sent.", dropped, "topic")
        yield _gauge("store_bytes", "The size of what is stored.", store.size)
        yield _gauge("store_limit_bytes", "The size beyond which the oldest messages go.", store.limits.max_size)
        yield _gauge("store_full", "1 while the disk takes no more.", store.full)

    def _broker(self) -> Iterator[Metric]:
        publisher = self._vitals.publisher
        counts = publisher.counts
        yield _gauge("broker_connected", "1 while connected to a broker.", publisher.address is not None)
        yield _gauge("namesake", "1 while another daemon on the broker has this name.", publisher.has_namesake)
        yield _counter("broker_connections", "Connections made.", counts["connections"])
        yield _counter("refused_messages", "Publishes that the broker refused.", counts["refused"])
        yield _counter("oversize_messages", "Messages too large for the broker.", counts["oversize"])
        yield _counter("replayed_messages", "Messages sent again at a reader's request.", counts["replayed"])
        yield _counter("shed_messages", "Dashboard messages dropped in favour of records.", counts["shed"])


def _counter(name: str, about: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"ascdump_{name}", about, labels=labels), values)


def _gauge(name: str, about: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"ascdump_{name}", about, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: float | Mapping[Any, float]) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
