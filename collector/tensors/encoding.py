"""Numbers in text as a tensor's bytes. Each float becomes the nearest value of the type."""

import re
from array import array
from functools import cache

import msgspec
import numpy as np

from collector.tensors.dtypes import BY_NAME, bits_of
from collector.tensors.values import Array, decode_values

_NOT_FINITE = re.compile(r"-?(?:nan|inf)")
# Numbers with commas are JSON, whose parser is four times as fast as numpy's.
_read_floats = msgspec.json.Decoder(list[float], strict=False).decode
_read_integers = msgspec.json.Decoder(list[int]).decode


def encode_values(text: str, dtype: str) -> bytes:
    """`text` is numbers with commas between them. Raises ValueError or OverflowError unless all are of `dtype`."""
    if "float" not in dtype:
        return array(np.dtype(dtype.replace("bool", "uint8")).char, _read_integers(f"[{text}]")).tobytes()
    quoted = _NOT_FINITE.sub(r'"\g<0>"', text) if "n" in text else text
    return _nearest(np.frombuffer(array("d", _read_floats(f"[{quoted}]"))), dtype)


def encode_lists(values: object, dtype: str) -> bytes:
    """The reverse of `--data values` in JSON, but for which NaN each was. Raises as `encode_values`, or TypeError."""
    flat = np.array(values, object).ravel().tolist()
    bits = bits_of(dtype)
    if "complex" in dtype or "float" in dtype:
        data = _nearest(np.array(flat, np.float64), f"float{bits // 2}" if "complex" in dtype else dtype)
    else:
        as_bytes = {"int4": "int8", "uint1": "uint8", "bool": "uint8", "string": "uint8"}
        data = array(np.dtype(as_bytes.get(dtype, dtype)).char, flat).tobytes()
    if bits >= 8:
        return data
    each = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(each, bitorder="little").tobytes()


def _nearest(values: Array, dtype: str) -> bytes:
    """Types of under 8 bits get a byte each."""
    if dtype in ("float16", "float32", "float64"):
        with np.errstate(over="ignore"):
            return values.astype(dtype).tobytes()
    midpoints, codes, special = _codes(dtype)
    nearest = codes[midpoints.searchsorted(values)]
    for name, code in special.items():
        same = np.isnan(values) if name == "nan" else (values == float(name)) & (np.signbit(values) == (name[0] == "-"))
        nearest[same] = code
    return nearest.tobytes()


@cache
def _codes(dtype: str) -> tuple[Array, Array, dict[str, int]]:
    """For a type that numpy lacks: the bounds between its finite values, their codes, and those of the odd values."""
    bits = BY_NAME[dtype].bits
    codes = np.arange(1 << bits).astype(f"<u{max(bits // 8, 1)}")
    with np.errstate(invalid="ignore"):
        values = decode_values(codes.tobytes(), dtype)[:: max(8 // bits, 1)].astype(np.float64)
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    odd = np.flatnonzero(~np.isfinite(values) | (values == 0))
    special = {str(values[code]): int(code) for code in odd[::-1]}
    return (values[order][:-1] + values[order][1:]) / 2, codes[order], special
