"""The questions on a simulated training job, each as a whole process."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from collector.sim.training import Training
from tests.support.processes import ASCDUMP

_CORES = 75


def questions(ranks: int, steps: int) -> Iterator[tuple[str, float, float, int]]:
    """Each one's name, CPU seconds, peak memory in MB, and lines of output."""
    job = Training("nan", ranks, _CORES, steps, faulty_rank=ranks - 1, faulty_step=steps - 3)
    with tempfile.TemporaryDirectory(prefix="ascdump-bench-") as folder:
        job.run(Path(folder))
        for name, *flags in (["where"], ["timing"], ["show", "--first-nan"]):
            # A child's peak memory counts from the fork, so it is forked from a shell and not from us.
            process = subprocess.Popen(
                ["sh", "-c", '"$@"; :', "sh", ASCDUMP, name, folder, *flags], stdout=subprocess.PIPE, text=True
            )
            output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
            assert f"rank {ranks - 1}" in output or name == "timing", "the culprit is not named"
            yield name, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.count("\n")
