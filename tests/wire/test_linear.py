import struct

import pytest

from collector.sim import tlv
from collector.wire import Ending, detect
from collector.wire.linear import LinearDecoder
from tests.support.containers import (
    LinearWorkspace,
    linear_assertion,
    linear_printf,
    linear_tensor,
    linear_timestamp,
)
from tests.support.decoding import assert_just, assert_same, decode, drain, reasons, restarted

KERNEL = [
    linear_printf("tile %lld of %s\n", -3, "归一化"),
    tlv.shape(3),
    linear_tensor(struct.pack("<3h", 1, -2, 3), "int16", 3, desc=4),
    linear_tensor(bytes(range(32))),
    linear_timestamp(0x30, 1 << 40, pc=9),
    linear_assertion("k.cpp", 12, "a < b"),
]


def launched(indices, workspace=None):
    workspace, expected = workspace or LinearWorkspace(), []
    for index in indices:
        slot = workspace.launch(index, blocks=len(indices), mix=True)
        slot.write(*KERNEL)
        expected += slot.expected
    return workspace, expected


@pytest.mark.parametrize(("slots", "length"), [(75, 1024), (108, 1024), (75, 3072)])
@pytest.mark.parametrize("indices", [[0], [74], [2, 49, 50, 71, 72]])
def test_used_slots_can_be_anywhere(slots, length, indices):
    workspace, expected = launched(indices, LinearWorkspace(slots, length))
    assert_just(decode(workspace.memory, "workspace"), expected)


class SparseView:
    """Zeros, with `data` at `start`."""

    def __init__(self, size, start, data):
        self.size, self._start, self._data = size, start, data

    def read(self, offset, count):
        count = max(0, min(count, self.size - offset))
        gap = min(count, max(0, self._start - offset))
        return (bytes(gap) + self._data[max(0, offset - self._start) :][: count - gap]).ljust(count, b"\0")


def test_large_slots_of_which_only_a_late_one_is_used():
    workspace, expected = launched([60])
    slot, length = workspace.memory[60 * 1024 : 61 * 1024], 16 << 20
    struct.pack_into("<I", slot, 12, struct.unpack_from("<I", slot, 12)[0] + length - 1024)
    struct.pack_into("<I", slot, 0, length)
    view = SparseView(75 * length, 60 * length, bytes(slot))
    assert_just([record for batch in detect(view).read(view, Ending.FINAL) for record in batch.records], expected)


def test_an_overflow_is_one_loss_after_what_fitted():
    workspace = LinearWorkspace()
    slot = workspace.launch(2)
    slot.write(linear_tensor(bytes(2048)), *KERNEL)
    decoder = LinearDecoder()
    *records, lost = drain(decoder, workspace.memory, Ending.OPEN)
    assert_just(records, slot.expected)
    assert (lost["reason"], lost["core_id"]) == ("overflow", 2)
    assert drain(restarted(decoder), workspace.memory) == []


def test_a_live_slot_gives_what_is_new_and_starts_again_with_each_launch():
    workspace, decoder, records, expected = LinearWorkspace(), LinearDecoder(), [], []
    for kernel in KERNEL, KERNEL[:1], KERNEL[::-1]:
        slot = workspace.launch(1, blocks=len(expected))
        for record in kernel:
            slot.write(record)
            records += drain(decoder, workspace.memory, Ending.OPEN)
            decoder = restarted(decoder)
        expected += slot.expected
    assert_just(records, expected)
    assert [record["n"] for record in records] == list(range(len(records)))
    assert decoder.generation == 1


@pytest.mark.parametrize("finishes", [True, False])
def test_a_tensor_whose_data_is_not_committed_is_pending(finishes):
    workspace, decoder = LinearWorkspace(), LinearDecoder()
    slot = workspace.launch(0)
    slot.write(linear_tensor(bytes(64)))
    half = bytearray(workspace.memory)
    struct.pack_into("<I", half, 12, struct.unpack_from("<I", half, 12)[0] + 64)
    assert_just(drain(decoder, half, Ending.IDLE), slot.expected[:1])
    if finishes:
        assert_just(drain(decoder, workspace.memory), slot.expected[1:])
    else:
        assert reasons(drain(decoder, half)) == ["truncated"]


@pytest.mark.parametrize(("dtype", "count", "highest"), [("int4", 3, 1), ("uint1", 4, 1), ("float4_e2m1", 3, 0.5)])
def test_a_packed_tensor_can_end_within_a_byte(dtype, count, highest):
    workspace = LinearWorkspace()
    workspace.launch(0).write(linear_tensor(b"\x0f" if dtype == "uint1" else b"\x11\x71", dtype, count))
    _, tensor = decode(workspace.memory, "workspace")
    assert tensor["count"] == count
    assert tensor["stats"] == {"min": highest, "max": highest, "mean": highest, "nan": 0, "inf": 0, "zero": 0}


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize(("offset", "value"), [(0, 512), (0, 2048), (0, 0), (12, 1000), (12, 0xFFFFFFFF)])
@pytest.mark.parametrize("slots_kept", [75, 10])
def test_an_impossible_head_costs_its_slot(index, offset, value, slots_kept):
    workspace, expected = launched([0, 1, 2])
    struct.pack_into("<I", workspace.memory, 1024 * index + offset, value)
    records = decode(workspace.memory[: 1024 * slots_kept], "workspace")
    assert reasons(records) == ["corrupt"]
    assert_same(records, [record for record in expected if record["core_id"] != index])


def test_a_workspace_cut_between_records_is_a_loss():
    workspace, expected = launched([0, 5])
    records = decode(workspace.memory[:2000], "workspace")
    assert reasons(records) == ["truncated"]
    assert_same(records, expected[: len(expected) // 2])


def test_the_simt_region():
    workspace, expected = launched([0], LinearWorkspace(108, simt_cores=2))
    for block, thread in (0, 0), (0, 2047), (1, 5):
        slot = workspace.launch_thread(block, thread)
        slot.printf("thread %d\n", thread)
        slot.printf("x" * 2048 if block else "done\n")
        expected += slot.expected
    *records, lost = decode(workspace.memory, "workspace")
    assert_just(records, expected)
    assert (lost["reason"], lost["core_type"], lost["core_id"]) == ("overflow", "simt", 1)
