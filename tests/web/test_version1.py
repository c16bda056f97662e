"""What a client of the first release reads. The values are those that its server gives for this job."""

import asyncio
from contextlib import aclosing
from itertools import count, islice

import aiohttp
import numpy as np

from tests.support.processes import PATIENCE_S
from tests.support.publishing import Collector, numbered, printf, tensor

RANK = "node/main/test/job/rank{}@0".format


def output_of(core):
    values = np.array([0, 1, np.nan if core == 1 else 2, 3], np.float32)
    stats = {"min": 0.0, "max": 3.0, "mean": 1.5, "nan": int(core == 1), "inf": 0, "zero": 1}
    stamp = {"kind": "timestamp", "pc": 0, "entry": 0}
    records = [
        printf("hi\n"),
        tensor(values.tobytes(), dtype="float32", count=4, stats=stats),
        *(stamp | {"desc": 70_000 + end, "cycle": end * 1000 * (core + 1)} for end in (0, 1)),
        *[{"kind": "assert", "text": "bad\n", "file": "a.cpp", "line": 3}] * (core == 2),
    ]
    return [it | {"core_type": "aiv", "core_id": core, "block_idx": core + 10, "n": n} for n, it in enumerate(records)]


def fields(panel, names):
    return [panel[name] for name in names.split()]


async def frames(client, **query):
    """All the panels so far, after each frame."""
    async with client.ws_connect("/api/feed") as socket:
        await socket.send_json({"serial": 1, "query": query})
        panels = {}
        while True:
            panels |= await socket.receive_json(timeout=PATIENCE_S)
            yield panels
            await socket.send_str("")


async def shown(client, **query):
    async with aclosing(frames(client, **query)) as coming:
        return await anext(it async for it in coming if it["fleet"]["caught_up"])


async def test_the_feed_has_the_released_fields(broker, scratch, start_web):
    with Collector(scratch, broker.url) as daemon:
        for old in range(60):
            daemon.commit([printf("old\n", n=0)], run=f"old{old}")
        for rank in (0, 1):
            daemon.commit(
                [it for core in range(3) for it in output_of(core)], run=f"job/rank{rank}", rank=rank, device=0
            )
        daemon.wait_sent()
        async with aiohttp.ClientSession(start_web().url.rstrip("/")) as client:
            asked = {"tab": "tensors"}, {"tab": "where", "run": RANK(0)}, {"tab": "timing", "core": "1-2"}
            tensors, where, timing = await asyncio.gather(*(shown(client, **query) for query in asked))
            async with client.get("/api/tensor?tensor=2") as response:
                assert fields(await response.json(), "core desc") == ["aiv 1", 7]
            async with client.get("/api/lines?before=1") as response:
                assert (await response.json())["rows"] == [[0, tensors["run"]["time_us"], "aiv", 0, "printf", "hi"]]

    fleet = tensors["fleet"]
    assert fields(fleet, "connected skipped forgotten_runs") == [True, 0, 0]
    [collector] = fleet["collectors"]
    assert fields(collector, "host collector online full behind remarks") == ["node", "main", True, False, 0, []]
    assert [it["run"] for it in fleet["runs"]] == ["job/rank1", "job/rank0", *(f"old{59 - it}" for it in range(60))]
    for run in (tensors["run"], fleet["runs"][0]):
        assert fields(run, "id rank device records asserts nonfinite") == [RANK(1), 1, 0, 13, 1, 1]
    for run in (tensors["run"], *fleet["runs"]):
        assert run.keys() >= {"host", "collector", "source", "epoch", "seq", "time_us", "last_us", "rate"}

    dump = tensors["tensors"]["dumps"][1]
    assert fields(dump, "number core block min max mean nan inf zero") == [2, "aiv 1", 11, 0, 3, 1.5, 1, 0, 1]

    [failed], [nan] = fields(where["where"], "asserts nonfinite")
    assert fields(failed, "core kind text block file line n") == ["aiv 2", "assert", "bad", 12, "a.cpp", 3, 4]
    assert fields(nan, "core kind block desc n") == ["aiv 1", "tensor", 11, 7, 1]
    assert {it["core"] for group in where["where"]["groups"] for it in group["members"]} == {"aiv 0", "aiv 1", "aiv 2"}

    [stage] = timing["timing"]["stages"]
    assert fields(stage, "max_on chosen") == ["aiv 2", {"count": 2, "mean": 2500, "max": 3000}]
    means = [fields(it, "type id mean chosen") for it in stage["cores"]]
    assert means == [["aiv", 0, 1000, False], ["aiv", 1, 2000, True], ["aiv", 2, 3000, True]]


async def test_a_client_that_was_there_before_the_broker_gets_devices_too(broker, scratch, start_web):
    broker.kill()
    async with aiohttp.ClientSession(start_web().url.rstrip("/")) as client, aclosing(frames(client)) as coming:
        assert not (await anext(coming))["fleet"]["connected"]
        broker.start()
        with Collector(scratch, broker.url) as daemon:
            daemon.commit(numbered([0]), run="older", device=1).commit(numbered([0]), device=2)
            await anext(it async for it in coming if [run.get("device") for run in it["fleet"]["runs"]] == [2, 1])
            assert (await shown(client))["run"]["id"] == "node/main/test/job@2"


async def test_a_number_is_not_trusted_where_the_first_release_may_have_missed_the_start(broker, scratch, serve):
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([tensor(b"a")], run="early").commit(numbered(range(99_999)), run="long")
        daemon.commit([tensor(b"b")], run="late")
        async with aiohttp.ClientSession(serve("--state-dir", scratch / "node").url.rstrip("/")) as client:
            for run, status in (("early", 404), ("late", 200)):
                async with client.get(f"/api/tensor/record?run=node/main/test/{run}&tensor=1") as response:
                    assert response.status == status


async def test_each_device_is_a_run_with_its_own_answers_and_rate(broker, scratch, start_web):
    large = {"min": -3, "max": 2**60 + 1, "mean": 0.5, "nan": 0, "inf": 0, "zero": 0}
    with Collector(scratch, broker.url) as daemon:
        daemon.commit(output_of(0), run="two", device=2).commit(output_of(1) + output_of(2), run="two", device=3)
        daemon.commit(numbered(range(100)), run="job/rank0", rank=0, device=0)
        records = [tensor(bytes(16), dtype="int64", count=2, stats=large), printf("x" * 4005 + "\n", n=1)]
        daemon.commit(records, run="job/rank1", rank=1, device=0).wait_sent()
        async with aiohttp.ClientSession(start_web().url.rstrip("/")) as client:
            asked = {"tab": "tensors"}, {}, *({"tab": it, "run": "node/main/test/two@2"} for it in ("where", "timing"))
            tensors, log, where, timing = await asyncio.gather(*(shown(client, **query) for query in asked))
            async with aclosing(frames(client)) as coming:
                numbers = count(2)
                async for panels in coming:
                    if (rates := [it["rate"] for it in panels["fleet"]["runs"]])[0]:
                        break
                    daemon.commit(numbered(islice(numbers, 20)), run="job/rank1", rank=1, device=0)

    assert rates[1:] == [0, 0, 0]
    assert [fields(it, "id device records asserts nonfinite") for it in tensors["fleet"]["runs"]] == [
        [RANK(1), 0, 2, 0, 0],
        [RANK(0), 0, 100, 0, 0],
        ["node/main/test/two@3", 3, 9, 1, 1],
        ["node/main/test/two@2", 2, 4, 0, 0],
    ]
    assert repr(fields(tensors["tensors"]["dumps"][0], "min max")) == repr([-3, str(2**60 + 1)])
    assert log["log"]["rows"][0][-1] == "x" * 4000 + " … and 5 more characters"
    assert (where["where"]["total"], fields(timing["timing"]["stages"][0], "count max_on")) == (1, [1, "aiv 0"])
