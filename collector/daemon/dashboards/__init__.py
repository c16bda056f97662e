"""The topics for dashboards that we did not write: `summary`, `alert` and `view/...`.

They are by-products of a commit, published at QoS 0 and never stored. Where they would cost `records` time, they
give way, and `summary` counts what was dropped.
"""

import asyncio
from collections.abc import Iterable

from collector.common.backports import TaskGroup
from collector.daemon.dashboards.alerts import Alerts, problems_in
from collector.daemon.dashboards.summary import Counts, summary
from collector.daemon.dashboards.views import Views
from collector.model.messages import CoresNow
from collector.mqtt.publish.publisher import Publisher
from collector.settings.config import View
from collector.store import Store
from collector.store.delivery import Delivery

_SUMMARY_EVERY_S = 1.0


class Dashboards:
    def __init__(self, store: Store, publisher: Publisher, cores: CoresNow, views: Iterable[View]) -> None:
        self._store, self._publisher, self._cores = store, publisher, cores
        self._counts = Counts()
        self._alerts = Alerts(publisher)
        self.views = Views(publisher, views)
        store.listeners.append(self._on_commit)

    async def run(self) -> None:
        async with TaskGroup() as tasks:
            tasks.create_task(self._alerts.run())
            tasks.create_task(self.views.run())
            while True:
                await asyncio.sleep(_SUMMARY_EVERY_S)
                dropped = {"alerts_dropped": self._alerts.dropped, "view_dropped": self.views.dropped}
                payload = summary(self._store, self._cores().values(), self._counts.report() | dropped)
                self._publisher.offer("summary", payload, urgent=True)

    def _on_commit(self, delivery: Delivery, _messages: object) -> None:
        self._counts.add(delivery)
        for batch in delivery.batches:
            if problems := problems_in(batch):
                self._counts.add_nonfinite(problems)
                self._alerts.add(batch.origin, problems)
            self.views.add(batch)
