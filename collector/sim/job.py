"""Runs the made-up kernel on simulated rings, under a simulated runtime that writes stream files."""

import random
import time
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from collector.sim import tlv
from collector.sim.kernel import Block
from collector.sim.ring import Workspace
from collector.sim.runtime import StreamFolder

_BLOCK_LENGTH = 32 * 1024
_CYCLES_BETWEEN_LAUNCHES = 2_500_000


class Scenario(NamedTuple):
    about: str
    cores: int = 75
    launches: int = 3
    tiles: int = 8
    faulty_core: int = 17


SCENARIOS = {
    "clean": Scenario("nothing is wrong"),
    "stale-tile": Scenario("on one core, one tile's output repeats the tile before it"),
    "stuck": Scenario("one core stops before a CopyOut"),
    "slow": Scenario("one core's Compute is slow"),
    "demo": Scenario("one core computes a NaN, then fails an assert", cores=4, launches=2, tiles=2, faulty_core=2),
}


class SimulatedJob(NamedTuple):
    #: Where the stream files are.
    folder: Path
    #: The logical block that each physical core ran.
    blocks: list[int]


def run_job(
    folder: Path, scenario: str, *, pace: float = 0.0, launches: int | None = None, seed: int = 0
) -> SimulatedJob:
    """Do what a job does under `ASCEND_DUMP_PATH=folder`. The fault strikes in the last launch; `slow` in all.

    `pace` is the seconds between stages. `seed` decides which core runs which block, and the jitter of the clock.
    """
    plan, rng = SCENARIOS[scenario], random.Random(seed)
    launches = launches or plan.launches
    files = StreamFolder(folder / "printf" / time.strftime("%Y%m%d%H%M%S"))
    rings = Workspace(bytearray(plan.cores * _BLOCK_LENGTH), plan.cores).rings
    blocks = rng.sample(range(plan.cores), plan.cores)
    clock = rng.randrange(10**12, 10**13)

    for ring, block in zip(rings, blocks, strict=True):
        version = tlv.printf("CANN Version: %s, TimeStamp: %u\n", "simulated", 0, block_idx=block, head=None)
        files.write(ring, version)
    for launch in range(launches):
        start = clock + launch * _CYCLES_BETWEEN_LAUNCHES
        running = [Block(block, plan.cores, plan.tiles, launch, start + rng.randrange(60), rng) for block in blocks]
        if scenario == "slow" or launch == launches - 1:
            running[plan.faulty_core].fault = scenario
        for stage in zip_longest(*(block.stages() for block in running)):
            for ring, written in zip(rings, stage, strict=True):
                for record in written or ():
                    files.write(ring, record)
                # Unwatched, the runtime's polls fall anywhere between a core's records.
                if pace or rng.random() < 0.2:
                    files.poll(ring)
            time.sleep(pace)
    for ring in rings:
        files.poll(ring)
    return SimulatedJob(files.path, blocks)
