"""The device's side of a ring workspace: equal blocks, one for each core.

    0 head | 56 read info, r at 64 | 80 the ring, L bytes | 80 + L write info: type, length, w, packIdx

Where the device would wait for the host, a method returns False; call it again once the host has moved r.
"""

import struct
from dataclasses import dataclass

from typing_extensions import Self

from collector.sim.tlv import SKIP, WAIT, Memory, Tlv

CORE_TYPES = ("aic", "aiv", "simt", "aicpu")
HEAD_SIZE = 56
_RING_START, _OVERHEAD, _FLAG_OFFSET, _MAGIC = 80, 104, 18, 0xAE86
_DEVICE_ADDRESS = 0x12C0_4000_0000


class Ring:
    """One block. The offsets move by single aligned stores, so that another process never sees half of one."""

    def __init__(self, block: memoryview) -> None:
        self.block = block
        self.length = len(block) - _OVERHEAD
        self.data = block[_RING_START : _RING_START + self.length]
        self._words = block.cast("Q")

    def initialise(self, core_id: int, cores: int, flag: int = 0) -> None:
        """As a new process does. The ring's bytes stay as they were."""
        address = _DEVICE_ADDRESS + core_id * len(self.block) + _RING_START
        head = (len(self.block), core_id, cores, self.length, _MAGIC, flag, address)
        self.block[:_RING_START] = struct.pack("<IIIIHH4xQ24xII16x", *head, 9, 16)
        self.block[-24:] = struct.pack("<II16x", 8, 16)

    @property
    def head(self) -> bytes:
        return bytes(self.block[:HEAD_SIZE])

    @property
    def core_id(self) -> int:
        return int.from_bytes(self.block[4:8], "little")

    @property
    def flag(self) -> int:
        return self.block[_FLAG_OFFSET]

    @property
    def r(self) -> int:
        return self._words[8]

    @r.setter
    def r(self, offset: int) -> None:
        self._words[8] = offset

    @property
    def w(self) -> int:
        return self._words[-2]

    @property
    def pack_idx(self) -> int:
        return self._words[-1]

    def _move(self, w: int, packs: int) -> None:
        self._words[-2] = w
        self._words[-1] += packs


class ScalarRing(Ring):
    """The ring of an AIC or AIV core. Records never straddle its end."""

    def __init__(self, block: memoryview, core_type: str = "aiv") -> None:
        super().__init__(block)
        self.core_type = core_type
        self._waiting = False

    def try_write(self, tlv: Tlv) -> bool:
        """A record larger than the ring is dropped with no trace, as on the device."""
        if not self.try_begin(tlv, len(tlv)):
            return False
        if len(tlv) <= self.length:
            self._move(self.w + len(tlv), packs=1)
        return True

    def try_begin(self, tlv: Tlv, size: int) -> bool:
        """Write the first `size` bytes of `tlv`, and leave w. A poll after this finds the record torn."""
        self.block[_FLAG_OFFSET] = CORE_TYPES.index(self.core_type)
        if len(tlv) > self.length:
            return True
        if not self.try_wrap(tlv) or self._must_wait(self.w < self.r <= self.w + len(tlv)):
            return False
        tlv.write_to(self.data, self.w, size)
        return True

    def try_wrap(self, tlv: Tlv) -> bool:
        """The first half of a write: go back to offset 0 if `tlv` does not fit. A poll after this sees w = 0."""
        left = self.length - self.w
        if len(tlv) <= left or len(tlv) > self.length:
            return True
        if self._must_wait(self.r > self.w or self.r == 0):
            return False
        # A tail too short for a SKIP stays unmarked. The SKIP then lands at offset 0, under the next record.
        start = self.w if left >= 16 else 0
        struct.pack_into("<II", self.data, start, SKIP, self.length - start - 8)
        self._move(0, packs=1)
        return True

    def _must_wait(self, in_the_way: bool) -> bool:
        """Once the device waits, only r == w ends it: a host that frees part of the ring stalls the kernel."""
        self._waiting = (self._waiting or in_the_way) and self.r != self.w
        return self._waiting


@dataclass(frozen=True)
class Reservation:
    offset: int
    tlv: Tlv


class SimtRing(Ring):
    """The SIMT or AICPU ring. Offsets only grow, and warps reserve first and write later, in any order."""

    @classmethod
    def create(cls, memory: Memory, core_type: str = "simt") -> Self:
        ring = cls(memoryview(memory))
        ring.data[:] = bytes(ring.length)
        ring.initialise(0, 0, CORE_TYPES.index(core_type))
        return ring

    def reserve(self, tlv: Tlv) -> Reservation:
        reservation = Reservation(self.w, tlv)
        self._move(self.w + len(tlv), packs=0)
        return reservation

    def try_mark_wait(self, reservation: Reservation) -> bool:
        """Write the whole record under the type WAIT, if the host has freed its space."""
        if reservation.offset + len(reservation.tlv) > self.r + self.length:
            return False
        marked = struct.pack("<I", WAIT) + reservation.tlv.data[4:]
        for start, stretch in reservation.tlv.written():
            self.store(reservation.offset + start, marked[start : start + len(stretch)])
        return True

    def finish(self, reservation: Reservation) -> None:
        self.data.cast("I")[reservation.offset % self.length // 4] = int.from_bytes(reservation.tlv.data[:4], "little")
        self._words[-1] += 1

    def load(self, offset: int, size: int) -> bytes:
        start = offset % self.length
        return bytes(self.data[start : start + size]) + self.data[: max(0, start + size - self.length)]

    def store(self, offset: int, data: bytes) -> None:
        start = offset % self.length
        before_end, after_end = data[: self.length - start], data[self.length - start :]
        self.data[start : start + len(before_end)] = before_end
        self.data[: len(after_end)] = after_end


class Workspace:
    """Initialises `memory` as `cores` blocks. The first `aic_cores` are AIC cores, and the rest AIV."""

    def __init__(self, memory: Memory, cores: int, *, aic_cores: int = 0) -> None:
        self.memory = memory
        view, size = memoryview(memory), len(memory) // cores
        self.rings = [
            ScalarRing(view[core * size : (core + 1) * size], "aic" if core < aic_cores else "aiv")
            for core in range(cores)
        ]
        for core, ring in enumerate(self.rings):
            ring.initialise(core, cores)
