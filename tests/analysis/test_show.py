from pathlib import Path

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, write_blocks, write_run

TILE = np.arange(12, dtype=np.float16).reshape(3, 4)


@pytest.mark.parametrize(
    ("flags", "values"),
    [
        ([], TILE.tolist()),
        (["--block", 1, "--occurrence", 1, "--slice", "0"], [[200, 201, 202, 203]]),
        (["--slice", "-1,::-2"], [[11, 9]]),
        (["--slice", "0", "--hex"], [["0000", "3c00", "4000", "4200"]]),
        (["--slice", "0", "--dtype", "uint32"], [[0x3C00_0000, 0x4200_4000]]),
        (["--shape", "2x6", "--slice", ":,5"], [[5], [11]]),
    ],
)
def test_choosing_slicing_and_converting(cli, flags, values):
    assert cli.json("show", write_blocks("a", [TILE], [TILE + 100, TILE + 200]), *flags)["values"] == values


def test_each_line_starts_with_its_index(cli):
    assert cli.text("show", write_blocks("a", [TILE, TILE]), "--slice", "1:,2:").splitlines() == [
        "desc 1, block 0, occurrence 0",
        "float16 [3, 4] at UB 0x0, from aiv 0",
        "min 0, max 11, mean 5.5, nan 0, inf 0, zero 1",
        "",
        "[1, 2]  6.0  7.0",
        "[2, 2] 10.0 11.0",
        "This is the first of 2 matching tensors; choose with --desc, --block and --occurrence.",
    ]


def test_a_long_tensor_is_cut_short_and_says_so(cli):
    write_blocks("a", [np.arange(3000, dtype=np.int16)])
    assert "and 952 more" in cli.text("show", "a")
    assert cli.text("show", "a", "--slice", ":").endswith(" 2999\n")


@pytest.mark.parametrize("dtype", tlv.DTYPE_CODES)
def test_every_dtype_can_be_shown_in_every_form(cli, dtype):
    write_run("a", [tlv.tensor(b"\xff" * 16 + bytes(16), dtype)])
    shown, in_hex = cli.json("show", "a"), cli.json("show", "a", "--hex")
    assert len(shown["values"]) == shown["count"]
    assert set("".join(in_hex["values"])) == ({"0", "1"} if dtype == "uint1" else {"0", "f"})
    assert "\n[0] " in cli.text("show", "a")


def test_sort_records_are_checked_run_by_run(cli):
    records = np.zeros(64, [("score", "<f2"), ("unused", "<u2"), ("index", "<u4")])
    records["score"], records["index"] = np.tile(np.arange(32, 0, -1), 2), np.arange(64)
    write_run("sorted", [tlv.tensor(records.tobytes(), "uint32", desc=1)])
    Path("labels.toml").write_text('[tensors]\n1 = { records = "score-index" }')
    flags = "--labels", "labels.toml", "--dtype", "float16"

    assert "In descending order: 64 records in runs of 32." in cli.text("show", "sorted", *flags)
    shown = cli.json("show", "sorted", *flags, "--run-length", 0, "--slice", "32", status=1)
    assert (shown["out_of_order"], shown["values"]) == ([32], [{"score": 32, "index": 32}])
    assert "desc 1, uint32: sort scores are float16 or float32" in cli.error("show", "sorted", *flags[:2])


def test_proposals_out_of_order(cli):
    proposals = np.zeros((16, 8), np.float32)
    proposals[9, 4] = 0.5
    report = cli.text("show", write_blocks("a", [proposals]), "--records", "proposals", status=1)
    assert "     9  0.0  0.0  0.0  0.0    0.5    0.0  <- out of order" in report


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "5,3"], "shape [5, 3] needs 15 elements, but the dump has 12"),
        (["--layout", "NC1HWC0", "--shape", "1,3,2,2"], "stored as [1, 1, 2, 2, 16], 64 elements, but the dump has 12"),
        (["--slice", "3"], "selects nothing on axis 0 of shape [3, 4]"),
        (["--slice", "0,0,0"], "3 parts, but the shape is [3, 4]"),
        (["--slice", "::0"], "is not an index"),
        (["--dtype", "complex128"], "24 bytes are not whole complex128 values of 16 bytes"),
        (["--block", 2], "block 2 has no matching tensor; choose from 0"),
        (["--occurrence", 1], "no occurrence 1; choose from 0 to 0"),
    ],
)
def test_what_does_not_fit_is_told_with_the_numbers(cli, flags, message):
    assert message in cli.error("show", write_blocks("a", [TILE]), *flags)


def test_a_layouts_padding_counts_in_no_statistic(cli, tmp_path):
    stored = np.full((2, 2, 16), np.nan, np.float16)
    stored[..., :3] = np.arange(12).reshape(2, 2, 3) + 1
    write_run("a", [dump(stored.ravel())])
    (tmp_path / "labels.toml").write_text('tensors.1 = { layout = "NC1HWC0", shape = [1, 3, 2, 2] }')
    labels = "--labels", "labels.toml"
    assert cli.json("show", "a")["stats"]["nan"] == 52
    assert cli.json("show", "a", *labels)["stats"] == {"min": 1, "max": 12, "mean": 6.5, "nan": 0, "inf": 0, "zero": 0}
    assert cli.json("diff", "a", "a", *labels)["warnings"] == []
    cli.text("export", "a", "--out", "out", *labels)
    assert (tmp_path / "out/index.csv").read_text().endswith("NC1HWC0,1.0,12.0,6.5,0,0,0\n")
