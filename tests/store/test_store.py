"""Commits, cursors, and what a message looks like to msgpack."""

import asyncio
import random

import msgpack
import pytest

from collector.model.packed import unpack
from collector.settings.config import StoreLimits
from collector.sim import tlv
from collector.wire import CoreState
from collector.wire.bodies import SCALAR
from collector.wire.parser import parse_packed
from tests.store.helpers import commit, open_store, stored
from tests.support.publishing import numbered, printf, tensor
from tests.support.samples import scalar_tlvs


async def test_a_message_has_the_contracts_fields(tmp_path):
    with open_store(tmp_path) as store:
        await commit(store, numbered(range(3)), origin={"run": "job/rank-1", "rank": 1, "device": 2})
        (message,) = await stored(store)
    assert isinstance(message.pop("time_us"), int)
    identity = {"v": 1, "host": "node", "collector": "main", "source": "files", "epoch": store.epoch, "seq": 1}
    assert message == {**identity, "run": "job/rank-1", "rank": 1, "device": 2, "records": numbered(range(3))}


async def test_epoch_seq_cursors_and_sent_survive_a_restart(tmp_path):
    odd_key = "算子/\udcff"
    with open_store(tmp_path) as first:
        await commit(first, numbered([0]), {"kept": b"1", "gone": b"2", odd_key: b"3"})
        await commit(first, numbered([1]), {"kept": b"4", "gone": None})
        first.sent["records"] = 1
    with open_store(tmp_path) as store:
        await commit(store, numbered([2]))
        assert store.epoch == first.epoch
        assert store.cursors("files") == {"kept": b"4", odd_key: b"3"}
        assert store.cursors("another") == {}
        assert [message["seq"] for message in await stored(store)] == [1, 2, 3]
        assert store.unsent("records") == range(2, 4)


@pytest.mark.parametrize("seed", range(5))
async def test_messages_keep_to_the_limit_and_hold_everything_in_order(tmp_path, seed):
    chance = random.Random(seed)
    records = [
        tensor(chance.randbytes(chance.choice([0, 1, 100, 3800, 20000])), n=n)
        if chance.random() < 0.1
        else printf("算" * chance.choice([1, 30, 1000]), n=n)
        for n in range(700)
    ]
    with open_store(tmp_path, StoreLimits(max_message=4096)) as store:
        await commit(store, records)
        messages, data = await stored(store), await stored(store, "data")
    assert max(len(msgpack.packb(message)) for message in messages + data) <= 4096
    found = []
    for message in messages:
        first, last = message.get("data_seq", (1, 0))
        pieces = [piece for part in data[first - 1 : last] for piece in part["pieces"]]
        for record in message["records"]:
            assert "data" not in record
            if own := [piece["data"] for piece in pieces if piece["n"] == record["n"]]:
                record["data"] = b"".join(own)
            found.append(record)
    assert found == records


@pytest.mark.parametrize("limit", [4096, 80_000, 256 << 10])
async def test_packed_records_are_stored_as_plain_ones_are(tmp_path, limit):
    buf = b"".join(it.data for it in [*scalar_tlvs(), tlv.tensor(bytes(3000))] * 200)
    items = [item for some in parse_packed(CoreState("aiv"), SCALAR, buf) for item in some]
    found = []
    for name, given in ("packed", items), ("plain", unpack(items)):
        with open_store(tmp_path / name, StoreLimits(max_message=limit)) as store:
            await commit(store, given)
            messages, data = await stored(store), await stored(store, "data")
        assert max(len(msgpack.packb(message)) for message in messages + data) <= limit
        owned = [it for message in messages for it in data[message["data_seq"][0] - 1 : message["data_seq"][1]]]
        found.append(
            [[it for part in parts for it in part[key]] for parts, key in ((messages, "records"), (owned, "pieces"))]
        )
    assert found[0] == found[1]


async def test_a_commit_outlives_its_cancelled_caller(tmp_path):
    with open_store(tmp_path) as store:
        heard = asyncio.Event()
        store.listeners.append(lambda *_: heard.set())
        caller = asyncio.create_task(commit(store, numbered([0]), {"at": b"1"}))
        await asyncio.sleep(0)
        caller.cancel()
        await heard.wait()
        assert (store.spans["records"].last, store.cursors("files")) == (1, {"at": b"1"})


async def test_a_start_is_located_by_count_or_age(tmp_path, clock):
    with open_store(tmp_path) as store:
        for first in (0, 10, 20):
            await commit(store, numbered(range(first, first + 10)))
            clock.advance(100)
        by_count = [await store.locate("records", None, count) for count in (0, 1, 10, 11, 30, 31)]
        by_age = [await store.locate("records", age, None) for age in (0, 150, 250, 1e10)]
    assert by_count == [(4, 0), (3, 9), (3, 0), (2, 9), (1, 0), (1, 0)]
    assert by_age == [(4, 0), (3, 0), (2, 0), (1, 0)]
