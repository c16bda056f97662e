"""`ascdump check`"""

import json
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import write_run
from tests.reading.jobs import ASSERT, holding, write_job
from tests.support.processes import ASCDUMP, ascdump

COPY = ["sh", "-c", 'echo copying; cp -r job/. "$ASCEND_DUMP_PATH"']


@pytest.mark.parametrize(
    ("fault", "flags", "first_line"),
    [
        (None, [], "PASSED: 12 records of 1 job, with no failed assert or NaN or loss"),
        (ASSERT, [], "FAILED: failed assert on rank 1, launch 1, aiv 0: "),
        (holding(np.nan), [], "FAILED: NaN on rank 1, launch 1, aiv 0: desc 2 has 1 NaN"),
        (holding(np.nan), ["--rank", 0], "PASSED"),
        (holding(np.nan), ["--fail-on", "assert, Loss"], "PASSED"),
        (holding(np.nan), ["--fail-on=-nan"], "PASSED"),
        (holding(np.inf), [], "PASSED"),
        (holding(np.inf), ["--fail-on", "+inf"], "FAILED: Inf on rank 1"),
        (holding(-np.inf), ["--fail-on", "inf"], "PASSED"),
        (ASSERT, ["--fail-on", "+inf"], "FAILED: failed assert"),
    ],
)
def test_the_verdict(cli, fault, flags, first_line):
    text = cli.text("check", write_job("job", fault=fault), *flags, status=int("FAILED" in first_line))
    assert text.startswith(first_line)


def test_a_label_says_whether_minus_inf_is_a_mask(cli):
    call = "check", write_job("job", fault=holding(-np.inf)), "--fail-on", "+inf"
    assert "the -inf in desc 2 was taken for a mask's" in cli.text(*call)
    Path("labels.toml").write_text("[tensors]\n2 = { mask = true }")
    assert cli.json(*call, "--labels", "labels.toml")["warnings"] == []
    Path("labels.toml").write_text("[tensors]\n2 = { mask = false }")
    assert cli.text(*call, "--labels", "labels.toml", status=1).startswith("FAILED: Inf on rank 1")
    assert cli.json("where", "job", "--labels", "labels.toml")["first"]["kind"] == "inf"


def test_a_filtered_pack_says_that_it_is_only_a_part(cli):
    cli.text("pack", write_job("job", fault=holding(np.nan)), "--launch", 0, "--out", "part.ascdump")
    for command in ("check", "where", "show", "timing"):
        assert "only a part of the run, which was packed with --launch" in cli.text(command, "part.ascdump")


def test_a_loss_fails(cli):
    [file] = Path(write_job("job"), "rank-1").rglob("*.bin")
    file.write_bytes(file.read_bytes()[:-9])
    [job] = cli.json("check", "job", status=1)["jobs"]
    assert [(it["kind"], it["count"], it["ranks"]) for it in job["faults"]] == [("loss", 1, [1])]


def test_no_output_is_a_verdict_and_a_wrong_call_is_none(cli):
    Path("empty").mkdir()
    Path("job.log").write_text("only the host\n")
    for source in (["empty"], ["job.log"], [write_job("job"), "--run", "typo"]):
        assert cli.text("check", *source, status=1).startswith("FAILED: no output: ")
    assert ascdump("check", "-", input="only the host\n").stdout.startswith("FAILED: no output: ")
    assert cli.json("check", "empty", "--fail-on", "nan")["passed"]
    for call in (
        ["missing"],
        [],
        ["--"],
        ["job", "--", "true"],
        ["job", "--fail-on", "nans"],
        ["--", "no-such-program"],
    ):
        cli.error("check", *call)


def test_junit(cli):
    write_job("job/good")
    write_run("job/b<a>d", [tlv.assertion("a.cpp", 1, "x < 3 && \x1b[2J \uffff ]]>")])
    cli.text("check", "job", "--junit", "out/result.xml", status=1)
    suites = ElementTree.parse("out/result.xml").getroot()
    assert [(it.get("tests"), it.get("failures")) for it in (suites, *suites)] == [
        ("7", "1"),
        ("3", "1"),
        ("3", "0"),
        ("1", "0"),
    ]
    [case] = suites.findall(".//failure/..")
    assert (case.get("classname"), case.get("name")) == ("b<a>d", "no failed assert")
    assert r"x < 3 && \x1b[2J \uffff ]]>" in case[0].text
    cli.error("check", "missing", "--junit", "out/result.xml")
    assert "cannot read missing" in ElementTree.parse("out/result.xml").find(".//error").text


def test_both_reports_can_go_in_one_folder(cli, tmp_path):
    write_job("job")
    cli.text("check", "job", "--junit", tmp_path / "out/result.xml", "--html", tmp_path / "out/result.html")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["result.html", "result.xml"]


def test_a_command_is_run_and_judged(cli):
    write_job("job", fault=ASSERT)
    done = ascdump("check", "--format", "json", "--keep", "kept", "--", *COPY)
    assert (done.returncode, json.loads(done.stdout)["exit_status"]) == (1, 0)
    assert "copying" in done.stderr
    assert "failed assert on rank 1" in cli.text("check", "kept", status=1)
    assert ascdump("check", "--fail-on", "nan,empty", "--", *COPY).returncode == 0
    failed = ascdump("check", "--fail-on", "nan", "--", *COPY[:2], f"{COPY[2]}; exit 3")
    assert (failed.returncode, failed.stdout.splitlines()[:2]) == (1, ["copying", "FAILED: the command exited with 3"])


def test_an_exec_within_the_job_comes_to_the_check(cli, tmp_path):
    write_job("job")
    Path("collector.py").write_text("raise SystemExit(9)")
    Path("user.toml").write_text('watch = [{ path = "watched" }]')
    done = ascdump("check", "--", ASCDUMP, "exec", "--", *COPY, env={"ASCDUMP_CONFIG": tmp_path / "user.toml"})
    assert (done.returncode, Path("watched").exists()) == (0, False)


def test_a_console_job_that_hangs_is_judged_when_it_is_ended(start_ascdump):
    job = "import time; print('[AIV Block 0/1] waiting'); time.sleep(99)"
    check = start_ascdump("check", "--console", "--format", "json", "--", sys.executable, "-c", job)
    check.wait_for_log("waiting")
    assert check.stop() == 1
    result = json.loads(check.stdout)
    assert (result["exit_status"], result["jobs"][0]["records"]) == (-signal.SIGTERM, 1)


def test_diff_mentions_a_failed_assert(cli):
    text = cli.text("diff", write_job("a", fault=ASSERT), write_job("b"), "--desc", 2)
    assert "warning: A has 1 failed assert on rank 1: " in text
    assert cli.json("diff", "b", "a")["warnings"][0].startswith("B has 1 failed assert")
