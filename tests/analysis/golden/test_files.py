"""`ascdump diff` against golden files."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from collector.sim import tlv
from tests.analysis.runs import dump, write_blocks, write_run
from tests.tensors.test_layouts import TLOAD_TILES, stored_index

WHOLE = np.arange(96, dtype=np.float32).reshape(12, 8)
ROWS, FLAT = np.split(WHOLE, 6), WHOLE.ravel()


def place(found):
    return found["first"]["block"], found["first"]["occurrence"], found["first"]["problem"]["kind"]


@pytest.mark.parametrize(
    ("blocks", "flags"),
    [
        pytest.param([[WHOLE, WHOLE], [FLAT, WHOLE]], [], id="every dump is the whole"),
        pytest.param([ROWS[:3], ROWS[3:]], [], id="contiguous"),
        pytest.param([ROWS[:3] * 2, ROWS[3:] * 2], [], id="relaunched"),
        pytest.param([ROWS[0::2], ROWS[1::2]], ["--tiling", "interleaved"], id="interleaved"),
        pytest.param([ROWS[:2], ROWS[2:4], ROWS[4:5], ROWS[5:]], [], id="uneven shares"),
        pytest.param([np.hsplit(half, 2) for half in np.vsplit(WHOLE, 2)], [], id="grid"),
        pytest.param([np.hsplit(part, [5]) for part in np.vsplit(WHOLE, [7])], [], id="ragged grid"),
        pytest.param([np.split(half, [20, 40]) for half in np.split(FLAT, 2)], [], id="a tail in each block"),
        pytest.param([[FLAT[:56]], [np.roll(FLAT, -56)[:56]]], [], id="a padded tail"),
    ],
)
@pytest.mark.parametrize("golden", ["golden.npy", "fortran.npy"])
def test_one_array_is_tiled_over_blocks_and_occurrences(cli, blocks, flags, golden):
    np.save("golden.npy", WHOLE)
    np.save("fortran.npy", np.asfortranarray(WHOLE.astype(">f8")))
    assert cli.json("diff", write_blocks("right", *blocks), golden, *flags)["equal"]

    *others, (*before, last) = blocks
    found = cli.json("diff", write_blocks("wrong", *others, [*before, last + 1]), golden, *flags, status=1)
    assert place(found) == (len(others), len(before), "values")
    assert found["descs"][0]["different"] == 1


def test_a_raw_file_has_the_dumps_type(cli):
    values = FLAT.astype(ml_dtypes.bfloat16)
    values.tofile("golden.bin")
    np.save("golden.npy", values)
    write_blocks("a", *zip(np.split(values, 3)))
    assert cli.json("diff", "a", "golden.bin")["golden"] == [
        "desc 1: golden.bin, raw bfloat16 [96], is cut into 3 tiles of [32], contiguous over 3 blocks"
    ]
    assert cli.json("diff", "a", "golden.npy")["equal"]


def test_missing_and_short_dumps_are_findings(cli):
    np.save("golden.npy", WHOLE)

    def first(folder):
        return place(cli.json("diff", folder, "golden.npy", status=1))

    assert first(write_blocks("stopped", ROWS[:3], ROWS[3:5])) == (1, 2, "missing")
    assert first(write_blocks("cut", ROWS[:3], [*ROWS[3:5], ROWS[5][:1]])) == (1, 2, "short")
    assert first(write_blocks("alone", [FLAT[:90]])) == (0, 0, "short")
    assert first(write_run("declared", [dump(FLAT[:48], shape=(12, 8))])) == (0, 0, "short")
    silent = [[tlv.printf("go\n", blocks=3), *map(dump, ROWS[:2])], [dump(tile, block=1) for tile in ROWS[2:4]]]
    assert first(write_run("silent", *silent)) == (2, 0, "missing")
    assert cli.json("diff", "stopped", "golden.npy", "--core", 0)["equal"]


def test_a_folder_is_matched_by_number_or_label_and_says_what_it_leaves_out(cli):
    write_run("a", [dump(WHOLE + desc, desc) for desc in (1, 2, 3)])
    Path("labels.toml").write_text('[tensors]\n2 = "y"')
    Path("golden").mkdir()
    (WHOLE + 1).tofile("golden/1.bin")
    for name in ("y", "bias"):
        np.save(f"golden/{name}.npy", WHOLE + 2)

    found = cli.json("diff", "a", "golden", "--labels", "labels.toml")

    assert [desc["desc"] for desc in found["descs"]] == [1, 2]
    assert found["warnings"] == [
        "not compared, for lack of a golden file: desc 3",
        "not compared, as no desc or label has that name: bias.npy",
    ]
    assert "has descs 1-3; say with --desc" in cli.error("diff", "a", "golden/bias.npy")
    assert "no golden file for desc 3" in cli.error("diff", "a", "golden", "--desc", 3)
    np.save("golden/9.npy", WHOLE)
    assert "First difference: desc 9, any block" in cli.text("diff", "a", "golden", status=1)


@pytest.mark.parametrize(("layout", "dtype", "shape", "stored_shape"), TLOAD_TILES)
def test_a_tile_in_l1_is_compared_with_its_nchw_source(cli, layout, dtype, shape, stored_shape):
    source = np.random.default_rng(0).integers(0, 100, shape)
    np.save("source.npy", source.astype(np.float32))
    stored, c0, at = np.zeros(source.size, dtype), stored_shape[-1], (shape[0] - 1, 19, 0, 3)
    stored[stored_index(layout, shape, c0, np.indices(shape))] = source
    flags = "source.npy", "--layout", layout, "--shape", ",".join(map(str, shape))

    assert cli.json("diff", write_run("right", [dump(stored.reshape(stored_shape), position="L1")]), *flags)["equal"]
    stored[stored_index(layout, shape, c0, at)] = -1
    report = cli.text("diff", write_run("wrong", [dump(stored, position="L1")]), *flags, status=1)
    assert f"at (n, c, h, w) = {at}: -1 in A, {source[at]} in B" in report


def test_a_layout_that_does_not_fit_says_so_with_the_numbers(cli):
    np.save("golden.npy", WHOLE)
    write_blocks("a", [FLAT])
    for reference in ("golden.npy", "a"):
        error = cli.error("diff", "a", reference, "--layout", "NZ", "--shape", "12,8")
        assert "desc 1, float32: NZ with shape [12, 8] and C0 = 8" in error
        assert "128 elements, but the dump has 96" in error
    assert "needs the logical shape" in cli.error("diff", "a", "a", "--layout", "nz")


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_a_golden_file_is_never_unpickled(cli):
    np.save("golden.npy", np.array([Trap()] * 96))
    assert "cannot read the golden file golden.npy" in cli.error("diff", write_blocks("a", [FLAT]), "golden.npy")
    assert not Path("unpickled").exists()


def test_unreadable_golden_files(cli):
    write_blocks("a", [FLAT])
    np.save("whole.npy", WHOLE)
    np.save("small.npy", FLAT[:90])
    np.save("text.npy", np.array(["x"] * 96))
    whole = Path("whole.npy").read_bytes()
    for name, content in {"cut.npy": whole[:-4], "empty.bin": b"", "odd.bin": bytes(385), "npy.bin": whole}.items():
        Path(name).write_bytes(content)
    expected = {
        "absent.npy": "No such file",
        "cut.npy": "cannot read the golden file cut.npy",
        "empty.bin": "cannot read the golden file empty.bin",
        "odd.bin": "385 bytes, not whole float32 values",
        "npy.bin": "rename it to .npy",
        "small.npy": "has 90 values, but a dump of desc 1 has 96",
        "text.npy": "holds <U1, not numbers",
    }
    for name, message in expected.items():
        assert message in cli.error("diff", "a", name)
    assert "give the run first" in cli.error("diff", "whole.npy", "a")


@pytest.fixture
def twelve(cli):
    """Three tiles for each of four blocks, saved as all.npy."""
    tiles = np.random.default_rng(0).standard_normal((4, 3, 2, 8)).astype(np.float16)
    np.save("all.npy", tiles.reshape(24, 8))
    return tiles


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        (lambda tiles: tiles[:3], (3, 0, "a")),
        (lambda tiles: tiles[:, :1], (0, 1, "a")),
        (lambda tiles: [tiles[0], [*tiles[1], tiles[1, 0]], *tiles[2:]], (1, 3, "b")),
    ],
    ids=["the last block wrote nothing", "all stopped after one tile", "one block has a dump too many"],
)
def test_the_block_at_fault_is_named_when_the_counts_do_not_add_up(cli, twelve, blocks, expected):
    found = cli.json("diff", write_blocks("a", *blocks(twelve)), "all.npy", status=1)["first"]
    assert found["problem"]["kind"] == "missing"
    assert (found["block"], found["occurrence"], found["problem"]["side"]) == expected


def test_each_block_may_go_through_the_whole_array(cli, twelve):
    np.save("one.npy", twelve[0])
    report = cli.text("diff", write_blocks("a", *[twelve[0]] * 4), "one.npy")
    assert report.startswith("No difference in 12 tensors.")
    assert "is cut into 3 tiles of [2, 8], all for each of 4 blocks\n" in report


def test_blocks_that_all_compute_the_first_ones_share_are_wrong(cli, twelve):
    found = cli.json("diff", write_blocks("a", *[[*twelve[0]] * 4] * 4), "all.npy", status=1)["first"]
    assert (found["block"], found["occurrence"], found["problem"]["kind"]) == (1, 0, "values")


def test_a_file_that_is_neither_dumps_nor_golden_data_by_its_name(cli, twelve):
    twelve.tofile("golden.dat")
    assert "if it is golden data, save it as .npy" in cli.error("diff", write_blocks("a", *twelve), "golden.dat")


def write_safetensors(name, **arrays):
    """Each is its type's name in that format, and its values."""
    head, data = {"__metadata__": {"format": "pt"}}, b""
    for key, (dtype, values) in arrays.items():
        head[key] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + values.nbytes]}
        data += values.tobytes()
    text = json.dumps(head).encode()
    Path(name).write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("name", ["all.npz", "ALL.NPZ", "all.safetensors", "All.SafeTensors", "folder"])
def test_a_file_of_several_arrays_in_any_letter_case(cli, name):
    x, y = WHOLE, (WHOLE + 1).astype(ml_dtypes.bfloat16)
    Path("labels.toml").write_text('[tensors]\n2 = "y"')
    if name == "folder":
        Path(name).mkdir()
        y.tofile("folder/Y.BIN")
        with Path("folder/1.NPY").open("wb") as file:
            np.save(file, x)
    elif name.lower().endswith(".npz"):
        with Path(name).open("wb") as file:
            np.savez_compressed(file, **{"1": x, "Y": y})
    else:
        write_safetensors(name, **{"1": ("F32", x), "Y": ("BF16", y)})
    assert (
        len(cli.json("diff", write_run("a", [dump(x, 1), dump(y, 2)]), name, "--labels", "labels.toml")["descs"]) == 2
    )
    assert (
        cli.json("diff", write_run("b", [dump(x, 1), dump(-y, 2)]), name, "--labels", "labels.toml", status=1)["first"][
            "desc"
        ]
        == 2
    )


def test_damaged_and_pickled_archives(cli):
    write_blocks("a", [FLAT])
    np.savez("pickled.npz", np.array([Trap()] * 96))
    np.savez("whole.npz", WHOLE)
    write_safetensors("whole.safetensors", y=("F32", WHOLE))
    write_safetensors("type.safetensors", y=("Q7", WHOLE))
    for kind in ("npz", "safetensors"):
        assert cli.json("diff", "a", f"whole.{kind}")["equal"]
        Path(f"cut.{kind}").write_bytes(Path(f"whole.{kind}").read_bytes()[:-40])
    Path("text.safetensors").write_text("version https://git-lfs")
    for name in ("pickled.npz", "cut.npz", "cut.safetensors", "type.safetensors", "text.safetensors"):
        assert f"cannot read the golden file {name}" in cli.error("diff", "a", name)
    assert not Path("unpickled").exists()
