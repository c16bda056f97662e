"""Stored runs: listed, named, and read through the broker or from the state folder alike."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import collector
from collector.model.filters import EVERYTHING
from collector.model.index import Start
from collector.reading.history import History
from collector.reading.inputs import Storage, open_reader
from collector.settings.config import StoreLimits
from collector.sim import tlv
from collector.store import index
from collector.store.visitor import Visitor
from tests.analysis.runs import write_run
from tests.reading.jobs import ASSERT
from tests.support.processes import ASCDUMP, ROOT, ascdump, needs, unavailable, wait_until
from tests.support.publishing import Collector, history, numbered, printf, tensor

FAILURE = {"kind": "assert", "core_type": "aiv", "core_id": 0, "n": 1, "text": "x < 3"}


def holding(nan=0, inf=0, **fields):
    return tensor(b"ab", stats={"nan": nan, "inf": inf, "zero": 0}, **fields)


@pytest.fixture
def daemon(broker, collector):
    return collector(broker.url).wait_connected()


@pytest.fixture(params=["broker", "state-dir"])
def via(request, daemon, broker):
    return [f"--{request.param}", broker.url if request.param == "broker" else daemon.store.state_dir]


def train(daemon, ranks, *records, stamp="20260101120000"):
    for rank in ranks:
        daemon.commit(list(records) or [holding()], run=f"train/rank-{rank}/printf/{stamp}", rank=rank)


def expire(daemon):
    daemon.wait_sent().store.limits = StoreLimits(max_age=1e-6)
    daemon.upkeep()
    daemon.store.limits = StoreLimits()


def test_jobs_are_listed_and_named(cli, daemon, via):
    train(daemon, [0, 1], holding(inf=2, neg_inf=2))
    train(daemon, [0, 1], holding(nan=1), FAILURE, stamp="20260102120000")
    daemon.commit(numbered([0]), numbered([1]), run="other")
    jobs = cli.json("runs", *via)["jobs"]
    fields = "hosts", "ranks", "records", "asserts", "nan", "inf", "failed", "stored"
    assert [[job[field] for field in fields] for job in jobs] == [
        [["node"], [0, 1], 2, 0, 0, 0, False, "whole"],
        [["node"], [0, 1], 4, 2, 2, 0, True, "whole"],
        [["node"], [], 2, 0, 0, 0, False, "whole"],
    ]
    assert cli.json("runs", "--failed", "--since", "1h", *via)["jobs"] == [jobs[1]]
    assert cli.text("runs", "--since", "0s", *via) == "No stored job matches.\n"
    for name, job in (("latest", 2), ("train/latest", 1), ("train/latest~1", 0)):
        status, out, err = cli("check", f"run:{name}", "--format", "json", *via)
        assert (status, json.loads(out)["jobs"][0]["job"]) == (job == 1, jobs[job]["job"])
        assert err == f"ascdump: run:{name} is {jobs[job]['job']}\n"
    assert "no run:train/latest~2 among 2 jobs named train" in cli.error("where", "run:train/latest~2", *via)


def test_a_jobs_name_finds_ranks_that_began_later_and_latest_may_be_a_name(cli, daemon):
    via = "--state-dir", daemon.store.state_dir
    daemon.commit(numbered([0]), run="latest")
    train(daemon, [0])
    train(daemon, [1], stamp="20260101120001")
    named, job = cli.json("runs", *via)["jobs"]
    assert cli.json("check", f"run:{job['job']}", *via)["jobs"][0]["records"] == 2
    assert cli.json("runs", "run:latest", *via)["jobs"] == [named]


def test_every_question_is_told_what_retention_took(cli, daemon, via):
    train(daemon, [0, 1, 2])
    daemon.commit(numbered([0]), run="old")
    expire(daemon)
    stamps = [
        {"kind": "timestamp", "core_type": "aiv", "core_id": 0, "n": n, "desc": n, "cycle": n, "pc": 0} for n in (2, 3)
    ]
    train(daemon, [2, 3], holding(n=1), *stamps)
    daemon.commit([holding()], run="whole")
    removed = "ranks 0-1, and the start of rank 2"
    assert [(it["stored"], it["removed"]) for it in cli.json("runs", *via)["jobs"]] == [
        ("part", removed),
        ("whole", None),
    ]
    questions = (
        ["where"],
        ["timing"],
        ["show"],
        ["diff", "run:train"],
        ["export", "--out", "out"],
        ["pack", "--out", "p"],
    )
    for question in questions if "--state-dir" in via else questions[:1]:
        assert f"retention removed {removed} of its job" in cli.text(*question, "run:train", *via)
    assert removed in cli.text("check", "run:train", *via, status=1)
    assert removed in cli.error("show", "run:train", "--desc", 9, *via)
    assert cli.json("check", "run:whole", *via)["passed"]
    assert "retention has removed the run of node/main/test/old" in cli.error("where", "run:old", *via)


def test_a_store_outlives_the_name_of_its_host(cli, daemon, scratch, broker):
    train(daemon, [0])
    expire(daemon)
    train(daemon, [1])
    daemon.stop()
    (scratch / "node").rename(scratch / "renamed")
    with Collector(scratch, broker.url, host="renamed") as renamed:
        renamed.commit(numbered([0]))
    assert "removed rank 0 of its job" in cli("where", "run:train/latest", "--state-dir", scratch / "renamed").out


def test_a_rank_of_which_nothing_can_be_read_is_named(cli, daemon):
    train(daemon, [0], printf("to be damaged"))
    train(daemon, [1])
    daemon.stop()
    file = daemon.store.state_dir / "store.sqlite"
    file.write_bytes(file.read_bytes().replace(b"to be damaged", b"to be dameged"))
    assert "nothing could be read of rank 0" in cli.text("where", "--state-dir", file.parent)


def test_a_name_that_matches_nothing(daemon, via):
    daemon.commit(numbered([0]))
    for start in ([], ["-n", 3]) if "--state-dir" in via else ([],):
        done = ascdump("tail", "--no-follow", "--run", "typo", *start, *via)
        assert (done.returncode, done.stdout) == (2, "")
        assert "holds 1 run: node/main/test/job" in done.stderr
    quiet = ascdump("tail", "--no-follow", "--run", "job", "--since", "0.001s", *via)
    assert (quiet.returncode, quiet.stdout) == (0, "")


def test_a_long_index_comes_in_pieces_and_forgets_what_is_long_gone(cli, start_broker, scratch, cleanup, monkeypatch):
    broker = start_broker("max_packet_size 8192")
    daemon = cleanup.enter_context(Collector(scratch, broker.url))
    delivery = daemon.store.delivery("test")
    for number in range(1100):
        delivery.add({"run": f"job-{number}"}, numbered([0]))
    daemon.call(daemon.store.commit(delivery))
    daemon.wait_sent()
    jobs = cli.json("runs", "--broker", broker.url)["jobs"]
    assert [job["job"] for job in jobs] == [f"node/main/test/job-{number}" for number in range(1100)]
    monkeypatch.setattr(index, "GONE_RUNS_KEPT", 2)
    expire(daemon)
    rows = Visitor(daemon.store.state_dir).look(lambda tables: tables.runs())
    assert [run.run for _, run in rows] == ["job-1098", "job-1099"]


def test_a_daemon_that_is_away_is_named_in_the_list(cli, daemon, broker):
    daemon.commit(numbered([0])).wait_sent().stop()
    listed = cli.json("runs", "--broker", broker.url)
    assert listed == {"jobs": [], "warnings": ["the history of node/main cannot be read: the daemon does not answer"]}
    assert len(cli.json("runs", "--state-dir", daemon.store.state_dir)["jobs"]) == 1


def test_the_state_folder_gives_what_the_broker_gives(daemon, broker, start_ascdump):
    daemon.commit(numbered([0]), [tensor(os.urandom(700_000), n=1)], numbered([2, 3])).wait_sent()
    state_dir = daemon.store.state_dir
    assert list(open_reader([], Storage(state_dir=state_dir))) == list(open_reader([], Storage([broker.url])))
    tail = start_ascdump("tail", "-n", 1, "--format", "jsonl", "--state-dir", state_dir)
    tail.wait_for(tail.records)
    daemon.commit(numbered([4])).stop()
    tail.wait_for(lambda: len(tail.records()) > 1)
    assert [record["n"] for record in tail.records()] == [3, 4]


def test_a_damaged_message_is_a_loss(cli, daemon):
    daemon.commit(numbered([0]), [printf("to be damaged", n=1)], numbered([2])).stop()
    file = daemon.store.state_dir / "store.sqlite"
    file.write_bytes(file.read_bytes().replace(b"to be damaged", b"to be dameged"))
    assert "message 2 is missing from node/main: they are damaged" in cli("check", "--state-dir", file.parent).out
    file.write_bytes(b"junk" * 999)
    assert "cannot read the store" in cli.error("runs", "--state-dir", file.parent)
    assert "there is no store in nowhere" in cli.error("runs", "--state-dir", "nowhere")


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize("state", ["running", "stopped", "killed"])
def test_a_user_who_cannot_write(daemon, scratch, state):
    """Root may write anything, unless it gives up that right."""
    folder = daemon.commit(numbered([0])).store.state_dir
    if state == "killed":
        folder = shutil.copytree(folder, scratch / "killed")
    if state != "running":
        daemon.stop()
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    weak = [needs("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if subprocess.run([*weak, "touch", folder / "x"], capture_output=True).returncode == 0:
        unavailable("the right to write cannot be given up here")
    done = subprocess.run([*weak, ASCDUMP, "check", "--state-dir", folder], capture_output=True, text=True)
    folder.chmod(0o755)
    assert done.stdout.startswith("PASSED: 1 record of 1 job"), done.stderr


@pytest.fixture
def released(scratch):
    with tarfile.open(ROOT / "tests/sources/released/store-1.tar.gz") as archive:
        (scratch / "node").mkdir()
        (scratch / "node/store.sqlite").write_bytes(archive.extractfile("state/store.sqlite").read())
    return scratch / "node"


def test_the_released_store_is_read_as_it_is_and_then_gets_the_same_index(cli, released, scratch, broker):
    before = contents(released)
    listed = cli.json("runs", "--state-dir", released)
    checked = cli("check", "--state-dir", released, "--format", "json")
    assert contents(released) == before
    with Collector(scratch, broker.url) as daemon:
        daemon.wait_connected()
        assert cli.json("runs", "--broker", broker.url) == listed
        assert sum(job["records"] for job in listed["jobs"]) == len(history(broker.url)) > 0
        assert cli("check", "--broker", broker.url, "--format", "json") == checked


def test_a_released_daemon_keeps_its_store_to_itself_so_a_copy_is_read(cli, released):
    with closing(sqlite3.connect(released / "store.sqlite", isolation_level=None)) as daemon:
        daemon.execute("PRAGMA locking_mode = EXCLUSIVE")
        daemon.execute("DELETE FROM records WHERE seq = 1")
        daemon.execute("UPDATE topics SET oldest = 2 WHERE topic = 'records'")
        before = contents(released)
        jobs = json.loads(ascdump("runs", "--state-dir", released, "--format", "json").stdout)["jobs"]
        assert contents(released) == before
    assert {job["removed"].partition(" of ")[0] for job in jobs} == {"perhaps the start"}


@pytest.mark.parametrize("direct", [False, True], ids=["broker", "state-dir"])
def test_a_run_that_is_still_being_read_is_waited_for(cli, broker, start_daemon, scratch, direct):
    (scratch / "dumps").mkdir()
    start_daemon("--watch", scratch / "dumps", "--broker", broker.url, "--state-dir", scratch / "s").wait_connected()
    [file] = Path(write_run("one", [tlv.printf("line %d\n", n) for n in range(400)])).rglob("*.bin")
    for rank in range(100):
        Path(f"new/rank-{rank}").mkdir(parents=True)
        shutil.copy(file, f"new/rank-{rank}")
    write_run("new/rank-999", [ASSERT])
    shutil.move("new", scratch / "dumps/new")
    via = ["--state-dir", scratch / "s"] if direct else ["--broker", broker.url]
    [job] = cli.json("check", "run:new", *via, status=1)["jobs"]
    assert (job["records"], [fault["kind"] for fault in job["faults"]]) == (100 * 400 + 1, ["assert"])


async def test_subscribe_waits_too(daemon, broker):
    async def read():
        return [record["n"] async for record in collector.subscribe(broker.url, follow=False)]

    asked = []
    daemon.store.behind_s = lambda: asked.append(True) or 99.0
    reading = asyncio.create_task(read())
    await asyncio.to_thread(wait_until, lambda: len(asked) > 5 or reading.done())
    daemon.commit(numbered([0]))
    daemon.store.behind_s = lambda: 0
    assert await reading == [0]


def test_a_daemon_that_stays_behind_is_said_to_be(daemon, broker, via):
    daemon.store.behind_s = lambda: 99.0
    daemon.commit(numbered([0])).upkeep()
    storage = Storage(state_dir=via[1]) if "--state-dir" in via else Storage([broker.url])
    reader = History(storage.open(), ["job"], EVERYTHING, tell=print, backlog_s=0.05)
    losses = [record["text"] for batch in reader.by_run() for record in batch.of_kind("loss")]
    assert losses == ["node/main is still reading its input; ask again in a while"]
    assert [it.get("reason") for _, records in storage.open().reader(Start(), backlog_s=0) for it in records] == [
        "behind"
    ]


def test_a_daemon_that_stopped_while_behind(cli, daemon):
    daemon.store.behind_s = lambda: 2.0
    daemon.commit(numbered([0])).stop()
    assert "was still reading its input when it stopped" in cli.text("where", "--state-dir", daemon.store.state_dir)
