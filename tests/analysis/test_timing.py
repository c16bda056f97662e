import json
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from collector.analysis.histogram import Histogram
from collector.analysis.intervals import Intervals
from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.labels import Labels
from tests.analysis.runs import dump, launch, write_run
from tests.support.containers import LinearWorkspace, linear_timestamp

A, B = 0x10001, 0x10002


def stages(cli, *args):
    return {stage["name"]: stage for stage in cli.json("timing", *args)["runs"][0]["stages"]}


@pytest.mark.parametrize(("flags", "us"), [(["--soc", "A2"], 2), (["--soc", "950"], 0.1), (["--hz", "1e8"], 1)])
def test_percentiles_in_cycles_and_microseconds(cli, flags, us):
    launches = [launch(1000 * cycles, (0x30, 0), (0x61, cycles)) for cycles in range(1, 101)]
    write_run("a", *([stamp for one in half for stamp in one] for half in (launches[:50], launches[50:])))
    stage = stages(cli, "a", *flags)["TIME_STAMP_TPIPE -> TIME_STAMP_MATMUL_SERVER_INIT"]
    assert (stage["count"], stage["cycles"], stage["max_on"]) == (100, {"p50": 50, "p99": 99, "max": 100}, "aiv 1")
    assert stage["us"]["max"] == pytest.approx(us)
    assert stage["slowest"] == {"core": "aiv 1", "mean_cycles": 75.5, "ratio": 75.5 / 25.5}


def test_nothing_is_subtracted_across_launches(cli):
    write_run("a", launch(100, (A, 5), (B, 9)) + launch(900, (A, 5), (B, 9))[1:] + launch(2000, (A, 1)))
    found = {name: (stage["count"], stage["cycles"]["max"]) for name, stage in stages(cli, "a").items()}
    assert found == {"TIME_STAMP_WRAP_FIRST -> 0x10001": (2, 5), "0x10001 -> 0x10002": (2, 4)}
    assert "nothing to time" in cli.text("timing", "a", "--desc", hex(A))


def test_nor_in_a_linear_workspace(cli):
    workspace = LinearWorkspace()
    workspace.launch(0).write(*(linear_timestamp(*stamp) for stamp in [(0, 10), (A, 12), (0, 500), (A, 503), (A, 7)]))
    Path("a.bin").write_bytes(workspace.memory)
    [stage] = stages(cli, "a.bin").values()
    assert (stage["count"], stage["cycles"]["max"]) == (2, 3)


def test_nor_across_a_loss_or_from_a_stamp_that_was_sent_twice():
    core, intervals = {"core_type": "aiv", "core_id": 0}, Intervals(Labels(), Filter())
    records = [
        {"kind": "timestamp", "desc": A, "cycle": cycle, "entry": 1} if cycle else {"kind": "loss", "reason": "overrun"}
        for cycle in (10, 12, None, 50, 53, 12, 57)
    ]
    assert [interval.cycles for interval in intervals.add(Batch({}, [core | record for record in records]))] == [
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(("ms", "warned"), [(5, False), (301, True), (450, False), (603, True), (6000, False)])
def test_a_wait_on_a_full_ring_is_pointed_out(cli, ms, warned):
    write_run("a", launch(1, (A, ms * 50_000)))
    assert ("close to a multiple of 300 ms" in cli.text("timing", "a", "--soc", "a3")) == warned


def test_the_trace_has_a_track_for_each_core(cli):
    write_run("a", launch(100, (A, 50), (B, 200)), launch(150, (A, 25), block=1))
    Path("labels.toml").write_text('[timestamps]\n0x10001 = "In"\n0x10002 = "Out"\n0 = "Go"')
    for _ in range(2):
        cli.text("timing", "a", "--soc", "a2", "--trace", "trace.json", "--labels", "labels.toml")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert [(tracks[it["tid"]], it["name"], it["ts"], it["dur"]) for it in events if it["ph"] == "X"] == [
        ("aiv 0", "Go -> In", 2, 1),
        ("aiv 0", "In -> Out", 3, 3),
        ("aiv 1", "Go -> In", 3, 0.5),
    ]


def test_wrong_calls(cli):
    write_run("a", launch(1, (A, 5)))
    assert "needs the clock's rate" in cli.error("timing", "a", "--trace", "trace.json")
    assert "is no clock rate" in cli.error("timing", "a", "--hz", "nan")
    assert "keep one" in cli.error("timing", "a", "--hz", "1e9", "--soc", "a2")
    assert "not an earlier trace" in cli.error("timing", "a", "--soc", "a2", "--trace", "a/asc_kernel_data_aiv_0.bin")
    assert "ASCENDC_TIME_STAMP_ON" in cli.error("timing", write_run("b", [dump(np.ones(1))]))


def test_percentiles_of_many_values_are_within_a_thousandth():
    histogram, values = Histogram(), random.Random(0).sample(range(10**7), 20_000)
    for value in values:
        histogram.add([value])
    values.sort()
    assert (histogram.exact, histogram.max) == (False, values[-1])
    assert [histogram.percentile(50), histogram.percentile(99)] == pytest.approx([values[9999], values[19799]], 1e-3)


@pytest.mark.parametrize(("cycles", "slow"), [([0, 0, 5000], ["aiv 2"]), ([2, 2, 5], []), ([0, 0, 0], [])])
def test_a_stage_of_hardly_a_tick(cli, cycles, slow):
    write_run("a", *(launch(1000, (7, taken), block=block) for block, taken in enumerate(cycles)))
    [stage] = cli.json("timing", "a")["runs"][0]["stages"]
    assert [core["core"] for core in stage["outliers"]] == slow


COPY = 0x32


def test_built_in_stamps_do_not_split_the_kernels_own_stages(cli):
    write_run("a", launch(100, (A, 5), (COPY, 8), (COPY, 20), (B, 45)))
    own = {name: stage["cycles"]["max"] for name, stage in stages(cli, "a").items()}
    assert own == {"TIME_STAMP_WRAP_FIRST -> 0x10001": 5, "0x10001 -> 0x10002": 40}
    assert [stage["cycles"]["max"] for stage in stages(cli, "a", "--built-in").values()] == [5, 3, 12, 25]
    assert [stage["cycles"]["max"] for stage in stages(cli, "a", "--desc", "0x32,0x10002").values()] == [12, 25]
    report = cli.text("timing", "a", "--soc", "950", "--trace", "trace.json")
    assert "passed over: TIME_STAMP_MTE2_DATACOPY" in report
    assert "0x10001 (65537) -> 0x10002 (65538)" in report
    assert [it["args"]["cycles"] for it in slices()] == [5, 40]


def slices():
    return [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]


@pytest.mark.parametrize(("flags", "wait"), [(["--soc", "950"], "15 ms"), ([], "15,000,000 cycles")])
def test_the_wait_on_a_full_ring_is_counted_in_cycles(cli, flags, wait):
    write_run("a", launch(1, (A, 30_100_000), (B, 330_100_000)))
    [warning] = cli.json("timing", "a", *flags)["runs"][0]["warnings"]
    assert warning.startswith(f"TIME_STAMP_WRAP_FIRST -> 0x10001 (65537) took close to a multiple of {wait}")
    assert "simd_printf_fifo_size_per_core" in warning


@pytest.mark.parametrize(("soc", "cycle_ns"), [("a2", 20), ("950", 1)])
def test_slices_never_overlap_at_real_cycle_counts(cli, soc, cycle_ns):
    ends = np.cumsum(np.random.default_rng(0).integers(0, 500, 600)).tolist()
    stamps = [((A, B)[index % 2], end) for index, end in enumerate(ends)]
    write_run("a", launch(800_000_000_000_123, *stamps), launch(799_000_000_000_000, (A, 1), block=1))
    cli.text("timing", "a", "--soc", soc, "--trace", "trace.json")
    *first, earlier = slices()
    assert earlier["ts"] >= 0
    assert [round(it["dur"] * 1000) for it in first] == [it["args"]["cycles"] * cycle_ns for it in first]
    for one, following in pairwise(first):
        assert one["ts"] + one["dur"] <= following["ts"]
        assert round(one["ts"] * 1000) + round(one["dur"] * 1000) == round(following["ts"] * 1000)
