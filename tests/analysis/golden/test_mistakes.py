"""The likely mistake that `ascdump diff` names."""

import numpy as np
import pytest

from tests.analysis.runs import tiles_of, write_blocks

LAST_ROWS = np.arange(16)[:, None] >= 12


@pytest.mark.parametrize(
    ("kind", "words", "change"),
    [
        ("repeated", "tile at [16, 16] (block 1, occurrence 1)", lambda tile, before, _: before),
        ("shift", "+1 elements on", lambda tile, _, whole: whole[16:32, 33:49]),
        ("shift", "come 3 later", lambda tile, *_: np.roll(tile, 3)),
        ("transpose", "transpose", lambda tile, *_: tile.T),
        ("zeros", "last 64 values are zero", lambda tile, *_: tile * ~LAST_ROWS),
        ("zeros", "last 4 columns are zero", lambda tile, *_: tile * ~LAST_ROWS.T),
        ("old data", "last 64 values", lambda tile, before, _: np.where(LAST_ROWS, before, tile)),
        ("factor", "0.125 times", lambda tile, *_: tile / 8),
        ("dtype", "rounded to float16", lambda tile, *_: tile.astype(np.float16).astype(np.float32)),
        ("dtype", "read as float16", lambda tile, *_: np.tile(tile.astype(np.float16).ravel(), 2).view(np.float32)),
    ],
)
def test_one_tile(cli, matrix, kind, words, change):
    tiles = tiles_of(matrix)
    tiles[1][2] = change(tiles[1][2], tiles[1][1], matrix).reshape(16, 16)
    first = cli.json("diff", write_blocks("a", *tiles), "C.npy", status=1)["first"]
    assert (first["golden_origin"], first["mistake"]["kind"]) == ([16, 32], kind)
    assert words in first["mistake"]["text"]


@pytest.mark.parametrize(("kind", "change"), [("factor", lambda it: it * -2), ("zeros", lambda it: it * ~LAST_ROWS)])
def test_tiles_that_all_have_one_mistake_are_still_placed(cli, matrix, kind, change):
    columns = [[change(tile).ravel() for tile in column] for column in zip(*tiles_of(matrix), strict=True)]
    found = cli.json("diff", write_blocks("a", *columns), "C.npy", status=1)
    assert found["first"]["mistake"]["kind"] == kind
    assert "24 tiles of [16, 16], interleaved over 6 blocks" in found["golden"][0]


def test_a_raw_file_of_another_type(cli, matrix):
    matrix.tofile("golden.bin")
    write_blocks("a", *tiles_of(matrix.astype(np.float16)))
    assert "golden.bin looks like float32; give --golden-dtype float32" in cli.text("diff", "a", "golden.bin", status=1)
    assert cli.json("diff", "a", "golden.bin", "--golden-dtype", "float32")["equal"]
