"""Every question, of records that name only a block, or nobody."""

import csv
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from tests.analysis.runs import dump, write_blocks, write_run
from tests.support import console
from tests.support.containers import LinearWorkspace, linear_tensor
from tests.support.processes import ascdump
from tests.support.publishing import Collector, printf

TILES = [np.float32([1e-8, 0.1234567, 3, 4]) + block for block in range(2)]
TPRINT = """\
-----------------------------------------------------------------------------
---------------------------------HiIPU Print---------------------------------
-----------------------------------------------------------------------------
=> Vec 1
=== [TPRINT Tile] Data Type: float32, Layout: ND, TileType: Vec ===
  Shape: [1, 2], Valid Shape: [1, 2]
  1.0000   2.0000
"""


def log(*parts, name="job.log"):
    Path(name).write_text("".join(parts))
    return name


def tiles_log(tiles=TILES, name="job.log"):
    return log(*(console.tensor(tile, 1, block) for block, tile in enumerate(tiles)), name=name)


def test_host_lines_are_no_core_and_blocks_are(cli):
    lines = [f"[AIV Block {block}/4] {'waiting' if block == 2 else 'done'}\n" for block in range(4)]
    log("loading\n", *lines, "step 1\n")
    assert cli.text("where", "job.log").splitlines() == [
        "Last seen:",
        "    aiv block 2 last printed `waiting`",
        "    3 blocks (aiv block 0-1, 3) last printed `done`",
        "The last record that names no core, which may be the host's: `step 1`",
    ]
    assert cli.json("where", "job.log", "--no-host-lines")["runs"][0]["unnamed"] == []
    for flags, cores in [(["--core", "aiv"], 4), (["--block", "1-2"], 2), (["--core", "aiv block 3"], 1)]:
        assert sum(group["count"] for group in cli.json("where", "job.log", *flags)["runs"][0]["groups"]) == cores
    assert "widen the filters" in cli.error("where", "job.log", "--core", "2")


def test_leaving_out_host_lines_hides_no_silent_block(cli):
    log("loading\n", *(f"[AIV Block {block}/4] done\n" for block in (0, 1, 3)))
    assert cli.json("where", "job.log", "--no-host-lines")["runs"][0]["silent"] == ["aiv block 2 of 4"]


def test_an_assert_that_the_console_repeats_is_listed_once(cli):
    failed = "[ASSERT] [CANN_VERSION : 8.5.0][TimeStamp : 0] k.h:21: Assertion `a' row {}\n"
    log(*(console.head(f"AIV-{core}") + failed.format(core) for core in (4, 5, 4, 4)))
    asserts = cli.json("where", "job.log")["runs"][0]["asserts"]
    assert [(it["core"], it["times"], it["op"]) for it in asserts] == [("aiv 4", 3, "Scale"), ("aiv 5", 1, "Scale")]


@pytest.mark.parametrize("reference", ["files", "golden.npy"])
def test_diff_allows_for_rounding_and_says_so(cli, reference):
    write_blocks("files", *([tile] for tile in TILES))
    np.save("golden.npy", np.concatenate(TILES))
    exact = ["--rtol", 0, "--atol", 0]
    assert cli.json("diff", tiles_log(), reference, *exact)["rounding"] == {"rtol": 0, "atol": 1e-6}
    assert "the values of A came from text, rounded to 6 decimals" in cli.text("diff", "job.log", reference)
    first = cli.json(
        "diff", tiles_log([TILES[0] + np.float32([3e-6, 0, 0, 0]), TILES[1]]), reference, *exact, status=1
    )["first"]
    assert (first["block"], first["problem"]["values"]["index"]) == (0, [0])
    assert "rounding" not in cli.json("diff", "files", reference)


def test_text_without_blocks_is_matched_in_order_with_a_warning(cli):
    log(*(console.tensor(tile, 1).replace("[AIV Block 0] ", "") for tile in TILES))
    assert "names no block for desc 1" in cli.text("diff", "job.log", write_blocks("files", *([it] for it in TILES)))
    np.save("1.npy", np.concatenate([TILES[0], TILES[0]]))
    first = cli.json("diff", "job.log", "1.npy", status=1)["first"]
    assert (first["block"], first["occurrence"]) == (None, 1)
    assert cli.text("show", "job.log").startswith("desc 1, occurrence 0\nfloat32 [4] at UB 0x40\n")


def test_a_cube_cores_slot_is_matched_with_its_number_in_the_text(cli):
    workspace = LinearWorkspace()
    workspace.launch(51).write(linear_tensor(TILES[1].tobytes(), "float32", 4, desc=1, position="L1"))
    Path("workspace.bin").write_bytes(workspace.memory)
    log(console.head("AIC-1", core_type="AIC"), console.tensor(TILES[1], 1, None))
    assert cli.json("diff", "job.log", "workspace.bin")["descs"][0]["compared"] == 1


def test_what_the_console_cannot_show_is_no_difference(cli):
    values = np.arange(6, dtype=np.int32)
    write_run("files", [dump(values, 1, shape=(2, 2))])
    mismatch = "shape is [2, 2], dumpSize is 6, dumpSize is greater than shapeSize.\n"
    log(console.tensor_line(1, "int32", 6), mismatch, "[[0,1],\n[2,3]]\n")
    assert cli.json("diff", "job.log", "files")["equal"]


@pytest.mark.parametrize("values", ["", "[1.000000, 2.0"])
def test_a_tensor_that_was_cut_is_short(cli, values):
    log(console.tensor_line(1, "float32", 4), values)
    problem = cli.json("diff", "job.log", write_blocks("files", TILES[:1]), status=1)["first"]["problem"]
    assert (problem["kind"], problem["side"]) == ("short", "a")
    assert "records were lost (truncated)" in cli.text("show", "job.log")
    assert cli.json("export", "job.log", "--out", "out")["tensors"] == 1


def test_stand_ins_are_not_given_as_facts(cli):
    log(TPRINT)
    assert cli.text("show", "job.log").startswith(
        "(no desc), block 1, occurrence 0\nfloat32 [1, 2] at UB, from aiv block 1"
    )
    assert "desc" not in cli.json("where", "job.log")["runs"][0]["groups"][0]["members"][0]
    cli.text("export", "job.log", "--out", "out")
    [row] = csv.DictReader(Path("out/index.csv").read_text().splitlines())
    assert (row["file"], row["desc"], row["addr"], row["decimals"]) == ("job_log/aiv_block1_0000.npy", "", "", "4")
    operand = "{ desc = 0, count = 128 }"
    Path("call.toml").write_text(f'api = "RpSort16"\narch = 2002\nrepeat = 1\ndst = {operand}\nsrc0 = {operand}')
    rules = cli.json("check-sort", "call.toml", "job.log")["rules"]
    assert {(rule["rule"], rule["verdict"]) for rule in rules} == {("alignment", "unproven")}


def stamps(*triples):
    line = "descId is {}, rsv is 0, timeStamp is {}, pcPtr is 0, entry is {}.\n"
    return log(*(line.format(desc, entry + after, entry) for entry, desc, after in triples))


def test_stamps_that_name_no_core_are_paired_by_their_entry(cli):
    stamps((100, 0, 0), (100, 70001, 5), (103, 0, 0), (103, 70001, 7), (100, 70002, 25), (103, 70002, 47))
    [run] = cli.json("timing", "job.log", "--soc", "950", "--trace", "trace.json")["runs"]
    assert [(it["count"], it["cycles"]["p50"], it["cycles"]["max"]) for it in run["stages"]] == [(2, 5, 7), (2, 20, 40)]
    events = [it for it in json.loads(Path("trace.json").read_text())["traceEvents"] if it["ph"] == "X"]
    for one, other in pairwise(sorted(events, key=lambda it: (it["tid"], it["ts"]))):
        assert one["tid"] != other["tid"] or one["ts"] + one["dur"] <= other["ts"]


def test_cores_that_share_an_entry_are_not_timed_across_polls(cli):
    stamps((100, 0, 0), (100, 70001, 5), (100, 0, 0), (100, 70001, 7), (500, 0, 0), (100, 70002, 25))
    [run] = cli.json("timing", "job.log")["runs"]
    assert [it["count"] for it in run["stages"]] == [2]
    assert "some cores began at the same cycle" in run["warnings"][0]


def test_a_kind_from_a_newer_daemon_is_harmless(cli, broker, scratch):
    strange = {"kind": "counter", "core_type": "aiv", "core_id": 0, "desc": 1, "entry": 9, "value": {"hits": [1]}}
    known = [{"kind": "timestamp", "core_type": "aiv", "core_id": 0, "desc": 7, "cycle": at, "pc": 0} for at in (1, 4)]
    with Collector(scratch, broker.url) as daemon:
        daemon.commit([known[0], strange, known[1], printf("last\n"), strange]).wait_sent()
        assert "aiv 0 last printed `last`" in cli.text("where", "--broker", broker.url)
        assert cli.json("timing", "--broker", broker.url)["runs"][0]["stages"][0]["cycles"]["max"] == 3
        assert cli.json("export", "--out", "out", "--broker", broker.url)["texts"] == 1
        assert "2 counter" in cli.error("show", "--broker", broker.url)
        for output, words in (("text", "'hits': [1]"), ("jsonl", '"value":{"hits":[1]}'), ("vendor", "'hits': [1]")):
            result = ascdump("tail", "--no-follow", "--broker", broker.url, "--format", output, "--data", "values")
            assert (result.returncode, (result.stdout + result.stderr).count(words)) == (0, 2)
