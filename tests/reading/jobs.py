"""A small job of several ranks, as files."""

import numpy as np

from collector.sim import tlv
from tests.analysis.runs import dump, launch, write_run

ASSERT = tlv.assertion("add.cpp", 7, "x < 3")


def write_job(folder, ranks=2, fault=None):
    """The last rank writes `fault` in its second launch."""
    for rank in range(ranks):
        records = [*launch(1000, (1, 5)), tlv.printf("hello\n"), dump(np.arange(4, dtype=np.float32), 2)]
        records += [*launch(900_000, (1, 5)), *([fault] if fault and rank == ranks - 1 else [])]
        write_run(f"{folder}/rank-{rank}", records)
    return folder


def holding(value):
    return dump(np.array([1, value], np.float32), 2)
