import numpy as np
import pytest

from collector.analysis.nonfinite import finding_in
from collector.model.labels import Labels, TensorLabel
from collector.tensors.stats import add_stats

NZ = TensorLabel(layout="NZ", shape=(3, 16))


@pytest.mark.parametrize(
    ("odd", "label", "expected"),
    [
        ({}, TensorLabel(), None),
        ({0: -np.inf}, TensorLabel(), None),
        ({0: -np.inf, 1: np.inf, 2: np.nan}, TensorLabel(), (1, 1)),
        ({0: -np.inf}, TensorLabel(mask=False), (0, 1)),
        ({0: -np.inf, 255: -np.inf}, TensorLabel(layout="NZ", shape=(3, 16), mask=False), (0, 1)),
        ({255: np.nan}, TensorLabel(), (1, 0)),
        ({255: np.nan, 254: np.inf, 0: -np.inf}, NZ, None),
        ({255: np.nan, 47: np.nan}, NZ, (1, 0)),
        ({255: np.nan}, TensorLabel(layout="NZ", shape=(99, 16)), (1, 0)),
        ({2: np.nan}, TensorLabel(records="score-index"), None),
    ],
)
def test_masks_and_padding_are_no_finding(odd, label, expected):
    values = np.ones(256, np.float16)
    values[list(odd)] = list(odd.values())
    record = {"kind": "tensor", "desc": 1, "dtype": "float16", "position": "UB", "count": 256, "data": values.tobytes()}
    add_stats([record])
    assert finding_in(record, Labels({1: label})) == expected
    assert finding_in(record | {"doubtful": True}, Labels({1: label})) is None
