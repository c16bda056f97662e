import json
import math
import struct

import pytest

from collector.model.batch import Batch
from collector.output.jsonl import JsonLines
from collector.output.values import as_lines
from collector.sim import tlv
from tests.support.decoding import decode
from tests.support.samples import stream


def tensor(data, dtype, *shape):
    [record] = decode(stream([tlv.tensor(data, dtype, shape=shape)]))
    return record


def as_json(record, data="values", origin=None):
    return json.loads(JsonLines(data).format(Batch(origin or {}, [record]), 0))


@pytest.mark.parametrize(
    ("record", "lines"),
    [
        (tensor(struct.pack("<3f", 1e-7, 0.1, math.nan), "float32"), ["[0] 1e-07 0.1 nan"]),
        (tensor(struct.pack("<d", 1 + 2**-52), "float64"), ["[0] 1.0000000000000002"]),
        (tensor(struct.pack("<e", 65504), "float16"), ["[0] 65504.0"]),
        (tensor(bytes(range(4)), "int8", 2, 1, 2), ["[0, 0, 0] 0 1", "[1, 0, 0] 2 3"]),
        (tensor(bytes(range(3)), "int8", 9, 2), ["[0, 0] 0 1", "[1, 0] 2"]),
        (tensor(bytes(range(3)), "int8", 1, 2), ["[0, 0] 0 1", "[1, 0] 2"]),
        (tensor(bytes(17), "uint8", 17), ["[0]" + " 0" * 16, "[16] 0"]),
        (tensor(b"\1", "uint8", 3, 0), ["[0] 1"]),
    ],
)
def test_values_are_printed_by_shape_at_full_precision(record, lines):
    assert list(as_lines(record)) == lines


@pytest.mark.parametrize(
    ("record", "values"),
    [
        (tensor(struct.pack("<4f", 2**-30, math.nan, -math.inf, 0), "float32", 2, 2), [[2**-30, "nan"], ["-inf", 0]]),
        (tensor(struct.pack("<2f", 1, math.inf), "complex64"), [[1, "inf"]]),
        (tensor(b"\xff" * 8, "uint64"), [2**64 - 1]),
        (tensor(b"\0\1", "bool"), [False, True]),
    ],
)
def test_values_in_json(record, values):
    assert as_json(record)["values"] == values


def test_bytes_are_in_json_only_when_asked_for():
    record = tensor(b"\1\2", "uint8")
    assert not {"data", "data_hex", "values"} & as_json(record, "none").keys()
    assert as_json(record, "hex")["data_hex"] == as_json(tensor(b"\1\2", "unknown"))["data_hex"] == "0102"


def test_any_text_stays_on_one_line_with_its_origin():
    record = {"kind": "printf", "text": '}\n{"a": 1}\n\x1b\x9b\u2028归'}
    line = JsonLines("none").format(Batch({"run": "a}\n"}, [record]), 0).decode()
    assert line[:-1].isprintable()
    assert json.loads(line) == record | {"run": "a}\n"}
