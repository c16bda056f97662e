"""Hints and tolerances, as flags and as labels."""

from pathlib import Path

import numpy as np
import pytest

from collector.analysis.golden.formula import Formula, PrintedNumbers
from collector.common.errors import AscdumpError
from collector.sim import tlv
from tests.analysis.runs import dump, tiles_of, write_blocks, write_run


def test_a_formula_and_a_tile_place_what_is_all_wrong(cli, matrix):
    matrix.astype(np.float64).tofile("golden.bin")
    write_blocks("a", *([it.ravel() * 0 for it in column] for column in zip(*tiles_of(matrix), strict=True)))
    Path("labels.toml").write_text(
        '[tensors.1]\ngolden_shape = [64, 96]\ngolden_dtype = "float64"\ntile = [16, 16]\norigin = "i * 16, block * 16"'
    )
    flags = "--golden-shape", "64,96", "--golden-dtype", "FLOAT64", "--tile", "16x16", "--origin", "i * 16, block * 16"
    found = cli.json("diff", "a", "golden.bin", *flags, "--block", 2, status=1)
    assert found == cli.json("diff", "a", "golden.bin", "--labels", "labels.toml", "--block", 2, status=1)
    assert (found["first"]["golden_index"], found["descs"][0]["placement"]["by"]) == ([0, 32], "hint")
    assert "does not have the 64 values" in cli.error("diff", "a", "C.npy", "--golden-shape", "8,8")
    assert "'half' is no dtype" in cli.error("diff", "a", "golden.bin", "--golden-dtype", "half")
    assert "its origin has 3 numbers" in cli.error("diff", "a", "C.npy", "--origin", "0, 0, 0")


def test_a_formula_is_believed_over_the_values(cli, matrix):
    write_blocks("a", *tiles_of(matrix[:, :64]))
    np.save("square.npy", matrix[:, :64])
    assert cli.json("diff", "a", "square.npy", "--origin", "block * 16, i * 16")["equal"]
    assert (
        cli.json("diff", "a", "square.npy", "--origin", "i * 16, block * 16", status=1)["descs"][0]["different"] == 12
    )
    outside = cli.json("diff", "a", "square.npy", "--origin", "block * 16, i * 16 - 16 * (1 - min(i, 1))", status=1)
    assert outside["first"]["problem"] == {"kind": "missing", "side": "b"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--origin-printf", "row={r} col={c}", "--origin", "r * 16, c * 16"],
        ["--origin-printf", r"row=%d col=%d\n", "--origin", "p0 << 4, p1 << 4"],
        ["--origin-printf", "offset 0x%x"],
    ],
)
def test_the_kernels_printf_shows_a_swap_among_tiles_in_no_order(cli, matrix, flags):
    def write(name, tiles):
        order = np.random.default_rng(0).permutation(24).reshape(2, 12).tolist()
        cores = [[], []]
        for block, share in enumerate(order):
            for row, column in (divmod(at, 6) for at in share):
                line = tlv.printf("row=%d col=%d offset 0x%x\n", row, column, row * 1536 + column * 16, block_idx=block)
                cores[block] += [line, dump(tiles[row][column].ravel(), block=block)]
        return write_run(name, *cores)

    tiles = tiles_of(matrix)
    assert cli.json("diff", write("right", tiles), "C.npy", *flags)["equal"]
    tiles[0][1], tiles[3][3] = tiles[3][3], tiles[0][1]
    assert cli.json("diff", write("wrong", tiles), "C.npy", *flags, status=1)["first"]["mistake"]["kind"] == "swapped"
    assert "no printf like 'm={}' comes before" in cli.error("diff", "right", "C.npy", "--origin-printf", "m={}")


@pytest.mark.parametrize(
    "text", ["open('made', 'w')", "i.real", "9 ** 9 ** 9", "'a' * 3", "1.5", "j", "1 +", "(" * 150, "1+" * 300, "1 / i"]
)
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(AscdumpError, match="the origin"):
        Formula(text, ["i"])({"i": 0})


def test_arithmetic_and_printed_numbers():
    assert Formula(" [7 / 2 + i % 4 * -2,\n max(i, 0x10) >> 1]", ["i"])({"i": 5}) == [1, 8]
    assert PrintedNumbers("m = %3d, %f n={n}").read("sum = 1, 2 n=3; m =  -4, 0.5 n=0x10") == [-4, 16]


def test_a_float32_matmul_is_told_from_a_wrong_one(cli):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((64, 1024), np.float32), rng.standard_normal((1024, 64), np.float32)
    np.save("C.npy", a @ b)
    computed = sum(np.outer(a[:, k], b[k]) for k in range(1024))
    found = cli.json("diff", write_blocks("right", *zip(*tiles_of(computed), strict=True)), "C.npy", status=1)
    [warning], different = found["warnings"], found["descs"][0]["different"]
    assert found["first"]["mistake"]["kind"] == "accumulation"
    assert f"{different} of {different} differences look like accumulation order" in warning

    Path("labels.toml").write_text(f"[tensors]\n1 = {{ atol = {warning.split('--atol ')[1].split(',')[0]} }}")
    assert cli.json("diff", "right", "C.npy", "--labels", "labels.toml")["equal"]
    assert not cli.json("diff", "right", "C.npy", "--labels", "labels.toml", "--atol", 0, status=1)["equal"]
    computed[20, 40] -= a[20, 0] * b[0, 40]
    first = cli.json("diff", write_blocks("wrong", *tiles_of(computed)), "C.npy", "--labels", "labels.toml", status=1)[
        "first"
    ]
    assert (first["golden_index"], first.get("mistake")) == ([20, 40], None)
    assert "does not is at block 1, occurrence 2" in cli.text("diff", "wrong", "C.npy", status=1)


@pytest.mark.parametrize("reference", ["C.npy", "good"])
def test_a_share_of_mismatches_excuses_only_stray_finite_values(cli, matrix, reference):
    def different(name, share, status):
        found = cli.json(
            "diff", write_blocks(name, *tiles_of(matrix)), reference, "--mismatch-share", share, status=status
        )
        return found["descs"][0]["different"]

    write_blocks("good", *tiles_of(matrix))
    matrix[::16, 3] += 1
    assert (different("a", "0.1%", 0), different("b", 0.0005, 1)) == (0, 4)
    matrix[1, 20] = np.nan
    matrix[48:, 80:] = 0
    assert different("c", "50%", 1) == 2
    assert "is no share" in cli.error("diff", "a", reference, "--mismatch-share", 5)
