"""One tensor, made ready to draw."""

import io

import numpy as np
import pytest

from collector.model.labels import Labels, TensorLabel
from collector.tensors.dtypes import BY_NAME
from collector.tensors.stats import add_stats
from collector.web.feed import to_json
from collector.web.picture import Picture, Viewport, as_npy
from tests.support.publishing import tensor
from tests.support.samples import as_nz


def array(values):
    return tensor(values.tobytes(), dtype=values.dtype.name, count=values.size, shape=list(values.shape))


def picture(record, label, *window):
    return Picture(record, Labels(tensors={record["desc"]: label})).within(Viewport(*window))


def test_a_label_gives_the_layout_and_a_wrong_one_gives_a_warning():
    logical = np.arange(30 * 40, dtype=np.float16).reshape(30, 40)
    record, label = array(as_nz(logical)), TensorLabel(layout="NZ", shape=(30, 40))
    shown = picture(record, label)
    assert (shown["layout"], shown["axes"], shown["grid"]["values"]) == ("NZ", ["r", "c"], logical.ravel().tolist())
    assert np.array_equal(np.load(io.BytesIO(as_npy(record, label))), logical)
    assert "does not fit" in picture(record, TensorLabel(shape=(7,)))["warning"]


def test_the_figures_beside_a_picture_leave_out_padding():
    stored = as_nz(np.full((30, 40), 2, np.float16))
    add_stats([record := array(np.where(stored == 2, stored, np.float16("nan")))])
    shown = picture(record, TensorLabel(layout="NZ", shape=(30, 40)))
    assert shown["stats"] == {"min": 2, "max": 2, "mean": 2, "nan": 0, "inf": 0, "zero": 0}
    assert f"holds {32 * 48 - 30 * 40} NaN or Inf" in shown["warning"]


def test_the_indices_of_sort_records_are_not_counted_as_scores():
    pairs = np.array([(3, 1000), (2, 2000)], [("score", "<f4"), ("index", "<u4")])
    add_stats([record := array(pairs.view(np.float32))])
    shown = picture(record, TensorLabel(records="score-index"))
    assert ("stats" in shown, shown["histogram"]["low"], shown["histogram"]["high"]) == (False, 2, 3)


def test_a_large_tensor_hides_no_nan_and_no_spike():
    values = np.ones((1000, 1000), np.float32)
    values[999, 999], values[0, 5], values[500, 0] = np.nan, -np.inf, -9
    grid = picture(array(values), TensorLabel())["grid"]
    assert (grid["step"], grid["marks"][-1], grid["marks"][1], min(grid["values"])) == ((8, 4), 1, 3, -9)
    close = picture(array(values), TensorLabel(), 990, 990, 32, 64)["grid"]
    assert (close["corner"], close["texts"][-2:]) == ((968, 936), ["1.0", "nan"])


@pytest.mark.parametrize("dtype", [*BY_NAME, "unknown"])
@pytest.mark.parametrize("size", [0, 1, 16 * 37])
def test_any_bytes_of_any_dtype_can_be_shown(dtype, size):
    count = BY_NAME[dtype].count(size) if dtype in BY_NAME else size
    shown = picture(tensor(np.random.default_rng(0).bytes(size), dtype=dtype, count=count), TensorLabel())
    assert to_json(shown)
    if count:
        marked = sum(map(bool, shown["grid"]["marks"]))
        assert marked + sum((shown["histogram"] or {"counts": []})["counts"]) == count
