"""No message holds up the next: not a huge tensor, not one that is too large, and not one that is refused."""

import random
import signal

import pytest

from collector.mqtt import dialer
from collector.mqtt.publish import outbox
from collector.settings.config import Broker, StoreLimits
from tests.support.processes import wait_until
from tests.support.publishing import history, numbered, printf, tensor


def test_a_64_mib_tensor_crosses_a_1_mib_limit_behind_a_later_assert(
    start_broker, collector, reading, plain_subscriber
):
    broker = start_broker("max_packet_size 1048576")
    daemon = collector(broker.url).wait_connected()
    reader = reading(broker.url, data=True).caught_up()
    sent = [tensor(random.Random(0).randbytes(64 << 20)), printf("failed\n", n=1) | {"kind": "assert"}]
    with plain_subscriber(broker) as plain:
        broker.freeze()  # so that the tensor is still on its way, however fast this machine is
        daemon.commit(sent[:1], sent[1:])
        broker.thaw()
        wait_until(lambda: len(plain.payloads("records")) == 2)
    leaves = [message.topic.rpartition("/")[2] for message in plain.received]
    assert leaves[: len(leaves) - leaves[::-1].index("records")].count("data") < 10
    whole = reader.first(2) == sent
    assert whole
    assert daemon.publisher.counts["connections"] == 1


def test_messages_are_cut_to_a_limit_that_the_broker_announces(start_broker, collector):
    broker = start_broker("max_packet_size 8192")
    sent = [*numbered(range(2000)), tensor(bytes(100_000), n=2000)]
    daemon = collector(broker.url).wait_connected()
    wait_until(lambda: daemon.store.broker_limit)
    daemon.commit(sent).wait_sent()
    assert history(broker.url, data=True) == sent


@pytest.mark.parametrize("v5", [True, False], ids=["announced", "unstated"])
def test_a_message_beyond_the_limit_is_a_loss_and_the_rest_go_on(start_broker, collector, caplog, monkeypatch, v5):
    link = dialer.Link
    monkeypatch.setattr(dialer, "Link", lambda *args, v5=v5, speaks=v5: link(*args, v5=v5 and speaks))
    broker = start_broker("max_packet_size 8192")
    daemon = collector(broker.url, limits=StoreLimits(max_message=4096))
    before, after = [[printf("x" * 3000, n=n)] for n in range(5)], [printf("x" * 3000, n=6)]
    daemon.commit(*before, [printf("x" * 20_000)], after).wait_sent()
    *first, loss, last = history(broker.url)
    assert ([[record] for record in first], loss["reason"], [last]) == (before, "oversize", after)
    assert "is too large for the broker" in caplog.text
    assert ("give that as broker.max_packet" in caplog.text) != v5


def test_a_limit_that_the_broker_does_not_announce_is_configured(start_broker, collector):
    broker = start_broker("message_size_limit 100000")
    daemon = collector(broker.url).commit([tensor(bytes(200_000))]).wait_sent()
    daemon.stop()
    daemon = collector(Broker((broker.url,), max_packet=100_000)).wait_connected()
    wait_until(lambda: daemon.store.broker_limit)
    later = tensor(random.Random(0).randbytes(600_000), n=1)
    daemon.commit([later]).wait_sent()
    _, loss, *rest = history(broker.url, data=True)
    assert (loss["reason"], rest == [later], daemon.publisher.counts["connections"]) == ("oversize", True, 1)


def test_a_report_of_cores_beyond_an_unstated_limit_does_not_stop_the_outbox(start_broker, collector):
    broker = start_broker("message_size_limit 8192")
    row = {"run": "job", "core_type": "aiv", "read_offset": 0, "write_offset": 0, "laps": 0, "records": 1, "losses": 0}
    daemon = collector(broker.url, cores=lambda: {"test": [row | {"core_id": core} for core in range(500)]})
    daemon.commit(numbered([0])).wait_sent()
    assert history(broker.url) == numbered([0])


def test_a_refused_publish_is_kept_reported_and_sent_when_allowed(
    start_broker, collector, plain_subscriber, scratch, caplog, monkeypatch
):
    monkeypatch.setattr(outbox, "RETRY_S", 0.05)
    rules = scratch / "acl"
    rules.write_text("topic read #\ntopic write ascdump/+/+/status\ntopic write ascdump/+/+/records\n")
    broker = start_broker(f"acl_file {rules}")
    plain = plain_subscriber(broker)
    daemon = collector(broker.url).commit([tensor(b"first")], [tensor(b"second", n=1)], numbered([2]))
    wait_until(lambda: len(plain.records()) == 3 and daemon.publisher.counts["refused"] > 3)
    assert "the broker refused a publish to ascdump/node/main/data (Not authorized)" in caplog.text
    assert (daemon.store.unsent("data"), plain.messages("data")) == (range(1, 3), [])

    rules.write_text("topic readwrite #\n")
    broker.process.signal(signal.SIGHUP)
    daemon.wait_sent()
    wait_until(lambda: len(plain.messages("data")) == 2)
    assert [message["pieces"][0]["data"] for message in plain.messages("data")] == [b"first", b"second"]
