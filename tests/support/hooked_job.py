"""For a job in a process of its own: simulated devices, polled by the stand-in runtime of tests/injob/runtime.c."""

import ctypes

from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace

runtime = ctypes.CDLL("libruntime.so")


class Device:
    def __init__(self, number, cores=2, block_length=1024):
        self.number = number
        self.scalar = Workspace(bytearray(cores * block_length), cores)
        self.simt = SimtRing.create(simt_memory := bytearray(block_length))
        self.workspaces = [
            (_address(self.scalar.memory), cores, block_length, number),
            (_address(simt_memory), 1, block_length, number),
        ]

    def try_print(self, text, core=0):
        return self.scalar.rings[core].try_write(tlv.printf(text, head=None))

    def print(self, text, core=0):
        while not self.try_print(text, core):
            poll(self)

    def print_simt(self, text):
        reservation = self.simt.reserve(tlv.simt_printf(text))
        while not self.simt.try_mark_wait(reservation):
            poll(self)
        self.simt.finish(reservation)


def poll(*devices):
    words = [word for device in devices for workspace in device.workspaces for word in workspace]
    runtime.poll_all((ctypes.c_uint64 * len(words))(*words), len(words) // 4)


def _address(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
