import numpy as np
import pytest

from collector.tensors.compare import Tolerance, measure, mismatches

NAN, INF = np.nan, np.inf


def test_nan_and_infinity_match_only_themselves_at_any_tolerance():
    actual, expected = np.array([[NAN, NAN], [NAN, 1], [1, NAN], [INF, INF], [-INF, INF], [1, INF], [-0.0, 0]]).T
    assert mismatches(actual, expected, Tolerance(1, 1)).tolist() == [False, True, True, False, True, True, False]
    assert measure(actual, expected).nonfinite == 4


def test_the_tolerance_scales_with_the_expected_value():
    wrong = mismatches(np.array([109.0, 112, 0.5, 2]), np.array([100.0, 100, 0, 0]), Tolerance(rtol=0.1, atol=1))
    assert wrong.tolist() == [False, True, False, True]


@pytest.mark.parametrize(("dtype", "a", "b"), [("int64", 2**62, 2**62 + 1), ("uint8", 0, 255), ("int8", 127, -128)])
def test_integers_neither_round_nor_wrap(dtype, a, b):
    actual, expected = np.array([a], dtype), np.array([b], dtype)
    assert mismatches(actual, expected, Tolerance()).all()
    assert measure(actual, expected).max_abs == abs(a - b)


def test_measures_span_a_large_tensor_and_do_not_overflow_float16():
    expected = np.full(300_000, 60000, np.float16)
    actual = expected.copy()
    actual[-1] = -60000
    assert measure(actual, expected) == pytest.approx((120000, 2, 1 - 2 / 300_000, 0))
    assert np.flatnonzero(mismatches(actual, expected, Tolerance())).tolist() == [299_999]


def test_measures_that_are_undefined_are_none():
    assert measure(np.ones(2), np.zeros(2)) == (1, None, None, 0)
