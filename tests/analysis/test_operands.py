"""The inputs and outputs of operator and exception dumps."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.containers import operand, operator_dump
from tests.support.samples import as_nz

UNDEFINED, FLOAT32, INT32 = 0, 1, 7
NC1HWC0, NZ, UNHEARD_OF = 3, 29, 77
INDICES = np.int32([1, 5, 72, 3])
MATRIX = np.arange(20 * 24, dtype=np.float32).reshape(20, 24)


def write(name="dump", indices=INDICES, dtype=UNDEFINED, layout=NZ):
    stored = as_nz(MATRIX)
    inputs = [operand(bytes(8)), operand(indices.tobytes(), dtype, shape=[4])]
    outputs = [operand(stored.tobytes(), FLOAT32, layout, [2, 2, 16, 16], MATRIX.shape)]
    Path(name).write_bytes(operator_dump(inputs=inputs, outputs=outputs, failure="out of range\nat pc 0x40"))
    return name


def test_an_operand_without_a_dtype_keeps_its_shape_when_given_one(cli):
    shown = cli.json("show", write(), "--desc", 1, "--dtype", "int32")
    assert (shown["shape"], shown["values"], shown["warnings"], shown["block_idx"]) == ([4], INDICES.tolist(), [], None)
    report = cli.text("show", "dump", "--desc", 1)
    assert report.startswith("desc 1 (input 1), occurrence 0\n")
    assert "its 16 bytes, 4 for each element of [4]" in report
    assert "needs 4 elements, but 8" in cli.text("show", "dump", "--desc", 1, "--dtype", "int16")


def test_the_recorded_layout_applies_unless_a_flag_gives_another(cli):
    assert cli.json("show", write(), "--desc", 2)["values"] == MATRIX.tolist()
    assert cli.json("show", "dump", "--desc", 2, "--shape", "1024")["shape"] == [1024]
    assert cli.json("show", "dump", "--desc", 2, "--shape", "32,32")["values"][1][:2] == [24, 25]
    assert cli.json("show", "dump", "--desc", 2, "--hex")["shape"] == [20, 24]
    cli.text("export", "dump", "--out", "out")
    assert np.array_equal(np.load("out/dump/desc2_output0_0000.npy"), MATRIX)


@pytest.mark.parametrize("layout", [UNHEARD_OF, NC1HWC0])
def test_a_layout_that_cannot_be_arranged_stays_as_stored(cli, layout):
    shown = cli.json("show", write(layout=layout), "--desc", 2)
    assert shown["shape"] == [2, 2, 16, 16]
    assert "it is in storage order" in shown["warnings"][0]


def test_against_golden_data(cli):
    Path("golden").mkdir()
    np.save("golden/2.npy", MATRIX), np.save("golden/1.npy", np.int32([1, 5, 7, 3]))
    report = cli.text("diff", write(), "golden", status=1)
    assert report.startswith("First difference: desc 1 (input 1), occurrence 0\n")
    assert "at [2]: 72 in A, 7 in B" in report
    assert [(it["operand"], it["different"]) for it in cli.json("diff", "dump", "golden", status=1)["descs"]] == [
        ("input 1", 1),
        ("output 0", 0),
    ]
    np.save("golden/1.npy", INDICES.astype(np.int64))
    assert "its 16 bytes are no int64 [4]" in cli.error("diff", "dump", "golden")


def test_against_a_dump_that_has_the_dtype(cli):
    first = cli.json("diff", write(), write("good", np.int32([1, 5, 7, 3]), INT32), status=1)["first"]
    assert (first["operand"], first["problem"]["values"]["index"]) == ("input 1", [2])


def test_where_gives_the_failure_and_the_operator(cli):
    assert cli.text("where", write()).splitlines()[2:5] == [
        "Failed asserts:",
        "    an unnamed core (in RowNormalise): out of range",
        "        at pc 0x40",
    ]
