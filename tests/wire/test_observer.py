"""An observer, with the device and another consumer getting on between any two of its reads."""

import random
from functools import cache
from itertools import count

import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.wire import Ending
from collector.wire.ring.decoder import RingDecoder
from tests.support.decoding import from_kernel, reasons


@cache
def line(number):
    return tlv.printf("%d %s %d", number, "x" * (number * 7 % 50), number, head=None)


class BusyWorkspace:
    size = 1024

    def __init__(self, seed):
        self._memory, self._rng = bytearray(self.size), random.Random(seed)
        [self._ring] = Workspace(self._memory, 1).rings
        self._device, self._pace = self._write(), self._rng.choice([0.05, 0.2, 0.6])

    def read(self, offset, size):
        if self._rng.random() < self._pace:
            for _ in range(self._rng.choice([1, 1, 2, 5, 20])):
                next(self._device)
                if self._rng.random() < 0.5:
                    self._ring.r = self._ring.w
        return bytes(self._memory[offset : offset + size])

    def _write(self):
        ring = self._ring
        for record in map(line, count()):
            while not ring.try_wrap(record):
                yield
            yield
            while ring.w < ring.r <= ring.w + len(record):
                yield
            ring.data[ring.w : ring.w + 32] = record.data[:32]  # half written, with w not yet moved
            yield
            while not ring.try_write(record):
                yield


def observe(seed):
    workspace, decoder = BusyWorkspace(seed), RingDecoder(block_length=BusyWorkspace.size)
    return [record for _ in range(60) for batch in decoder.read(workspace, Ending.OPEN) for record in batch.records]


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_no_record_is_torn_or_repeated_and_every_gap_is_an_overrun(first_seed):
    for seed in range(first_seed, first_seed + 100):
        records, last, allowed = observe(seed), None, 0
        assert from_kernel(records)
        assert (set(reasons(records)) - {"overrun"}, reasons(records, "notice")) == (set(), []), seed
        for record in records:
            if record["kind"] == "loss":
                allowed += record["count"]
                continue
            number = int(record["text"].split()[0])
            assert record["text"] == line(number).expected["text"], seed
            assert last is None or 0 <= number - last - 1 <= allowed, seed
            last, allowed = number, 0
