"""When a subscriber asks, with time as an argument."""

import msgpack
import pytest

from collector.model.messages import End, Extent, Status, decode_envelope
from collector.mqtt.subscribe.lane import Budget
from collector.mqtt.subscribe.stream import ASK_EVERY_S, PATIENCE, Start, Stream, Subscription
from tests.support.publishing import numbered

IDENTITY = {"v": 1, "host": "node", "collector": "main", "source": "test", "epoch": "e", "time_us": 0}
STATUS = Status(
    host="node", collector="main", online=True, epoch="e", time_us=0, records=Extent(1, 1, 1), data=Extent(1, 0, 0)
)


@pytest.fixture
def reader():
    return Subscription("me", Start(after={"e": 1}), True, 0, Budget())


@pytest.fixture
def stream(reader):
    """It has read message 1, holds 5, and has asked for those between."""
    stream = Stream(reader, "node", "main", "e", data=False)
    stream.on_status(STATUS, False, 0)
    receive(stream, 5, 0, replayed=False)
    assert stream.wants_to_ask(0)
    request = stream.ask(0)
    assert (request.first, request.last, request.id) == (2, 4, 1)
    return stream


def receive(stream, seq, now, replayed=True):
    message = decode_envelope(msgpack.packb({**IDENTITY, "seq": seq, "records": numbered([seq])}))
    stream.on_message("records", message, replayed, now)


def drain(stream, now):
    """As the subscriber does: the records that are ready, and whether it would then ask."""
    records = [record for batch in iter(stream.take, None) for record in batch.records]
    return records, stream.wants_to_ask(now)


def test_a_reader_that_outruns_the_end_of_an_answer_asks_on_at_once(stream):
    receive(stream, 2, 0)
    assert drain(stream, 0) == (numbered([2]), False)
    stream.on_end(End(id=1, topic="records", epoch="e", next=3, last=5), 0)
    assert drain(stream, 0) == ([], True)


def test_a_late_end_does_not_make_live_messages_look_foreign(stream, reader):
    for seq in (2, 3, 4):
        receive(stream, seq, 0)
    drain(stream, 0)
    receive(stream, 6, 0, replayed=False)
    stream.on_end(End(id=1, topic="records", epoch="e", next=5, last=5), 0)
    assert (drain(stream, 0), reader.skipped) == ((numbered([6]), False), 0)


def test_an_answer_that_trickles_in_is_not_asked_for_again(stream):
    receive(stream, 2, 0.9 * ASK_EVERY_S)
    assert [drain(stream, turns * ASK_EVERY_S)[1] for turns in (1.5, 2)] == [False, True]


def test_an_answer_that_does_not_help_is_no_reason_to_hurry(stream):
    stream.on_end(End(id=1, topic="records", epoch="e", next=2, last=5), 0)
    assert drain(stream, 0) == ([], False)


def test_a_hole_that_nobody_fills_becomes_a_loss(stream):
    for turn in range(1, PATIENCE):
        assert drain(stream, turn * ASK_EVERY_S) == ([], True)
        stream.ask(turn * ASK_EVERY_S)
    assert not stream.wants_to_ask(PATIENCE * ASK_EVERY_S)
    (loss, record), _ = drain(stream, PATIENCE * ASK_EVERY_S)
    assert (loss["reason"], loss["text"].startswith("messages 2 to 4"), record["n"]) == ("unavailable", True, 5)
