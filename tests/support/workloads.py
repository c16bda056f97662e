"""Seeded kernels whose output repeats in the ways that make re-sent bytes hard to tell from real ones."""

import random
from functools import partial
from itertools import accumulate, count, cycle, islice

from collector.sim import tlv
from collector.sim.runtime import record_stream

VERSION = tlv.printf("CANN Version: %s, TimeStamp: %u\n", "9.0.0", 20260101, head=None)


def counter(rng):
    padding = "." * rng.randrange(40)
    return (tlv.printf(f"step %d{padding}\n", step) for step in count())


def mixed(rng):
    for step in count():
        match rng.randrange(5):
            case 0:
                yield tlv.timestamp(0x10000 + rng.randrange(3), step)
            case 1:
                size = rng.randrange(8, 90)
                yield from [tlv.shape(2, size // 2)] * rng.randrange(2)
                yield tlv.tensor(rng.randbytes(size), desc=rng.randrange(4))
            case 2:
                yield tlv.printf("tile %d of %s, mean %f\n", step, "x" * rng.randrange(30), rng.random())
            case _:
                yield tlv.printf("loop %d\n", step)


def constant_lines(rng):
    lines = [tlv.printf(f"stage {'x' * rng.randrange(24)} {index}\n") for index in range(rng.randrange(1, 4))]
    for record in counter(rng):
        yield from [*lines, record]


def same_line(rng):
    return cycle([tlv.printf("again" + "." * rng.randrange(60) + "\n")])


def relaunch(rng):
    """Identical launches, of any length up to a few small rings."""
    return cycle(islice(rng.choice([counter, constant_lines, mixed])(rng), rng.randrange(2, 60)))


def tile_loop(rng):
    """Launches of one format, so that every record has the same size."""
    format_, tiles = f"tile %d{'.' * rng.randrange(60)}\n", rng.randrange(2, 40)
    return cycle([tlv.printf(format_, tile) for tile in range(tiles)])


def training(rng):
    """Launches that repeat their lines and a tensor, but have new data and may run as another block."""
    tiles, blocks, size = rng.randrange(1, 12), rng.choice([1, 1, 4, 24]), 4 * rng.randrange(2, 40)
    has_shapes, weights = rng.random() < 0.5, rng.randbytes(size // 2)
    while True:
        block = rng.randrange(blocks)
        yield tlv.printf("start\n", block_idx=block, blocks=blocks)
        for tile in range(tiles):
            yield tlv.printf("tile %d at %d\n", tile, (block * tiles + tile) * size, block_idx=block, blocks=blocks)
            for desc, data in enumerate([weights, rng.randbytes(size)]):
                yield from [tlv.shape(2, len(data) // 2)] * has_shapes
                yield tlv.tensor(data, desc=desc, block_idx=block)


def filling(rng):
    """A buffer is dumped after each tile of it is written, so that every dump looks like the next one half written."""
    tile, tiles, has_line = 4 * rng.randrange(1, 12), rng.randrange(2, 8), rng.random() < 0.5
    fill = rng.choice([bytes(4), b"\0\0\x80\xff", None])  # None leaves the last launch's values
    buffer = bytearray(tile * tiles)
    for step in count():
        buffer[:] = fill * (len(buffer) // 4) if fill else buffer
        yield from [tlv.printf("launch %d\n", step)] * has_line
        for start in range(0, len(buffer), tile):
            buffer[start : start + tile] = rng.randbytes(tile)
            yield tlv.tensor(bytes(buffer))


def stamping(rng):
    """Timestamps and a counter in a tensor, which differ from their neighbours in a byte or two."""
    clock, stages = rng.getrandbits(40), rng.randrange(1, 5)
    for step in count():
        entry = clock
        for stage in range(stages):
            clock += rng.randrange(1, 600)
            yield tlv.timestamp(0x10000 + stage, clock, pc=0x1240 + 64 * stage, entry=entry)
        yield tlv.tensor(step.to_bytes(8, "little"), "int64")


def slicing(rng):
    """A buffer is dumped, and then some of its end, each before the same line."""
    line = tlv.printf("dumped\n")
    while True:
        buffer = rng.randbytes(32 * rng.randrange(3, 8))
        yield from [tlv.tensor(buffer), line, tlv.tensor(buffer[-64:], desc=1), line]


def wandering(rng):
    """Launches of about a lap dump the same large tensors, each time as another block."""
    tiles = [rng.randbytes(416) for _ in range(rng.randrange(1, 8))]
    for block in cycle(range(24)):
        yield from (tlv.tensor(tile, block_idx=block) for tile in tiles)


#: Their real records resemble torn ones.
LOOKALIKES = {kernel.__name__: kernel for kernel in (filling, stamping, slicing, wandering)}
_KERNELS = counter, mixed, constant_lines, same_line, relaunch, tile_loop, training
WORKLOADS = {kernel.__name__: kernel for kernel in _KERNELS}


def simulate(name, seed, *, resend, block_length=None, laps=None, torn=0.0, fault=None):
    """A stream file with a random ring size, length and poll times.

    A poll finds the share `torn` of the records half written. `fault` is "dropped append" or "skipped lap".
    """
    rng = random.Random(seed)
    block_length = block_length or 8 * rng.randrange(128, 512)
    budget = block_length * (laps or rng.uniform(0.5, 7))
    tlvs = [VERSION]
    for record in (WORKLOADS | LOOKALIKES)[name](rng):
        if (budget := budget - len(record)) < 0:
            break
        tlvs.append(record)
    rate = rng.choice([0, 0.01, 0.05, 0.2, 0.6])
    polls = {1} | {index for index in range(len(tlvs)) if rng.random() < rate}
    at_wrap = {index for index in range(len(tlvs)) if rng.random() < 0.1}
    within = {
        index: rng.choice([len(it), rng.randrange(len(it))]) for index, it in enumerate(tlvs) if rng.random() < torn
    }
    if fault == "skipped lap":
        first = _fill_first_lap(tlvs, block_length - 104)
        polls, within = polls - set(range(first)), {index: size for index, size in within.items() if index >= first}
    record = partial(record_stream, tlvs, block_length, polls, resend, poll_after_wrap=at_wrap, poll_within=within)
    stream = record()
    if fault == "dropped append":
        stream = record(dropped={rng.randrange(1, len(stream.append_ends))})
    return stream, tlvs


def _fill_first_lap(tlvs, length):
    """Adds a line that makes the first lap end with the ring, and returns how many records that lap has."""
    before = sum(end <= length - 80 for end in accumulate(map(len, tlvs)))
    left = length - sum(map(len, tlvs[:before]))
    tlvs.insert(before, tlv.printf("." * (left - 33), head=None))
    return before + 1
