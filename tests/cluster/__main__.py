"""`make test-cluster`: a fleet on three RabbitMQ nodes loses one of them mid-stream, and `tail` misses nothing."""

import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path

from tests.cluster import rabbit, rates
from tests.daemon.jobs import FileJob, assert_exactly_once
from tests.support.daemon import Daemon
from tests.support.processes import ASCDUMP, Process

HOSTS = [f"host{number}" for number in range(6)]
_RECORDS_A_PHASE = 5000


def main():
    rabbit.install()
    with tempfile.TemporaryDirectory(prefix="ascdump-") as name, ExitStack() as cleanup:
        folder = Path(name)
        (folder / "empty.toml").touch()
        os.environ["ASCDUMP_CONFIG"] = str(folder / "empty.toml")
        say("starting three RabbitMQ nodes")
        cluster = rabbit.Cluster(folder, cleanup)
        say("measuring rates")
        say(f"measured:\n{rates.measure(cluster, folder)}")
        kill_a_node(cluster, folder, cleanup)


def kill_a_node(cluster, folder, cleanup):
    """The node that dies has `tail` and a third of the daemons."""
    brokers = [flag for url in cluster.urls(0) for flag in ("--broker", url)]
    command = [ASCDUMP, "tail", *brokers, "--format", "jsonl", "--data", "hex"]
    tail = cleanup.enter_context(Process(command, folder))
    tail.wait_for_log("connected to the broker")
    jobs, daemons = {}, []
    for number, host in enumerate(HOSTS):
        jobs[host] = FileJob(folder / host)
        urls = json.dumps(cluster.urls(number % len(cluster.nodes)))
        config = folder / f"{host}.toml"
        config.write_text(f'host = "{host}"\nstate_dir = "{host}-state"\nhttp = "off"\n[broker]\nurls = {urls}\n')
        daemons.append(cleanup.enter_context(Daemon(["--config", config, *jobs[host].flags], folder)).wait_connected())

    def wait_for_records(count):
        tail.wait_for(lambda: len(tail.records()) >= count, f"{count} records")

    with ExitStack() as running:
        for job in jobs.values():
            running.enter_context(job)
        wait_for_records(_RECORDS_A_PHASE)
        say(f"killing a node after {len(tail.records())} records")
        cluster.nodes[0].kill()
        wait_for_records(sum(job.records for job in jobs.values()) + _RECORDS_A_PHASE)
    wait_for_records(sum(job.records for job in jobs.values()))

    late = cleanup.enter_context(Process([*command, "--no-follow"], folder))
    assert late.wait() == 0
    for reader in (tail, late):
        assert {record["host"] for record in reader.records()} == set(HOSTS)
        for host, job in jobs.items():
            assert_exactly_once([record for record in reader.records() if record["host"] == host], job.written)
    assert all("lost the broker" in process.stderr for process in (tail, *daemons[:: len(cluster.nodes)]))
    say(f"passed: {len(tail.records())} records of {len(HOSTS)} hosts, once each and in order, live and from history")


def say(text):
    print(time.strftime("%X"), text, file=sys.stderr)


if __name__ == "__main__":
    logs = StringIO()  # each process prints its own when it ends
    try:
        with redirect_stdout(logs):
            main()
    except BaseException:
        say(logs.getvalue())
        raise
