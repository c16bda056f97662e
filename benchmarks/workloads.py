"""Stream files as CANN 9.0 to 9.2 writes them from default rings, re-sent bytes included; or the tap's file."""

import random
from collections import defaultdict
from functools import cache, partial
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from collector.sim import tlv
from collector.sim.runtime import record_stream
from tests.support.tapped import entries

CORES = 75
RING = 32768
#: Cores take turns at this many distinct streams, since simulating is far slower than decoding.
_VARIANTS = 3

#: The field that is checked, by kind.
CONTENT = {"printf": "text", "tensor": "data", "timestamp": "cycle"}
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
    #: The records that each poll finds.
    polls: list[list[tlv.Tlv]]
    #: Each record's `CONTENT`.
    expected: list[str | bytes | int]

    @property
    def bare(self):
        """The records with nothing between them, for the plain decoder."""
        return b"".join(record.data for poll in self.polls for record in poll)


class Job(NamedTuple):
    streams: list[Stream]
    tapped: bool = False

    @property
    def records(self):
        return sum(len(stream.expected) for stream in self.streams)

    @property
    def payload_bytes(self):
        return sum(sum(map(len, stream.expected)) for stream in self.streams)

    def write(self, folder):
        folder.mkdir(parents=True)
        files = defaultdict(list)
        for name, data in (append for poll in self.polls() for append in poll):
            files[name].append(data)
        for name, appends in files.items():
            (folder / name).write_bytes(b"".join(appends))

    def polls(self):
        """What each poll appends, core by core, as (file, bytes)."""
        return [list(filter(None, poll)) for poll in zip_longest(*map(self._appends, range(len(self.streams))))]

    def _appends(self, core):
        stream = self.streams[core]
        if self.tapped:
            return [("asc_tap_0.bin", entry) for entry in entries(stream.polls, core=core)]
        return [(file_name(core), stream.data[start:end]) for start, end in pairwise([0, *stream.append_ends[1:]])]


def file_name(core):
    return f"asc_kernel_data_aiv_{core}.bin"


def job(per_core, *, tensor_bytes=0, mixed=False, cores=CORES, full_rate=False, tapped=False):
    """Printfs, tensors, or a `mixed` third each of those and timestamps.

    A poll finds up to a quarter of a ring; at `full_rate`, nearly all of it.
    """
    return Job([_stream(core % _VARIANTS, per_core, tensor_bytes, mixed, full_rate) for core in range(cores)], tapped)


@cache
def _stream(seed, count, tensor_bytes, mixed, full_rate):
    rng, tensor = random.Random(seed), partial(_tensor, size=tensor_bytes)
    make = tensor if tensor_bytes else _printf
    tlvs = [(rng.choice([_printf, _timestamp, tensor]) if mixed else make)(rng, n) for n in range(count)]
    polls, room = [], 0
    for index, record in enumerate(tlvs):
        if (room := room - len(record)) < 0:
            polls.append(index)
            room = RING * (rng.uniform(0.9, 0.98) if full_rate else rng.uniform(0.02, 0.25)) - len(record)
    stream = record_stream(tlvs, RING, set(polls))
    assert len(stream.delivered) == count
    found = [tlvs[start:end] for start, end in pairwise([*polls, count])]
    return Stream(stream.data, stream.append_ends, found, [it.expected[CONTENT[it.expected["kind"]]] for it in tlvs])


def _timestamp(rng, n):
    return tlv.timestamp(0x10000 + rng.randrange(8), 10**12 + 900 * n + rng.randrange(900), pc=0x1240, block_idx=17)


def _printf(rng, n):
    text, kinds = rng.choice(_FORMATS)
    values = {"n": lambda: n, "i": lambda: rng.randrange(4096), "s": lambda: rng.choice(_STAGES), "f": rng.random}
    return tlv.printf(text, *(values[kind]() for kind in kinds), block_idx=17, blocks=CORES)


def _tensor(rng, n, size):
    values = np.random.default_rng(rng.getrandbits(32)).normal(size=size // 2).astype(np.float16)
    return tlv.tensor(values.tobytes(), "float16", shape=(size // 64, 32), block_idx=17)
