"""What the broker has on our own `status` topic that is not from us.

It may be live, from a second daemon that was given our name. Or it was retained from an earlier daemon, and shows that
the store has since been replaced, or has gone back in time.
"""

import asyncio
import logging
import time

from collector.model.index import namesakes
from collector.model.messages import MALFORMED, Status, decode_status
from collector.model.records import Record, notice
from collector.mqtt.link import Incoming
from collector.mqtt.publish.reporter import Reporter
from collector.store import Store

log = logging.getLogger(__name__)

_MOST_NAMESAKES = 16


class Echo:
    def __init__(self, store: Store, reporter: Reporter) -> None:
        self._store, self._reporter = store, reporter
        self._name = f"{store.host}/{store.collector}"
        self._was_empty = not store.last_at_start
        self._namesakes: set[str] = set()
        self._went_back = False
        self._untold: list[Record] = []
        self._heard = asyncio.Event()

    def on_status(self, message: Incoming) -> None:
        try:
            status = decode_status(message.payload)
        except MALFORMED:
            return
        if status.epoch == self._store.epoch:
            self._went_back |= message.retained and self._is_ahead(status)
        elif not message.retained:
            self._on_namesake(status)
        elif self._was_empty and not status.online:
            text = f"{self._name} had another store before; the watched files that it had read are read again"
            log.warning("%s", text)
            self._untold.append(notice("may_repeat", text))
        self._was_empty = False
        if self._went_back or self._untold:
            self._heard.set()

    async def run(self) -> None:
        while await self._heard.wait():
            self._heard.clear()
            await self.act()

    async def act(self) -> None:
        """Raises StoreChanged if the store went back."""
        if self._went_back:
            await self._store.leave_epoch()
        while self._untold:
            await self._store.tell(self._untold.pop(0))

    def _is_ahead(self, status: Status) -> bool:
        is_earlier_start = status.time_us < self._reporter.earliest_us
        return status.records.last > (
            self._store.last_at_start if is_earlier_start else self._store.spans["records"].last
        )

    def _on_namesake(self, status: Status) -> None:
        if not status.online:  # it has taken the place of ours
            self._reporter.repeat()
            return
        self._reporter.namesake_at = time.monotonic()
        log.error("%s", (remark := namesakes(self._name))["text"])
        if status.epoch not in self._namesakes and len(self._namesakes) < _MOST_NAMESAKES:
            self._namesakes.add(status.epoch)
            self._untold.append(remark)
            self._reporter.repeat()
