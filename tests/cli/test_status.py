import json
import os
import pty
import re
import select
import signal
from contextlib import closing

import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from tests.support.processes import ascdump, free_port, wait_until
from tests.support.receiving import Sender


@pytest.fixture
def daemon(scratch, tmp_path, broker, start_daemon):
    return start_daemon("--listen", f"unix:{scratch}/in.sock", "--watch", tmp_path, "--broker", broker.url)


@pytest.fixture
def say(daemon, scratch):
    """Prints 48 bytes on core 1 of a pushed workspace."""
    workspace = Workspace(bytearray(2048), 2)

    def say():
        workspace.rings[1].try_write(tlv.printf("48 bytes", head=None))
        sender.push(workspace.memory, run="[red]job", device=2)

    with closing(Sender(scratch / "in.sock", "test", True)) as sender:
        yield say


def test_it_shows_each_source_and_core(daemon, say, broker, tmp_path, plain_subscriber):
    subscriber, [ring] = plain_subscriber(broker), Workspace(bytearray(1024), 1).rings
    ring.try_write(tlv.printf("48 bytes", head=None))
    StreamFolder(tmp_path / "files").poll(ring)
    say()
    say()
    wait_until(lambda: {1, 2} <= {core["records"] for it in subscriber.messages("cores/+") for core in it["cores"]})

    result = ascdump("status", "--broker", broker.url)
    text = re.sub(" +", " ", result.stdout)
    assert result.returncode == 0
    assert "run [red]job, device 2\ncore read write packIdx fill laps records losses last record\n" in text
    assert re.search(r"aiv 1 96 96 2 10% 0 2 0 [0-9.]+ s ago", text)
    assert re.search(r"aiv 0 104 104 - - 0 1 0 [0-9.]+ s ago", text)

    [collector] = json.loads(ascdump("status", "--broker", broker.url, "--format", "json", "--run", "files").stdout)[
        "collectors"
    ]
    assert [core["run"] for cores in collector["sources"].values() for core in cores] == ["files"]
    assert "aiv" not in ascdump("status", "--broker", broker.url, "--run", "file").stdout

    daemon.stop()
    result = ascdump("status", "--broker", broker.url)
    assert result.returncode == 1
    assert "offline" in result.stdout


def test_watch_follows_on_a_terminal_and_in_a_pipe(say, broker, start_ascdump, cleanup):
    screen, terminal = pty.openpty()
    for fd in (screen, terminal):
        cleanup.callback(os.close, fd)
    command, shown = ("status", "--watch", "--broker", broker.url), bytearray()
    size = {"TERM": "xterm", "COLUMNS": 120, "LINES": 40}
    watchers = [start_ascdump(*command, stdout=terminal, env=size), start_ascdump(*command)]

    def both_show(row):
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 1 << 16))
        return all(re.search(row, text) for text in (shown.decode(errors="replace"), watchers[1].stdout))

    for written in (48, 96):
        say()
        wait_until(lambda written=written: both_show(f"aiv 1 +{written} +{written} "))
    assert b"[red]job" in shown
    for watcher in watchers:
        watcher.signal(signal.SIGINT)
        assert (watcher.wait(), watcher.stderr) == (0, "")


def test_no_daemon_and_no_broker_are_explained(broker):
    result = ascdump("status", "--broker", broker.url)
    assert result.returncode == 1
    assert "No daemon has reported" in result.stdout
    result = ascdump("status", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert result.returncode == 2
    assert "cannot connect to the broker" in result.stderr
