"""Starting, stopping and reloading, with the test in systemd's place."""

import asyncio
import os
import signal
import socket
import time

import pytest

from collector.daemon import daemon as daemon_module
from collector.daemon import sources, systemd, vitals
from collector.settings.config import Broker, Config, Watch
from collector.sim import tlv
from collector.sim.runtime import record_stream
from collector.store import Store
from tests.support.decoding import STREAM_NAME
from tests.support.processes import ascdump, free_port, is_listening, wait_until


def write_run(folder, text):
    (run := folder / text).mkdir(parents=True)
    (run / STREAM_NAME).write_bytes(record_stream([tlv.printf(text, head=None)]).data)


def texts(subscriber):
    return [record["text"] for record in subscriber.records()]


def watch(folder, name=None):
    return f'[[watch]]\npath = "{folder}"\nname = "{name or folder.name}"\n'


@pytest.fixture
def configure(tmp_path):
    def write(url, *tables):
        path = tmp_path / "ascdump.toml"
        path.write_text("\n".join(['http = "127.0.0.1:0"', f'broker.urls = ["{url}"]' if url else "", *tables]))
        return path

    return write


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_clean_stop_says_goodbye_and_leaves_nothing_to_repeat(
    number, scratch, broker, start_daemon, plain_subscriber
):
    flags = ("--watch", scratch / "dump", "--listen", f"unix:{scratch}/socket", "--broker", broker.url)
    subscriber, daemon = plain_subscriber(broker), start_daemon(*flags)
    assert (scratch / "socket").is_socket()  # ready means that senders can connect
    write_run(scratch / "dump", "first")
    wait_until(subscriber.records)
    wait_until(
        lambda: daemon.status == f"connected to 127.0.0.1:{broker.port}; records: 1; losses: 0; messages unsent: 0"
    )

    daemon.signal(number)
    assert daemon.wait() == 0
    wait_until(lambda: "STOPPING=1" in daemon.notified and not subscriber.messages("status")[-1]["online"])
    assert subscriber.messages("status")[-1]["records"] == {"oldest": 1, "last": 1, "sent": 1}
    assert "WATCHDOG=1" in daemon.notified
    assert not (scratch / "socket").exists()
    assert "Traceback" not in daemon.stderr

    start_daemon(*flags)
    write_run(scratch / "dump", "second")
    wait_until(lambda: "second" in texts(subscriber))
    assert texts(subscriber) == ["first", "second"]


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_it_stops_without_a_broker(fault, tmp_path, broker, start_daemon):
    daemon = start_daemon("--watch", tmp_path, "--broker", broker.url).wait_connected()
    getattr(broker, fault)()
    write_run(tmp_path, "unsent")
    wait_until(lambda: daemon.status.endswith("messages unsent: 1"))
    assert daemon.stop() == 0


def test_with_no_broker_set_tail_finds_the_embedded_one(tmp_path, start_daemon):
    config = tmp_path / "ascdump.toml"
    config.write_text(f'http = "off"\nbroker.embedded_port = {free_port()}\n')
    write_run(tmp_path / "dump", "hello")
    daemon = start_daemon("--config", config, "--watch", tmp_path / "dump")
    wait_until(lambda: "records: 1; losses: 0; messages unsent: 0" in daemon.status)
    assert "hello" in ascdump("tail", "--no-follow", env={"ASCDUMP_CONFIG": config}).stdout
    assert daemon.stop() == 0
    assert "warning" not in daemon.stderr


def test_a_reload_adds_and_removes_sources(scratch, broker, configure, start_daemon, plain_subscriber):
    kept, removed, added = scratch / "kept", scratch / "removed", scratch / "added"
    listen = f'[[listen]]\npath = "{scratch}/socket"\n'
    subscriber = plain_subscriber(broker)
    daemon = start_daemon("--config", configure(broker.url, watch(kept), watch(removed), listen))
    write_run(kept, "one")
    wait_until(subscriber.records)

    configure(broker.url, watch(kept), watch(added), '[store]\nmax_size = "64 MiB"')
    daemon.reload()
    assert daemon.notified[daemon.notified.index("RELOADING=1") + 1].startswith("MONOTONIC_USEC=")
    assert not (scratch / "socket").exists()
    assert daemon.metric("ascdump_store_limit_bytes") == 64 << 20
    write_run(removed, "missed")
    write_run(added, "two")
    wait_until(lambda: "two" in texts(subscriber) and subscriber.messages("status")[-1]["sources"] == ["kept", "added"])
    assert texts(subscriber) == ["one", "two"]
    assert daemon.metric("ascdump_broker_connections_total") == 1

    configure(broker.url, watch(kept), watch(removed))
    daemon.reload()
    wait_until(lambda: "missed" in texts(subscriber))
    assert texts(subscriber) == ["one", "two", "missed"]


def test_a_bad_reload_changes_nothing(scratch, broker, configure, start_daemon, plain_subscriber):
    dump, other = scratch / "dump", scratch / "other"
    subscriber, config = plain_subscriber(broker), configure(broker.url, watch(dump))
    daemon = start_daemon("--config", config)
    with socket.socket(socket.AF_UNIX) as taken:
        taken.bind(str(scratch / "taken"))
        taken.listen()
        listen = f'[[listen]]\npath = "{scratch}/fine"\n[[listen]]\npath = "{scratch}/taken"'
        for url, tables, complaint in [
            (broker.url, ["[[watch"], "is not valid TOML"),
            (broker.url, ["[[watch"], "is not valid TOML"),  # the second time is answered too
            (broker.url, [], "nothing to collect"),
            (broker.url, ['name = "new"', watch(other)], "cannot change name"),
            (broker.url, [watch(other), listen], "cannot listen on"),
            (None, [f"broker.embedded_port = {broker.port}", watch(other)], "is taken"),
        ]:
            configure(url, *tables)
            times = daemon.stderr.count(complaint)
            daemon.reload()
            assert daemon.stderr.count(complaint) == times + 1
            assert "reload refused" in daemon.status
            assert complaint in daemon.status
            assert {s.labels["source"] for s in daemon.samples() if s.name == "ascdump_source_up"} == {"dump"}
    assert daemon.metric("ascdump_reload_ok") == 0
    assert not (scratch / "fine").exists()
    write_run(dump, "still")
    assert wait_until(lambda: texts(subscriber)) == ["still"]

    configure(broker.url, watch(dump))
    daemon.reload()
    assert daemon.metric("ascdump_reload_ok") == 1


def test_a_reload_moves_to_another_broker(tmp_path, broker, configure, start_daemon, plain_subscriber):
    dump, port = tmp_path / "dump", free_port()
    embedded = (None, f"broker.embedded_port = {port}", watch(dump))
    subscriber, daemon = plain_subscriber(broker), start_daemon("--config", configure(*embedded)).wait_connected()

    configure(broker.url, watch(dump))
    daemon.reload()
    assert not is_listening(port)
    write_run(dump, "moved")
    assert wait_until(lambda: texts(subscriber)) == ["moved"]

    configure(*embedded)
    daemon.reload()
    daemon.wait_for_log(f"connected to the broker at 127.0.0.1:{port}", 2)
    wait_until(lambda: not subscriber.messages("status")[-1]["online"])


def test_a_store_found_damaged_while_running_is_set_aside(tmp_path, broker, start_daemon, plain_subscriber):
    state, dump = tmp_path / "state", tmp_path / "dump"
    (dump / "job").mkdir(parents=True)
    tensors = [tlv.tensor(bytes([n]) * 20_000, desc=n) for n in range(40)]
    (dump / "job" / STREAM_NAME).write_bytes(record_stream(tensors, 1 << 20).data)
    flags = ("--watch", dump, "--broker", broker.url, "--state-dir", state)
    broker.kill()
    daemon = start_daemon(*flags)
    wait_until(lambda: "records: 40;" in daemon.status)
    assert daemon.stop() == 0

    # A page in the middle of a message, which nothing reads until it is to be sent.
    database = state / "store.sqlite"
    with database.open("r+b") as file:
        file.seek(database.read_bytes().index(bytes([20]) * 8000) // 8192 * 8192)
        file.write(b"\xff" * 8192 * 2)
    subscriber, daemon = plain_subscriber(broker.start()), start_daemon(*flags)
    daemon.wait_for_log("the store was damaged")
    [notice] = wait_until(lambda: [record for record in subscriber.records() if record["kind"] == "notice"])

    def read_again():
        return [r["desc"] for r in subscriber.records() if r["epoch"] == notice["epoch"] and r["kind"] == "tensor"]

    wait_until(lambda: read_again() == list(range(40)))
    assert len(list(state.glob("damaged-*/store.sqlite"))) == 1
    assert daemon.stop() == 0


class Wedged:
    """A source that waits for ever on something, in a process that is otherwise well."""

    name, behind_since = "wedged", float("inf")

    def __init__(self):
        self.turned_at = time.monotonic()
        self.may_turn = asyncio.Event()

    def cores(self):
        return []

    async def run(self):
        while await self.may_turn.wait():
            self.turned_at = time.monotonic()
            await asyncio.sleep(0.001)


async def test_the_watchdog_starves_while_a_source_is_stuck(tmp_path, broker, monkeypatch):
    source, said, ticks = Wedged(), [], asyncio.Queue()
    monkeypatch.setattr(sources, "_source", lambda *_: source)
    monkeypatch.setattr(systemd, "_notify", said.append)
    monkeypatch.setattr(daemon_module, "_TICK_S", 0.005)
    monkeypatch.setattr(vitals, "_STALLED_S", 0.02)

    async def feeds_in(count):
        before = said.count("WATCHDOG=1")
        while not ticks.empty():
            ticks.get_nowait()
        for _ in range(count):
            await ticks.get()
        return said.count("WATCHDOG=1") - before

    config = Config(http="off", broker=Broker(urls=(broker.url,)), watch=(Watch(tmp_path, "wedged"),))
    with Store(tmp_path / "state", "host", "main") as store:
        upkeep, signals = store.upkeep, asyncio.Queue()
        monkeypatch.setattr(store, "upkeep", lambda: asyncio.gather(upkeep(), ticks.put(None)))
        running = asyncio.create_task(daemon_module.Daemon(config, store).run(lambda: config, signals))
        await feeds_in(3)
        assert await feeds_in(10) == 0
        assert any(line.startswith("STATUS=source wedged is stuck") for line in said)
        source.may_turn.set()
        assert await feeds_in(10) > 1
        signals.put_nowait(signal.SIGTERM)
        await running


def test_notifications_reach_a_socket_file_and_status_stays_one_line(scratch, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(scratch / "notify"))
        monkeypatch.setitem(os.environ, "NOTIFY_SOCKET", str(scratch / "notify"))
        systemd.status("a\nREADY=1 \udcff")
        assert manager.recv(4096) == rb"STATUS=a\nREADY=1 \udcff"
