import cmath
import math
import random
import struct
import sys
from fractions import Fraction

import pytest

from collector.tensors.dtypes import BY_NAME
from collector.tensors.stats import add_stats
from collector.tensors.values import decode_values

pytestmark = pytest.mark.filterwarnings("error")


def stats_of(dtype, *datas):
    tensors = [{"dtype": dtype, "data": data, "count": BY_NAME[dtype].count(len(data))} for data in datas]
    add_stats(tensors)
    return [tensor["stats"] for tensor in tensors]


def by_definition(values):
    finite = [abs(value) if isinstance(value, complex) else value for value in values if cmath.isfinite(value)]
    nan = sum(map(cmath.isnan, values))
    counts = {"nan": nan, "inf": len(values) - len(finite) - nan, "zero": values.count(0)}
    if not finite:
        return counts
    mean = pytest.approx(float(sum(map(Fraction, finite)) / len(finite)), abs=1e-12 * max(map(abs, finite)))
    exact = not isinstance(values[0], complex)
    low, high = (extreme(finite) if exact else pytest.approx(extreme(finite)) for extreme in (min, max))
    return {"min": low, "max": high, "mean": mean, **counts}


@pytest.mark.parametrize("dtype", BY_NAME)
def test_statistics_follow_their_definition(dtype):
    rng = random.Random(dtype)
    datas = [rng.randbytes(size) for size in (0, 1, 16, 16, 33, 512, 512)] + [bytes(16), b"\xff" * 16, b"\1\x7c" * 8]
    assert stats_of(dtype, *datas) == [by_definition(decode_values(data, dtype).tolist()) for data in datas]


@pytest.mark.parametrize(
    ("dtype", "one"), [("bfloat16", b"\x80\x3f"), ("float8_e4m3fn", b"\x38"), ("float16", b"\0\x3c")]
)
def test_the_mean_of_many_ones_is_one(dtype, one):
    assert stats_of(dtype, one * 100_000)[0]["mean"] == 1


def test_a_sum_that_overflows_still_has_a_mean():
    [stats] = stats_of("float64", struct.pack("<3d", *[sys.float_info.max] * 3))
    assert stats["mean"] == pytest.approx(sys.float_info.max)


def test_the_extremes_of_64_bit_integers_are_exact():
    [stats] = stats_of("uint64", struct.pack("<2Q", 2**64 - 1, 2**63 + 1))
    assert (stats["min"], stats["max"]) == (2**63 + 1, 2**64 - 1)


def test_a_large_tensor_is_weighed_by_its_finite_values():
    count = 1 << 18
    data = struct.pack("<f", math.nan) * count + struct.pack("<f", 4) * count + struct.pack("<2f", 0, -math.inf)
    mean = pytest.approx(4 * count / (count + 1))
    assert stats_of("float32", data) == [{"min": 0, "max": 4, "mean": mean, "nan": count, "inf": 1, "zero": 1}]
