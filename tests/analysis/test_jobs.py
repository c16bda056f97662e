"""Every question, put to a job of many ranks."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from collector.analysis.job_where import JobWhere
from collector.analysis.show import Show, ShowOptions
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.output.reports.job_where import report
from collector.reading.reader import Files
from collector.sim import tlv
from collector.sim.training import Training
from tests.analysis.runs import dump, launch, write_run

NAN, INF, ONES = np.float32([1, np.nan]), np.float32([1, np.inf]), np.float32([1, 1])


def train(fault=None, folder="job", started="20260114093012", **changes):
    small = {"ranks": 4, "cores": 3, "steps": 6, "faulty_rank": 2, "faulty_core": 1, "faulty_step": 3}
    Training(fault, **small | changes).run(Path(folder), started)
    return folder


@pytest.fixture(autouse=True)
def labels(cli, monkeypatch):
    Path("labels.toml").write_text('[tensors]\n1 = "mask"\n2 = "probs"\n3 = "grads"\n[timestamps]\n2 = "two"\n')
    monkeypatch.setenv("ASCDUMP_LABELS", "labels.toml")


def test_a_nan_is_traced_to_its_rank_launch_core_and_tensor(cli):
    Training("nan", cores=6).run(Path("job"))
    lines = cli.text("where", "job").splitlines()
    assert lines[0] == "First NaN: rank 13, launch 37, aiv 5, probs (desc 2)"
    assert lines[3:6] == [
        "        launch 37: 1 core of rank 13, in probs (desc 2)",
        "        launch 38: 5 cores of rank 13, in grads (desc 3)",
        "        launch 39: 90 cores of ranks 0-12, 14-15, in grads (desc 3)",
    ]
    assert [line for line in lines if line.startswith("    rank")] == [
        "    rank 13, in launch 39:",
        "    ranks 0-12, 14-15, in launch 39:",
    ]


def test_json_names_the_tensor_that_show_goes_to(cli):
    answer = cli.json("where", train("nan"))
    expected = {"kind": "nan", "rank": 2, "launch": 3, "core": "aiv 1", "desc": 2, "occurrence": 3, "block": 1}
    assert expected.items() <= answer["first"].items()
    assert [run["rank"] for run in answer["runs"]] == [0, 1, 2, 3]
    shown = cli.json("show", "job", "--first-nan")
    assert (shown.pop("first_nan"), shown["values"][3]) == ([3], "nan")
    assert shown == cli.json("show", "job", "--rank", 2, "--block", 1, "--desc", "probs", "--occurrence", 3)
    assert shown == cli.json("show", "job", "--rank", 2, "--block", 1, "--desc", "probs", "--launch", 3)
    assert cli.text("show", "job", "--first-nan").startswith("desc 2 (probs), rank 2, block 1, occurrence 3\n")


def test_the_users_line_gives_the_launch_as_a_flag_or_in_the_labels(cli):
    assert cli.text("where", train("nan", stamped=False)).startswith("First NaN: rank 2, aiv 1, probs (desc 2)\n")
    assert cli.json("where", "job", "--launch-pattern", r"step (\d+)")["first"]["launch"] == 3
    Path("labels.toml").write_text(r"launch = 'step (\d+)'")
    assert [cli.json("where", "job")["first"][name] for name in ("launch", "occurrence")] == [3, 3]
    assert "has no group" in cli.error("where", "job", "--launch-pattern", "step")


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("ranks", [2, 4])
def test_a_stuck_rank_stands_out(cli, stamped, ranks):
    lead, *_ = cli.text("where", train("stuck", stamped=stamped, ranks=ranks, faulty_rank=1)).splitlines()
    assert lead.startswith(f"Odd one out: rank 1, {'launch 3, ' * stamped}aiv 1 (block 1) last dumped desc 2 (probs)")


@pytest.mark.parametrize("line", ["rank {rank} step {step} loss 0.{rank}\n", "done\n"])
def test_a_rank_that_is_only_behind_stands_out(cli, line):
    for rank in range(4):
        steps = range(3 if rank == 2 else 5)
        write_run(f"job/rank-{rank}", [tlv.printf(line.format(rank=rank, step=step)) for step in steps])
    folds = cli.json("where", "job")["jobs"][0]["ranks"]
    assert [(fold["ranks"], fold["odd"]) for fold in folds] == [([2], True), ([0, 1, 3], False)]


def test_a_healthy_job_with_a_mask_has_no_finding_but_a_silent_rank_is_one(cli):
    assert cli.json("where", train())["first"] is None
    assert "No rank stands out." in cli.text("where", "job")
    assert "no matching tensor has a NaN" in cli.error("show", "job", "--first-nan")
    shutil.rmtree("job/rank-1")
    assert cli.text("where", "job").startswith("No records of rank 1.\n")
    assert "No records" not in cli.text("where", "job", "--rank", "0,2,3")


def test_padding_and_an_inf_hide_no_later_nan(cli):
    Path("labels.toml").write_text('[tensors]\n1 = { layout = "NZ", shape = [3, 16] }')
    padded = np.float16([1] * 255 + [np.nan])
    answer = cli.json("where", write_run("a", [dump(padded, 1), dump(INF, 2), dump(NAN, 3), dump(padded, 1)]))
    assert [(it["kind"], it["desc"]) for it in answer["jobs"][0]["firsts"]] == [("nan", 3), ("inf", 2)]
    assert answer["runs"][0]["groups"][0]["text"] == "desc 1"


def test_within_a_launch_the_earlier_dump_is_first_and_ties_are_told(cli):
    for rank, first in enumerate([ONES, NAN, ONES, NAN]):
        write_run(f"job/rank-{rank}", [*launch(1000), dump(first, 2), dump(NAN, 3)])
    assert "    It shows just as early on rank 3.\n" in cli.text("where", "job")
    assert cli.json("where", "job")["first"]["rank"] == 1


def test_an_assert_before_the_nan_leads(cli):
    write_run("job/rank-0", [*launch(1000), *launch(9000), dump(NAN)])
    write_run("job/rank-1", [*launch(1000), tlv.assertion("k.cpp", 9, "n > 0")])
    first, second, *_ = cli.text("where", "job").splitlines()
    assert first.startswith("First assert: rank 1, launch 0, aiv 0, [ASSERT] k.cpp:9")
    assert second == "First NaN: rank 0, launch 1, aiv 0, mask (desc 1)"


def test_two_starts_in_one_folder_are_two_jobs(cli):
    train("nan"), train(started="20260114093100")
    jobs = cli.json("where", "job")["jobs"]
    assert [(job["job"], len(job["runs"]), len(job["firsts"])) for job in jobs] == [
        ("rank-*/printf/20260114093012", 4, 1),
        ("rank-*/printf/20260114093100", 4, 0),
    ]
    cli.text("export", "job", "--out", "out", "--core", 0, "--launch", 5, "--desc", "grads")
    with Path("out/index.csv").open() as index:
        assert sorted((row["job"], row["launch"]) for row in csv.DictReader(index)) == [
            (it["job"], "5") for it in jobs for _ in range(4)
        ]


def test_64_ranks_of_75_cores_that_all_differ_fit_a_screen(cli):
    with JobWhere(Labels(), EVERYTHING) as question:
        for rank, core in np.ndindex(64, 75):
            own = {"core_type": "aiv", "core_id": core, "launch": rank}
            nan = {"kind": "tensor", "desc": core, "dtype": "float16", "count": 2, "stats": {"nan": 1, "inf": 0}}
            failed = {"kind": "assert", "text": f"{'x' * (core % 9)} {rank}"}
            lost = {"kind": "loss", "reason": f"reason{rank}"}
            question.add(Batch({"run": f"rank-{rank}", "rank": rank}, [own | nan, own | failed, own | lost]))
        assert len(list(report(question.result()))) <= 48


def test_timing_names_the_slow_rank_and_not_each_of_its_cores(cli):
    text = cli.text("timing", train("slow"))
    assert [line for line in text.splitlines() if " is slow on " in line] == [
        "0x10001 (65537) -> 0x10002 (65538) is slow on rank 2 (3.0x), against the typical rank's mean."
    ]
    stage = cli.json("timing", "job", "--launch", "1-2")["jobs"][0]["stages"][1]
    assert (stage["count"], stage["cycles"]) == (24, {"p50": 400, "p99": 1200, "max": 1200})


def test_a_name_chooses_its_own_kind_of_desc(cli):
    write_run("a", [*launch(1000, (2, 5)), dump(ONES, 2)])
    assert cli.json("export", "a", "--out", "b", "--desc", "probs")["timestamps"] == 0
    assert cli.json("export", "a", "--out", "c", "--desc", "two")["tensors"] == 0
    assert "or as a name from --labels" in cli.error("where", "a", "--desc", "porbs")


def test_show_reaches_a_nan_that_is_far_into_its_tensor(cli):
    values = np.ones((100, 64), np.float16)
    values[90, 2] = np.nan
    assert "The first NaN is at [90, 2].\n\n[90, 0]  1.0 1.0 nan" in cli.text(
        "show", write_run("a", [dump(values)]), "--first-nan"
    )


def test_show_says_which_occurrences_still_have_their_bytes(cli):
    [batch] = Files([Path(write_run("a", [dump(ONES)] * 5))])
    for record in batch.records[:2]:
        del record["data"]
    with Show(Labels(), EVERYTHING, ShowOptions(0, None, None, False)) as question:
        question.add(batch)
        with pytest.raises(AscdumpError, match="bytes of occurrence 0 are no longer stored; choose from 2 to 4"):
            question.result()


def test_doubtful_records_count_for_nothing(cli):
    [batch] = Files([Path(write_run("a", [dump(ONES), dump(ONES), dump(NAN), tlv.printf("old\n")]))])
    batch.records[1]["doubtful"] = batch.records[3]["doubtful"] = True
    with JobWhere(Labels(), EVERYTHING) as question:
        question.add(batch)
        result = question.result()
    assert (result["first"]["occurrence"], result["runs"][0]["groups"][0]["kind"]) == (1, "tensor")
    assert result["runs"][0]["warnings"] == ["records marked doubtful were left out on aiv 0"]


def test_a_jobs_name_chooses_it_though_its_ranks_began_apart(cli):
    for rank, second in [(0, 10), (1, 12), (0, 40), (1, 41)]:
        write_run(f"job/rank-{rank}/printf/202601140930{second}", [dump(ONES)])
    name = cli.json("where", "job")["jobs"][1]["job"]
    assert [it["run"][-2:] for it in cli.json("where", "job", "--run", name)["runs"]] == ["40", "41"]


def test_which_core_ran_which_block_makes_no_rank_odd(cli):
    for rank, blocks in enumerate([(0, 1, 2)] * 3 + [(2, 0, 1)]):
        write_run(f"job/rank-{rank}", *([tlv.printf("block %d done\n", it, block_idx=it, blocks=3)] for it in blocks))
    assert "No rank stands out." in cli.text("where", "job")


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("waiting\n", "aiv 3 (block 3) last printed `waiting`"),
        ("tile 5\n", "aiv 3 (block 3) last printed `tile 5`"),
        (None, "never seen: aiv block 3 of 6"),
    ],
)
def test_the_odd_rank_is_told_by_what_the_others_lack(cli, last, expected):
    for rank in range(3):
        lines = ["summary\n", "tile 7\n", "tile 7\n", last if rank == 1 else "tile 7\n", "tile 7\n", "tile 7\n"]
        write_run(
            f"job/rank-{rank}", *([tlv.printf(it, block_idx=at, blocks=6)] if it else [] for at, it in enumerate(lines))
        )
    assert cli.text("where", "job").startswith(f"Odd one out: rank 1, {expected}")


def test_a_warning_names_its_rank(cli):
    with Path(train(), "rank-1/printf/20260114093012/asc_kernel_data_aiv_2.bin").open("r+b") as file:
        file.truncate(file.seek(-3, 2))
    assert "warning: rank 1: records were lost (truncated) on aiv 2\n" in cli.text("where", "job")
    assert "records were lost (truncated) on aiv 2, in rank 1;" in cli.text("show", "job")


def test_a_rank_with_no_launches_leaves_the_others_in_the_order_of_theirs(cli):
    write_run("job/rank-0", [*launch(1000), *launch(9000), dump(NAN)])
    write_run("job/rank-1", [*launch(1000), dump(ONES), dump(NAN)])
    write_run("job/rank-2", [dump(ONES), dump(ONES), dump(NAN)])
    assert cli.json("where", "job")["first"]["rank"] == 1


def test_a_launch_that_is_not_there_is_explained(cli):
    assert "no such launch among 0 to 5" in cli.error("where", train(), "--launch", 9)
    assert "no record's launch is known" in cli.error("show", train(None, "bare", stamped=False), "--launch", 1)


def test_diff_pairs_the_ranks_of_two_jobs_and_never_mixes_starts(cli):
    first = cli.json("diff", train("nan", "bad"), train(None, "good"), status=1)["first"]
    assert (first["rank"], first["desc"], first["occurrence"]) == (2, 2, 3)
    train(None, "good", "20260114093100")
    assert "B holds 2 jobs (rank-*/printf/20260114093012, rank-*/" in cli.error("diff", "bad", "good")
    assert cli.json("diff", "bad", "good", "--run", "rank-*/printf/20260114093012", status=1)["first"] == first


def test_a_consoles_first_nan_is_in_the_lowest_launch_wherever_it_is_printed():
    with JobWhere(Labels(), EVERYTHING) as question:
        for number in (4, 3, 5):
            tensor = {"kind": "tensor", "core_type": "aiv", "block_idx": 1, "launch": number, "desc": number}
            fields = {"dtype": "float32", "position": "UB", "count": 1, "stats": {"nan": 1, "inf": 0, "zero": 0}}
            question.add(Batch({"run": "job.log"}, [tensor | fields]))
        assert question.result()["first"]["launch"] == 3


def test_a_rank_that_is_not_there_is_named_as_the_cause(cli):
    assert "job holds ranks 0-3; choose one" in cli.error("where", train(), "--rank", 9)
    assert "no run in job/rank-2 has a rank" in cli.error("where", "job/rank-2", "--rank", 2)
