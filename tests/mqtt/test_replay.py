"""Replay as another client sees it, with paho and msgpack."""

import msgpack
import pytest

from collector.mqtt.publish.replay import MAX_BYTES, MAX_MESSAGES
from tests.support.processes import wait_until
from tests.support.publishing import numbered, printf

REPLAY = "ascdump/node/main/replay"


@pytest.fixture
def daemon(broker, collector):
    return collector(broker.url)


@pytest.fixture
def plain(broker, plain_subscriber):
    return plain_subscriber(broker, "#")


def send(plain, **request):
    plain.client.publish(REPLAY, msgpack.packb({"topic": "records", **request}), qos=1)


def ask(plain, client, **request):
    """The answer's messages, and its end."""
    send(plain, client=client, **request)
    wait_until(lambda: any("end" in message for message in plain.messages(f"replay/{client}")))
    *messages, end = plain.messages(f"replay/{client}")
    return messages, end


def test_an_answer_is_the_same_messages_and_stays_off_the_live_topics(daemon, plain):
    daemon.commit(*(numbered([n]) for n in range(5))).wait_sent()
    messages, end = ask(plain, "me", epoch=daemon.store.epoch, id=7, **{"from": 2, "to": 4})
    live = plain.messages("records")
    assert (len(live), messages) == (5, live[1:4])
    ending = {"v": 1, "end": True, "id": 7, "topic": "records", "next": 5, "last": 5, "skip": 0, "gone": []}
    assert end == {**ending, "epoch": daemon.store.epoch}


@pytest.mark.parametrize(("size", "count", "most"), [(1, 250, MAX_MESSAGES), (200_000, 9, MAX_BYTES // 200_000 + 1)])
def test_an_answer_is_bounded_and_says_where_to_go_on(daemon, plain, size, count, most):
    daemon.commit(*[[printf("x" * size)]] * count).wait_sent()
    first, end = ask(plain, "a", **{"from": 0, "to": (1 << 64) - 1})
    rest, last_end = ask(plain, "b", **{"from": end["next"]})
    assert (len(first), last_end["next"]) == (most, count + 1)
    assert [message["seq"] for message in first + rest] == list(range(1, count + 1))


def test_a_client_may_ask_for_all_its_holes_at_once_and_by_the_topics_full_name(daemon, plain, broker):
    daemon.commit(*(numbered([n]) for n in range(20))).wait_sent()
    holes = range(1, 20, 2)
    broker.freeze()  # so that the requests arrive together
    for seq in holes:
        send(plain, client="me", topic="ascdump/node/main/records", **{"from": seq, "to": seq})
    broker.thaw()
    wait_until(lambda: any(message.get("next") == 20 for message in plain.messages("replay/me")))
    assert [message["seq"] for message in plain.messages("replay/me") if "seq" in message] == list(holes)


def test_another_epoch_gets_no_messages(daemon, plain):
    daemon.commit(numbered([0])).wait_sent()
    messages, end = ask(plain, "me", epoch="earlier", **{"from": 1})
    assert (messages, end["epoch"]) == ([], daemon.store.epoch)


def test_a_bad_request_is_not_answered_anywhere(daemon, plain):
    daemon.commit(numbered([0])).wait_sent()
    for client in ("../records", "a/b", "#", "+", "", "a\n", "x" * 65, 7, None):
        send(plain, client=client, **{"from": 1})
    for wrong in ({"topic": "status"}, {"from": -1}, {"from": "1"}, {"age_s": float("nan")}, {"pad": "x" * 2000}):
        send(plain, client="me", **wrong)
    for payload in (b"", b"\xc1", b"\x91" * 1000, b'{"client": "me"}'):
        plain.client.publish(REPLAY, payload, qos=1)
    ask(plain, "good", **{"from": 1})
    leaves = {message.topic.removeprefix("ascdump/node/main/") for message in plain.received}
    assert leaves <= {"status", "records", "replay", "replay/good"}


def test_live_messages_overtake_a_flood_of_requests(daemon, plain, broker, plain_subscriber):
    daemon.commit(*(numbered([n]) for n in range(200))).wait_sent()
    plain.__exit__()
    live = plain_subscriber(broker, "ascdump/node/main/records")
    for number in range(500):
        send(live, client=f"client{number}", **{"from": 1})
    wait_until(lambda: daemon.publisher.counts["replayed"])
    daemon.commit(numbered([200])).wait_sent()
    replayed_by_then = daemon.publisher.counts["replayed"]
    assert wait_until(live.records)[0]["n"] == 200
    assert replayed_by_then < 64 * 200
