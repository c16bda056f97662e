"""The topics for dashboards that we did not write: `summary`, `alert` and `view/...`.

They are by-products of a commit, published at QoS 0 and never stored. Where they would cost `records` time, they
give way, and `summary` counts what was dropped.
"""

import asyncio
from collections.abc import Iterable

from collector.common.backports import TaskGroup
from collector.common.ticks import until_tick
from collector.daemon.dashboards.alerts import Alerts
from collector.daemon.dashboards.summary import Summary
from collector.daemon.dashboards.views import Views
from collector.daemon.vitals import Vitals
from collector.settings.config import ViewTable
from collector.store import Delivery

_SUMMARY_EVERY_S = 1.0


class Dashboards:
    def __init__(self, vitals: Vitals, views: Iterable[ViewTable]) -> None:
        self._publisher = vitals.publisher
        self._summary = Summary(vitals)
        self._alerts = Alerts(vitals.publisher, lambda: vitals.labels)
        self.views = Views(vitals.publisher, views)
        vitals.fault_listeners.append(self._alerts.add)
        vitals.store.listeners.append(self._on_commit)

    async def run(self) -> None:
        async with TaskGroup() as tasks:
            tasks.create_task(self._alerts.run())
            tasks.create_task(self.views.run())
            while True:
                await asyncio.sleep(until_tick(_SUMMARY_EVERY_S))
                payload = self._summary.report(alerts_dropped=self._alerts.dropped, view_dropped=self.views.dropped)
                self._publisher.offer("summary", payload, urgent=True)

    def _on_commit(self, delivery: Delivery, _messages: object) -> None:
        for batch in delivery.batches:
            self.views.add(batch)
