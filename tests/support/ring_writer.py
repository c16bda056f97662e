"""A device in a process of its own: `python -m tests.support.ring_writer FILE --cores N --block-length B --laps K`.

It writes numbered records to a workspace in FILE as fast as the consumer frees space. FILE appears only once it is
initialised. Like the device, it gives up after waiting 4.5 s on one core, and then exits 1.
"""

import argparse
import mmap
import random
import sys
import time
from collections import deque
from itertools import count
from pathlib import Path

from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace

_LONGEST_WAIT = 4.5
_WARPS = 4


def expected_records(core, block_length, laps, simt=False):
    """What a consumer must report for one core, in order."""
    return tlv.expected_records(_core_tlvs(core, block_length, laps, simt))


def _core_tlvs(core, block_length, laps, simt):
    rng, size = random.Random(core), 0
    for number in count():
        if size >= laps * block_length:
            return
        for record in _numbered(number, core, rng, simt):
            size += len(record)
            yield record


def _numbered(number, core, rng, simt):
    filler = "x" * rng.randrange(64)
    if simt:
        return [tlv.simt_printf("record %d %s\n", number, filler, block=(number % 7, 0, 0), thread=(number % 32, 0, 0))]
    match rng.randrange(6):
        case 0:
            return [tlv.timestamp(0x10000, number, block_idx=core)]
        case 1:
            data = rng.randbytes(2 * rng.randrange(1, 150))
            return [tlv.shape(2, len(data) // 2), tlv.tensor(data, desc=number, block_idx=core)]
        case _:
            return [tlv.printf("record %d %s\n", number, filler, block_idx=core)]


def _write_scalar(ring, tlvs):
    """Yields whether it got on, at each attempt."""
    for record in tlvs:
        while not ring.try_write(record):
            yield False
        yield True


def _write_simt(ring, tlvs):
    """Several warps hold reservations at once, and finish out of order."""
    rng, tlvs, reserved, marked = random.Random(0), deque(tlvs), deque(), []
    while tlvs or reserved or marked:
        while tlvs and len(reserved) + len(marked) < _WARPS:
            reserved.append(ring.reserve(tlvs.popleft()))
        while reserved and ring.try_mark_wait(reserved[0]):
            marked.append(reserved.popleft())
        got_on = bool(marked)
        if got_on:
            ring.finish(marked.pop(rng.randrange(len(marked))))
        yield got_on


def _interleave(writers):
    running, waiting_since = dict(enumerate(writers)), {}
    while running:
        for core, writer in list(running.items()):
            now, got_on = time.monotonic(), next(writer, None)
            if got_on is None:
                del running[core]
            elif got_on:
                waiting_since.pop(core, None)
            elif now - waiting_since.setdefault(core, now) > _LONGEST_WAIT:
                sys.exit(f"core {core} waited {_LONGEST_WAIT} s for the consumer")
        if len(waiting_since) == len(running):
            time.sleep(0.001)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--cores", type=int, default=75)
    parser.add_argument("--block-length", type=int, default=32768)
    parser.add_argument("--laps", type=int, default=5)
    parser.add_argument("--simt", action="store_true", help="write one SIMT ring, whatever --cores says")
    args = parser.parse_args()
    cores = 1 if args.simt else args.cores

    unready = args.file.with_name(args.file.name + ".new")
    with unready.open("w+b") as file:
        file.truncate(cores * args.block_length)
        memory = mmap.mmap(file.fileno(), 0)
    rings = [SimtRing.create(memory)] if args.simt else Workspace(memory, cores).rings
    unready.replace(args.file)
    write = _write_simt if args.simt else _write_scalar
    _interleave(write(ring, _core_tlvs(ring.core_id, args.block_length, args.laps, args.simt)) for ring in rings)


if __name__ == "__main__":
    main()
