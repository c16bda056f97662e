"""The vendor runtime's side: it polls each ring, and appends what it finds to that core's stream file."""

import os
import struct
from collections.abc import Container, Iterable, Mapping
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

from collector.sim.ring import CORE_TYPES, Ring, ScalarRing, SimtRing, Workspace
from collector.sim.tlv import WAIT, Tlv


def poll(ring: Ring, resend: bool = True) -> bytes:
    """Consume the ring, and return what the runtime appends. `resend` gives the defects of CANN 9.0 to 9.2."""
    if isinstance(ring, SimtRing):
        return _poll_simt(ring)
    r, w, data = ring.r, ring.w, ring.data
    if r <= w:
        appended = b"" if resend and w - r == ring.length else bytes(data[r:w])
    else:
        appended = bytes(data[r:]) + data[: r if resend else w]
    ring.r = w
    return appended


def _poll_simt(ring: SimtRing) -> bytes:
    """Everything reserved is appended, but only the finished records at its start are released."""
    appended = ring.load(ring.r, min(ring.w - ring.r, ring.length))
    finished = 0
    while finished < len(appended):
        type_code, length = struct.unpack_from("<II", appended, finished)
        if type_code in (0, WAIT):
            break
        finished += 8 + length
    ring.store(ring.r, bytes(finished))
    ring.r += finished
    return appended


class StreamFolder:
    """One process's folder of stream files."""

    def __init__(self, path: Path, *, resend: bool = True) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = path
        self._resend = resend
        self._rings_with_head: set[Ring] = set()

    def poll(self, ring: Ring) -> None:
        if ring.r == ring.w:
            return
        head = b"" if ring in self._rings_with_head else ring.head
        self._rings_with_head.add(ring)
        path = self.path / f"asc_kernel_data_{CORE_TYPES[ring.flag]}_{ring.core_id}.bin"
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(head + poll(ring, self._resend))

    def write(self, ring: ScalarRing, tlv: Tlv) -> None:
        """Write as a kernel does, with a poll wherever it would wait for one."""
        while not ring.try_write(tlv):
            self.poll(ring)


class RecordedStream(NamedTuple):
    data: bytes
    #: The file's size after its head, and after each poll that appended something.
    append_ends: list[int]
    #: The TLVs that truly reached the file. Those of a skipped lap or a dropped append did not.
    delivered: list[Tlv]
    #: Those of `append_ends` whose poll found a record under way.
    torn_ends: Container[int] = ()


def record_stream(
    tlvs: Iterable[Tlv],
    block_length: int = 32768,
    poll_before: Container[int] = (),
    resend: bool = True,
    *,
    poll_after_wrap: Container[int] = (),
    poll_within: Mapping[int, int] | None = None,
    dropped: Container[int] = (),
) -> RecordedStream:
    """The stream file of AIV core 0 writing `tlvs`.

    The runtime polls whenever the device waits, at the end, and before the TLVs numbered in `poll_before`. Where one
    numbered in `poll_after_wrap` wraps, it also polls between the wrap and the record, and so sees w = 0. It polls a
    TLV numbered in `poll_within` when that many of its bytes are written, and w has not moved. The appends numbered in
    `dropped`, from 1, never reach the file. A lap that fills the ring exactly between two polls is skipped.
    """
    [ring] = Workspace(bytearray(block_length), 1).rings
    appends: list[bytes] = []
    unread: list[Tlv] = []
    delivered: list[Tlv] = []
    torn: list[int] = []
    numbers = count(1)

    def collect() -> None:
        if (appended := poll(ring, resend)) and next(numbers) not in dropped:
            appends.append(appended)
            delivered.extend(unread)
        unread.clear()

    for index, tlv in enumerate(tlvs):
        if index in poll_before:
            collect()
        while not ring.try_wrap(tlv):
            collect()
        if index in poll_after_wrap and ring.w == 0:
            collect()
        if poll_within and index in poll_within:
            while not ring.try_begin(tlv, poll_within[index]):
                collect()
            collect()
            torn.append(len(appends))
        while not ring.try_write(tlv):
            collect()
        if len(tlv) <= ring.length:
            unread.append(tlv)
    collect()
    parts = [ring.head, *appends]
    ends = list(accumulate(map(len, parts)))
    return RecordedStream(b"".join(parts), ends, delivered, {ends[index] for index in torn})
