"""A made-up training job of many ranks, in which each step is one launch of an attention kernel."""

import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder
from collector.sim.tlv import Tlv

MASK_DESC, PROBS_DESC, GRADS_DESC = 1, 2, 3
SOFTMAX, ALL_REDUCE = 0x10001, 0x10002
_BLOCK_LENGTH, _CYCLES_A_STEP, _ROW = 32 * 1024, 2_500_000, 16
_MASK = [0.0] * (_ROW // 2) + [-math.inf] * (_ROW // 2)


@dataclass(frozen=True)
class Training:
    """Its `fault` strikes one core of one rank: `nan`, which then spreads, `stuck`, or `slow`, which takes the rank."""

    fault: str | None = None
    ranks: int = 16
    cores: int = 8
    steps: int = 40
    faulty_rank: int = 13
    faulty_core: int = 5
    faulty_step: int = 37
    stamped: bool = True

    def run(self, folder: Path, started: str = "20260114093012") -> None:
        """Writes what `ascdump exec` would have each rank write below `folder`."""
        for rank in range(self.ranks):
            rng = random.Random(rank)
            files = StreamFolder(folder / f"rank-{rank}" / "printf" / started)
            rings = Workspace(bytearray(self.cores * _BLOCK_LENGTH), self.cores).rings
            clock = rng.randrange(10**12, 10**13)
            is_stuck = self.fault == "stuck" and rank == self.faulty_rank
            for step in range(self.faulty_step + 1 if is_stuck else self.steps):
                for core, ring in enumerate(rings):
                    for record in self._launch(rank, core, step, clock + step * _CYCLES_A_STEP + rng.randrange(60)):
                        files.write(ring, record)
            for ring in rings:
                files.poll(ring)

    def _launch(self, rank: int, core: int, step: int, entry: int) -> Iterator[Tlv]:
        block = (core + step) % self.cores
        strikes = self.fault if (rank, core, step) == (self.faulty_rank, self.faulty_core, self.faulty_step) else None
        # The next step has it all over that rank, and the all-reduce of the one after hands it to the others.
        has_spread = self.fault == "nan" and step > self.faulty_step + (rank != self.faulty_rank)
        cycles = 1200 if self.fault == "slow" and rank == self.faulty_rank else 400

        def stamp(desc: int, after: int) -> list[Tlv]:
            return [tlv.timestamp(desc, entry + after, entry=entry, block_idx=block)] * self.stamped

        def say(text: str) -> Tlv:
            return tlv.printf(f"step %d: {text}\n", step, block_idx=block, blocks=self.cores)

        def dump(desc: int, values: list[float]) -> Tlv:
            return tlv.tensor(struct.pack(f"<{_ROW}f", *values), "float32", desc=desc, block_idx=block)

        probs = [math.nan if strikes == "nan" and at == 3 else 1 / _ROW for at in range(_ROW)]
        yield from [*stamp(0, 0), say("softmax"), *stamp(SOFTMAX, 40), dump(MASK_DESC, _MASK), dump(PROBS_DESC, probs)]
        if strikes != "stuck":
            grads = [math.nan if has_spread else 0.5] * _ROW
            yield from [*stamp(ALL_REDUCE, 40 + cycles), dump(GRADS_DESC, grads), say("done")]
