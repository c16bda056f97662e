import numpy as np
import pytest

from collector import read, to_array
from collector.wire import BytesView, Ending, detect
from tests.support.containers import LinearWorkspace, linear_printf, operand, operator_dump
from tests.support.decoding import decode, drain, reasons, texts


def workspace(text):
    linear = LinearWorkspace()
    linear.launch(3).write(linear_printf(text))
    return bytes(linear.memory)


def test_each_operand_is_a_tensor_with_its_type_shape_and_layout():
    x, y = np.arange(512, dtype=np.float16), np.array([[7, -1, 3]], np.int64)
    inputs = [operand(x.tobytes(), 2, 29, (2, 1, 16, 16), (10, 20))]
    first, second = decode(operator_dump(inputs=inputs, outputs=[operand(y.tobytes() + bytes(8), 8, 2, (1, 3))]), "d")
    assert first | {"stats": None} == {
        "kind": "tensor",
        "n": 0,
        "op": "RowNormalise",
        "desc": 0,
        "operand": "input 0",
        "position": "GM",
        "dtype": "float16",
        "layout": "NZ",
        "shape": [2, 1, 16, 16],
        "logical_shape": [10, 20],
        "count": 512,
        "addr": 0,
        "stand_ins": ["addr"],
        "data": x.tobytes(),
        "stats": None,
    }
    assert (second["desc"], second["operand"], second["layout"], second["stats"]["min"]) == (1, "output 0", "ND", -1)
    assert to_array(second).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("code", "name"),
    {7: "int32", 11: "bool", 12: "float64", 27: "bfloat16", 28: "int4", 32: "complex32", 40: "float4_e1m2"}.items(),
)
def test_its_dtype_codes_are_its_own(code, name):
    [tensor] = decode(operator_dump(inputs=[operand(bytes(8), code)]), "dump")
    assert tensor["dtype"] == name


def test_a_size_that_was_not_known_makes_no_shape():
    [tensor] = decode(operator_dump(inputs=[operand(bytes(8), shape=(2**64 - 1, 2))]), "dump")
    assert ("shape" in tensor, tensor["count"]) == (False, 2)


@pytest.mark.parametrize("failure", ["", "task 8 failed\n"])
@pytest.mark.parametrize("blobs", [[], [b""], [b"x" * 4, b"", b"y" * 300]])
def test_the_workspaces_among_its_spaces_are_decoded_and_no_others(blobs, failure):
    spaces = [*blobs, workspace("first"), b"tiling", workspace("second")]
    data = operator_dump(inputs=[*blobs, workspace("no")], outputs=blobs, buffers=blobs, spaces=spaces, failure=failure)
    records = decode(data + b"more bytes", "Add.add_1.2.3.1700000000")
    assert (texts(records), reasons(records)) == (["first", "second"], [])
    assert [it["data"] for it in records if it["kind"] == "tensor"] == [*blobs, workspace("no"), *blobs]
    assert [it["text"] for it in records if it["kind"] == "assert"] == [failure] * bool(failure)


@pytest.mark.parametrize("described", [[], [b"abcd"]])
def test_the_raw_arguments_of_a_failed_kernel_lie_behind_its_spaces(described):
    inputs = [*described, operand(b"raw", 0, raw=True)]
    records = decode(operator_dump(inputs=inputs, outputs=described, spaces=[workspace("line")], failure="failed"), "d")
    [raw] = [it for it in records if it.get("dtype") == "unknown"]
    assert (raw["data"], raw["desc"], "layout" in raw, texts(records)) == (b"raw", len(described), False, ["line"])


def test_what_a_dump_lacks_is_a_loss():
    *records, lost = decode(operator_dump(spaces=[workspace("line")])[:-5000], "dump")
    assert (texts(records), lost["reason"], lost["bytes"]) == (["line"], "truncated", 5000)
    whole, lost = decode(operator_dump(inputs=[bytes(8)], outputs=[bytes(8)])[:-1], "dump")
    assert (whole["operand"], lost["reason"], "output 0" in lost["text"]) == ("input 0", "truncated", True)


def test_the_same_dump_again_gives_nothing_and_another_gives_all():
    first, second = (operator_dump(inputs=[b"abcd"], failure="failed", time_us=time_us) for time_us in (1, 2))
    decoder = detect(BytesView(first))
    numbers = [[it["n"] for it in drain(decoder, data, Ending.SNAPSHOT)] for data in (first, first, second)]
    assert numbers == [[0, 1], [], [2, 3]]


def test_the_reported_exception_dump(shared):
    failure, *tensors = read(shared / "inputs/exception-dump")
    assert failure["text"] == "task 8 failed, 3 tensors saved\n"
    assert [it["operand"] for it in tensors] == ["input 0", "input 1", "output 0"]
    assert np.frombuffer(tensors[1]["data"], np.int32).tolist() == [1, 5, 72, 3]
