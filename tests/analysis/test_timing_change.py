"""`timing --baseline`: it sees what was planted, and does not cry wolf."""

import math
import random

import pytest

from collector.analysis.launch_times import LaunchTimes
from collector.analysis.noise import t_quantile
from collector.analysis.question import EachRun
from collector.analysis.timing_change import TimingChange
from collector.model.batch import Batch
from collector.model.labels import Labels
from tests.analysis.runs import launch, write_run

A, B, C = 0x10001, 0x10002, 0x10003


def timed(rng, launches, slowdown=1.0, *, jobs=1, luck=0.03, memory=0.0, job_luck=0.0, cold=1.0, numbered=True):
    """Four cores that agree within 0.5%, in launches whose `luck` they share and that keep `memory` of the last."""
    each = EachRun(lambda: LaunchTimes(Labels()))
    for job in range(jobs):
        of_job, shared, cores = rng.gauss(0, job_luck), [rng.gauss(0, luck) for _ in "ABC"], [[], [], [], []]
        for number in range(launches):
            shared = [memory * it + math.sqrt(1 - memory**2) * rng.gauss(0, luck) for it in shared]
            for core, records in enumerate(cores):
                cycle = entry = number * 10**6 + core
                stamp = {"kind": "timestamp", "core_type": "aiv", "core_id": core, "entry": entry}
                stamp |= {"launch": number} if numbered else {}
                records.append(stamp | {"desc": 0, "cycle": cycle})
                for desc, usual, own in zip((A, B, C), (500, 4000 * slowdown, 900), shared, strict=True):
                    cycle += round(usual * math.exp(of_job + own + rng.gauss(0, 0.005)) * (1 if number else cold))
                    records.append(stamp | {"desc": desc, "cycle": cycle})
        for records in cores:
            each.add(Batch({"run": f"job{job}"}, records))
    return each


def trials(count, new, old, slowdown=1.0, **noise):
    rng = random.Random(1)
    pairs = ((timed(rng, new, slowdown, **noise), timed(rng, old, **noise)) for _ in range(count))
    return [TimingChange(*pair, Labels(), fail_over=0.05).result() for pair in pairs]


def alarms(results):
    return sum(any(it["verdict"] != "noise" for it in (*result["stages"], result["launch"])) for result in results)


@pytest.mark.parametrize(("freedom", "risk", "t"), [(1, 0.05, 12.706), (4, 0.01, 4.604), (9, 0.001, 4.781)])
def test_students_quantiles_are_those_of_the_tables(freedom, risk, t):
    assert t_quantile(risk, freedom) == pytest.approx(t, rel=1e-3)


@pytest.mark.parametrize(
    ("new", "old", "noise"),
    [
        (2, 2, {}),
        (3, 3, {"luck": 0.1}),
        (1, 6, {}),
        (8, 8, {"numbered": False}),
        (30, 30, {"memory": 0.4}),
        (2, 2, {"jobs": 3, "job_luck": 0.1}),
    ],
)
def test_runs_of_one_kernel_seldom_differ(new, old, noise):
    results = trials(100, new, old, **noise)
    assert alarms(results) <= 9  # at a true rate of 5%, 100 trials give more once in 35 times
    assert sum(not it["passed"] for it in results) <= 5


@pytest.mark.parametrize(
    ("launches", "slowdown", "noise"),
    [(3, 1.3, {}), (10, 1.1, {}), (10, 1.1, {"cold": 2}), (2, 1.3, {"jobs": 4, "job_luck": 0.03})],
)
def test_a_planted_slowdown_is_seen_where_it_is(launches, slowdown, noise):
    results = trials(30, launches, launches, slowdown, **noise)
    stages = [it["stages"][1] for it in results]
    assert sum(it["verdict"] == "slower" and it["over_limit"] for it in stages) >= 27
    assert sum(it["low"] < slowdown - 1 < it["high"] for it in stages) >= 28
    assert sum(it["stages"][0]["verdict"] != "noise" for it in results) <= 2


def test_launches_without_numbers_are_told_by_time():
    numbered, unnumbered = (trials(1, 7, 7, 1.2, numbered=it) for it in (True, False))
    assert numbered == unnumbered


@pytest.mark.parametrize(("doubted", "verdict"), [(range(0, 12, 4), "noise"), (range(12), "unproven")])
@pytest.mark.parametrize("desc", [0, B, C])
def test_a_launch_with_a_doubtful_stamp_does_not_seem_shorter(desc, doubted, verdict):
    def run(doubted):
        each = EachRun(lambda: LaunchTimes(Labels()))
        for number in range(12):
            stamp = {"kind": "timestamp", "core_type": "aiv", "core_id": 0, "entry": number * 10**6}
            for index, own in enumerate((0, A, B, C)):
                marks = {"doubtful": True} if number in doubted and own == desc else {}
                each.add(Batch({"run": "job"}, [stamp | {"desc": own, "cycle": stamp["entry"] + 500 * index} | marks]))
        return each

    result = TimingChange(run(()), run(doubted), Labels(), fail_over=0.05).result()
    assert (result["passed"], result["launch"]["verdict"]) == (True, verdict)


def write(folder, cycles, launches=3, last=C, slow_core=1):
    def stamps(number, core):
        took = cycles * (slow_core if core == 0 else 1) + number + core
        return launch(10**6 * (number + 1), (A, 100), (B, 100 + took), (last, 200 + took), block=core)

    return write_run(folder, *([it for number in range(launches) for it in stamps(number, core)] for core in range(8)))


def test_the_command_gates_on_the_limit(cli):
    write("old", 1000), write("new", 1100)
    result = cli.json("timing", "new", "--baseline", "old", "--fail-over", "5%", "--soc", "a2", status=1)
    assert [(it["verdict"], it["over_limit"]) for it in (*result["stages"], result["launch"])] == [
        ("noise", False),
        ("slower", True),
        ("noise", False),
        ("slower", True),
    ]
    assert result["stages"][1]["old"] == {"cycles": 1004.5, "us": 20.09, "count": 24, "samples": 3}
    assert (result["launch"]["old"]["cycles"], result["launch"]["new"]["cycles"]) == (1208, 1308)
    assert "Passed" in cli.text("timing", "new", "--baseline", "old", "--fail-over", "0.2")
    assert "faster" in cli.text("timing", "old", "--baseline", "new", "--fail-over", "5%")
    assert "+10.0%" in cli.text("timing", "new", "--baseline", "old")
    assert cli.json("timing", "new", "--baseline", "old", "--launch", "1-")["new"]["launches"] == 2


def test_the_whole_launch_shows_one_slow_core_of_one_rank(cli):
    for rank in range(4):
        write(f"old/rank-{rank}", 1000), write(f"new/rank-{rank}", 1000, slow_core=2 if rank == 2 else 1)
    result = cli.json("timing", "new", "--baseline", "old", "--fail-over", "5%", status=1)
    assert [it["name"] for it in (*result["stages"], result["launch"]) if it["over_limit"]] == ["whole launch"]
    assert (result["new"]["devices"], result["launch"]["new"]["samples"]) == (4, 3)


def test_single_launches_prove_nothing_and_say_so(cli):
    write("old", 1000, launches=1), write("new", 1500, launches=1, last=0x10009)
    result = cli.json("timing", "new", "--baseline", "old", "--fail-over", "5%", status=1)
    assert [it["verdict"] for it in result["stages"]] == ["noise", "unproven", "added", "removed"]
    assert "cannot tell a change from noise" in result["warnings"][0]
    assert cli.json("timing", "old", "--baseline", "old", "--fail-over", "0%")["passed"]


def test_wrong_calls(cli):
    write("old", 1000), write_run("one", launch(100))
    assert "give --baseline" in cli.error("timing", "old", "--fail-over", "5%")
    for limit in ("5", "-5%", "nan%", "fast"):
        assert "write it as 5%" in cli.error("timing", "old", "--baseline", "old", f"--fail-over={limit}")
    assert "no launch of the baseline has two timestamps" in cli.error("timing", "old", "--baseline", "one")
