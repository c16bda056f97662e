"""What the same machine does with the obvious decoder, with no decoder at all, and with the last release."""

import asyncio
import os
import re
import struct
import time
from contextlib import contextmanager
from unittest.mock import patch

import msgpack

from benchmarks.rig import FORKING, receive, rig
from benchmarks.workloads import file_name
from collector.model.runs import origin_of
from collector.mqtt.publish.publisher import Publisher
from collector.settings.config import Broker
from collector.store import Store
from collector.wire import BytesView, Ending, detect
from tests.support.processes import ROOT

_CONVERSION = re.compile(r"%[-+ #0-9.]*(?:ll|l|h)?([a-zA-Z])")
_COMMIT_BYTES = 2 << 20
_RELEASE = ROOT / ".venv-release"


def plain_decoder(job):
    """Records a CPU second: a struct call for each field, the format parsed for each record, then msgpack."""
    bufs, started = [stream.bare for stream in job.streams], time.process_time()
    for core, buf in enumerate(bufs):
        records = list(_plain_records(buf, core))
        msgpack.packb(records)
    rate = job.records / (time.process_time() - started)
    assert [record["text"] for record in records] == job.streams[-1].expected
    return rate


def _plain_records(buf, core):
    at = n = 0
    while at < len(buf):
        [length] = struct.unpack_from("<I", buf, at + 4)
        [block_idx] = struct.unpack_from("<I", buf, at + 8)
        [offset] = struct.unpack_from("<Q", buf, at + 16)
        format_, values = _string(buf, at + 16 + offset), []
        for index, match in enumerate(_CONVERSION.finditer(format_)):
            slot = at + 24 + 8 * index
            [value] = struct.unpack_from({"f": "<f", "d": "<q"}.get(match[1], "<Q"), buf, slot)
            values.append(_string(buf, slot + value) if match[1] == "s" else value)
        text = format_ % tuple(values)
        yield {"kind": "printf", "core_type": "aiv", "core_id": core, "n": n, "block_idx": block_idx, "text": text}
        at, n = at + 8 + length, n + 1


def _string(buf, at):
    return buf[at : buf.index(0, at)].decode()


@contextmanager
def as_released():
    """Meanwhile, the commands that we start run the release's code."""
    assert (_RELEASE / "collector").is_dir(), "run `make .venv-release` first"
    with patch.dict(os.environ, PYTHONPATH=str(_RELEASE)):
        yield


def bare_pipe(job):
    """Seconds for ready-made messages to pass through SQLite and Mosquitto to the same subscriber."""
    with rig() as parts:
        ready = FORKING.Event()
        go = parts.fork(lambda go: asyncio.run(_send(parts, job, ready, go)))
        assert ready.wait(120)
        stream = parts.subscribe(data=True)
        started = time.monotonic()
        go.set()
        receive(stream, {"job": job})
        return time.monotonic() - started


async def _send(parts, job, ready, go):
    with Store(parts.folder / "state", "host", "main") as store:
        deliveries = [store.delivery("bench")]
        for core, stream in enumerate(job.streams):
            view = BytesView(stream.data)
            for batch in detect(view, file_name(core)).read(view, Ending.FINAL):
                if deliveries[-1].size >= _COMMIT_BYTES:
                    deliveries.append(store.delivery("bench"))
                deliveries[-1].add(origin_of("job"), batch.items)
        publisher = Publisher(store, Broker((parts.broker.url,)), dict, ())
        publishing = asyncio.create_task(publisher.run())
        while not (publisher.address or publishing.done()):
            await asyncio.sleep(0.01)
        ready.set()
        await asyncio.to_thread(go.wait)
        for delivery in deliveries:
            await store.commit(delivery)
        await publishing
