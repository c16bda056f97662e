"""Seeded SIMT kernels, whose warps reserve, mark and finish their slots in any order while the runtime polls."""

import random
from collections import Counter
from itertools import accumulate

from collector.sim import tlv
from collector.sim.ring import SimtRing
from collector.sim.runtime import RecordedStream, poll

SIMT_NAME = "asc_kernel_data_simt_0.bin"


def numbered(number, _turn, thread, rng):
    return tlv.simt_printf("record %d %s\n", number, "x" * rng.randrange(40), thread=thread)


def constant(_number, _turn, thread, _rng):
    return tlv.simt_printf("here\n", thread=thread)


def mixed(number, turn, thread, rng):
    return rng.choice([numbered, constant])(number, turn, thread, rng)


def relaunch(_number, _turn, thread, _rng):
    return tlv.simt_printf("lane %d\n", thread[0], thread=thread)


def relaunched_loop(_number, turn, thread, _rng):
    return tlv.simt_printf("iteration %d\n", turn % 3, thread=thread)


SIMT_WORKLOADS = {kernel.__name__: kernel for kernel in (numbered, constant, mixed, relaunch, relaunched_loop)}


def simulate_simt(name, seed, *, drops_append=False):
    rng = random.Random(seed)
    ring = SimtRing.create(bytearray(8 * rng.randrange(128, 512)))
    count, rate = rng.randrange(1, 120), rng.choice([0.02, 0.1, 0.3])
    idle = [(thread, 0, 0) for thread in range(rng.randrange(1, 8))]
    written, reserved, marked, slots, appends = [], [], [], [], []
    turns = Counter()

    def collect():
        start, appended = ring.r, poll(ring)
        if appended:
            appends.append((appended, [slot.tlv for slot in slots if start <= slot.offset < ring.r]))

    while len(written) < count or reserved or marked:
        action = rng.randrange(3)
        if rng.random() < rate:
            collect()
        elif action == 0 and len(written) < count and idle:
            turns[thread := idle.pop(rng.randrange(len(idle)))] += 1
            written.append(SIMT_WORKLOADS[name](len(written), turns[thread], thread, rng))
            reserved.append(ring.reserve(written[-1]))
            slots.append(reserved[-1])
        elif action == 1 and reserved and ring.try_mark_wait(slot := rng.choice(reserved)):
            reserved.remove(slot)
            marked.append(slot)
        elif action == 2 and marked:
            ring.finish(slot := marked.pop(rng.randrange(len(marked))))
            idle.append(tuple(slot.tlv.expected["thread"]))
    collect()
    if drops_append:
        del appends[rng.randrange(len(appends))]
    parts = [ring.head, *(appended for appended, _ in appends)]
    delivered = [record for _, released in appends for record in released]
    return RecordedStream(b"".join(parts), list(accumulate(map(len, parts))), delivered), written
