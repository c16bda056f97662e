"""Where `ascdump diff` finds the tiles, with no hints."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from collector.analysis.diff_tiles import TiledDiff
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.reading.reader import Files
from collector.sim import tlv
from tests.analysis.runs import dump, launch, tiles_of, write_blocks, write_run
from tests.support import console

CUBE = np.random.default_rng(1).standard_normal((3, 64, 64), np.float32)
SQUARE = CUBE[0]


def flat(blocks):
    return [[tile.ravel() for tile in tiles] for tiles in blocks]


def relaunched(*launches):
    """Each of `launches` is the arrays of each block."""
    return [
        [
            it
            for n, blocks in enumerate(launches)
            for it in (*launch(1000 * (n + 1), block=block), *(dump(tile, block=block) for tile in blocks[block]))
        ]
        for block in range(len(launches[0]))
    ]


KERNELS = {
    "the first values of each block": lambda x: [[row[:32]] for row in x.reshape(6, 2048)],
    "m = block % mBlocks": lambda x: [[tiles_of(x[0])[block % 4][block // 4]] for block in range(16)],
    "down the columns": lambda x: list(zip(*tiles_of(x[0]), strict=True)),
    "stored column-major": lambda x: [[tile.T for tile in row] for row in tiles_of(x[0], 16, 32)],
    "no shape": lambda x: flat(tiles_of(x[0], 8, 32)),
    "no shape, ragged": lambda x: flat(tiles_of(x[0], 24, 20)),
    "three launches": lambda x: [[it for one in x for it in tiles_of(one)[block]] for block in range(4)],
    "causal": lambda x: [row[: block + 1] for block, row in enumerate(tiles_of(x[0]))],
    "every other tile": lambda x: [row[block % 2 :: 2] for block, row in enumerate(tiles_of(x[0], 8, 8))],
    "a window on both sides": lambda x: [row[max(m - 1, 0) : m + 2] for m, row in enumerate(tiles_of(x[0], 8, 8))],
    "no shape, with tails in each block's part": lambda x: flat(
        [tile for row in tiles_of(part, 12, 12) for tile in row] for parts in tiles_of(x[0], 32, 32) for part in parts
    ),
    "overlapping": lambda x: [[x[0, row : row + 24]] for row in range(0, 41, 10)],
    "the last tile moved back": lambda x: [[x[0].ravel()[min(at, 3496) :][:600] for at in range(0, 4096, 600)]],
}


@pytest.mark.parametrize("name", KERNELS)
def test_an_ordinary_kernel_passes_and_its_wrong_element_is_named(cli, name):
    golden = CUBE if name in ("three launches", "the first values of each block") else SQUARE
    np.save("golden.npy", golden)
    assert cli.json("diff", write_blocks("right", *KERNELS[name](CUBE)), "golden.npy")["equal"]

    at, computed = (2, 32, 21) if golden is CUBE else (0, 36, 35), CUBE.copy()
    computed[at] += 1
    first = cli.json("diff", write_blocks("wrong", *KERNELS[name](computed)), "golden.npy", status=1)["first"]
    assert first["golden_index"] == list(at[-golden.ndim :])


def test_a_raw_file_needs_no_shape_but_is_indexed_by_one(cli, matrix):
    matrix.tofile("golden.bin")
    assert "as [64, 96]" in cli.text("diff", write_blocks("right", *flat(tiles_of(matrix))), "golden.bin")
    matrix[40, 70] += 1
    write_blocks("wrong", *flat(tiles_of(matrix)))
    assert "golden[3910], which is [40, 70] of [64, 96]\n" in cli.text("diff", "wrong", "golden.bin", status=1)
    assert cli.json("diff", "wrong", "golden.bin", status=1)["first"]["golden_index"] == [40 * 96 + 70]
    assert cli.json("diff", "wrong", "golden.bin", "--golden-shape", "64,96", status=1)["first"]["golden_index"] == [
        40,
        70,
    ]


def test_the_report_names_launch_and_rank_and_draws_a_map(cli):
    np.save("C.npy", CUBE)
    Path("labels.toml").write_text('[tensors]\n1 = "C"')
    for rank in range(2):
        launches = [tiles_of(one, 32, 16) for one in CUBE]
        if rank:
            launches[1][1][2][4, 8] = 0
            launches[2][0].pop()
        write_run(f"job/rank-{rank}", *relaunched(*launches))
    report = cli.text("diff", "job", "C.npy", "--labels", "labels.toml", status=1)
    assert report.startswith(
        "First difference: desc 1 (C), rank 1, aiv block 1, occurrence 6, launch 1: C[1, 36, 40]\n"
    )
    assert "    [1, 32, 0]  ..X.\n     [2, 0, 0]  ...?\n" in report
    assert cli.json("diff", "job", "C.npy", "--launch", 0)["equal"]
    assert cli.json("diff", "job", "C.npy", "--rank", 0)["equal"]


def test_ranks_may_share_the_array(cli):
    np.save("C.npy", CUBE)
    for rank in range(3):
        write_blocks(f"job/rank-{rank}", *tiles_of(CUBE[rank]))
    assert "each rank further on" in cli.text("diff", "job", "C.npy")
    assert cli.json("diff", "job", "C.npy", "--rank", 1)["descs"][0]["placement"]["covered"] == 64 * 64


def test_two_ranks_or_blocks_with_each_others_whole_share_are_swapped(cli, matrix):
    shares = [[it for row in tiles_of(part) for it in row] for part in matrix.reshape(4, 16, -1)[[0, 2, 1, 3]]]
    for rank, share in enumerate(shares):
        write_blocks(f"ranks/rank-{rank}", share[:3], share[3:])
    for run in ("ranks", write_blocks("blocks", *shares)):
        found = cli.json("diff", run, "C.npy", status=1)
        assert (found["first"]["golden_index"], found["first"]["mistake"]["kind"]) == ([16, 0], "swapped")
        assert found["descs"][0]["different"] == 12


def test_tiles_that_two_launches_have_swapped(cli, matrix):
    np.save("C.npy", rows := matrix.reshape(3, -1))
    launches = rows.reshape(3, 8, 1, -1).copy()
    launches[[0, 2], 0] = launches[[2, 0], 0]
    found = cli.json("diff", write_run("a", *relaunched(*launches[:, :, None])), "C.npy", status=1)
    assert (found["first"]["golden_index"], found["descs"][0]["different"]) == ([0, 0], 2)


def in_gm(tiles, offsets, base=0x1000):
    return [dump(tile, position="GM", addr=(base + 4 * at) % 2**32) for tile, at in zip(tiles, offsets, strict=True)]


@pytest.mark.parametrize("base", [0x1000, 2**32 - 4096])
def test_addresses_place_tiles_in_any_order_and_show_a_swap(cli, matrix, base):
    order, rows = [5, 0, 7, 2, 1, 6, 3, 4], matrix.reshape(8, -1)
    offsets = [768 * row for row in order]
    found = cli.json("diff", write_run("right", in_gm(rows[order], offsets, base)), "C.npy")
    assert found["descs"][0]["placement"]["by"] == "address"
    order[1], order[2] = order[2], order[1]
    first = cli.json("diff", write_run("wrong", in_gm(rows[order], offsets, base)), "C.npy", status=1)["first"]
    assert (first["golden_index"], first["mistake"]["kind"]) == ([0, 0], "swapped")
    everything = cli.json("diff", write_run("all", in_gm(rows[order] * 0, offsets, base)), "C.npy", status=1)["descs"][
        0
    ]
    assert (everything["different"], everything["placement"]["by"]) == (8, "address")


def test_the_addresses_of_a_workspace_are_passed_over(cli, matrix):
    write_run("a", in_gm(matrix.reshape(8, -1), [0, 768] * 4))
    assert cli.json("diff", "a", "C.npy")["descs"][0]["placement"]["by"] == "pattern"


def test_without_a_pattern_tiles_are_placed_by_elimination(cli, matrix):
    tiles = [tile for row in tiles_of(matrix) for tile in row]
    order = np.random.default_rng(0).permutation(24).reshape(4, 6)

    def diff(name, status):
        return cli.json(
            "diff", write_blocks(name, *([tiles[at] for at in share] for share in order)), "C.npy", status=status
        )

    assert "follow no pattern" in diff("right", 0)["warnings"][0]
    tiles[7] = tiles[7] * 0
    assert diff("zeros", 1)["first"]["golden_index"] == [16, 16]
    tiles[7] = tiles[8]
    assert diff("stale", 1)["first"]["mistake"]["kind"] == "repeated"


@pytest.mark.parametrize(
    ("blocks", "why"),
    [
        (lambda x: tiles_of(-abs(x)), "the values of none are in the array"),
        (lambda x: [tiles_of(x)[0]] * 4, "crowd into a part of it"),
        (lambda x: [[row[0]] * 6 for row in tiles_of(x)], "crowd into a part of it"),
        (lambda x: [[row] for row in np.roll(x.ravel(), -1).reshape(8, -1)], ""),
    ],
    ids=["all wrong", "no block offset", "no tile offset", "all shifted"],
)
def test_a_fault_in_every_tile_does_not_become_the_pattern(cli, matrix, blocks, why):
    found = cli.json("diff", write_blocks("a", *blocks(matrix)), "C.npy", status=1)
    assert found["descs"][0]["different"] >= 8
    assert why in "".join(found["warnings"])


@pytest.mark.parametrize(("block", "by"), [(1, 1), (5, -1), (5, 32)])
def test_a_part_of_a_tile_that_is_out_of_step_is_a_finding(cli, matrix, block, by):
    starts = [1024 * each + by * (each == block) for each in range(6)]
    found = cli.json("diff", write_blocks("a", *([matrix.ravel()[at : at + 32]] for at in starts)), "C.npy", status=1)
    assert (found["first"]["block"], found["descs"][0]["different"]) == (block, 1)


@pytest.mark.parametrize(
    ("golden", "cut"),
    [
        (np.ones((32, 32), np.float32), tiles_of),
        (np.ones((8, 2048), np.float32), lambda x: [[row[:32]] for row in x]),
        (np.eye(128, dtype=np.float32), lambda x: flat(tiles_of(x, 32, 32))),
    ],
    ids=["ones", "the first of many ones", "an identity"],
)
def test_tiles_that_are_all_alike_pass_with_a_word_on_the_hints(cli, golden, cut):
    np.save("golden.npy", golden)
    report = cli.text("diff", write_blocks("right", *cut(golden)), "golden.npy")
    assert "nothing places the tiles, as they are all alike" in report
    assert "--tiling" in report
    computed = golden.copy()
    computed[1, 3] = 5
    first = cli.json("diff", write_blocks("wrong", *cut(computed)), "golden.npy", status=1)["first"]
    assert first["golden_index"] == [1, 3]


@pytest.mark.parametrize(
    "blocks",
    [
        lambda x: [row[:-1] for row in tiles_of(x, 64, 1)[0:1]],
        lambda x: [row[:0:-1] for row in x.reshape(8, 4, -1)],
        lambda x: [[x[m : m + 18, n : n + 18] for n in (0, 16, 32, 48) if (m, n) != (32, 16)] for m in (0, 16, 32, 48)],
        lambda x: [[row] for row in x.ravel().reshape(4, -1)[[0, 2, 1, 3]]],
        lambda x: [[row[0]] * (block + 1) for block, row in enumerate(tiles_of(x, 8, 8))],
    ],
    ids=["the last column", "the last turn, backwards", "within halos", "two of four swapped", "causal with no offset"],
)
def test_a_fault_does_not_pass_for_a_way_of_tiling(cli, blocks):
    np.save("golden.npy", SQUARE)
    assert not cli.json("diff", write_blocks("a", *blocks(SQUARE)), "golden.npy", status=1)["equal"]


def test_a_repeated_part_is_a_fault_unless_it_may_be_another_launch(cli, matrix):
    blocks = [[row[:32]] * 3 for row in matrix.reshape(4, -1)]
    assert "unless each is a launch" in cli.text("diff", write_blocks("unstamped", *blocks), "C.npy")
    assert not cli.json("diff", write_run("three", *relaunched(*[[it[:1] for it in blocks]] * 3)), "C.npy")["warnings"]
    assert "blocks repeat their tiles" in cli.text("diff", write_run("one", *relaunched(blocks)), "C.npy", status=1)
    assert cli.json("diff", "one", "C.npy", "--coverage", "part")["equal"]


def test_flat_dumps_of_boxes_are_measured(cli):
    def diff(values, status):
        starts = list(product((0, 16, 32, 48), (0, 32)))
        blocks = [[values[:, m : m + 16, n : n + 32].ravel()] for m, n in starts]
        return cli.json("diff", write_blocks(str(status), *blocks), "golden.npy", status=status)

    np.save("golden.npy", CUBE)
    assert diff(CUBE, 0)["descs"][0]["placement"]["tile"] == [3, 16, 32]
    computed = CUBE.copy()
    computed[2, 40, 50] += 1
    assert diff(computed, 1)["first"]["golden_index"] == [2, 40, 50]


def test_tiles_that_are_alike_follow_the_others(cli):
    scores = np.where(np.tri(64, dtype=bool), SQUARE, -np.inf).astype(np.float32)
    np.save("scores.npy", scores)
    tiles = tiles_of(scores)
    assert cli.json("diff", write_blocks("right", *tiles), "scores.npy")["descs"][0]["placement"]["covered"] == 4096
    tiles[3][0] = tiles[0][3]
    assert cli.json("diff", write_blocks("wrong", *tiles), "scores.npy", status=1)["first"]["golden_index"] == [48, 0]


def test_a_gap_is_a_missing_tile_unless_the_kernel_means_it(cli, matrix):
    tiles = tiles_of(matrix)
    write_blocks("sample", *(row[:1] for row in tiles))
    assert "they cover 1024 (16.7%) of 6144 values" in cli.text("diff", "sample", "C.npy")
    assert cli.json("diff", "sample", "C.npy", "--coverage", "whole", status=1)["descs"][0]["different"] == 20

    del tiles[2][3]
    found = cli.json("diff", write_blocks("dropped", *tiles), "C.npy", status=1)
    first = found["first"]
    assert (first["problem"]["kind"], first["block"], first["occurrence"], first["golden_index"]) == (
        "missing",
        2,
        3,
        [32, 48],
    )
    assert found["descs"][0]["different"] == 1
    assert cli.json("diff", "dropped", "C.npy", "--coverage", "part")["equal"]
    assert cli.json("diff", "dropped", "C.npy", "--block", "0-1")["equal"]


def test_nz_is_recognised_in_the_cube_units_buffers_only(cli, matrix):
    stored = [np.stack(np.hsplit(tile, 2)).ravel() for row in tiles_of(matrix, 32, 32) for tile in row]
    assert "stored as NZ" in cli.text("diff", write_run("l0c", [dump(it, position="L0C") for it in stored]), "C.npy")
    assert not cli.json("diff", write_run("ub", [dump(it) for it in stored]), "C.npy", status=1)["equal"]


@pytest.mark.parametrize("has_blocks", [True, False])
def test_console_text(cli, matrix, has_blocks):
    def diff(values, status):
        blocks = list(enumerate(zip(*tiles_of(values), strict=True)))
        text = "".join(console.tensor(it, block=block) for block, tiles in blocks[::-1] for it in tiles)
        Path("job.log").write_text(
            text if has_blocks else "\n".join(it.split("] D")[-1].replace("umpT", "DumpT") for it in text.split("\n"))
        )
        return cli.json("diff", "job.log", "C.npy", status=status)

    assert diff(matrix, 0)["rounding"]["atol"] == 1e-6
    matrix[50, 20] += 1e-3
    assert diff(matrix, 1)["first"]["golden_index"] == [50, 20]


def test_arrays_in_memory_give_plain_data_that_names_each_tile(cli, matrix):
    tiles = tiles_of(matrix, 32, 48)
    tiles[1][0][0, 1] += 2
    write_run(
        "a", *([tlv.printf("go\n", block_idx=n), *(dump(it, block=n) for it in row)] for n, row in enumerate(tiles))
    )
    with TiledDiff(Labels(), Filter(), {"y": matrix}) as question:
        for batch in Files([Path("a")]).by_run():
            question.add(batch)
        result = json.loads(json.dumps(question.result(), allow_nan=False))
        [wrong] = [tile for tile in result["descs"][0]["placement"]["tiles"] if tile["state"] == "wrong"]
        [(pair, *_)] = [question.look_at(tile) for tile, state in question.tiles(1) if state == "wrong"]
    assert (wrong["corner"], wrong["extent"], wrong["core"], wrong["n"]) == ([32, 0], [32, 48], "aiv 1", 1)
    assert np.array_equal(pair.b.values, matrix[32:64, :48])
    assert (pair.a.values - pair.b.values)[0, :3] == pytest.approx([0, 2, 0])
