"""`launch` is the same from files, through the broker and from a store, wherever the reading starts."""

import json

import pytest

import collector
from collector.sim import tlv
from tests.analysis.runs import launch, write_run
from tests.support.processes import ascdump
from tests.support.publishing import Collector


def lines(*args):
    done = ascdump(*args, "--format", "jsonl", "--kind", "printf")
    assert (done.returncode, done.stderr) == (0, "")
    return sorted((it.get("launch"), it["text"]) for it in map(json.loads, done.stdout.splitlines()))


@pytest.fixture
def folder(tmp_path):
    """Core 0 runs launches 0, 2 and 3, and core 1 runs launch 1."""
    cores = [
        [it for at in own for it in (*launch((at + 1) * 10**6), tlv.printf(f"{at}", head=None))]
        for own in ([0, 2, 3], [1])
    ]
    return write_run(tmp_path / "dump", *cores)


def test_every_reader_gives_the_same_launches(folder, broker, scratch, cleanup):
    expected = [(at, str(at)) for at in range(4)]
    records = list(collector.read(folder))
    assert sorted((it["launch"], it["text"]) for it in records if "text" in it) == lines("decode", folder) == expected

    bare = [{name: value for name, value in it.items() if name not in ("launch", "run")} for it in records]
    daemon = cleanup.enter_context(Collector(scratch, broker.url)).wait_connected()
    daemon.commit(bare[:4]).commit(bare[6:]).wait_sent()
    tail = ("tail", "--broker", broker.url, "--no-follow")
    assert lines(*tail, "-n", 1) == expected[1:2]
    daemon.commit(bare[4:6]).wait_sent()
    assert lines(*tail) == expected
    assert lines(*tail, "-n", 1) == lines(*tail, "--launch", 3) == expected[3:]


def test_a_tail_that_starts_late_finds_its_launch(folder, broker, scratch, cleanup, start_ascdump):
    bare = [
        {name: value for name, value in it.items() if name not in ("launch", "run")} for it in collector.read(folder)
    ]
    daemon = cleanup.enter_context(Collector(scratch, broker.url)).wait_connected()
    daemon.commit(bare[:4]).commit(bare[6:]).wait_sent()
    tails = []
    for flags in (["--launch", "2-3"], ["--since", "0.001s"]):
        tail = start_ascdump("tail", "--broker", broker.url, "--format", "jsonl", "--kind", "printf", *flags)
        tail.wait_for_log("connected to the broker")
        tails.append(tail)
    daemon.commit(bare[4:6])
    for tail in tails:
        tail.wait_for(lambda tail=tail: tail.stdout.endswith("\n"))
        assert [it["launch"] for it in map(json.loads, tail.stdout.splitlines())] == [3]
