"""Runs with different tilings, and `ascdump export --assemble`."""

import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, tiles_of, write_blocks, write_run


def printed(name, matrix, height, width):
    tiles = [
        (m * height, n * width, it) for m, row in enumerate(tiles_of(matrix, height, width)) for n, it in enumerate(row)
    ]
    return write_run(name, [it for m, n, tile in tiles[::-1] for it in (tlv.printf("at %d %d\n", m, n), dump(tile))])


def in_gm(name, matrix, parts):
    rows = list(enumerate(matrix.reshape(parts, -1)))
    return write_run(name, [dump(row, position="GM", addr=0x800 + n * row.nbytes) for n, row in rows[1:] + rows[:1]])


def stretches(name, matrix, blocks, turns):
    return write_blocks(name, *matrix.reshape(blocks, turns, -1))


def in_turn(name, matrix, blocks, turns):
    return write_blocks(name, *matrix.reshape(turns, blocks, -1).swapaxes(0, 1))


@pytest.mark.parametrize(
    ("a", "b", "flags", "index"),
    [
        ((stretches, 3, 4), (stretches, 2, 4), [], [3910]),
        ((stretches, 2, 4), (stretches, 4, 2), [], [3910]),
        ((in_gm, 12), (in_gm, 8), [], [3910]),
        ((stretches, 1, 1), (stretches, 4, 2), [], [3910]),
        ((in_gm, 2), (in_turn, 4, 4), [], [3910]),
        ((stretches, 4, 4), (in_turn, 4, 4), ["--tiling", "interleaved"], [3910]),
        ((printed, 16, 16), (printed, 32, 40), ["--origin-printf", "at {} {}"], [40, 70]),
        ((printed, 16, 16), (stretches, 4, 2), ["--golden-shape", "64,96"], [40, 70]),
    ],
)
def test_runs_with_different_tilings(cli, matrix, a, b, flags, index):
    b[0]("b", matrix, *b[1:])
    assert cli.json("diff", a[0]("right", matrix, *a[1:]), "b", *flags)["equal"]
    matrix[40, 70] += 1
    assert cli.json("diff", a[0]("wrong", matrix, *a[1:]), "b", *flags, status=1)["first"]["golden_index"] == index


def test_different_tilings_that_nothing_places(cli, matrix):
    found = cli.json("diff", printed("a", matrix, 32, 16), printed("b", matrix, 16, 32), status=1)
    assert "is tiled differently in A and B, and nothing places the tiles" in found["warnings"][0]


@pytest.mark.parametrize(
    ("run", "flags", "shape"),
    [
        ((printed, 24, 40), ["--golden", "C.npy"], (64, 96)),
        ((printed, 24, 40), ["--origin-printf", "at {} {}"], (64, 96)),
        ((in_gm, 8), [], (6144,)),
        ((in_gm, 8), ["--golden-shape", "64,96"], (64, 96)),
        ((stretches, 4, 2), ["--tiling", "contiguous"], (6144,)),
    ],
)
def test_export_assembles_the_runs_own_values(cli, matrix, run, flags, shape):
    matrix[40, 70] += 1
    found = cli.json("export", run[0]("a", matrix, *run[1:]), "--assemble", "--out", "out", *flags)
    assert [(it["file"], it["unfilled"]) for it in found["arrays"]] == [("desc1.npy", 0)]
    assert np.array_equal(np.load("out/desc1.npy"), matrix.reshape(shape))


def test_export_marks_gaps_stacks_relaunches_and_refuses_to_guess(cli, matrix):
    write_blocks("a", *(row * 2 for row in tiles_of(matrix)[:3]))
    report = cli.text("export", "a", "--origin", "block * 16, i % 6 * 16", "--golden-shape", "64,96", "--out", "out")
    assert "desc1.npy has NaN for 3072 elements" in report
    matrix[48:] = np.nan
    assert np.array_equal(np.load("out/desc1.npy"), [matrix, matrix], equal_nan=True)
    assert "nothing places the tiles of desc 1; give --golden" in cli.error("export", "a", "--assemble", "--out", "x")
    assert "check their origins" in cli.error("export", "a", "--origin", "i << 40", "--out", "x")


def test_tiles_are_not_cut_down_to_fit_a_guess_at_the_other_run(cli):
    values = np.random.default_rng(0).standard_normal((64, 128), np.float32)
    write_blocks("b", *tiles_of(values, 32, 16))
    values[3, 20] += 1
    found = cli.json("diff", write_blocks("a", *tiles_of(values, 16, 32)), "b", status=1)
    assert "nothing places the tiles" in "".join(found["warnings"])


def test_a_filter_may_leave_the_other_run_no_tile(cli, matrix):
    write_blocks("a", *tiles_of(matrix, 16, 32))
    write_blocks("b", *tiles_of(matrix, 32, 16))
    assert cli.json("diff", "a", "b", "--block", "3", status=1)["first"]["block"] == 3
