"""The device's data types by code and name. Importing this does not load numpy."""

from typing import NamedTuple


class DType(NamedTuple):
    code: int
    name: str
    bits: int

    def count(self, size: int) -> int:
        """How many whole elements `size` bytes hold."""
        return size * 8 // self.bits


UNKNOWN = DType(42, "unknown", 8)

BY_CODE = {
    dtype.code: dtype
    for dtype in (
        DType(0, "float32", 32),
        DType(1, "float16", 16),
        DType(2, "int8", 8),
        DType(3, "int32", 32),
        DType(4, "uint8", 8),
        DType(6, "int16", 16),
        DType(7, "uint16", 16),
        DType(8, "uint32", 32),
        DType(9, "int64", 64),
        DType(10, "uint64", 64),
        DType(11, "float64", 64),
        DType(12, "bool", 8),
        DType(13, "string", 8),
        DType(16, "complex64", 64),
        DType(17, "complex128", 128),
        DType(27, "bfloat16", 16),
        DType(29, "int4", 4),
        DType(30, "uint1", 1),
        DType(33, "complex32", 32),
        DType(34, "hifloat8", 8),
        DType(35, "float8_e5m2", 8),
        DType(36, "float8_e4m3fn", 8),
        DType(37, "float8_e8m0", 8),
        # How 6-bit floats are packed is unconfirmed; we take one value a byte.
        DType(38, "float6_e3m2", 8),
        DType(39, "float6_e2m3", 8),
        DType(40, "float4_e2m1", 4),
        DType(41, "float4_e1m2", 4),
    )
}
BY_NAME = {dtype.name: dtype for dtype in BY_CODE.values()}


def bits_of(name: str) -> int:
    return BY_NAME.get(name, UNKNOWN).bits
