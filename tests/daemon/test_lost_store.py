"""A store that is deleted, emptied or put back in time: a running `tail` is told, and misses nothing that follows."""

import shutil
import subprocess
from contextlib import closing

import pytest

from collector.sim import tlv
from collector.sim.ring import Workspace
from tests.support.processes import ascdump, free_port
from tests.support.receiving import Sender


class Host:
    """Pushed lines, which no daemon can read again, each in a message of its own."""

    def __init__(self, folder, start_daemon, start_ascdump, url, *flags):
        self.state, self._folder, self._url = folder / "state", folder, url
        self._flags = ("--listen", f"unix:{folder / 'socket'}", "--state-dir", self.state, *flags)
        self._start_daemon = start_daemon
        self.start()
        self.tail = start_ascdump("tail", "--broker", url, "--from-start", "--format", "jsonl")

    def start(self):
        self.daemon = self._start_daemon(*self._flags).wait_connected()

    def say(self, text):
        workspace = Workspace(bytearray(1024), 1)
        workspace.rings[0].try_write(tlv.printf(text, head=None))
        with closing(Sender(self._folder / "socket", text, wait=True)) as sender:
            sender.push(workspace.memory, run=text)
        self.tail.wait_for(lambda: text in self.shown(), f"tail to print {text}")

    def shown(self):
        return [record.get("reason", record["text"]) for record in self.tail.records()]

    def history(self):
        return ascdump("tail", "--broker", self._url, "--no-follow").stdout

    def shell(self, command):
        subprocess.run(command, shell=True, cwd=self._folder, check=True)


@pytest.fixture
def host(scratch, broker, start_daemon, start_ascdump):
    return Host(scratch, start_daemon, start_ascdump, broker.url, "--broker", broker.url)


def test_a_damaged_log_takes_the_store_back(host):
    host.say("kept")
    assert host.daemon.stop() == 0
    host.start()
    host.say("lost")
    host.daemon.kill()
    with (host.state / "store.sqlite-wal").open("r+b") as log:
        log.seek(100)
        log.write(b"damage")
    host.start()
    host.say("new")
    assert host.shown() == ["kept", "lost", "may_repeat", "new"]
    assert "went back in time" in host.daemon.stderr
    assert all(word in host.history() for word in ("kept", "went back in time", "new"))


def test_a_restored_folder_is_known_without_the_broker(host, broker):
    host.say("kept")
    assert host.daemon.stop() == 0
    host.shell("cp -a state backup")
    host.start()
    host.say("lost")
    host.daemon.kill()
    broker.kill()
    host.shell("rm -r state && cp -a backup state")
    broker.start()
    host.tail.wait_for_log("connected to the broker", 2)
    host.start()
    host.say("new")
    assert host.shown() == ["kept", "lost", "may_repeat", "new"]


def test_the_broker_tells_of_a_step_back_that_left_no_trace_on_the_disk(host):
    host.say("kept")
    assert host.daemon.stop() == 0
    host.shell("cp state/store.sqlite backup")
    host.start()
    host.say("lost")
    assert host.daemon.stop() == 0
    host.shell("rm state/* && cp backup state/store.sqlite")
    host.start()
    host.daemon.wait_for_log("ready as", 2)
    host.say("new")
    assert host.shown() == ["kept", "lost", "may_repeat", "new"]


@pytest.mark.parametrize("command", ["rm -r state", "rm state/store.sqlite", "truncate -s 0 state/*"])
def test_a_store_is_lost_while_the_daemon_runs(host, command):
    host.say("old")
    host.shell(command)
    host.daemon.wait_for_log("ready as", 2)
    host.say("new")
    assert host.shown() == ["old", "may_repeat", "new"]
    assert "new" in ascdump("tail", "--state-dir", host.state, "--no-follow").stdout
    assert host.daemon.stop() == 0


def test_the_broker_tells_of_a_folder_that_was_deleted_between_starts(host):
    host.say("old")
    assert host.daemon.stop() == 0
    shutil.rmtree(host.state)
    host.start()
    host.daemon.wait_for_log("had another store before")
    assert "had another store before" in host.history()


def test_tail_tells_of_it_where_the_broker_went_with_the_daemon(scratch, start_daemon, start_ascdump):
    port = free_port()
    host = Host(scratch, start_daemon, start_ascdump, f"mqtt://127.0.0.1:{port}", "--embedded-port", port)
    host.say("old")
    host.daemon.kill()
    shutil.rmtree(host.state)
    host.start()
    host.say("new")
    assert host.shown() == ["old", "may_repeat", "new"]
