"""What well-behaved senders get: each record once, across repeats, retries, restarts and a full store."""

import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from collector.common.errors import AscdumpError
from collector.settings.config import StoreLimits
from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sources.socket import SocketSource, senders
from collector.store import Store
from tests.support.containers import LinearWorkspace, linear_printf
from tests.support.decoding import reasons
from tests.support.processes import PATIENCE_S, ROOT, wait_until
from tests.support.receiving import Receiver, fill_disk


def say(workspace, *texts, core=0):
    for text in texts:
        assert workspace.rings[core].try_write(tlv.printf(text, head=None))
    return bytes(workspace.memory)


@pytest.fixture
def workspace():
    return Workspace(bytearray(2048), 2)


def test_repeated_and_overlapping_snapshots_give_each_record_once(receiver, workspace):
    with receiver.connect() as sender:
        first = say(workspace, "a", "b")
        acks = [sender.push(snapshot) for snapshot in (first, first, say(workspace, "c"))]
    assert [ack["records"] for ack in acks] == [2, 0, 1]
    assert [(record["n"], record["text"]) for record in receiver.records] == [(0, "a"), (1, "b"), (2, "c")]


def test_single_blocks_and_whole_workspaces_can_be_mixed(receiver, workspace):
    with receiver.connect() as sender:
        sender.push(say(workspace, "a", core=1)[1024:])
        sender.push(say(workspace, "b")[:1024])
        sender.push(say(workspace, "c", core=1))
    assert [(record["core_id"], record["text"]) for record in receiver.records] == [(1, "a"), (0, "b"), (1, "c")]


def test_a_retry_is_not_read_as_a_reset_even_after_a_restart(receiver, workspace):
    first, second = say(workspace, "a"), say(workspace, "b")
    with receiver.connect() as sender:
        sender.push(first)
        sender.push(second)
    receiver.restart()
    with receiver.connect() as sender:
        assert sender.last == 2
        assert sender.push(first, number=1) == {"type": "ack", "number": 1, "repeated": True}
        sender.push(say(workspace, "c"))
    assert [(record["n"], record["text"]) for record in receiver.records] == [(0, "a"), (1, "b"), (2, "c")]


def test_a_senders_devices_share_each_run(receiver, workspace):
    old, new = say(workspace, "a", "b"), say(Workspace(bytearray(2048), 2), "c")
    with receiver.connect() as sender:
        for snapshot in (old, new):
            for device in (0, 1):
                sender.push(snapshot, device=device, run="job/rank-3")
    printed = [(r["run"], r["device"], r["n"], r["text"]) for r in receiver.records if r["kind"] == "printf"]
    assert printed == [
        *[("job/rank-3", device, n, text) for device in (0, 1) for n, text in enumerate("ab")],
        *[("job/rank-3#2", device, 0, "c") for device in (0, 1)],
    ]
    assert {record["rank"] for record in receiver.records} == {3}
    assert reasons(receiver.records, "notice") == ["reset", "reset"]


def test_two_senders_never_share_a_run(receiver, workspace):
    snapshot = say(workspace, "a", "b")
    with receiver.connect("one") as one, receiver.connect("two") as two:
        runs = [one.push(snapshot), two.push(snapshot), one.push(say(Workspace(bytearray(2048), 2), "c"))]
    assert [ack["run"] for ack in runs] == ["job", "job#2", "job#3"]


def test_another_kind_of_workspace_starts_a_new_run(receiver, workspace):
    linear = LinearWorkspace()
    linear.launch(0).write(linear_printf("b"))
    with receiver.connect() as sender:
        sender.push(say(workspace, "a"))
        assert sender.push(bytes(4096))["records"] == 0  # not set up yet
        sender.push(linear.memory)
    assert [(record["run"], record["kind"]) for record in receiver.records] == [
        ("job", "printf"),
        *[("job#2", kind) for kind in ("notice", "meta", "printf")],
    ]


@pytest.mark.parametrize("damaged", [16, 1024 - 16], ids=["head", "write offset"])
def test_a_corrupt_core_is_quarantined_until_it_is_valid(receiver, workspace, damaged):
    with receiver.connect() as sender:
        sender.push(say(workspace, "a"))
        say(workspace, "b")
        broken = bytearray(say(workspace, "other", core=1))
        broken[damaged : damaged + 4] = b"\xff" * 4
        for snapshot in (broken, broken, workspace.memory):
            sender.push(snapshot)
    assert [record.get("reason", record["text"]) for record in receiver.records] == ["a", "corrupt", "other", "b"]


def test_a_large_frame_is_read_through_a_file_that_leaves_no_trace(receiver):
    linear = LinearWorkspace(slot_length=64 << 10)
    linear.launch(74).write(linear_printf("far"))
    before = set(receiver.state_dir.iterdir())
    with receiver.connect() as sender:
        sender.push(linear.memory)
    assert receiver.texts() == ["far"]
    assert set(receiver.state_dir.iterdir()) == before


def test_the_documented_sender_works(receiver, workspace, tmp_path):
    code = (ROOT / "docs/protocol.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "snapshot").write_bytes(say(workspace, "a"))
    subprocess.run([sys.executable, "-c", code, receiver.path, tmp_path / "snapshot"], check=True)
    assert receiver.texts() == ["a"]


def test_cores_report_offsets_and_counts(receiver, workspace):
    with receiver.connect() as sender:
        sender.push(say(workspace, "a", "b", core=1), device=5)
    [row] = [row for row in receiver.source.cores() if row["core_id"] == 1]
    written = workspace.rings[1].w
    wanted = {"run": "job", "device": 5, "read_offset": written, "write_offset": written, "pack_idx": 2, "records": 2}
    assert wanted.items() <= row.items()


def test_with_a_full_store_one_sender_waits_while_another_is_drained(receiver, monkeypatch):
    pushed, hooked, told = Workspace(bytearray(1024), 1), Workspace(bytearray(1024), 1), threading.Event()
    free_disk = fill_disk(monkeypatch)
    with receiver.connect("push") as push, receiver.connect("hook", wait=False) as hook, ThreadPoolExecutor() as pool:
        try:
            header = {"type": "workspace", "number": 1, "run": "pushed"}
            waiting = pool.submit(push.send, header, [say(pushed, "kept")], 1024, lambda _: told.set())
            assert told.wait(PATIENCE_S)
            for text in "abc":
                snapshot = say(hooked, text)
                for device in (0, 1):
                    hook.push(snapshot, device=device)
            assert not waiting.done()
            assert not receiver.records
        finally:
            free_disk()
        assert waiting.result(PATIENCE_S)["records"] == 1
        receiver.wait_for(3)  # the losses come although the hook says no more
        snapshot = say(hooked, "d")
        for device in (0, 1):
            hook.push(snapshot, device=device)
    for device in (0, 1):
        lost, after = [record for record in receiver.records if record.get("device") == device]
        assert (lost["n"], lost["reason"], lost["count"], after["n"], after["text"]) == (0, "store_full", 3, 1, "d")
    assert "kept" in receiver.texts()


def test_a_sender_is_forgotten_after_the_retention_age(scratch, workspace):
    with Receiver(scratch, StoreLimits(max_age=1e-6)) as receiver:
        with receiver.connect() as sender:
            sender.push(say(workspace, "a"))
            assert receiver.store.cursors("socket")
        wait_until(lambda: not receiver.store.cursors("socket"))


def test_the_oldest_senders_are_forgotten_when_there_are_too_many(receiver, workspace, monkeypatch):
    monkeypatch.setattr(senders, "MAX_WORKSPACES", 2)
    for name in "abcd":
        with receiver.connect(name) as sender:
            sender.push(workspace.memory, run=name)
    wait_until(lambda: len(receiver.store.cursors("socket")) == 2)
    assert {row["run"] for row in receiver.source.cores()} == {"c", "d"}


def test_the_socket_has_its_mode_and_goes_with_the_daemon(scratch):
    with Receiver(scratch, mode=0o600) as receiver:
        assert stat.S_IMODE(receiver.path.stat().st_mode) == 0o600
    assert not receiver.path.exists()


def test_a_live_socket_or_another_file_is_not_replaced(receiver, tmp_path, scratch):
    (precious := scratch / "file").write_text("kept")
    with Store(tmp_path, "node", "second") as store:
        for path, cause in ((receiver.path, "another program"), (precious, "other than a socket")):
            with pytest.raises(AscdumpError, match=cause):
                SocketSource("socket", path, store, 0o660)
    assert precious.read_text() == "kept"
    with receiver.connect() as sender:
        assert sender.last == 0
