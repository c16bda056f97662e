"""The promise, end to end: whatever is killed, frozen or full, `ascdump tail` prints each record once and in order."""

import random
import resource
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import chain, count, islice, pairwise
from pathlib import Path

import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder, record_stream
from tests.daemon.jobs import FileJob, PushJob, RingJob, assert_exactly_once, kernel
from tests.support.decoding import STREAM_NAME
from tests.support.processes import ASCDUMP, needs, wait_until

every_source = pytest.mark.parametrize("kind", [FileJob, RingJob, PushJob], ids=["file", "ring", "socket"])
HTTP = ("--http", "127.0.0.1:0")


def wait_for_records(tail, number):
    tail.wait_for(lambda: len(tail.records()) >= number, f"{number} records")


def collected(daemon):
    return daemon.metric("ascdump_records_total")


def wait_until_more_is_collected(daemon):
    before = collected(daemon)
    daemon.wait_for(lambda: collected(daemon) > before, "collection to go on")


def finish(daemon, tail, written):
    """The daemon's goodbye comes after anything that it would send twice."""
    wait_for_records(tail, sum(len(tlv.expected_records(tlvs)) for tlvs in written))
    daemon.wait_connected()
    goodbyes = tail.stderr.count("is offline")
    assert daemon.stop() == 0
    tail.wait_for_log("is offline", goodbyes + 1)
    assert_exactly_once(tail.records(), written)


@every_source
def test_the_daemon_is_killed_again_and_again(kind, scratch, broker, start_daemon, start_tail):
    job, tail, rng = kind(scratch), start_tail(broker), random.Random(kind.__name__)
    daemon = start_daemon(*job.flags, "--broker", broker.url)
    with job:
        for round_ in range(6):
            if round_ % 3 != 2:  # or else it dies while it is still taking up where it stopped
                wait_for_records(tail, len(tail.records()) + 1)
            time.sleep(rng.uniform(0, 0.08))
            daemon.kill()
            daemon = start_daemon(*job.flags, "--broker", broker.url)
        wait_for_records(tail, job.records + 1)
    finish(daemon, tail, job.written)


def test_the_daemon_is_killed_inside_re_sent_bytes_and_between_a_shape_and_its_tensor(
    tmp_path, broker, start_daemon, start_tail, plain_subscriber
):
    tlvs = list(chain.from_iterable(islice(kernel(0), 100)))
    stream, clean = (record_stream(tlvs, 4096, range(0, len(tlvs), 7), resend) for resend in (True, False))
    assert stream.delivered == tlvs
    appends = zip(pairwise(stream.append_ends), pairwise(clean.append_ends), strict=True)
    re_sent = [range(start + (last - first), end) for (start, end), (first, last) in appends]
    # Until one wrap has shown that this runtime re-sends, a pause inside the range is in doubt, and is reported so.
    _, second, third, *_ = filter(None, re_sent)
    shape = next(record for record in tlvs if record.next_shape)
    cuts = [stream.data.index(shape.data[:20]) + len(shape), second[len(second) // 2], third[-3]]

    path = tmp_path / "job" / STREAM_NAME
    path.parent.mkdir()
    tail, watcher = start_tail(broker), plain_subscriber(broker, "ascdump/+/+/cores/+")

    def seen_up_to(size):
        return any(core["write_offset"] == size for report in watcher.messages("cores/+") for core in report["cores"])

    for start, end in pairwise([0, *cuts, len(stream.data)]):
        daemon = start_daemon("--watch", tmp_path, "--broker", broker.url)
        with path.open("ab") as file:
            file.write(stream.data[start:end])
        if end in cuts:
            daemon.wait_for(lambda end=end: seen_up_to(end), f"the daemon to read {end} bytes")
            daemon.kill()
    finish(daemon, tail, [tlvs])


@pytest.mark.parametrize("kind", [RingJob, PushJob], ids=["ring", "socket"])
def test_a_shape_outlives_the_daemon_that_read_it(kind, scratch, broker, start_daemon, start_tail):
    job, tail = kind(scratch), start_tail(broker)
    tlvs = [tlv.printf("before\n"), tlv.shape(2, 3), tlv.tensor(b"abcdef")]
    daemon = start_daemon(*job.flags, "--broker", broker.url)
    daemon.freeze()  # so that it finds the shape with the line, and the line proves that it has read both
    job.write(job.rings[0], tlvs[0])
    job.write(job.rings[0], tlvs[1])
    daemon.thaw()
    job.hand_over()
    wait_for_records(tail, 1)
    daemon.kill()

    daemon = start_daemon(*job.flags, "--broker", broker.url)
    job.write(job.rings[0], tlvs[2])
    job.hand_over()
    finish(daemon, tail, [tlvs])


@every_source
def test_the_broker_is_down_at_the_start_then_frozen_then_killed(kind, scratch, broker, start_daemon, start_tail):
    broker.kill()
    job = kind(scratch)
    daemon = start_daemon(*job.flags, "--broker", broker.url, *HTTP)
    with job:
        wait_until_more_is_collected(daemon)
        daemon.wait_for_log("cannot connect to the broker")
        tail = start_tail(broker.start())
        wait_for_records(tail, collected(daemon))

        broker.freeze()
        wait_until_more_is_collected(daemon)
        broker.thaw()
        wait_for_records(tail, collected(daemon))

        # What the broker acknowledges now, it takes to its grave.
        tail.freeze()
        wait_until_more_is_collected(daemon)
        broker.kill()
        tail.thaw()
        wait_until_more_is_collected(daemon)
        broker.start()
        wait_for_records(tail, collected(daemon) + 1)
    finish(daemon, tail, job.written)


@every_source
def test_the_subscriber_is_frozen_past_the_brokers_queue(kind, scratch, broker, start_daemon, start_tail):
    config = scratch / "ascdump.toml"
    config.write_text('store.max_message = "4 KiB"')
    job, tail = kind(scratch, width=4000), start_tail(broker)
    daemon = start_daemon("--config", config, *job.flags, "--broker", broker.url, *HTTP)
    job.step()
    wait_for_records(tail, job.records)

    tail.freeze()
    past_the_queue = job.records + 1600  # most of these records fill a message, and the queue holds 1,000
    while job.records < past_the_queue:
        job.step()
    wait_until(lambda: collected(daemon) == job.records and daemon.metric("ascdump_outbox_messages") == 0)
    # On a slow enough machine, the broker hangs up on the silent client first.
    assert "are being dropped" in broker.process.stderr or "exceeded timeout" in broker.process.stderr
    tail.thaw()

    wait_for_records(tail, job.records)
    assert daemon.metric("ascdump_replayed_messages_total") > 0
    finish(daemon, tail, job.written)


def test_memory_stays_flat_in_an_outage(tmp_path, broker, start_daemon):
    daemon = start_daemon("--watch", tmp_path, "--broker", broker.url, *HTTP).wait_connected()
    broker.freeze()  # worse than a dead one: the daemon still has a connection to queue for
    ring, files = Workspace(bytearray(1 << 20), 1).rings[0], StreamFolder(tmp_path / "job", resend=False)
    descs, resident = count(), []
    for quarter in range(1, 5):  # of 32 MiB each, so the first fills whatever is bounded
        for desc in islice(descs, 256):
            files.write(ring, tlv.tensor(desc.to_bytes(2, "big") * (64 << 10), desc=desc))
        files.poll(ring)
        daemon.wait_for(lambda quarter=quarter: collected(daemon) >= 256 * quarter, "collection to go on")
        resident.append(daemon.metric("process_resident_memory_bytes"))
    assert resident[-1] - resident[0] < 32 << 20


class SmallDisk:
    """A file system of 16 MiB that only the daemon sees."""

    def __init__(self, state_dir, at_first=":"):
        self._state_dir = state_dir
        mount = f'mount -t tmpfs -o size=16m tmpfs {state_dir} && {at_first} && exec "$@"'
        wrapper = [needs("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
            pytest.skip("this user may not mount a file system in a namespace")
        self.through = [*wrapper, ASCDUMP]

    @contextmanager
    def full(self, daemon):
        ballast = Path(f"/proc/{daemon.pid}/root{self._state_dir}/ballast")
        with suppress(OSError):
            ballast.write_bytes(bytes(16 << 20))
        yield
        ballast.unlink()


class Quota:
    """SQLite's own writes fail, on a disk that seems to have room."""

    through = (ASCDUMP,)

    def __init__(self, state_dir):
        pass

    @contextmanager
    def full(self, daemon):
        _, hard = before = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (32 << 10, hard))
        yield
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("disk_kind", [SmallDisk, Quota], ids=["disk", "quota"])
@pytest.mark.parametrize("kind", [FileJob, PushJob], ids=["file", "socket"])
def test_the_disk_fills_up(kind, disk_kind, scratch, tmp_path, broker, start_daemon, start_tail):
    job, tail, disk = kind(scratch), start_tail(broker), disk_kind(tmp_path)
    daemon = start_daemon(*job.flags, "--broker", broker.url, "--state-dir", tmp_path, *HTTP, through=disk.through)
    with job:
        wait_for_records(tail, 1)
        with disk.full(daemon):
            daemon.wait_for_log("can take no more")
            tail.wait_for_log("has a full disk")
            assert daemon.health() == (503, {"ok": False, "problems": ["the store is full"], "connected": True})
            assert daemon.metric("ascdump_store_full") == 1
            fed = daemon.notified.count("WATCHDOG=1")
            daemon.wait_for(lambda: daemon.notified.count("WATCHDOG=1") > fed + 1, "the watchdog to be fed still")
            assert daemon.status.startswith("the store is full")
        daemon.wait_for_log("has room again")
        wait_for_records(tail, job.records)
    assert daemon.health()[0] == 200
    finish(daemon, tail, job.written)


def test_a_first_start_on_a_full_disk_waits(scratch, tmp_path, broker, start_daemon, start_tail):
    job, tail = FileJob(scratch), start_tail(broker)
    job.step()
    disk = SmallDisk(tmp_path, at_first=f"head -c 16M /dev/zero > {tmp_path}/ballast")
    flags = (*job.flags, "--broker", broker.url, "--state-dir", tmp_path / "state")
    impatient, daemon = (start_daemon(*flags, through=disk.through) for _ in range(2))
    assert impatient.stop() == 0
    daemon.wait_for(lambda: daemon.notified.count("WATCHDOG=1") > 1, "the watchdog to be fed")
    assert "no room for the store" in daemon.stderr
    Path(f"/proc/{daemon.pid}/root{tmp_path}/ballast").unlink()
    finish(daemon, tail, job.written)
