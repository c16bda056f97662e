"""The package as it installs where nothing can be compiled."""

import shutil

import pytest

from collector import subscribe
from collector.wire import loop
from tests.support.decoding import STREAM_NAME, assert_same
from tests.support.loops import needs_loop
from tests.support.processes import ROOT, ascdump, free_port
from tests.support.samples import SAMPLES


@pytest.fixture
def env(tmp_path):
    shutil.copytree(ROOT / "collector", tmp_path / "site/collector", ignore=shutil.ignore_patterns("*.so"))
    return {"PYTHONPATH": tmp_path / "site"}


async def test_the_daemon_works_and_says_that_it_is_slower(env, tmp_path, broker, start_daemon):
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps" / STREAM_NAME).write_bytes(SAMPLES["wrapped-stream"].data)
    daemon = start_daemon("--watch", tmp_path / "dumps", "--broker", broker.url, env=env).wait_connected()
    assert loop.MISSING in daemon.stderr
    records = [record async for record in subscribe(broker.url, from_start=True, follow=False)]
    assert_same(records, SAMPLES["wrapped-stream"].expected)


def test_doctor_says_so_with_the_remedy(env):
    needs_loop()
    command = "doctor", "--broker", f"mqtt://127.0.0.1:{free_port()}"
    assert f"note    {loop.MISSING}\n        Remedy: {loop.REMEDY}" in ascdump(*command, env=env).stdout
    assert "ok      the decoder is compiled" in ascdump(*command).stdout
