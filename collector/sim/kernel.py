"""A made-up vector kernel that divides each row of a matrix by its sum, tile by tile, with a fault to order."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from collector.sim import tlv
from collector.sim.tlv import Argument, Tlv

Tile = NDArray[np.float16]

TILE_SHAPE = (8, 32)
INPUT_DESC, OUTPUT_DESC = 1, 2
COPY_IN, COMPUTE, COPY_OUT, TILE_DONE = range(0x10001, 0x10005)
_CYCLES = {COPY_IN: 40, COMPUTE: 420, COPY_OUT: 1500, TILE_DONE: 380}  # up to each stamp, from the one before
_SLOWDOWN = 6
_CODE_ADDRESS = 0x1240_0000_4600


def input_tile(launch: int, block: int, tile: int) -> Tile:
    """The same in every run, as a test's input would be."""
    return np.random.default_rng([launch, block, tile]).uniform(0.1, 4, TILE_SHAPE).astype(np.float16)


def normalise(x: Tile) -> Tile:
    with np.errstate(invalid="ignore"):
        return np.asarray(x / x.sum(axis=1, keepdims=True, dtype=np.float32), np.float16)


@dataclass
class Block:
    """One logical block during one launch."""

    index: int
    blocks: int
    tiles: int
    launch: int
    entry: int
    jitter: random.Random
    #: The name of a scenario, if its fault is to strike this block in this launch.
    fault: str | None = None

    def __post_init__(self) -> None:
        self._cycle = self.entry

    def stages(self) -> Iterator[list[Tlv]]:
        """What the block writes, a stage at a time."""
        yield [tlv.timestamp(0, self.entry, pc=_CODE_ADDRESS, entry=self.entry, block_idx=self.index)]
        for tile in range(self.tiles):
            fault = self.fault if tile == self.tiles * 5 // 8 else None
            x = input_tile(self.launch, self.index, tile)
            if fault == "demo":
                x[3] = 0
            offset = (self.index * self.tiles + tile) * x.nbytes
            yield [self._stamp(COPY_IN), self._print("tile %d: CopyIn from 0x%x", tile, offset), *self._input(x)]

            # A missing wait for the copy leaves the last tile's input in the buffer that Compute reads.
            y = normalise(input_tile(self.launch, self.index, tile - 1) if fault == "stale-tile" else x)
            yield [self._stamp(COMPUTE), self._print("tile %d: Compute, max %f", tile, float(y.max())), self._output(y)]
            if fault == "demo":
                yield [self._failed_assert()]
                return

            yield [self._stamp(COPY_OUT), self._print("tile %d: before CopyOut", tile)]
            if fault == "stuck":
                return
            yield [self._stamp(TILE_DONE), self._print("tile %d: after CopyOut", tile)]

    def _stamp(self, desc: int) -> Tlv:
        slowdown = _SLOWDOWN if self.fault == "slow" and desc == COPY_OUT else 1
        self._cycle += round(_CYCLES[desc] * slowdown * self.jitter.uniform(0.9, 1.1))
        pc = _CODE_ADDRESS + 0x140 * (desc & 0xF)
        return tlv.timestamp(desc, self._cycle, pc=pc, entry=self.entry, block_idx=self.index)

    def _print(self, fmt: str, *args: Argument) -> Tlv:
        return tlv.printf(fmt + "\n", *args, block_idx=self.index, blocks=self.blocks)

    def _input(self, x: Tile) -> list[Tlv]:
        return [tlv.shape(*x.shape), tlv.tensor(x.tobytes(), "float16", desc=INPUT_DESC, block_idx=self.index)]

    def _output(self, y: Tile) -> Tlv:
        return tlv.tensor(y.tobytes(), "float16", desc=OUTPUT_DESC, addr=y.nbytes, shape=y.shape, block_idx=self.index)

    def _failed_assert(self) -> Tlv:
        place = ("row_normalise.cpp", 87, "rowSum > 0", "row 3 sums to 0")
        return tlv.assertion(*place, function="void Compute(int32_t)", block_idx=self.index, blocks=self.blocks)
