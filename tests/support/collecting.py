"""A source with a real store, in the test's own event loop."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

from collector.store import Store
from tests.support.processes import PATIENCE_S


class Collecting:
    """`records` holds all that was committed, over every start."""

    def __init__(self, state_dir, make_source, limits=None):
        self._state_dir, self._make_source, self._limits = state_dir, make_source, limits
        self.records = []

    @asynccontextmanager
    async def running(self):
        with Store(self._state_dir, "host", "main", self._limits) as self.store:
            self.store.listeners.append(self._note)
            self.source = self._make_source(self.store)
            self._task = asyncio.create_task(self.source.run())
            try:
                yield self
            finally:
                self._task.cancel()
                await asyncio.wait([self._task])
                await self.store.upkeep()  # queued behind a commit that is under way

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while (has_crashed := self._task.done() and not self._task.cancelled()) or not condition():
            if has_crashed:
                self._task.result()
            if time.monotonic() > deadline:
                pytest.fail(f"still waiting, after {len(self.records)} records: {self.records[-5:]}")
            await asyncio.sleep(0.005)

    async def until_text(self, text):
        await self.until(lambda: any(text in record.get("text", "") for record in reversed(self.records)))

    def lines(self):
        """Each record as (run, its text or else its reason)."""
        return [(it["run"], it.get("reason") or it["text"].strip()) for it in self.records if "text" in it]

    def _note(self, delivery, _messages):
        self.records += [batch.origin | record for batch in delivery.batches for record in batch.records]


def without_data(records):
    """Expected records as the `records` topic carries them."""
    return [{field: value for field, value in record.items() if field != "data"} for record in records]
