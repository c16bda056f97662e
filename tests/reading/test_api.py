"""The Python API, and the examples of its manual and of replay's."""

import re
import subprocess
import sys

import pytest

import collector
from collector.settings.config import StoreLimits
from collector.sim.job import run_job
from tests.support.processes import PATIENCE_S, ROOT, free_port
from tests.support.publishing import Collector, numbered, printf, tensor


def run_example(page, number, *args):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[number]
    command = [sys.executable, "-c", code, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_read_example_finds_the_planted_nan(tmp_path):
    run_job(tmp_path, "demo")
    assert re.fullmatch(r"(core 2, desc \d+: NaN at \[[\d ]+\]\n)+", run_example("api.md", 0, tmp_path))


def test_the_subscribe_example_finds_the_assert(broker, scratch):
    with Collector(scratch, broker.url) as daemon:
        daemon.commit(numbered([0]), [printf("x > 0", 3) | {"kind": "assert"}]).wait_sent()
        assert run_example("api.md", 1, broker.url) == "node, core 3: x > 0\n"


def test_the_replay_example_reads_a_store_and_names_what_is_gone(broker, scratch):
    with Collector(scratch, broker.url, limits=StoreLimits(max_size=1 << 20)) as daemon:
        daemon.commit([printf("x" * (1 << 20))]).upkeep()
        daemon.commit(*(numbered([n]) for n in range(210))).wait_sent()
        lines = run_example("replay.md", 0, "127.0.0.1", broker.port, "node").splitlines()
    assert lines == ["lost: messages 1 to 1 (retention)", *(f"line {n}" for n in range(210))]


async def test_subscribe_gives_tensors_their_bytes_and_records_their_origin(broker, scratch):
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([tensor(bytes(range(6)), shape=[2, 3])], rank=4).wait_sent()
        (record,) = [record async for record in collector.subscribe(broker.url, follow=False)]
    assert collector.to_array(record).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert {"host": "node", "run": "job", "rank": 4, "seq": 1}.items() <= record.items()


async def test_subscribe_without_a_broker_raises():
    with pytest.raises(collector.AscdumpError, match="cannot connect to the broker"):
        await anext(collector.subscribe(f"mqtt://127.0.0.1:{free_port()}", follow=False))


def test_reading_files_imports_no_mqtt():
    code = "import collector, sys; collector.read, collector.subscribe; assert 'aiomqtt' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
