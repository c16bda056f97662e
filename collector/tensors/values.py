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

#: The bits of exponent and mantissa after the sign.
_SMALL_FLOATS = {
    "float8_e5m2": (5, 2),
    "float8_e4m3fn": (4, 3),
    "float6_e3m2": (3, 2),
    "float6_e2m3": (2, 3),
    "float4_e2m1": (2, 1),
    "float4_e1m2": (1, 2),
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
        case name if name in ("hifloat8", "float8_e8m0", *_SMALL_FLOATS):
            return _table(name)[raw]
        case name:
            return raw.view(name)


@cache
def _table(name: str) -> Array:
    """The value of every code of a type of at most 8 bits."""
    if name == "int4":
        return np.array([*range(8), *range(-8, 0)], np.int8)
    if name == "float8_e8m0":
        return np.array([*(2.0**power for power in range(-127, 128)), math.nan], np.float32)
    if name == "hifloat8":
        return np.array([_hifloat8(code) for code in range(256)], np.float32)
    return np.array([_small_float(name, code) for code in range(256)], np.float32)


def _small_float(name: str, code: int) -> float:
    """ml_dtypes has these, but installing it would replace the numpy 1.26 that CANN's images pin."""
    exponent_bits, mantissa_bits = _SMALL_FLOATS[name]
    high, mantissa = divmod(code, 1 << mantissa_bits)
    sign, exponent = -1.0 if high >> exponent_bits & 1 else 1.0, high % (1 << exponent_bits)
    if name == "float8_e5m2" and exponent == 31:
        return math.nan if mantissa else sign * math.inf
    if name == "float8_e4m3fn" and code & 0x7F == 0x7F:
        return math.nan
    bias = max((1 << exponent_bits - 1) - 1, 1)
    return sign * math.ldexp((exponent > 0) + mantissa / (1 << mantissa_bits), max(exponent, 1) - bias)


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
