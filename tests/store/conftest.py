import time

import pytest


class Clock:
    """The store's `time` module, which a test can put forward."""

    def __init__(self):
        self._ahead_s = 0

    def advance(self, seconds):
        self._ahead_s += seconds

    def time(self):
        return time.time() + self._ahead_s

    def time_ns(self):
        return int(self.time() * 1e9)

    def monotonic(self):
        return time.monotonic() + self._ahead_s


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("store", "database"):
        monkeypatch.setattr(f"collector.store.{module}.time", clock)
    return clock
