"""The two record formats of the sort APIs, and whether a tensor of them is in order."""

import numpy as np

from collector.common.errors import AscdumpError
from collector.tensors.values import Array

#: What RpSort16 and Sort32 sort at a time.
DEFAULT_RUN_LENGTHS = {"proposals": 16, "score-index": 32}
_PROPOSAL_FIELDS = ["x1", "y1", "x2", "y2", "score", "label"]


def view_records(data: bytes, dtype: str, view: str) -> Array:
    """A structured array of `proposals` or `score-index` records, whose scores are of `dtype`."""
    if dtype not in ("float16", "float32"):
        raise AscdumpError(f"sort scores are float16 or float32, not {dtype}; dump them as such, or use show --dtype")
    if view == "proposals":
        layout = np.dtype({"names": _PROPOSAL_FIELDS, "formats": [dtype] * 6, "itemsize": 8 * np.dtype(dtype).itemsize})
    else:
        layout = np.dtype({"names": ["score", "index"], "formats": [dtype, "<u4"], "offsets": [0, 4]})
    if len(data) % layout.itemsize:
        raise AscdumpError(
            f"{len(data)} bytes are not whole {view} records of {layout.itemsize} bytes; dump a multiple of that"
        )
    return np.frombuffer(data, layout)


def out_of_order(scores: Array, run_length: int) -> Array:
    """The positions whose score does not descend from the one before it in its run, as beside a NaN.

    A `run_length` of 0 makes the whole tensor one run. Ties keep their input order, which the output cannot show.
    """
    positions = np.flatnonzero(~(scores[1:] <= scores[:-1])) + 1
    return positions[positions % min(run_length, len(scores) + 1) != 0] if run_length else positions
