"""Golden data against stream files in which the runtime may have sent dumps twice."""

import random
from pathlib import Path

import numpy as np
import pytest

from collector.sim.runtime import record_stream
from tests.analysis.runs import dump
from tests.support.decoding import STREAM_NAME


def relaunching(name, launches, seed):
    """A lap holds just one launch, so a re-sent dump looks like a new one."""
    dumps, rng = [dump(row) for rows in launches for row in rows], random.Random(seed)
    polls = {at for at in range(len(dumps)) if rng.random() < 0.3}
    Path(name).mkdir()
    Path(name, STREAM_NAME).write_bytes(record_stream(dumps, 120 + 8 * len(dumps[0]), polls, True).data)
    return name


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("hints", [[], ["--tiling", "contiguous"]])
def test_doubtful_dumps_make_no_difference_and_hide_no_wrong_value(cli, matrix, seed, hints):
    launches = np.stack([matrix.reshape(8, -1)] * 6)
    found = cli.json("diff", relaunching("right", launches, seed), "C.npy", *hints)
    assert any("after a doubtful dump" in warning for warning in found["warnings"])
    launches[5, 3, 100] += 1
    first = cli.json("diff", relaunching("wrong", launches, seed), "C.npy", *hints, status=1)["first"]
    assert first["golden_index"] == [25, 4]
