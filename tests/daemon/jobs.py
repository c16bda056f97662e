"""Simulated jobs that keep writing, each to one kind of source, while a test breaks things around them.

A kernel here waits for its ring without the device's time limit, so a slow machine makes a test slower but not wrong.
"""

import mmap
import random
import threading
import time
from itertools import count

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from tests.support.decoding import assert_same, grouped, with_bytes
from tests.support.processes import PATIENCE_S, ascdump, wait_until

CORES = 3
_SNAPSHOTS_A_PUSH = 40


def kernel(core, width=60):
    """Endless steps, no two alike. A step is one record: its TLV, or a shape and its tensor."""
    rng = random.Random(core)
    for step in count():
        if step % 5 == 4:
            data = rng.randbytes(2 * rng.randrange(8, 90))
            yield [tlv.shape(2, len(data) // 2), tlv.tensor(data, desc=step, block_idx=core)]
        else:
            yield [tlv.printf("step %d %s\n", step, "x" * rng.randrange(width // 2, width), block_idx=core)]


class Job:
    """It writes from entering to leaving the context."""

    pace_s = 0.03

    def __init__(self, folder, width=60):
        self.folder = folder
        self.block_length = 1 << (64 * width).bit_length()
        self.written = [[] for _ in range(CORES)]
        self.records = 0
        self._kernels = [kernel(core, width) for core in range(CORES)]
        self._rng = random.Random(0)
        self._ending, self._failure = threading.Event(), None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.prepare()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._ending.set()
        if not failure:
            self._thread.join(PATIENCE_S)
            assert not self._thread.is_alive(), "the job is still waiting for the daemon"
        if self._failure:
            raise self._failure

    def burst(self):
        """Less than half a ring on each core."""
        for ring, steps, written in zip(self.rings, self._kernels, self.written, strict=True):
            for _ in range(self._rng.randrange(1, 7)):
                for record in next(steps):
                    self.write(ring, record)
                    written.append(record)
                self.records += 1

    def write(self, ring, record):
        wait_until(lambda: ring.try_write(record), "room in the ring")

    def hand_over(self):
        """Brings what was written to the source."""

    def step(self):
        self.burst()
        self.hand_over()

    def _run(self):
        try:
            while not self._ending.is_set():
                self.step()
                time.sleep(self.pace_s)
        except BaseException as failure:
            self._failure = failure


class FileJob(Job):
    """Under the released runtime, which sends old bytes again at each wrap."""

    def prepare(self):
        self.flags = ["--watch", self.folder / "dump"]
        self.rings = Workspace(bytearray(CORES * self.block_length), CORES).rings
        self._files = StreamFolder(self.folder / "dump" / "job")

    def write(self, ring, record):
        self._files.write(ring, record)

    def hand_over(self):
        for ring in self.rings:
            self._files.poll(ring)


class RingJob(Job):
    def prepare(self):
        self.flags = ["--ring", self.folder / "workspace"]
        with (self.folder / "workspace").open("w+b") as file:
            file.truncate(CORES * self.block_length)
            self.rings = Workspace(mmap.mmap(file.fileno(), 0), CORES).rings


class PushJob(Job):
    """It consumes its own rings, and has `ascdump push` send a snapshot from before each time."""

    def prepare(self):
        self.flags = ["--listen", f"unix:{self.folder / 'socket'}"]
        self._workspace = Workspace(bytearray(CORES * self.block_length), CORES)
        self.rings = self._workspace.rings

    def write(self, ring, record):
        assert ring.try_write(record)

    def hand_over(self):
        self._push([self._snapshot(0)])

    def step(self):
        paths = []
        for number in range(_SNAPSHOTS_A_PUSH):
            self.burst()
            paths.append(self._snapshot(number))
        self._push(paths)

    def _snapshot(self, number):
        path = self.folder / f"snapshot-{number}"
        path.write_bytes(self._workspace.memory)
        for ring in self.rings:
            ring.r = ring.w
        return path

    def _push(self, paths):
        """push rides out a restart, but does not wait for a daemon that it has never reached."""

        def pushed():
            done = ascdump("push", "--to", self.flags[1], *paths)
            assert done.returncode == 0 or "cannot reach a daemon" in done.stderr, done.stderr
            return done.returncode == 0

        wait_until(pushed, "a daemon to push to")


def assert_exactly_once(printed, written):
    """`tail` printed each core's TLVs as records, once and in order, and no loss.

    A file that happens to pause at a doubtful place adds a `may_repeat` notice, but even then nothing may repeat.
    """
    remarks = [record for record in printed if record["kind"] in ("loss", "notice")]
    assert all(remark["reason"] == "may_repeat" and "core_id" in remark for remark in remarks), remarks
    by_core = grouped(with_bytes(printed), "core_id")
    assert sorted(by_core) == list(range(len(written)))
    for core, tlvs in enumerate(written):
        assert_same(by_core[core], tlv.expected_records(tlvs))
        assert [record["n"] for record in by_core[core]] == list(range(len(by_core[core])))
    assert len({(record["epoch"], record["run"]) for record in printed}) == 1
