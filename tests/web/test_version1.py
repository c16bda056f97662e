"""What a client of the first release reads. The values are those that its server gives for this job."""

import asyncio

import aiohttp
import numpy as np

from tests.support.processes import PATIENCE_S
from tests.support.publishing import Collector, printf, tensor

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


async def test_the_feed_has_the_released_fields(broker, scratch, start_web):
    async def shown(**query):
        async with client.ws_connect("/api/feed") as socket:
            await socket.send_json({"serial": 1, "query": query})
            panels = {}
            while not panels.get("fleet", {}).get("caught_up"):
                panels |= await socket.receive_json()
                await socket.send_str("")
            return panels

    with Collector(scratch, broker.url) as daemon:
        for old in range(60):
            daemon.commit([printf("old\n", n=0)], run=f"old{old}")
        for rank in (0, 1):
            daemon.commit(
                [it for core in range(3) for it in output_of(core)], run=f"job/rank{rank}", rank=rank, device=0
            )
        daemon.wait_sent()
        async with aiohttp.ClientSession(start_web().url.rstrip("/")) as client:
            asked = shown(tab="tensors"), shown(tab="where", run=RANK(0)), shown(tab="timing", core="1-2")
            tensors, where, timing = await asyncio.wait_for(asyncio.gather(*asked), PATIENCE_S)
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
