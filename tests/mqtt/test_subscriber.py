"""Once each and in order, or a loss that says why not."""

import random
import shutil
from functools import partial

import msgpack
import pytest

from collector.mqtt.subscribe import stream, subscriber
from collector.mqtt.subscribe.lane import Budget
from collector.mqtt.subscribe.router import Router
from collector.mqtt.subscribe.subscriber import Start, Status
from collector.settings.config import StoreLimits
from tests.support.processes import wait_until
from tests.support.publishing import history, numbered, printf, tensor

TOPIC = "ascdump/node/main"


def one_each(numbers):
    return [numbered([n]) for n in numbers]


def test_live_starts_now(broker, collector, reading):
    daemon = collector(broker.url).commit(numbered([0])).wait_sent()
    reader = reading(broker.url).caught_up()
    daemon.commit(numbered([1, 2]), numbered([3]))
    assert reader.first(3) == numbered([1, 2, 3])


def test_history_runs_into_live_without_a_seam(broker, collector, reading):
    daemon = collector(broker.url).commit(*one_each(range(450))).wait_sent()
    reader = reading(broker.url, start=Start(beginning=True))
    for n in range(450, 500):
        daemon.commit(numbered([n]))
        reader.first(2 * (n - 449))
    assert reader.first(500) == numbered(range(500))


def test_the_last_records_may_start_inside_a_message(broker, collector):
    collector(broker.url).commit(numbered(range(10)), numbered(range(10, 20))).wait_sent()
    assert history(broker.url, Start(last_records=13)) == numbered(range(7, 20))


def test_what_a_restart_sends_again_is_dropped(broker, collector, reading, plain_subscriber):
    plain, reader = plain_subscriber(broker), reading(broker.url)
    daemon = collector(broker.url).commit(*one_each(range(3))).wait_sent()
    daemon.store.sent["records"] = 0  # as if it had died before saving that
    daemon.__exit__()
    collector(broker.url).commit(numbered([3]))
    wait_until(lambda: len(plain.records()) == 7)
    assert reader.first(4) == numbered(range(4))


def test_a_frozen_reader_gets_what_the_broker_dropped_up_to_the_last_message(start_broker, collector, reading):
    broker = start_broker("max_queued_messages 30", "max_inflight_messages 1")
    daemon, reader = collector(broker.url), reading(broker.url, data=True).caught_up()
    sent = [[printf("x" * 50_000, n=2 * n), tensor(bytes([n]) * 50_000, n=2 * n + 1)] for n in range(100)]
    daemon.commit(*sent).wait_sent()
    assert reader.first(200) == [record for records in sent for record in records]
    assert daemon.publisher.counts["replayed"]


@pytest.mark.parametrize("seed", range(3))
def test_drops_repeats_and_disorder_do_not_show(broker, collector, reading, monkeypatch, seed):
    chance, late, route = random.Random(seed), [], Router.route

    def unreliable(router, message, now):
        late.extend([message] * chance.choice([0, 1, 1, 1, 1, 1, 1, 2]))
        while late and chance.random() < 0.8:
            route(router, late.pop(chance.randrange(len(late))), now)

    monkeypatch.setattr(Router, "route", unreliable)
    monkeypatch.setattr(subscriber, "Budget", partial(Budget, live=20_000, total=40_000))
    monkeypatch.setattr(subscriber, "_TICK_S", 0.005)
    monkeypatch.setattr(stream, "ASK_EVERY_S", 0.02)
    monkeypatch.setattr(stream, "PATIENCE", 10_000)
    monkeypatch.setattr(stream, "_SHORT_PATIENCE", 10_000)
    sent = [tensor(chance.randbytes(9000), n=n) if n % 4 == 0 else printf("x", n=n) for n in range(80)]
    daemon = collector(broker.url, limits=StoreLimits(max_message=4096)).commit(sent[:20]).wait_sent()
    reader = reading(broker.url, start=Start(beginning=True), data=True)
    daemon.commit(*([record] for record in sent[20:]))
    assert reader.first(80) == sent


def test_what_was_collected_while_the_broker_was_down_arrives(broker, collector, reading):
    daemon, reader = collector(broker.url).wait_connected(), reading(broker.url).caught_up()
    broker.kill()
    daemon.commit(*one_each(range(30)))
    broker.start()
    daemon.wait_sent()  # before the reader is back
    assert reader.first(30) == numbered(range(30))


def test_what_retention_removed_is_a_loss_in_its_place(broker, collector):
    daemon = collector(broker.url, limits=StoreLimits(max_size=1 << 20))
    sent = [printf("x" * 100_000, n=n) for n in range(20)]
    daemon.commit(*([record] for record in sent)).wait_sent().upkeep()
    gone = daemon.store.spans["records"].oldest - 1
    loss, *rest = history(broker.url)
    assert (loss["kind"], loss["reason"]) == ("loss", "retention")
    assert f"messages 1 to {gone} are missing from node/main" in loss["text"]
    assert rest == sent[gone:]


def test_a_tensor_has_all_its_bytes_or_none(broker, collector):
    daemon = collector(broker.url, limits=StoreLimits(max_size=1 << 20))
    daemon.commit([tensor(bytes(1 << 20))], [tensor(b"whole", n=1)]).wait_sent().upkeep()
    first, loss, second = history(broker.url, data=True)
    assert ("data" in first, loss["reason"], second["data"]) == (False, "retention", b"whole")


def test_a_run_that_is_not_wanted_gives_no_records_and_takes_no_bytes_of_another(broker, collector):
    daemon, quiet = collector(broker.url), [tensor(b"first"), tensor(b"second", n=1)]
    for record in quiet:
        daemon.commit([tensor(bytes(1 << 20))], numbered(range(5)), run="flood").commit([record], run="quiet")
    daemon.commit(numbered([5]), run="flood").wait_sent()
    assert history(broker.url, data=True, wanted=lambda origin: origin["run"] == "quiet") == quiet


def test_the_history_of_a_stopped_collector_is_reported_missing(broker, collector):
    collector(broker.url).commit(numbered([0])).wait_sent().stop()
    (loss,) = history(broker.url)
    assert (loss["kind"], loss["reason"]) == ("loss", "unavailable")


def test_a_hole_waits_for_its_collector_to_come_back(start_broker, collector, reading, monkeypatch):
    monkeypatch.setattr(stream, "PATIENCE", 1)
    broker = start_broker()
    daemon, reader = collector(broker.url).commit(numbered([0])), reading(broker.url, start=Start(beginning=True))
    reader.first(1)
    broker.kill()
    broker.start()
    daemon.commit(numbered([1])).wait_sent().stop()
    assert reader.first(2)[1]["reason"] == "delayed"
    collector(broker.url)
    assert reader.first(3)[2:] == numbered([1])


def test_a_reader_that_may_not_ask_is_told_and_still_gets_what_is_live(start_broker, collector, reading, scratch):
    (scratch / "acl").write_text("topic read #\ntopic write ascdump/+/+/status\ntopic write ascdump/+/+/records\n")
    broker = start_broker(f"acl_file {scratch}/acl")
    daemon = collector(broker.url).commit(numbered([0])).wait_sent()
    reader = reading(broker.url, start=Start(beginning=True))
    daemon.commit(numbered([1]))
    reader.until(lambda: reader.records[-1:] == numbered([1]))
    assert reader.records[-2]["reason"] == "unavailable"


def test_a_new_store_is_a_new_stream(broker, collector, reading):
    reader = reading(broker.url)
    daemon = collector(broker.url).commit(*one_each([0, 1])).wait_sent()
    reader.first(2)
    daemon.stop()
    shutil.rmtree(daemon.store.state_dir)
    collector(broker.url).commit(numbered([2]))
    found = reader.first(5)
    assert [record for record in found if record["kind"] == "printf"] == numbered(range(3))
    assert found[2]["reason"] == "may_repeat"


def test_many_collectors_are_each_read_whole(broker, collector):
    for number in range(12):
        records = [printf(f"{n}\n", core_id=number, n=n) for n in range(3)]
        collector(broker.url, host=f"node{number}").commit(records[:1], records[1:]).wait_sent()
    found = history(broker.url)
    assert all([r["n"] for r in found if r["core_id"] == number] == [0, 1, 2] for number in range(12))
    assert {record["core_id"] for record in history(broker.url, host="node3")} == {3}


@pytest.mark.parametrize(
    "change",
    [{"v": 2}, {"seq": -1}, {"seq": 1 << 40}, {"records": [{"kind": "tensor"}]}, {"records": 5}, {"host": None}],
    ids=str,
)
def test_a_strangers_message_is_counted_and_displaces_nothing(broker, collector, reading, plain_subscriber, change):
    plain, reader = plain_subscriber(broker), reading(broker.url)
    daemon = collector(broker.url).commit(numbered([0]))
    reader.first(1)
    (ours,) = wait_until(lambda: plain.messages("records"))
    plain.client.publish(f"{TOPIC}/records", msgpack.packb(ours | {"seq": 2} | change), qos=1)
    reader.until(lambda: reader.subscriber.skipped)
    daemon.commit(numbered([1]), numbered([2]))
    assert reader.first(3) == numbered(range(3))


def test_a_crash_leaves_an_offline_status(broker, collector, reading):
    reader = reading(broker.url, records=False)

    def online():
        return [event.online for event in reader.events if isinstance(event, Status)]

    daemon = collector(broker.url)
    reader.until(lambda: online() == [True])
    daemon.__exit__()
    reader.until(lambda: not online()[-1])
    assert online()[0]
