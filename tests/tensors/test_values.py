import json
import math
import struct

import ml_dtypes
import numpy as np
import pytest

from collector import AscdumpError, to_array
from collector.sim.tlv import DTYPE_CODES
from collector.tensors.dtypes import BY_CODE
from collector.tensors.values import decode_values

pytestmark = pytest.mark.filterwarnings("error")
INF, NAN = math.inf, math.nan

KNOWN = {
    "float32": (struct.pack("<2f", 1.5, -INF), [1.5, -INF]),
    "float16": (bytes.fromhex("003c ff7b 0100 017c"), [1, 65504, 2**-24, NAN]),
    "float64": (struct.pack("<d", 1e-300), [1e-300]),
    "bfloat16": (bytes.fromhex("803f 49c0 807f 817f"), [1, -3.140625, INF, NAN]),
    "int8": (b"\x80\x7f", [-128, 127]),
    "uint8": (b"\x80\xff", [128, 255]),
    "int16": (b"\x00\x80", [-(2**15)]),
    "uint16": (b"\x00\x80", [2**15]),
    "int32": (b"\xfe\xff\xff\xff", [-2]),
    "uint32": (b"\xfe\xff\xff\xff", [2**32 - 2]),
    "int64": (bytes(7) + b"\x80", [-(2**63)]),
    "uint64": (b"\xff" * 8, [2**64 - 1]),
    "bool": (b"\0\1\2", [False, True, True]),
    "string": (b"hi", [104, 105]),
    "complex32": (bytes.fromhex("003c 00c0"), [1 - 2j]),
    "complex64": (struct.pack("<2f", 1, -2), [1 - 2j]),
    "complex128": (struct.pack("<2d", 0.1, 3), [0.1 + 3j]),
    "int4": (b"\x87\x0f", [7, -8, -1, 0]),
    "uint1": (b"\x83", [1, 1, 0, 0, 0, 0, 0, 1]),
    "hifloat8": (bytes.fromhex("00 80 6f ef 01 08 10 18 6e 89"), [0, NAN, INF, -INF, 2**-22, 1, 2, 0.5, 2**15, -1.125]),
    "float8_e5m2": (bytes.fromhex("3c 7b 7c 7d 81"), [1, 57344, INF, NAN, -(2**-16)]),
    "float8_e4m3fn": (bytes.fromhex("38 7e 7f 81"), [1, 448, NAN, -(2**-9)]),
    "float8_e8m0": (bytes.fromhex("00 7f fe ff"), [2**-127, 1, 2.0**127, NAN]),
    "float6_e3m2": (bytes.fromhex("0c 1f 21 cc"), [1, 28, -0.0625, 1]),
    "float6_e2m3": (bytes.fromhex("08 1f 21"), [1, 7.5, -0.125]),
    "float4_e2m1": (b"\x72\x9f", [1, 6, -6, -0.5]),
    "float4_e1m2": (b"\x71\x0c", [0.25, 1.75, -1, 0]),
}


def test_every_dtype_has_its_code_and_known_values():
    assert {dtype.name: code for code, dtype in BY_CODE.items()} | {"unknown": 42} == DTYPE_CODES
    assert KNOWN.keys() == DTYPE_CODES.keys() - {"unknown"} and len(KNOWN) == 27


@pytest.mark.parametrize(
    "name", ["float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu", "float6_e3m2fn", "float6_e2m3fn", "float4_e2m1fn"]
)
def test_every_code_of_a_small_float_is_as_in_ml_dtypes(name):
    dtype, codes = next(filter(name.startswith, KNOWN)), np.arange(1 << int(name[5]), dtype=np.uint8)
    values = decode_values(codes.tobytes(), dtype)[:: 2 if "float4" in name else 1]
    assert list(map(repr, values.tolist())) == [repr(float(it)) for it in codes.view(getattr(ml_dtypes, name))]


@pytest.mark.parametrize("dtype", KNOWN)
def test_known_values(dtype):
    data, values = KNOWN[dtype]
    np.testing.assert_equal(decode_values(data, dtype).tolist(), values)


def test_every_code_is_as_the_vendor_converts_it(shared):
    tables = [json.loads(path.read_text()) for path in shared.glob("conformance/dtypes/*.json")]
    assert tables
    for table in tables:
        wanted = [float(value) for value in table["values"]]
        data = bytes(range(256)) if len(wanted) == 256 else bytes.fromhex("1032547698badcfe")
        assert list(map(repr, decode_values(data, table["dtype"]).tolist())) == list(map(repr, wanted)), table["dtype"]


def test_bytes_past_the_last_whole_element_are_left_out():
    assert decode_values(b"\1\0\2", "int16").tolist() == [1]


@pytest.mark.parametrize(
    ("shape", "size", "result"),
    [([2, 3], 6, (2, 3)), ([2, 3], 5, (5,)), ([2, 3], 7, (7,)), ([], 4, (4,)), ([2**32 - 1] * 7 + [0], 0, (0,))],
)
def test_an_array_takes_its_shape_only_if_it_fills_it(shape, size, result):
    record = {"kind": "tensor", "dtype": "int8", "shape": shape, "count": size, "data": bytes(size)}
    assert to_array(record).shape == result


def test_an_array_of_a_packed_type_has_no_padding():
    record = {"kind": "tensor", "dtype": "int4", "shape": [1, 3], "count": 3, "data": b"\x21\x73"}
    assert to_array(record).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(("kind", "remedy"), [("printf", "kind is 'tensor'"), ("tensor", "data=True")])
def test_a_record_with_no_values_is_refused(kind, remedy):
    with pytest.raises(AscdumpError, match=remedy):
        to_array({"kind": kind})
