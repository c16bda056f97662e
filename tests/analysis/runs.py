"""Small runs, written by the simulated device and runtime."""

from pathlib import Path

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder

_BLOCK_LENGTH = 64 * 1024


def write_run(folder, *cores):
    """Each of `cores` is what one AIV core writes. Returns `folder`."""
    files = StreamFolder(Path(folder), resend=False)
    for ring, records in zip(Workspace(bytearray(len(cores) * _BLOCK_LENGTH), len(cores)).rings, cores, strict=True):
        for record in records:
            files.write(ring, record)
        files.poll(ring)
    return folder


def dump(values, desc=1, block=0, **fields):
    """A numpy array, with its shape declared if it has several dimensions."""
    fields = {"dtype": values.dtype.name, "shape": values.shape if values.ndim > 1 else (), **fields}
    return tlv.tensor(values.tobytes(), desc=desc, block_idx=block, **fields)


def write_blocks(folder, *blocks, desc=1):
    """Each of `blocks` is the arrays that one block dumps, on the core of its number."""
    return write_run(folder, *([dump(tile, desc, block) for tile in tiles] for block, tiles in enumerate(blocks)))


def launch(entry, *stamps, block=0):
    """A launch's timestamps. `stamps` are pairs of a desc and the cycles since `entry`."""
    return [tlv.timestamp(desc, entry + after, entry=entry, block_idx=block) for desc, after in ((0, 0), *stamps)]


def tiles_of(matrix, height=16, width=16):
    """Copies, in rows of tiles."""
    rows, columns = (range(0, size, step) for size, step in zip(matrix.shape, (height, width), strict=True))
    return [[matrix[row : row + height, column : column + width].copy() for column in columns] for row in rows]
