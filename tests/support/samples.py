"""One small valid input of each container, to be cut, damaged and fuzzed."""

import random
import struct
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from collector.sim import tlv
from collector.sim.ring import HEAD_SIZE, SimtRing, Workspace
from collector.sim.runtime import record_stream
from tests.support import containers, workloads
from tests.support.decoding import STREAM_NAME


class Sample(NamedTuple):
    data: bytes
    name: str
    expected: list[dict]
    #: For each expected record, the offset from which on no byte of `data` has a bearing on it.
    ends: list[int]


def record_of(format_, *args, code=tlv.PRINTF):
    """An argument is a slot as an integer, or the bytes of a string."""
    format_ = (format_.encode() if isinstance(format_, str) else format_) + b"\0"
    slots, strings = [], b""
    for index, arg in enumerate(args):
        slots.append(8 * (len(args) - index) + len(format_) + len(strings) if isinstance(arg, bytes) else arg % 2**64)
        strings += arg + b"\0" if isinstance(arg, bytes) else b""
    return tlv.build(code, [struct.pack(f"<8xQ{len(args)}Q", 8 + 8 * len(args), *slots), format_, strings])


def scalar_tlvs():
    return [
        workloads.VERSION,
        *islice(workloads.mixed(random.Random(3)), 9),
        *tlv.tensor_fragments(tlv.tensor(bytes(range(80)), "float16", desc=9), 32),
        tlv.assertion("a.cpp", 7, "x < 1"),
        tlv.printf("%5.1f %s %#x\n", 2.5, "归一化", 255),
    ]


def simt_tlvs():
    return [tlv.simt_printf("lane %d of %s\n", lane, "warp", thread=(lane, 0, 0)) for lane in range(8)]


def aicpu_tlvs():
    return [tlv.aicpu_text(f"task {task} is 100% done\n") for task in range(8)]


def ring_head(core_type, block_length=4096):
    return SimtRing.create(bytearray(block_length), core_type).head


def stream(tlvs, core_type="aiv", block_length=32768):
    """A stream file whose ring has not wrapped."""
    return ring_head(core_type, block_length) + b"".join(record.data for record in tlvs)


def _sample(data, name, tlvs, start):
    ends = [start + end for record, end in zip(tlvs, accumulate(map(len, tlvs)), strict=True) if record.expected]
    return Sample(bytes(data), name, tlv.expected_records(tlvs), ends)


def _stream(tlvs, core_type):
    return _sample(stream(tlvs, core_type), f"asc_kernel_data_{core_type}_0.bin", tlvs, HEAD_SIZE)


def _wrapped_stream():
    """Which records of a lap were re-sent can depend on any later byte, so only the first lap's have `ends`."""
    tlvs = list(islice(workloads.mixed(random.Random(5)), 40))
    recorded = record_stream(tlvs, 1024, range(0, 40, 3))
    sample = _sample(recorded.data, STREAM_NAME, tlvs, HEAD_SIZE)
    return sample._replace(ends=[end if end < 900 else len(recorded.data) + 1 for end in sample.ends])


def _ring():
    tlvs, workspace = scalar_tlvs(), Workspace(bytearray(3 * 2048), 3)
    for ring in workspace.rings:
        assert all(map(ring.try_write, tlvs))
    expected = [{"core_id": core} | record for core in range(3) for record in tlv.expected_records(tlvs)]
    return Sample(bytes(workspace.memory), "ring", expected, [2048 * (record["core_id"] + 1) for record in expected])


def _simt_ring():
    tlvs, ring = simt_tlvs(), SimtRing.create(bytearray(1024))
    for reservation in map(ring.reserve, tlvs):
        assert ring.try_mark_wait(reservation)
        ring.finish(reservation)
    return Sample(bytes(ring.block), "simt", tlv.expected_records(tlvs), [1024] * len(tlvs))


def _linear():
    workspace, expected, ends = containers.LinearWorkspace(75, 256), [], []
    tlvs = [
        containers.linear_printf("tile %d of %s\n", 3, "gemm"),
        tlv.shape(2, 3),
        containers.linear_tensor(bytes(range(12)), "int16", 6),
        containers.linear_timestamp(0x30, 77),
    ]
    for index in (0, 1, 3):
        slot = workspace.launch(index, blocks=3)
        slot.write(*tlvs)
        expected += slot.expected
        ends += [256 * index + 48, *_sample(b"", "", tlvs, 256 * index + 48).ends]
    return Sample(bytes(workspace.memory[:1024]), "linear", expected, ends)


def _operator_dump():
    linear = _linear()
    data = containers.operator_dump(inputs=[b"in" * 8], outputs=[b"out!"], spaces=[linear.data])
    operands = [{"kind": "tensor", "data": b"in" * 8}, {"kind": "tensor", "data": b"out!"}]
    ends = [end + len(data) - 1024 for end in (-4, 0, *linear.ends)]
    return Sample(data, "Add.add.1.2.3", operands + linear.expected, ends)


def _vf():
    data, held = containers.vf_buffer(scalar_tlvs())
    return _sample(data, "vf", held, 20)


SAMPLES = {
    "stream": _stream(scalar_tlvs(), "aiv"),
    "wrapped-stream": _wrapped_stream(),
    "simt-stream": _stream(simt_tlvs(), "simt"),
    "aicpu-stream": _stream(aicpu_tlvs(), "aicpu"),
    "ring": _ring(),
    "simt-ring": _simt_ring(),
    "linear": _linear(),
    "operator-dump": _operator_dump(),
    "vf": _vf(),
}


def snapshot(*texts):
    """A workspace of one ring, in which these are printed."""
    workspace = Workspace(bytearray(1024), 1)
    for text in texts:
        assert workspace.rings[0].try_write(tlv.printf(text, head=None))
    return bytes(workspace.memory)


def as_nz(matrix):
    """Stored in fractals of 16 x 16, and padded with zeros."""
    padded = np.pad(matrix, [(0, -size % 16) for size in matrix.shape])
    return np.ascontiguousarray(padded.reshape(len(padded), -1, 16).swapaxes(0, 1))
