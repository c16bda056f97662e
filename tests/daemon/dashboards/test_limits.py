"""What the dashboard topics do when there is too much, or no broker."""

import asyncio
import json

import msgpack
import numpy as np
import pytest

from collector.daemon.dashboards.alerts import Alerts
from collector.daemon.dashboards.views import Views
from collector.daemon.faults import faults_in
from collector.model.labels import Labels, TensorLabel
from collector.model.records import loss
from collector.settings.config import ViewTable
from collector.store.delivery import Delivery
from collector.tensors.stats import add_stats
from tests.support.collecting import without_data
from tests.support.publishing import printf, tensor


class Outlet:
    """Stands where the publisher would."""

    def __init__(self, address="broker", has_room=True):
        self.address, self.has_room, self.sent = address, has_room, []

    def offer(self, leaf, payload, urgent=False):
        if self.has_room:
            self.sent.append((leaf, payload))
        return self.has_room


def batches(records, run="job"):
    delivery = Delivery("test", {"host": "node", "epoch": "e"}, 256 << 10)
    delivery.add({"run": run}, records)
    return delivery.batches


def dump(nan=0, inf=0):
    return tensor(b"ab", stats={"nan": nan, "inf": inf, "zero": 0})


def feed(alerts, batch, labels=()):
    for fault, record in faults_in(batch, Labels(dict(labels))):
        alerts.add(batch.origin, fault, record)


async def run_until(job, condition):
    task = asyncio.create_task(job.run())
    while not condition():
        assert not task.done(), task.exception()
        await asyncio.sleep(0.01)
    task.cancel()


def test_a_batch_carries_its_problems():
    failed, lost = printf("failed") | {"kind": "assert"}, loss("overrun", "lapped")
    [batch] = batches([printf("nan"), dump(), dump(nan=1), failed, dump(inf=2), lost])
    assert batch.problems == without_data([dump(nan=1), failed, dump(inf=2), lost])


async def test_alerts_wait_for_the_broker_and_name_each_runs_first_nan_once():
    outlet = Outlet(address=None)
    alerts = Alerts(outlet)
    for run in ("a", "a", "b"):
        [batch] = batches([loss("overrun", "lapped"), dump(inf=1), dump(nan=1), dump(nan=2)], run)
        feed(alerts, batch)
    asyncio.get_running_loop().call_later(0.1, setattr, outlet, "address", "broker")
    await run_until(alerts, lambda: len(outlet.sent) == 2)
    assert [(it["run"], it["nan"]) for it in (json.loads(payload) for _, payload in outlet.sent)] == [
        ("a", 1),
        ("b", 1),
    ]


@pytest.mark.parametrize(
    ("labels", "expected"), [({}, [(1, 0), (2, 2)]), ({1: TensorLabel(layout="NZ", shape=(3, 16))}, [(1, 1), (2, 2)])]
)
async def test_nan_in_padding_hides_no_later_one(labels, expected):
    tensors = []
    for n, (desc, at) in enumerate([(1, 255), (1, 0), (2, 0)]):
        values = np.where(np.arange(256) == at, np.nan, 1).astype(np.float16)
        tensors.append(tensor(values.tobytes()) | {"desc": desc, "n": n, "dtype": "float16", "count": 256})
    add_stats(tensors)
    alerts, [batch] = Alerts(outlet := Outlet()), batches(tensors)
    feed(alerts, batch, labels)
    await run_until(alerts, lambda: len(outlet.sent) == 2)
    assert [(it["desc"], it["n"]) for it in (json.loads(payload) for _, payload in outlet.sent)] == expected


def test_a_storm_of_asserts_is_bounded_and_counted():
    alerts = Alerts(Outlet())
    feed(alerts, *batches([{"kind": "assert", "text": "failed"}] * 1000))
    assert alerts.dropped == 1000 - 256


async def test_views_that_fall_behind_drop_the_oldest_and_count_them():
    outlet = Outlet()
    views = Views(outlet, [ViewTable("all")])
    for batch in batches([printf("x" * 10_000, n=n) for n in range(1000)]):
        views.add(batch)

    def copied():
        return [record["n"] for _, payload in outlet.sent for record in msgpack.unpackb(payload)["records"]]

    await run_until(views, lambda: copied()[-1:] == [999])
    assert views.dropped > 500
    assert copied() == list(range(views.dropped, 1000))
    assert max(len(payload) for _, payload in outlet.sent) < 64 << 10


async def test_a_copy_that_finds_no_room_is_counted():
    views = Views(Outlet(has_room=False), [ViewTable("all", "json")])
    views.add(*batches([printf("a"), printf("b")]))
    await run_until(views, lambda: views.dropped == 2)
    assert views.dropped == 2


async def test_a_record_with_a_block_and_no_core_goes_to_none():
    outlet = Outlet()
    views = Views(outlet, [ViewTable("{core}", "text")])
    views.add(*batches([{"kind": "printf", "core_type": "aiv", "block_idx": 3, "n": 0, "text": "a\n"}, printf("b\n")]))
    await run_until(views, lambda: len(outlet.sent) == 2)
    assert [leaf for leaf, _ in outlet.sent] == ["view/none", "view/aiv0"]


async def test_a_text_view_joins_lines_and_gives_up_an_unfinished_one():
    outlet = Outlet()
    views = Views(outlet, [ViewTable("t", "text")])
    views.add(*batches([printf("a"), printf("b\x1b\n"), printf("last words")]))
    await run_until(views, lambda: len(outlet.sent) == 2)
    assert [payload.split(b" | ")[-1] for _, payload in outlet.sent] == [b"ab\\x1b", b"last words"]
