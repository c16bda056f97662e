"""`ascdump tail` as a process, on real Mosquitto."""

import json
import os
import pty
import signal
import subprocess
import time
from types import SimpleNamespace

import pytest

from tests.support.processes import ascdump, free_port
from tests.support.publishing import Collector, numbered, printf, tensor


@pytest.fixture
def daemon(broker, collector):
    return collector(broker.url).wait_connected()


@pytest.fixture
def stored(broker, daemon):
    """`stored(*flags)`: the texts of the records that it prints."""

    def run(*flags):
        daemon.wait_sent()
        result = ascdump("tail", "--broker", broker.url, "--no-follow", "--format", "jsonl", *flags)
        assert (result.returncode, result.stderr) == (0, "")
        return [json.loads(line)["text"].strip() for line in result.stdout.splitlines()]

    return run


def test_it_follows_flushes_an_unfinished_line_and_ends_on_ctrl_c(broker, daemon, start_ascdump):
    daemon.commit([printf("earlier\n")]).wait_sent()
    tail = start_ascdump("tail", "--data", "values", env={"ASCDUMP_BROKER": broker.url})
    tail.wait_for_log("connected to the broker")
    daemon.commit([tensor(b"\x01\x02", dtype_code=4), printf("waiting \x1b[2J", n=1)])
    tail.wait_for(lambda: "waiting" in tail.stdout)
    tail.signal(signal.SIGINT)
    assert tail.wait() == 130
    assert tail.stdout.splitlines() == [
        "== run job on node ==",
        "aiv    0 | tensor desc 7  uint8[2] UB",
        "aiv    0 |   [0] 1 2",
        r"aiv    0 | waiting \x1b[2J",
    ]
    assert tail.stderr.strip() == f"ascdump: connected to the broker at 127.0.0.1:{broker.port}"


def test_history_from_the_start_or_by_age(daemon, stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("collector.store.database.time", SimpleNamespace(time_ns=lambda: time.time_ns() - 7200 * 10**9))
        patch.setattr("collector.store.clock._boot", lambda: "an earlier one")
        daemon.commit([printf("old\n")])
    daemon.commit([printf("new\n")])
    assert (stored("--from-start"), stored("--since", "1h30m")) == (["old", "new"], ["new"])


def test_since_finds_what_was_collected_while_the_clock_was_set_back(broker, daemon, stored, monkeypatch):
    daemon.commit([printf("before\n")], run="before")
    with monkeypatch.context() as patch:
        patch.setattr("collector.store.database.time", SimpleNamespace(time_ns=lambda: time.time_ns() - 7200 * 10**9))
        daemon.commit([printf("during\n")], [printf("during\n")], run="during")
    daemon.commit([printf("after\n")], run="after")
    assert stored("--since", "10m") == ["before", "during", "during", "after"]
    for place in ("--broker", broker.url), ("--state-dir", daemon.store.state_dir):
        listed = json.loads(ascdump("runs", "--since", "10m", "--format", "json", *place).stdout)["jobs"]
        assert [job["job"].rpartition("/")[2] for job in listed] == ["before", "during", "after"]


def test_n_counts_what_passes_the_filters_however_far_back(daemon, stored):
    daemon.commit([printf(f"rare {n}\n", core_id=5) for n in range(4)], numbered(range(1000)))
    assert stored("-n", "2") == ["line 998", "line 999"]
    assert stored("-n", "3", "--core", "aiv:5") == ["rare 1", "rare 2", "rare 3"]
    assert stored("-n", "100", "--grep", "rare [02]") == ["rare 0", "rare 2"]


def test_n_takes_the_latest_of_all_hosts(broker, daemon, stored, scratch):
    with Collector(scratch, broker.url, host="other") as other:
        for n in range(4):
            (other if n % 2 else daemon).commit(numbered([n])).wait_sent()
        assert stored("-n", "3") == ["line 1", "line 2", "line 3"]
        assert stored("-n", "3", "--host", "other") == stored("--host", "o*") == ["line 1", "line 3"]


def test_n_runs_into_live_without_a_seam(broker, daemon, start_ascdump):
    daemon.commit(numbered(range(10)))
    tail, sent = start_ascdump("tail", "--broker", broker.url, "-n", "3", "--format", "jsonl"), [9]

    def send_until_it_follows():
        sent.append(sent[-1] + 1)
        daemon.commit(numbered(sent[-1:]))
        return "connected to the broker" in tail.stderr

    tail.wait_for(send_until_it_follows)
    tail.wait_for(lambda: [record["n"] for record in tail.records()[-1:]] == sent[-1:])
    numbers = [record["n"] for record in tail.records()]
    assert numbers == list(range(numbers[0], sent[-1] + 1))
    assert len(numbers) >= 3


def test_it_ends_when_its_reader_leaves_though_nothing_more_comes(broker, daemon, start_ascdump):
    daemon.commit(numbered([0]))
    tail = start_ascdump("tail", "--broker", broker.url, "--from-start", "--format", "jsonl", stdout=subprocess.PIPE)
    with tail.popen.stdout as pipe:
        assert json.loads(pipe.readline())["n"] == 0
    assert tail.wait() == 0
    assert len(tail.stderr.splitlines()) == 1


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_at_a_terminal_unless_no_color(broker, daemon, start_ascdump, no_color, coloured):
    daemon.commit(numbered([0])).wait_sent()
    screen, terminal = pty.openpty()
    env = {"NO_COLOR": no_color, "TERM": "xterm"}
    assert start_ascdump("tail", "--broker", broker.url, "--no-follow", stdout=terminal, env=env).wait() == 0
    os.close(terminal)
    output = os.read(screen, 4096)
    os.close(screen)
    assert (b"run job" in output, b"\x1b[" in output) == (True, coloured)


def test_news_goes_to_stderr(broker, daemon, start_ascdump, plain_subscriber):
    tail = start_ascdump("tail", "--broker", broker.url, "--from-start")
    tail.wait_for_log("connected to the broker")
    with plain_subscriber(broker) as plain:
        plain.client.publish("ascdump/node/main/records", b"not msgpack", qos=1)
        tail.wait_for_log("skipped 1 malformed or foreign message so far")
    daemon.stop()
    tail.wait_for_log("node/main is offline")
    broker.kill()
    tail.wait_for_log("lost the broker")
    broker.start()
    tail.wait_for_log("connected to the broker", 2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--no-follow"], "Connection refused; check the address"),
        (["--since", "10"], "as in 30s, 10m"),
        (["--from-start", "-n", "1"], "give only one"),
        (["--collapse", "--format", "jsonl"], "folds text only"),
    ],
)
def test_a_wrong_call_gets_one_line(flags, words):
    result = ascdump("tail", "--broker", f"mqtt://127.0.0.1:{free_port()}", *flags)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, words in line) == (2, True)


def test_the_analysis_commands_read_the_history(broker, daemon):
    daemon.commit([tensor(b"\x07\x09", dtype_code=4)]).wait_sent()
    result = ascdump("show", "run:job", "--broker", broker.url, "--desc", "7")
    assert (result.returncode, "uint8" in result.stdout) == (0, True)
