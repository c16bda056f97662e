"""The installed daemon, real Mosquitto, and a subscriber that checks every record that it counts."""

import multiprocessing
import os
import re
import shutil
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.workloads import CONTENT
from collector.mqtt.subscribe.subscriber import Batch, CaughtUp, Start, Subscriber
from collector.reading.broker import events
from collector.settings.config import Broker
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon

FORKING = multiprocessing.get_context("fork")
_PATIENCE_S = 60


class Rig:
    def __init__(self, stack):
        self.stack = stack
        self.folder = Path(tempfile.mkdtemp(prefix="ascdump-bench-"))
        stack.callback(shutil.rmtree, self.folder)
        self.dumps = self.folder / "dumps"
        self.dumps.mkdir()
        self.broker = Mosquitto(self.folder).start()
        stack.callback(self.broker.kill)

    def start_daemon(self, *flags):
        """By default, on `dumps`."""
        (self.folder / "empty.toml").touch()
        flags = flags or ("--watch", self.dumps)
        daemon = Daemon(
            [*flags, "--broker", self.broker.url], self.folder, {"ASCDUMP_CONFIG": self.folder / "empty.toml"}
        )
        self.stack.callback(daemon.kill)
        return daemon.wait_ready().wait_connected()

    def fork(self, work):
        """Runs `work(event)` in a process, where the subscriber's GIL cannot hold it up. Returns the event."""
        process = FORKING.Process(target=work, args=[event := FORKING.Event()])
        process.start()
        self.stack.callback(process.join)
        self.stack.callback(process.kill)
        return event

    def subscribe(self, data=False, from_history=False):
        """Returns once the subscriber is live, unless its events are to begin with the history."""
        subscriber = Subscriber(Broker((self.broker.url,)), start=Start(beginning=True), data=data)
        stream = self.stack.enter_context(closing(events(subscriber)))
        if not from_history:
            next(event for event in stream if isinstance(event, CaughtUp))
        return stream

    def reveal(self, jobs):
        """Writes the runs out of sight, and returns what moves them into the watched folder at once."""
        for name, job in jobs.items():
            job.write(self.folder / "staged" / name)
        os.sync()
        return lambda: (self.folder / "staged").rename(self.dumps / "staged")


@contextmanager
def rig():
    with ExitStack() as stack:
        yield Rig(stack)


def receive(stream, jobs):
    """Returns when every record of `jobs`, by the last part of their run's name, has come once, in order and right."""
    left, heard_at = sum(job.records for job in jobs.values()), time.monotonic()
    expected = {name: [iter(it.expected) for it in job.streams] for name, job in jobs.items()}
    for event in stream:
        if isinstance(event, Batch):
            cores, heard_at = expected[event.origin["run"].rpartition("/")[2]], time.monotonic()
            for record in event.records:
                assert record[CONTENT[record["kind"]]] == next(cores[record["core_id"]]), record
                assert "doubtful" not in record and ("data" not in record or "mean" in record["stats"]), record
            if not (left := left - len(event.records)):
                return
        assert time.monotonic() - heard_at < _PATIENCE_S, f"{left} records never came"


def cpu_s(process):
    """Of all its threads, those that have ended too. This is Linux's id for a process's CPU clock."""
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_mb(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
