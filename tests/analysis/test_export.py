import csv
from pathlib import Path

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, launch, write_blocks, write_run
from tests.tensors.test_layouts import stored_index

TILE = np.arange(6, dtype=np.float16).reshape(2, 3)


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_tensors_text_and_timestamps(cli):
    core = [*launch(100, (0x30, 7), block=4), tlv.printf("a\n", head=None), dump(TILE, 2, 4), dump(-TILE, 2, 4)]
    write_run("job/rank-1", [tlv.printf("温度\n", head=None)], core)

    assert cli.text("export", "job", "--out", "out") == "Wrote 2 tensors, 2 text records and 2 timestamps to out\n"

    index = rows("out/index.csv")
    assert [row["file"] for row in index] == [f"rank-1/aiv1_block4_desc2_000{at}.npy" for at in (0, 1)]
    assert {"rank": "1", "occurrence": "1", "shape": "2x3", "min": "-5.0"}.items() <= index[1].items()
    np.testing.assert_array_equal(np.load(f"out/{index[1]['file']}"), -TILE, strict=True)
    assert [Path(f"out/rank-1/aiv{core}.txt").read_text("utf-8") for core in (0, 1)] == ["温度\n", "a\n"]
    stamp = rows("out/timestamps.csv")[1]
    assert (stamp["name"], stamp["cycle"], stamp["entry"]) == ("TIME_STAMP_TPIPE", "107", "100")


@pytest.mark.parametrize(
    ("dtype", "data", "values"),
    [
        ("bfloat16", b"\x81\x3f\x7f\xff", [1 + 2**-7, -(2 - 2**-7) * 2.0**127]),
        ("float8_e4m3fn", b"\x7e\x01", [448, 2**-9]),
        ("int4", b"\xf7", [7, -1]),
    ],
)
def test_small_types_are_widened_exactly_and_raw_keeps_the_bytes(cli, dtype, data, values):
    write_run("a", [tlv.tensor(data, dtype)])
    cli.text("export", "a", "--out", "wide")
    cli.text("export", "a", "--out", "raw", "--raw")
    assert np.load("wide/run/aiv0_block0_desc0_0000.npy").tolist() == values
    assert Path("raw/run/aiv0_block0_desc0_0000.bin").read_bytes() == data


def test_labels_give_names_logical_order_and_records(cli):
    Path("labels.toml").write_text(
        '[tensors]\n1 = { name = "c", layout = "NZ", shape = [5, 20] }\n2 = { records = "score-index" }'
    )
    write_run("a", [dump(np.arange(512, dtype=np.float32), position="L0C"), dump(np.float32([2.5, 0]), 2)])
    cli.text("export", "a", "--out", "out", "--labels", "labels.toml")
    expected = stored_index("NZ", (5, 20), 16, np.indices((5, 20)))
    assert np.array_equal(np.load("out/run/aiv0_block0_desc1_c_0000.npy"), expected)
    assert np.load("out/run/aiv0_block0_desc2_0000.npy")["score"].tolist() == [2.5]


def test_a_filter_does_not_renumber_occurrences(cli):
    write_run("a", [*launch(10), dump(TILE)], [*launch(20), dump(TILE), dump(TILE, 2)])
    cli.text("export", "a", "--out", "out", "--core", 1, "--desc", 1)
    assert [row["file"] for row in rows("out/index.csv")] == ["run/aiv1_block0_desc1_0001.npy"]


def test_text_stays_text_in_a_spreadsheet_and_in_a_path(cli):
    Path("labels.toml").write_text('[tensors]\n1 = "=SUM(A1),../../x"\n[timestamps]\n0 = "@now"')
    write_run("job/+1", [*launch(1), dump(TILE)])
    cli.text("export", "job", "--out", "out", "--labels", "labels.toml")
    [row] = rows("out/index.csv")
    assert (row["run"], row["name"]) == ("'+1", "'=SUM(A1),../../x")
    assert row["file"] == "1/aiv0_block0_desc1_SUM_A1_x_0000.npy"
    assert rows("out/timestamps.csv")[0]["name"] == "'@now"


def test_runs_whose_names_come_out_alike_stay_apart(cli):
    write_blocks("job/a b", [TILE]), write_blocks("job/a/b", [TILE])
    cli.text("export", "job", "--out", "out")
    assert len(list(Path("out").glob("*/*.npy"))) == 2


@pytest.mark.parametrize("existing", ["index.csv", "timestamps.csv", "run"])
def test_nothing_is_overwritten(cli, existing):
    Path("out").mkdir()
    Path("out", existing).write_text("mine")
    assert f"out/{existing} already exists" in cli.error("export", write_blocks("a", [TILE]), "--out", "out")
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [(existing, "mine")]


def test_a_failed_export_leaves_no_files(cli):
    Path("labels.toml").write_text("[tensors]\n2 = { shape = [7] }")
    write_run("a", [dump(TILE), dump(TILE, 2)])
    error = cli.error("export", "a", "--out", "out", "--labels", "labels.toml")
    assert "desc 2, float16: shape [7] needs 7 elements, but the dump has 6" in error
    assert not list(Path("out").iterdir())
    assert "cannot write to labels.toml" in cli.error("export", "a", "--out", "labels.toml")
