"""A sender that misbehaves is dropped with a reason, and nobody else notices."""

import json
import random
import socket
import struct
from contextlib import suppress

import pytest

from collector.injob.extract import EXTRACT, Extract
from collector.injob.protocol import IN_MEMORY, MAX_BODY, PREFIX, Refused, pack
from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace
from collector.sim.runtime import record_stream
from collector.sources.socket import frames, server
from tests.support.processes import PATIENCE_S, wait_until
from tests.support.receiving import fill_disk
from tests.support.samples import snapshot

HELLO = pack({"type": "hello", "sender": "bad"})
FRAME = {"type": "workspace", "number": 1, "run": "bad"}


def frame(body, **fields):
    return pack(FRAME | fields, len(body)) + body


@pytest.fixture
def dial(receiver, cleanup):
    def connect(data=b""):
        sock = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        sock.settimeout(PATIENCE_S)
        sock.connect(str(receiver.path))
        with suppress(ConnectionError):
            sock.sendall(data)
        return sock

    return connect


def answers(sock):
    """Until the daemon closes the connection."""
    with sock.makefile("rb") as file, suppress(ConnectionResetError):
        while prefix := file.read(PREFIX.size):
            yield json.loads(file.read(PREFIX.unpack(prefix)[2]))


def assert_unharmed(receiver):
    with receiver.connect("good") as sender:
        sender.push(snapshot("fine"))
    assert [record["text"] for record in receiver.records] == ["fine"]


BAD = {
    "garbage": (random.Random(1).randbytes(5000), "malformed"),
    "a few letters": (b"hi\n", "malformed"),
    "a later version": (PREFIX.pack(b"ASCD", 2, 0, 0), "version"),
    "a huge body": (HELLO + pack(FRAME, MAX_BODY + 1), "too_large"),
    "a huge header": (PREFIX.pack(b"ASCD", 1, 0xFFFF, 0), "too_large"),
    "a header that is not JSON": (PREFIX.pack(b"ASCD", 1, 3, 0) + b"\xff{[", "malformed"),
    "a deep header": (PREFIX.pack(b"ASCD", 1, 4005, 0) + b'{"x":' + b"[" * 4000, "malformed"),
    "no hello": (frame(snapshot("fine")), "malformed"),
    "two hellos": (HELLO + HELLO, "malformed"),
    "an unknown type": (HELLO + frame(b"", type="other"), "malformed"),
    "a negative device": (HELLO + frame(snapshot("fine"), device=-1), "malformed"),
    "a run with control characters": (HELLO + frame(snapshot("fine"), run="a\x1b[2J"), "malformed"),
    "a run that is no text": (HELLO + frame(snapshot("fine"), run="\ud800"), "malformed"),
    "a run with our own mark": (HELLO + frame(snapshot("fine"), run="job#2"), "malformed"),
    "an empty body": (HELLO + frame(b""), "unrecognised"),
    "a body of text": (HELLO + frame(b"a private note\n" * 100), "unrecognised"),
    "a stream file": (HELLO + frame(record_stream([tlv.printf("x")]).data), "unrecognised"),
    "half an extract": (HELLO + frame(EXTRACT.pack(*Extract(b"", 0, 8, 1, size=8)), type="extracts"), "malformed"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_frame_ends_its_own_connection(receiver, dial, caplog, case):
    data, reason = BAD[case]
    *_, error = answers(dial(data))
    assert (error["type"], error["reason"]) == ("error", reason)
    assert "dropped process" in caplog.text
    assert_unharmed(receiver)


@pytest.mark.parametrize("size", [1024, 2 * IN_MEMORY])
def test_a_sender_that_dies_in_mid_frame_leaves_nothing(receiver, dial, caplog, size):
    sock = dial(HELLO + pack(FRAME, size) + snapshot("half")[:500])
    assert next(answers(sock))["type"] == "welcome"
    sock.close()
    wait_until(lambda: "ended in mid-frame" in caplog.text)
    with receiver.connect("bad") as again:
        assert again.last == 0
    assert_unharmed(receiver)


@pytest.mark.parametrize("data", [b"", HELLO[:9], HELLO + pack(FRAME, MAX_BODY) + b"x"], ids=["mute", "head", "body"])
def test_a_slow_sender_is_dropped(dial, monkeypatch, data):
    monkeypatch.setattr(frames, "PATIENCE_S", 0.05)
    *_, error = answers(dial(data))
    assert error["reason"] == "slow"


def test_stalled_senders_hold_up_nobody(receiver, dial, monkeypatch):
    monkeypatch.setattr(frames, "PATIENCE_S", 10 * PATIENCE_S)
    for index in range(8):
        dial(pack({"type": "hello", "sender": str(index)}) + pack(FRAME, MAX_BODY) + b"x")
    assert_unharmed(receiver)


def test_a_sender_that_reads_no_answers_is_dropped(receiver, dial, caplog):
    dial(HELLO + frame(bytes(8)) * 20_000)
    wait_until(lambda: "does not read its answers" in caplog.text)
    assert_unharmed(receiver)


def test_a_sender_has_one_connection_at_a_time(receiver):
    with receiver.connect("same") as first:
        with pytest.raises(Refused, match="connected already") as refused:
            receiver.connect("same")
        assert refused.value.is_temporary
        assert first.push(snapshot("fine"))["records"] == 1


def test_at_the_limit_the_longest_idle_connection_makes_way(receiver, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    with receiver.connect("oldest") as oldest, receiver.connect("newer") as newer:
        assert_unharmed(receiver)
        with pytest.raises(Refused, match="idle connection"):
            oldest.push(snapshot("fine"))
        assert newer.push(snapshot("fine"))["records"] == 1


def test_at_the_limit_with_none_idle_a_newcomer_is_told_to_retry(receiver, dial, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    dial(HELLO + pack(FRAME, MAX_BODY) + bytes(4 << 20))  # more than a socket holds, so the daemon is in the body
    [error] = answers(dial())
    assert error["reason"] == "busy"


def test_spooled_bytes_are_bounded_and_given_back(receiver, monkeypatch):
    monkeypatch.setattr(frames, "_MAX_SPOOLED", 2 * IN_MEMORY)
    for name, size, reason in (("a", 3 * IN_MEMORY, "busy"), ("b", 2 * IN_MEMORY, "unrecognised")):
        with receiver.connect(name) as sender, pytest.raises(Refused) as refused:
            sender.push(b"x" * size)
        assert refused.value.reason == reason


def test_a_full_disk_refuses_a_large_frame_for_now(receiver, monkeypatch):
    fill_disk(monkeypatch)
    with receiver.connect() as sender, pytest.raises(Refused, match="no room") as refused:
        sender.push(b"x" * 2 * IN_MEMORY)
    assert refused.value.is_temporary


def test_a_sender_cannot_open_runs_without_end(receiver):
    with receiver.connect() as sender, pytest.raises(Refused, match="64 runs and devices"):
        for device in range(65):
            sender.push(snapshot("fine"), device=device)
    assert len(receiver.records) == 64


@pytest.mark.parametrize("kind", ["workspace", "extracts"])
def test_wild_offsets_and_counts_never_stop_the_source(receiver, kind):
    chance = random.Random(7)
    [scalar], simt = Workspace(bytearray(1024), 1).rings, SimtRing.create(bytearray(1024))
    scalar.try_write(record := tlv.printf("x"))
    size = len(record)
    wild = [0, 0, size, size, 2 * size, 7, 912, 920, 928, 1 << 40, (1 << 63) - 8, (1 << 64) - 8, (1 << 64) - 1]
    with receiver.connect("wild") as sender:
        for _ in range(400):
            ring, (read, write, pack_idx) = chance.choice([scalar, simt]), chance.choices(wild, k=3)
            if kind == "workspace":
                body = bytearray(ring.block)
                struct.pack_into("<Q", body, 64, read)
                struct.pack_into("<QQ", body, 1008, write, pack_idx)
            else:
                data, dropped = chance.choice([b"", record.data, chance.randbytes(1000)]), chance.choice([0, 0, 9])
                body = EXTRACT.pack(ring.head, read, write, pack_idx, dropped, dropped, len(data)) + data
            assert sender.push(body, type=kind, run="wild")["type"] == "ack"
    receiver.restart()
    receiver.records.clear()
    assert_unharmed(receiver)
