import struct

import numpy as np
import pytest

from collector.common.errors import AscdumpError
from collector.tensors.sorting import out_of_order, view_records


@pytest.mark.parametrize(("dtype", "layout"), [("float16", "<e2sI"), ("float32", "<f0sI")])
def test_score_and_index(dtype, layout):
    data = struct.pack(layout, 1.5, b"\xff\xff", 7) + struct.pack(layout, -2, b"\xff\xff", 2**32 - 1)
    assert view_records(data, dtype, "score-index").tolist() == [(1.5, 7), (-2, 2**32 - 1)]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_proposals(dtype):
    records = view_records(np.arange(16, dtype=dtype).tobytes(), dtype, "proposals")
    assert (records["score"].tolist(), records["label"].tolist(), records["x1"].tolist()) == ([4, 12], [5, 13], [0, 8])


def test_order_is_checked_within_runs_only():
    scores = np.array([3, 3, 1, 9, 8, 8.5, 7, np.nan])
    assert out_of_order(scores, 3).tolist() == [5, 7]
    assert out_of_order(scores, 0).tolist() == [3, 5, 7]


def test_what_cannot_be_records_is_refused():
    with pytest.raises(AscdumpError, match=r"24 bytes .* 16 bytes"):
        view_records(bytes(24), "float16", "proposals")
    with pytest.raises(AscdumpError, match="not int32"):
        view_records(bytes(8), "int32", "score-index")
