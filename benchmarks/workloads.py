"""Stream files as CANN 9.0 to 9.2 writes them from default rings, re-sent bytes included."""

import random
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from collector.sim import tlv
from collector.sim.runtime import record_stream

CORES = 75
RING = 32768
#: Cores take turns at this many distinct streams, since simulating is far slower than decoding.
_VARIANTS = 3

_STAGES = ("CopyIn", "Compute", "CopyOut", "Reduce")
_FORMATS = [
    (f"{stage.lower()} {text}\n", kinds)
    for stage in _STAGES
    for text, kinds in [
        ("tile %d", "n"),
        ("offset=0x%x len=%u", "ni"),
        ("%s step %d", "sn"),
        ("row %d max=%f", "nf"),
        ("%s %d: sum=%f scale=%f", "snff"),
    ]
]


class Stream(NamedTuple):
    data: bytes
    append_ends: list[int]
    #: The same records with nothing between them, for the plain decoder.
    bare: bytes
    #: Each record's text, or its tensor's bytes.
    expected: list[str | bytes]


class Job(NamedTuple):
    streams: list[Stream]

    @property
    def records(self):
        return sum(len(stream.expected) for stream in self.streams)

    @property
    def payload_bytes(self):
        return sum(sum(map(len, stream.expected)) for stream in self.streams)

    def write(self, folder):
        folder.mkdir(parents=True)
        for core, stream in enumerate(self.streams):
            (folder / file_name(core)).write_bytes(stream.data)

    def polls(self):
        """What each poll appends, core by core."""
        appends = [[it.data[start:end] for start, end in pairwise([0, *it.append_ends[1:]])] for it in self.streams]
        for index in range(max(map(len, appends))):
            yield [(core, chunks[index]) for core, chunks in enumerate(appends) if index < len(chunks)]


def file_name(core):
    return f"asc_kernel_data_aiv_{core}.bin"


def job(per_core, *, tensor_bytes=0, cores=CORES, full_rate=False):
    """Printfs, or else tensors. A poll finds up to a quarter of a ring; at `full_rate`, nearly all of it."""
    return Job([_stream(core % _VARIANTS, per_core, tensor_bytes, full_rate) for core in range(cores)])


@cache
def _stream(seed, count, tensor_bytes, full_rate):
    rng = random.Random(seed)
    tlvs = [_tensor(rng, n, tensor_bytes) if tensor_bytes else _printf(rng, n) for n in range(count)]
    polls, room = set(), 0
    for index, record in enumerate(tlvs):
        if (room := room - len(record)) < 0:
            polls.add(index)
            room = RING * (rng.uniform(0.9, 0.98) if full_rate else rng.uniform(0.02, 0.25)) - len(record)
    stream = record_stream(tlvs, RING, polls)
    assert len(stream.delivered) == count
    expected = [record.expected["data" if tensor_bytes else "text"] for record in tlvs]
    return Stream(stream.data, stream.append_ends, b"".join(record.data for record in tlvs), expected)


def _printf(rng, n):
    text, kinds = rng.choice(_FORMATS)
    values = {"n": lambda: n, "i": lambda: rng.randrange(4096), "s": lambda: rng.choice(_STAGES), "f": rng.random}
    return tlv.printf(text, *(values[kind]() for kind in kinds), block_idx=17, blocks=CORES)


def _tensor(rng, n, size):
    values = np.random.default_rng(rng.getrandbits(32)).normal(size=size // 2).astype(np.float16)
    return tlv.tensor(values.tobytes(), "float16", desc=n % 4, shape=(size // 64, 32), block_idx=17)
