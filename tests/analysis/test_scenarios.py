"""Each command names the fault that the simulator planted, and finds none in a clean run."""

import shutil

import pytest

from collector import read
from collector.sim import job as simulator
from collector.sim.job import run_job

SCENARIOS = ["clean", "stale-tile", "stuck", "slow"]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each has another seed, so its blocks run on other cores."""
    root = tmp_path_factory.mktemp("jobs")
    return root, {name: run_job(root / name, name, launches=1, seed=seed) for seed, name in enumerate(SCENARIOS)}


def check_the_three_answers(cli, jobs, source, *flags):
    clean, stale, stuck, slow = map(source, SCENARIOS)

    found = cli.json("diff", stale, clean, *flags, status=1)
    first, block = found["first"], jobs["stale-tile"].blocks[17]
    assert (first["desc"], first["block"], first["occurrence"]) == (2, block, 5)
    assert (first["a"]["core"], first["a"]["repeats"]) == ("aiv 17", True)
    assert first["b"]["core"] == f"aiv {jobs['clean'].blocks.index(block)}" != "aiv 17"
    assert [(desc["compared"], desc["different"]) for desc in found["descs"]] == [(600, 0), (600, 1)]
    assert cli.text("diff", slow, clean, *flags).startswith("No difference in 1200 tensors.")

    [run] = cli.json("where", stuck, *flags)["runs"]
    assert [(group["cores"], group["text"], group["odd"]) for group in run["groups"]] == [
        ("aiv 17", "tile 5: before CopyOut", True),
        ("aiv 0-16, 18-74", "tile 7: after CopyOut", False),
    ]
    assert cli.text("where", clean, *flags).endswith("s ago\nEvery core was last seen at the same place.\n")

    [run] = cli.json("timing", slow, *flags)["runs"]
    outliers = [(stage["name"], core["core"]) for stage in run["stages"] for core in stage["outliers"]]
    assert outliers == [("0x10002 -> 0x10003", "aiv 17")]
    assert cli.text("timing", clean, "--soc", "a2", *flags).endswith("No core stands out.\n")


def test_from_files(cli, jobs):
    root, by_name = jobs
    check_the_three_answers(cli, by_name, lambda name: root / name)


def collect(broker, start_daemon, folder):
    """Returns the flags that read the daemon, once it has sent all of `folder`."""
    daemon = start_daemon("--watch", folder, "--broker", broker.url)
    done = f"records: {sum(1 for _ in read(folder)):,}; losses: 0; messages unsent: 0"
    daemon.wait_for(lambda: daemon.status.endswith(done), "the daemon to have it all")
    return "--broker", broker.url


def test_from_the_broker(cli, jobs, broker, start_daemon):
    root, by_name = jobs
    flags = collect(broker, start_daemon, root)
    check_the_three_answers(cli, by_name, "run:{}".format, *flags)
    assert "no run matches: the broker holds 4 runs, such as" in cli.error("where", "run:typo", *flags)


def test_a_run_that_lies_directly_in_the_watched_folder(cli, tmp_path, broker, start_daemon):
    folder = shutil.move(run_job(tmp_path / "job", "demo").folder, tmp_path / "watched")
    flags = collect(broker, start_daemon, folder)

    assert cli.text("diff", "run:.", folder, *flags).startswith("No difference in 32 tensors.")
    [run] = cli.json("where", *flags)["runs"]
    assert [it["core"] for it in run["asserts"] + run["nonfinite"]] == ["aiv 2", "aiv 2"]
    assert cli.json("where", f"run:{run['run']}", *flags)["runs"] == [run]
    shown = [cli.json("show", source, "--desc", 2, "--core", 2, *flags)["values"] for source in ("run:.", folder)]
    assert shown[0] == shown[1]
    assert cli.json("export", "run:.", "--out", "out", *flags)["tensors"] == 32
    assert len(list(tmp_path.glob("out/run/*.npy"))) == 32


def test_the_fault_is_found_where_rings_wrap_and_the_runtime_sends_bytes_twice(cli, tmp_path, monkeypatch):
    for seed, name in enumerate(["clean", "stale-tile"]):
        monkeypatch.setitem(simulator.SCENARIOS, name, simulator.SCENARIOS[name]._replace(cores=20))
        job = run_job(tmp_path / name, name, launches=5, seed=seed)
    found = cli.json("diff", "stale-tile", "clean", "--desc", 2, status=1)
    assert (found["first"]["block"], found["first"]["occurrence"]) == (job.blocks[17], 37)
    assert [(desc["compared"], desc["different"]) for desc in found["descs"]] == [(800, 1)]


def test_a_core_that_stopped_has_missing_dumps(cli, jobs):
    root, by_name = jobs
    first = cli.json("diff", root / "stuck", root / "clean", status=1)["first"]
    assert (first["desc"], first["block"], first["occurrence"]) == (1, by_name["stuck"].blocks[17], 6)
    assert first["problem"] == {"kind": "missing", "side": "a"}
