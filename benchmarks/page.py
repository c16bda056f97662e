"""`ascdump web` following a live job, for a browser that draws every frame."""

import asyncio
import time

import aiohttp

from benchmarks.rig import cpu_s, peak_mb, rig
from benchmarks.workloads import job
from tests.support.pages import serving
from tests.support.processes import ASCDUMP, Process

RATE = 100_000
_PATIENCE_S = 300


def following(work, tab):
    """Records a CPU second of the server, from the job's first poll to the page's count of its last; and its memory."""
    with rig() as parts:
        parts.start_daemon()
        command = [ASCDUMP, "web", "--broker", parts.broker.url, "--http", "127.0.0.1:0"]
        parts.stack.callback((web := Process(command, parts.folder)).kill)
        (folder := parts.dumps / "job").mkdir()
        spent_s, records = asyncio.run(asyncio.wait_for(_follow(serving(web), tab, folder, work), _PATIENCE_S))
        return records / spent_s, peak_mb(web)


async def _follow(web, tab, folder, work):
    (first, *polls), shown = work.polls(), {}

    async def until(condition):
        while not (shown.get("run") and condition(shown["run"])):
            shown.update(await socket.receive_json())
            await socket.send_str("")

    async with aiohttp.ClientSession() as client, client.ws_connect(f"{web.url}api/feed") as socket:
        await socket.send_json({"serial": 1, "query": {"tab": tab}, "version": 2})
        _write(folder, [first], 0)
        await until(lambda run: run["caught_up"])
        before_s, before = cpu_s(web), shown["run"]["records"]
        await asyncio.gather(
            asyncio.to_thread(_write, folder, polls, work.records / RATE / len(polls)),
            until(lambda run: run["records"] == work.records),
        )
        assert not shown["run"]["losses"] and shown[tab]
        return cpu_s(web) - before_s, work.records - before


def _write(folder, polls, every_s):
    due = time.monotonic()
    for appends in polls:
        for name, data in appends:
            with (folder / name).open("ab") as file:
                file.write(data)
        due += every_s
        time.sleep(max(0, due - time.monotonic()))


def mixed_job(seconds):
    return job(seconds * RATE // 75, tensor_bytes=128, mixed=True, full_rate=True)
