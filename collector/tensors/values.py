"""A tensor's bytes as a numpy array.

Types that numpy lacks are widened exactly: small floats to float32, complex32 to complex64, int4 to int8 and uint1
to uint8. Arithmetic in the narrow types is a trap (the mean of many bfloat16 ones is far from 1).
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from collector.common.errors import AscdumpError
from collector.model.records import Record
from collector.tensors.dtypes import BY_NAME, UNKNOWN

Array = NDArray[Any]

_ML_DTYPES_NAMES = {
    "float8_e5m2": "float8_e5m2",
    "float8_e4m3fn": "float8_e4m3fn",
    "float8_e8m0": "float8_e8m0fnu",
    "float6_e3m2": "float6_e3m2fn",
    "float6_e2m3": "float6_e2m3fn",
    "float4_e2m1": "float4_e2m1fn",
}


def to_array(record: Record) -> Array:
    """A tensor record's values: in its declared shape if they fill it exactly, and otherwise flat."""
    if record["kind"] != "tensor":
        raise AscdumpError(f"a {record['kind']} record has no values: pass one whose kind is 'tensor'")
    if "data" not in record:
        raise AscdumpError("this record has no tensor bytes: subscribe with data=True to get them")
    # The last byte of a packed type can be partly padding.
    values = decode_values(record["data"], record["dtype"])[: record.get("count")]
    shape = record.get("shape")
    return values.reshape(shape) if shape and values.size and math.prod(shape) == values.size else values


def decode_values(data: bytes | memoryview, dtype_name: str) -> Array:
    """The whole elements in `data`, flat. `string` and `unknown` give their bytes."""
    dtype = BY_NAME.get(dtype_name, UNKNOWN)
    raw = np.frombuffer(data, np.uint8, dtype.count(len(data)) * dtype.bits // 8)
    match dtype.name:
        case "string" | "unknown":
            return raw
        case "bool":
            return raw.astype(bool)
        case "uint1":
            return np.unpackbits(raw, bitorder="little")
        case "bfloat16":
            return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
        case "complex32":
            return raw.view("<f2").astype(np.float32).view(np.complex64)
        case "int4" | "float4_e1m2" | "float4_e2m1":
            return _table(dtype.name)[np.stack([raw & 15, raw >> 4], axis=1).ravel()]
        case name if name == "hifloat8" or name in _ML_DTYPES_NAMES:
            return _table(name)[raw]
        case name:
            return raw.view(name)


@cache
def _table(name: str) -> Array:
    """The value of every code of a type of at most 8 bits."""
    if name == "int4":
        return np.array([*range(8), *range(-8, 0)], np.int8)
    if name == "float4_e1m2":
        return np.array([sign * 0.25 * steps for sign in (1, -1) for steps in range(8)], np.float32)
    if name == "hifloat8":
        return np.array([_hifloat8(code) for code in range(256)], np.float32)
    import ml_dtypes

    narrow = getattr(ml_dtypes, _ML_DTYPES_NAMES[name])
    bits = int(name.removeprefix("float")[0])
    codes = np.arange(256, dtype=np.uint8) & ((1 << bits) - 1)
    values: Array = codes.view(narrow).astype(np.float32)
    return values


def _hifloat8(code: int) -> float:
    sign, bits = -1 if code & 0x80 else 1, f"{code & 0x7F:07b}"
    if bits == "0000000":
        return math.nan if sign < 0 else 0.0
    if bits == "1101111":
        return sign * math.inf
    for exponent_width, prefix in enumerate(("0001", "001", "01", "10", "11")):
        if bits.startswith(prefix):
            exponent_bits, mantissa = bits[len(prefix) :][:exponent_width], bits[len(prefix) + exponent_width :]
            exponent = int("1" + exponent_bits[1:], 2) if exponent_bits else 0
            fraction = int(mantissa, 2) / (1 << len(mantissa))
            return sign * math.ldexp(1 + fraction, -exponent if exponent_bits.startswith("1") else exponent)
    return sign * math.ldexp(1, int(bits, 2) - 23)
