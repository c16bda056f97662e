"""`ascdump diff` between two runs."""

import struct
from pathlib import Path

import numpy as np
import pytest

from collector.analysis.dumps import Dumps
from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.sim import tlv
from tests.analysis.runs import dump, launch, write_blocks, write_run
from tests.support.containers import LinearWorkspace, linear_tensor

ONES = np.ones(16, np.float32)


def diff(cli, a, b, *flags, status=1):
    """Of one block's arrays."""
    return cli.json("diff", write_blocks("a", a), write_blocks("b", b), *flags, status=status)


def test_rows_and_errors(cli):
    expected = np.full((8, 4), 2, np.float32)
    actual = expected.copy()
    actual[2:4, 1], actual[6, 3] = 3, -2

    values = diff(cli, [expected, actual], [expected, expected])["first"]["problem"]["values"]

    assert (values["rows"], values["index"], values["a"], values["b"]) == ([[2, 3], [6, 6]], [2, 1], 3, 2)
    assert (values["mismatched"], values["share"], values["max_abs"], values["max_rel"]) == (3, 3 / 32, 4, 2)
    assert values["cosine"] == pytest.approx(124 / (138 * 128) ** 0.5)
    assert "rows     2-3, 6 of shape [8, 4]" in cli.text("diff", "a", "b", status=1)


@pytest.mark.parametrize(
    ("dtype", "expected", "within", "beyond"),
    [
        ("float16", 1024, 1025, 1026),
        ("float16", 0, 9e-5, 1.1e-4),
        ("float32", 1000, 1000.009, 1000.011),
        ("float32", 0, 9e-7, 1.1e-6),
        ("int64", 2**60, 2**60, 2**60 + 1),
    ],
)
def test_default_tolerances(cli, dtype, expected, within, beyond):
    found = diff(cli, [np.array([within, beyond], dtype)], [np.array([expected] * 2, dtype)])
    values = found["first"]["problem"]["values"]
    assert (values["mismatched"], values["index"]) == (1, [1])
    assert cli.json("diff", "a", "b", "--atol", 2)["equal"]


def test_nan_equals_only_nan_and_is_mentioned(cli):
    found = diff(cli, [ONES * np.nan, ONES * np.nan], [ONES * np.nan, ONES])
    values = found["first"]["problem"]["values"]
    assert (found["first"]["occurrence"], values["nonfinite"], values["a"], values["max_abs"]) == (1, 16, "nan", None)
    assert "has NaN in the same places" in found["warnings"][0]


@pytest.mark.parametrize(
    ("a", "b", "problem"),
    [
        ([ONES], [ONES, ONES * 0], {"kind": "missing", "side": "a"}),
        ([ONES, ONES * 0], [ONES], {"kind": "missing", "side": "b"}),
        ([ONES[:8] * 0], [ONES * 0], {"kind": "short", "side": "a", "count": 8, "expected_count": 16}),
    ],
)
def test_nothing_is_filled_with_zeros(cli, a, b, problem):
    assert diff(cli, a, b)["first"]["problem"] == problem


def test_first_is_in_the_kernels_order_not_by_desc_or_block(cli):
    def block(index, *wrong):
        return [dump(ONES + (desc in wrong), desc, index) for desc in (9, 5, 1)]

    write_run("a", block(0, 1), block(1, 5, 1))
    first = cli.json("diff", "a", write_run("b", block(1), block(0)), status=1)["first"]
    assert (first["desc"], first["block"], first["a"]["core"], first["b"]["core"]) == (5, 1, "aiv 1", "aiv 0")
    assert cli.json("diff", "a", "b", "--desc", 9)["equal"]


def test_a_block_that_changes_core_between_launches_keeps_its_order(cli):
    def ran(block, entry):
        return [*launch(entry, block=block), dump(ONES * (entry + block), block=block)]

    write_run("a", ran(0, 100) + ran(1, 200), ran(1, 100) + ran(0, 200))
    write_run("b", ran(0, 100) + ran(0, 200), ran(1, 100) + ran(1, 200))
    assert cli.json("diff", "a", "b")["warnings"] == []


def test_without_timestamps_that_order_is_called_a_guess(cli):
    write_run("a", [dump(ONES)], [dump(ONES)])
    assert "in A and B, block 0 ran on more than one core" in cli.text("diff", "a", "a")


def test_in_a_linear_workspace_the_slot_is_the_block(cli):
    for name, values in (("a.bin", ONES * 2), ("b.bin", ONES)):
        workspace = LinearWorkspace()
        workspace.launch(3).write(linear_tensor(ONES.tobytes(), "float32", 16))
        workspace.launch(4).write(linear_tensor(values.tobytes(), "float32", 16))
        Path(name).write_bytes(workspace.memory)
    assert cli.json("diff", "a.bin", "b.bin", status=1)["descs"][0]["blocks"] == [4]


def test_ranks_are_matched_with_each_other(cli):
    for name, rank, value in (("a", 0, 0), ("a", 1, 1), ("b", 0, 0), ("b", 1, 7)):
        write_blocks(f"{name}/rank-{rank}", [ONES * value])
    assert "desc 1, rank 1, aiv block 0, occurrence 0" in cli.text("diff", "a", "b", status=1)
    assert cli.json("diff", "a/rank-0", "b/rank-0")["equal"]


def test_one_desc_in_two_forms_is_warned_about(cli):
    forms = [ONES, ONES.astype(np.float16).reshape(4, 4)]
    assert diff(cli, forms, forms, status=0)["warnings"] == [
        "in A and B, desc 1 is used with 2 dtypes or shapes, such as float16 [4, 4] and float32 [16]"
    ]
    found = cli.json("diff", write_blocks("c", forms[:1]), write_blocks("d", forms[1:]))
    assert found["warnings"] == ["desc 1 is float32 [16] in A, but float16 [4, 4] in B"]


def test_the_unused_bytes_of_sort_records_do_not_count(cli):
    Path("labels.toml").write_text('[tensors]\n1 = { records = "score-index" }')
    for name, unused, index in (("a", 1, 5), ("b", 2, 5), ("c", 2, 6)):
        write_blocks(name, [np.frombuffer(struct.pack("<eHI", 1.5, unused * 1000, index), np.float16)])
    assert cli.json("diff", "a", "b", "--labels", "labels.toml")["equal"]
    assert "(record, field) = (0, 1): 5 in A, 6 in B" in cli.text("diff", "a", "c", "--labels", "labels.toml", status=1)


def test_a_loss_is_mentioned(cli):
    write_run("a", [dump(ONES), dump(ONES)])
    [file] = Path("a").iterdir()
    file.write_bytes(file.read_bytes()[:-8])
    report = cli.text("diff", "a", write_blocks("b", [ONES, ONES]), status=1)
    assert "A has no such dump" in report
    assert "in A, records were lost (truncated) on aiv 0" in report


def places(*records):
    tensor = {"kind": "tensor", "core_id": 4, "block_idx": 0, "desc": 1, "dtype": "uint8", "count": 1, "position": "GM"}
    with Dumps(Labels(), Filter()) as dumps:
        dumps.add(Batch({}, [tensor | record for record in records]))
        return [(dump.place.core_type, dump.place.occurrence) for dump in dumps]


def test_a_vector_core_that_first_passes_for_aic_is_one_core():
    early, late = ({"core_type": core_type, "data": b"x"} for core_type in ("aic", "aiv"))
    assert places(early, early | {"core_id": 0}, late) == [("aic", 0), ("aiv", 0), ("aiv", 1)]


def test_a_tensor_whose_bytes_are_gone_does_not_shift_the_rest():
    assert places({"core_type": "aiv"}, {"core_type": "aiv", "data": b"x"}) == [("aiv", 1)]


def test_what_is_no_run_is_an_error_and_not_a_difference(cli):
    write_blocks("a", [ONES])
    Path("empty").mkdir()
    write_blocks("two/monday", [ONES]), write_blocks("two/tuesday", [ONES])
    assert "empty holds no records" in cli.error("diff", "a", "empty")
    assert "empty holds no records" in cli.error("diff", "empty", "a")
    assert "cannot read typo" in cli.error("diff", "a", "typo")
    assert "B holds 2 runs (monday, tuesday)" in cli.error("diff", "a", "two")
    assert "A has no such dump" in cli.text("diff", write_run("text", [tlv.printf("hi\n")]), "a", status=1)
