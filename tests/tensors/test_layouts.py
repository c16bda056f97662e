"""Each layout against its index formula, written out element by element."""

import numpy as np
import pytest

from collector.common.errors import AscdumpError
from collector.tensors.layouts import Layout, c0_of


def up(size, step):
    return -(-size // step) * step


def stored_index(layout, shape, c0, at, padded=None):
    if layout in ("NC1HWC0", "FRACTAL_Z"):
        (n, c, h, w), (batch, channels, height, width) = at, shape
        if layout == "NC1HWC0":
            return (((n * (up(channels, c0) // c0) + c // c0) * height + h) * width + w) * c0 + c % c0
        return (((c // c0 * height + h) * width + w) * up(batch, 16) + n) * c0 + c % c0
    (r, c), (rows, columns) = at, shape
    if layout == "ZN":
        return (r // c0 * up(columns, 16) + c) * c0 + r % c0
    if layout == "ZZ":
        return ((r // 16 * (up(columns, c0) // c0) + c // c0) * 16 + r % 16) * c0 + c % c0
    return (c // c0 * (padded[0] if padded else up(rows, 16)) + r) * c0 + c % c0


TLOAD_TILES = [
    ("NC1HWC0", "float16", (1, 32, 4, 4), (1, 2, 4, 4, 16)),
    ("NC1HWC0", "bfloat16", (1, 32, 4, 4), (1, 2, 4, 4, 16)),
    ("NC1HWC0", "float32", (1, 32, 10, 10), (1, 4, 10, 10, 8)),
    ("FRACTAL_Z", "float16", (16, 32, 1, 18), (36, 1, 16, 16)),
    ("FRACTAL_Z", "int8", (16, 128, 2, 6), (4, 2, 6, 16, 32)),
]
RAGGED = [
    ("NC1HWC0", "float16", (2, 19, 3, 2), (2, 2, 3, 2, 16)),
    ("FRACTAL_Z", "float32", (21, 9, 2, 3), (2, 2, 3, 32, 8)),
    ("NZ", "float32", (17, 20), (3, 2, 16, 8)),
    ("FRACTAL_NZ", "int4", (3, 70), (2, 1, 16, 64)),
    ("ZZ", "int8", (33, 40), (3, 2, 16, 32)),
    ("ZN", "float32", (20, 17), (3, 2, 16, 8)),
]


@pytest.mark.parametrize(("name", "dtype", "shape", "stored_shape"), TLOAD_TILES + RAGGED)
def test_the_logical_order_follows_the_formula(name, dtype, shape, stored_shape):
    c0 = c0_of(dtype, "L1")
    layout, stored = Layout(name, shape, c0), np.arange(1, np.prod(stored_shape) + 1).reshape(stored_shape)
    indices = stored_index(name, shape, c0, np.indices(shape))

    logical = layout.to_logical(stored)

    assert np.array_equal(logical, stored.ravel()[indices])


def test_l0c_has_sixteen_columns_whatever_the_type():
    assert (c0_of("float32", "L0C"), c0_of("float32", "L1"), c0_of("int8", "L0C")) == (16, 8, 16)


def test_batches_go_in_front_and_padding_can_be_given():
    stored = np.arange(3 * 20 * 32)
    logical = Layout("NZ", (3, 18, 20), 16, padded=(3, 20, 32)).to_logical(stored)
    assert np.array_equal(logical[2], 2 * 640 + stored_index("NZ", (18, 20), 16, np.indices((18, 20)), (20, 32)))


@pytest.mark.parametrize(
    ("shape", "padded", "message"),
    [
        ((1, 20, 4, 4), None, r"512 elements, but the dump has 500"),
        ((20, 4), None, r"\(n, c, h, w\), not \[20, 4\]"),
        ((1, 20, 4, 4), (1, 24, 4, 4), r"a multiple of \[1, 16, 1, 1\]"),
    ],
)
def test_a_misfit_is_told_with_the_numbers(shape, padded, message):
    with pytest.raises(AscdumpError, match=message):
        Layout("NC1HWC0", shape, 16, padded).to_logical(np.zeros(500))
