"""For a job in a process of its own: simulated devices, polled by the stand-in runtime of tests/injob/standin."""

import ctypes

from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace

ctypes.CDLL("libascend_dump.so")
#: Calls through it hold the GIL, where those through `runtime` release it.
runtime_with_gil = ctypes.PyDLL("libruntime.so")
runtime = ctypes.CDLL("libruntime.so")


class Device:
    def __init__(self, number, cores=2, block_length=1024):
        self.number, self._cores = number, cores
        self._memory, self._simt_memory = bytearray(cores * block_length), bytearray(block_length)
        self.workspaces = [
            (_address(self._memory), cores, block_length, number),
            (_address(self._simt_memory), 1, block_length, number),
        ]
        self.initialise()

    def initialise(self, upload=True):
        self.scalar, self.simt = Workspace(self._memory, self._cores), SimtRing.create(self._simt_memory)
        for workspace in self.workspaces if upload else ():
            runtime.upload(words([workspace]))

    def write(self, record, core=0):
        while not self.scalar.rings[core].try_write(record):
            poll(self)

    def print(self, text, core=0):
        self.write(tlv.printf(text, head=None), core)

    def print_simt(self, text):
        reservation = self.simt.reserve(tlv.simt_printf(text))
        while not self.simt.try_mark_wait(reservation):
            poll(self)
        self.simt.finish(reservation)


def poll(*devices, through=runtime):
    workspaces = [workspace for device in devices for workspace in device.workspaces]
    through.poll_all(words(workspaces), len(workspaces))


def set_option(name, value):
    ctypes.c_int.in_dll(runtime, name).value = value


def words(workspaces):
    return (ctypes.c_uint64 * (4 * len(workspaces)))(*(word for workspace in workspaces for word in workspace))


def _address(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
