"""What the commands have in common."""

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, launch, write_run

COMMANDS = [["diff", "job"], ["where"], ["timing"], ["show"], ["export", "--out", "out"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_filter_that_matches_nothing_says_what_there_is(cli, command):
    write_run(
        "job/monday", [*launch(1, (0x30, 1)), tlv.printf("hi\n"), *[dump(np.ones(1), desc) for desc in (1, 2, 7)]]
    )
    holds = "job holds 3 tensor (desc 1-2, 7), 2 timestamp (desc 0x0, 0x30 (48)), 1 printf records on aiv 0; widen"
    for flags in (["--desc", 9], ["--core", "aic"], ["--grep", "bye"], ["--kind", "assert"]):
        assert holds in cli.error(*command, "job", *flags)
    assert "no run matches: job holds 1 run: monday" in cli.error(*command, "job", "--run", "tuesday")


def test_files_and_the_broker_are_not_mixed(cli):
    assert "cannot be read together" in cli.error("where", "job", "run:job")


@pytest.mark.parametrize(
    "name", ["legacy-small", "ring-basic", "stream-mixed", "stream-tensor-dtypes", "stream-tensor-shapes", "vf-basic"]
)
def test_every_command_reads_the_captures(cli, shared, name):
    capture = shared / "conformance" / name
    tensors = (capture / "expected.jsonl").read_text().count('"tensor"')
    assert sum(desc["compared"] for desc in cli.json("diff", capture, capture)["descs"]) == tensors
    assert cli.json("export", capture, "--out", "out")["tensors"] == cli.json("show", capture)["matching"] == tensors
    assert "Last seen:" in cli.text("where", capture)
