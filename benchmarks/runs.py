"""`ascdump runs` on a store at its default limit, as a whole process."""

import asyncio
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from collector.store import Store
from tests.support.broker import Mosquitto
from tests.support.processes import ASCDUMP
from tests.support.publishing import Collector, printf, tensor

_RANKS = 16


async def _fill(state_dir, run_bytes):
    """With jobs of 16 ranks, until retention has taken a tenth of them."""
    records = [printf(f"step {n} of 100, mean 1.234567\n", n=n) for n in range(100)]
    records.append(tensor(os.urandom(run_bytes), n=100))
    with Store(state_dir, "node", "main") as store:
        job = 0
        while not store.spans["records"].oldest > store.spans["records"].last // 10 > 0:
            job += 1
            delivery = store.delivery("files")
            stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime(1.8e9 + 900 * job))
            for rank in range(_RANKS):
                delivery.add({"run": f"train-{job % 7}/rank-{rank}/printf/{stamp}", "rank": rank}, records)
            await store.commit(delivery)
            store.sent = {topic: span.last for topic, span in store.spans.items()}
            await store.upkeep()
        return store.spans["records"].last - store.spans["records"].oldest + 1


@contextmanager
def full_store(run_bytes):
    """How many runs it holds, and the flags that reach it directly and through Mosquitto."""
    with (
        tempfile.TemporaryDirectory(prefix="ascdump-bench-") as name,
        ExitStack() as stack,
    ):
        stack.callback((broker := Mosquitto(folder := Path(name)).start()).kill)
        runs = asyncio.run(_fill(folder / "node", run_bytes))
        with Collector(folder, broker.url) as daemon:
            daemon.wait_connected()
            yield runs, ["--state-dir", folder / "node"], ["--broker", broker.url]


def listing(runs, flags):
    """Seconds by the clock, and of CPU."""
    began = time.monotonic()
    with subprocess.Popen([ASCDUMP, "runs", *flags], stdout=subprocess.PIPE) as process:
        lines, usage = process.stdout.read().count(b"\n"), os.wait4(process.pid, 0)[2]
    assert lines - 1 == -(-runs // _RANKS), "jobs are missing"
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime
