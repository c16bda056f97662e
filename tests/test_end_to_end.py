"""From a job's output to a plain paho subscriber, through the installed daemon and real Mosquitto."""

import json
import sys
from collections import defaultdict
from itertools import pairwise

import pytest

from collector.sim import tlv
from tests.support import ring_writer
from tests.support.decoding import STREAM_NAME, assert_same, from_kernel, reasons, with_bytes
from tests.support.processes import wait_until
from tests.support.workloads import simulate


@pytest.fixture
def subscriber(start_broker, plain_subscriber):
    """A plain subscriber asks for no replay, so the broker must queue all that it is slow to take."""
    broker = start_broker("max_queued_messages 0")
    subscriber = plain_subscriber(broker)
    subscriber.url = broker.url
    return subscriber


def wait_for_all(subscriber, count):
    """The records with their tensors' bytes, once there are `count` from the kernel and the daemon has sent all."""

    def is_complete():
        status = subscriber.messages("status")[-1:]
        sent = status and all(status[0][leaf]["last"] == len(subscriber.payloads(leaf)) for leaf in ("records", "data"))
        return sent and len(from_kernel(subscriber.records())) >= count

    wait_until(is_complete)
    records, data = subscriber.records(), defaultdict(bytes)
    for message in subscriber.messages("data"):
        for piece in message["pieces"]:
            data[message["run"], piece["core_id"], piece["n"]] += piece["data"]
    for record in records:
        if record["kind"] == "tensor":
            record["data"] = data[record["run"], record["core_id"], record["n"]]
    return records


def replay(folder, data, append_ends):
    folder.mkdir(parents=True)
    with (folder / STREAM_NAME).open("ab", buffering=0) as file:
        for start, end in pairwise([0, *append_ends]):
            file.write(data[start:end])


@pytest.mark.parametrize("name", ["stream-job-counter", "stream-job-mixed"])
def test_a_captured_job(name, shared, subscriber, start_daemon, tmp_path):
    case = shared / "conformance" / name
    expected = [json.loads(line) for line in (case / "expected.jsonl").read_text().splitlines()]
    for record in expected:
        if "data_hex" in record:
            record["data"] = bytes.fromhex(record.pop("data_hex"))
    start_daemon("--watch", tmp_path, "--broker", subscriber.url).wait_connected()
    append_ends = json.loads((case / "case.json").read_text())["appends"][STREAM_NAME]
    replay(tmp_path / "printf" / "20260101000000", (case / STREAM_NAME).read_bytes(), append_ends)
    records = wait_for_all(subscriber, len(expected))
    assert_same(records, expected)
    assert not reasons(records)
    assert {record["run"] for record in records} == {"printf/20260101000000"}


def test_a_simulated_job(subscriber, start_daemon, tmp_path):
    stream, _ = simulate("mixed", 1, resend=True, block_length=32768, laps=5)
    expected = tlv.expected_records(stream.delivered)
    start_daemon("--watch", tmp_path, "--broker", subscriber.url).wait_connected()
    replay(tmp_path / "job", stream.data, stream.append_ends)
    records = wait_for_all(subscriber, len(expected))
    assert_same(records, expected)
    assert [record["n"] for record in records] == list(range(len(expected)))


def start_writer(spawn, path, cores, block_length, laps, *flags):
    sizes = ("--cores", cores, "--block-length", block_length, "--laps", laps)
    return spawn(sys.executable, "-m", "tests.support.ring_writer", path, *sizes, *flags)


def by_core(records):
    cores = defaultdict(list)
    for record in records:
        cores["simt" if record["core_type"] == "simt" else record["core_id"]].append(record)
    return cores


def test_75_default_rings_over_many_laps(subscriber, start_daemon, spawn, tmp_path):
    start_daemon("--ring", tmp_path / "rings", "--broker", subscriber.url).wait_connected()
    writer = start_writer(spawn, tmp_path / "rings", 75, 32768, 4)
    expected = {core: ring_writer.expected_records(core, 32768, 4) for core in range(75)}
    assert writer.wait() == 0
    records = wait_for_all(subscriber, sum(map(len, expected.values())))
    for core, of_core in by_core(records).items():
        assert_same(of_core, expected[core])
    assert len(from_kernel(records)) == len(records)

    def offsets():
        rows = subscriber.messages("cores/+")[-1]["cores"]
        return sum(row["records"] for row in rows) == len(records) and rows

    rows = wait_until(offsets)
    assert all(row["laps"] >= 3 and row["read_offset"] == row["write_offset"] for row in rows)
    wanted = [[row["pack_idx"] for row in rows]]
    in_status = lambda: subscriber.messages("status")[-1]["rings"].values()  # noqa: E731
    wait_until(lambda: [[ring["pack_idx"] for ring in rings] for rings in in_status()] == wanted)


def test_108_rings_and_a_simt_ring_over_100_laps_with_the_broker_down(
    broker, start_daemon, start_ascdump, spawn, tmp_path
):
    broker.kill()
    start_daemon("--ring", tmp_path / "rings", "--ring", tmp_path / "simt", "--broker", broker.url)
    writers = [
        start_writer(spawn, tmp_path / "rings", 108, 1024, 100),
        start_writer(spawn, tmp_path / "simt", 1, 1024, 100, "--simt"),
    ]
    expected = {core: ring_writer.expected_records(core, 1024, 100) for core in range(108)}
    expected["simt"] = ring_writer.expected_records(0, 1024, 100, simt=True)
    assert [writer.wait() for writer in writers] == [0, 0]
    broker.start()
    tail = start_ascdump("tail", "--broker", broker.url, "--from-start", "--format", "jsonl", "--data", "hex")
    tail.wait_for(lambda: len(tail.records()) >= sum(map(len, expected.values())))
    cores = by_core(with_bytes(tail.records()))
    for core, wanted in expected.items():
        assert_same(cores[core], wanted)
        assert len(cores[core]) == len(wanted)


def test_an_observer_beside_a_consumer_delivers_no_torn_record(subscriber, start_daemon, spawn, tmp_path):
    path, laps = tmp_path / "rings", 150
    start_daemon("--ring", path, "--broker", subscriber.url, "--name", "consumer").wait_connected()
    observer = start_daemon("--observe-ring", path, "--broker", subscriber.url, "--name", "observer").wait_connected()
    writer = start_writer(spawn, path, 4, 1024, laps)
    expected = {core: ring_writer.expected_records(core, 1024, laps) for core in range(4)}

    def seen_by(name):
        return [record for record in subscriber.records() if record["collector"] == name]

    wait_until(lambda: seen_by("observer"))
    observer.freeze()
    frozen_at = len(seen_by("consumer"))
    wait_until(lambda: len(seen_by("consumer")) > frozen_at + 400 or not writer.running)
    observer.thaw()
    assert writer.wait() == 0
    wait_until(lambda: "overrun" in reasons(seen_by("observer")))
    assert set(reasons(seen_by("observer"))) == {"overrun"}
    for core, records in by_core(from_kernel(seen_by("observer"))).items():
        written = iter(expected[core])
        identity = lambda record: [record.get(field) for field in ("kind", "text", "desc", "cycle")]  # noqa: E731
        assert all(any(identity(record) == identity(it) for it in written) for record in records)
