import time

import pytest


class Clock:
    """The store's `time` module, which a test can put forward."""

    CLOCK_BOOTTIME = time.CLOCK_BOOTTIME

    def __init__(self):
        self._ahead_s = 0
        #: What the time of day alone is off by.
        self.set_by_s = 0

    def advance(self, seconds):
        self._ahead_s += seconds

    def time(self):
        return time.time() + self._ahead_s + self.set_by_s

    def time_ns(self):
        return int(self.time() * 1e9)

    def clock_gettime_ns(self, clock):
        return time.clock_gettime_ns(clock) + int(self._ahead_s * 1e9)

    def monotonic(self):
        return time.monotonic() + self._ahead_s


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("store", "database", "tables", "clock"):
        monkeypatch.setattr(f"collector.store.{module}.time", clock)
    return clock
