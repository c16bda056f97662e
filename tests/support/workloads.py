"""Seeded kernels whose output repeats in the ways that make re-sent bytes hard to tell from real ones."""

import random
from itertools import count, cycle, islice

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


WORKLOADS = {kernel.__name__: kernel for kernel in (counter, mixed, constant_lines, same_line, relaunch)}


def simulate(name, seed, *, resend, block_length=None, laps=None):
    """A stream file with a random ring size, length and poll times."""
    rng = random.Random(seed)
    block_length = block_length or 8 * rng.randrange(128, 512)
    budget = block_length * (laps or rng.uniform(0.5, 7))
    tlvs = [VERSION]
    for record in WORKLOADS[name](rng):
        if (budget := budget - len(record)) < 0:
            break
        tlvs.append(record)
    rate = rng.choice([0, 0.01, 0.05, 0.2, 0.6])
    polls = {1} | {index for index in range(len(tlvs)) if rng.random() < rate}
    at_wrap = {index for index in range(len(tlvs)) if rng.random() < 0.1}
    return record_stream(tlvs, block_length, polls, resend, poll_after_wrap=at_wrap), tlvs
