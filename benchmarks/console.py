"""`ascdump decode` on logs, as a whole process, with its output counted."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support.console import head, tensor
from tests.support.processes import ASCDUMP

_HOST = (
    "2026-01-02 03:04:05,{:03} INFO trainer.py:211 step {} loss {:.4f} lr 0.000300 grad_norm 1.2345 tokens/s 48211\n"
)


def host_lines(prefix=""):
    return "".join(prefix.format(step % 8) + _HOST.format(step % 1000, step, step * 0.37 % 9) for step in range(10_000))


def tensors(*shape):
    rng = np.random.default_rng(1)
    return "".join(tensor(rng.normal(size=shape).astype(np.float32), shaped=len(shape) > 1) for _ in range(100))


def printfs():
    return "".join(f"[AIV Block {step % 40}/40] step {step} of 100, mean 1.234567\n" for step in range(10_000))


def decode(text, megabytes, format_="text"):
    """MB a CPU second, and peak memory in MB, for a log of `text` over and over."""
    data, start = text.encode(), head("AIV-0", used=48).encode()
    times = megabytes * 10**6 // len(data) + 1
    with tempfile.TemporaryDirectory(prefix="ascdump-bench-") as folder:
        with Path(folder, "job.log").open("wb") as log:
            log.writelines([start, *[data] * times])
        # A child's peak memory counts from the fork, so it is forked from a shell and not from us.
        line = '(exec "$0" decode --format "$1" "$2" | wc -l); :'
        decoder = subprocess.Popen(["sh", "-c", line, ASCDUMP, format_, log.name], stdout=subprocess.PIPE)
        lines, usage = int(decoder.stdout.read()), os.wait4(decoder.pid, 0)[2]
    assert lines >= times * (text.count("DumpTensor") or text.count("\n")), "records are missing"
    return times * len(data) / 1e6 / (usage.ru_utime + usage.ru_stime), usage.ru_maxrss / 1024
