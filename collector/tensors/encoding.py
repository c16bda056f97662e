"""Numbers in text as a tensor's bytes. Each float becomes the nearest value of the type."""

import re
from array import array
from functools import cache

import msgspec
import numpy as np

from collector.tensors.dtypes import BY_NAME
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
    values = np.frombuffer(array("d", _read_floats(f"[{quoted}]")))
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
    codes = np.arange(1 << BY_NAME[dtype].bits).astype(f"<u{BY_NAME[dtype].bits // 8}")
    with np.errstate(invalid="ignore"):
        values = decode_values(codes.tobytes(), dtype).astype(np.float64)
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    odd = np.flatnonzero(~np.isfinite(values) | (values == 0))
    special = {str(values[code]): int(code) for code in odd[::-1]}
    return (values[order][:-1] + values[order][1:]) / 2, codes[order], special
