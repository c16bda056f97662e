"""`ascdump diff` against a golden array, as a whole process."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tests.analysis.runs import dump, write_run
from tests.support.processes import ASCDUMP

_BLOCKS, _TILE, _WIDTH = 32, 32, 4096


def write(folder, rows, shuffled=False):
    """A float32 matrix in flat 32 x 32 tiles, column by column or in no order, with one wrong element. Returns that."""
    rng = np.random.default_rng(0)
    golden = rng.standard_normal((rows, _WIDTH), np.float32)
    np.save(folder / "golden.npy", golden)
    computed, wrong = golden * np.float32(1 + 2e-7), [rows // 2 + 5, 200]
    computed[tuple(wrong)] += 1
    tiles = computed.reshape(-1, _TILE, _WIDTH // _TILE, _TILE).transpose(2, 0, 1, 3).reshape(-1, _TILE * _TILE)
    order = rng.permutation(len(tiles)) if shuffled else np.arange(len(tiles))
    shares = [[dump(tiles[at], block=block) for at in share] for block, share in enumerate(np.split(order, _BLOCKS))]
    write_run(folder / "run", *shares)
    return wrong


def diff(rows, shuffled=False):
    """CPU seconds, and peak memory in MiB."""
    with tempfile.TemporaryDirectory(prefix="ascdump-bench-") as name:
        # A child's peak memory counts from ours, so the arrays are made elsewhere.
        with ProcessPoolExecutor(1) as pool:
            wrong = pool.submit(write, Path(name), rows, shuffled).result()
        command = [ASCDUMP, "diff", "--format", "json", f"{name}/run", f"{name}/golden.npy"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        result, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
    assert (result["first"]["golden_index"], result["descs"][0]["different"]) == (wrong, 1), "the answer is wrong"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
