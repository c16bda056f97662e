"""What one user of the socket does, by mistake, is no other's trouble."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from collector.injob.protocol import IN_MEMORY, MAX_BODY, MAX_NUMBER, Refused, pack
from collector.sim.ring import Workspace
from collector.sources.socket import frames, senders, server
from tests.sources.socket.test_senders import say
from tests.support.processes import ascdump, wait_until
from tests.support.samples import snapshot


@pytest.fixture
def as_user(monkeypatch):
    """Connections made within it seem to be that user's, so the tests need not run as root."""
    uids, made = [os.getuid()], frames.Peer.__init__

    def make(peer, *args):
        made(peer, *args)
        peer.uid = uids[-1]

    @contextmanager
    def as_user(uid):
        uids.append(uid)
        yield
        uids.pop()

    monkeypatch.setattr(frames.Peer, "__init__", make)
    return as_user


def stall(sender, size):
    """More than a socket holds, so the daemon is in the body."""
    sender._socket.sendall(pack({"type": "workspace", "number": 1, "run": "job"}, MAX_BODY) + b"x" * size)


def test_push_goes_on_after_the_highest_number(receiver, tmp_path):
    with receiver.connect("push push") as sender:
        sender.push(snapshot("a"), run="push", number=MAX_NUMBER)
    for texts in ("ab", "abc"):
        (tmp_path / "workspace").write_bytes(snapshot(*texts))
        assert ascdump("push", "--to", receiver.address, tmp_path / "workspace").returncode == 0
        receiver.restart()
    assert receiver.texts() == ["a", "b", "c"]
    with receiver.connect("push push") as sender, pytest.raises(Refused, match="number is past"):
        sender.push(snapshot("a"), number=1 << 63)


def test_users_with_one_id_share_neither_connection_nor_numbers_nor_run(receiver, as_user):
    with as_user(1001), receiver.connect() as first:
        first.push(snapshot("mine"), number=MAX_NUMBER)
        with as_user(1002), receiver.connect() as second:
            assert second.last == 0
            second.push(snapshot("ours"))
    receiver.restart()
    with as_user(1002), receiver.connect() as second:
        assert second.push(snapshot("ours", "more"), number=2)["records"] == 1
    assert [(it["run"], it["text"]) for it in receiver.records] == [
        ("job", "mine"),
        ("job#2", "ours"),
        ("job#2", "more"),
    ]


def test_a_user_with_every_connection_stalled_makes_way(receiver, as_user, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    with ExitStack() as stalled:
        with as_user(1001):
            for name in "ab":
                stall(stalled.enter_context(receiver.connect(name)), 2 * IN_MEMORY)
        with receiver.connect() as sender:
            assert sender.push(snapshot("a"))["records"] == 1


def test_a_user_who_holds_the_whole_spool_leaves_others_a_part(receiver, as_user, monkeypatch):
    monkeypatch.setattr(frames, "_MAX_SPOOLED", 16 * IN_MEMORY)
    with as_user(1001), receiver.connect("hog") as hog:
        stall(hog, 16 * IN_MEMORY)
        with as_user(1002), receiver.connect() as sender, pytest.raises(Refused) as refused:
            sender.push(b"x" * 2 * IN_MEMORY)
    assert refused.value.reason == "unrecognised"  # so it came whole


def test_a_user_with_many_senders_does_not_push_out_anothers(receiver, as_user, monkeypatch):
    monkeypatch.setattr(senders, "MAX_WORKSPACES", 3)
    for uid, name in [(1001, "old"), *((1002, name) for name in "abcd")]:
        with as_user(uid), receiver.connect(name) as sender:
            sender.push(snapshot(name), run=name)
    wait_until(lambda: {row["run"] for row in receiver.source.cores()} == {"old", "c", "d"})


def test_a_small_frame_does_not_wait_for_the_end_of_a_large_one(receiver, monkeypatch):
    monkeypatch.setattr("collector.sources.intake._COMMIT_BYTES", 1)
    large = Workspace(bytearray(400 * 1024), 400)
    for core in range(400):
        body = say(large, "large", core=core)
    with receiver.connect("large") as first, receiver.connect("small") as second:
        first._socket.sendall(pack({"type": "workspace", "number": 1, "run": "large"}, len(body)) + body)
        wait_until(receiver.texts)
        second.push(snapshot("small"))
        assert receiver.wait_for(401)[-1]["text"] == "large"
