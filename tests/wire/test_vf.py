import struct

import pytest

from collector.sim import tlv
from collector.wire.vf import VfDecoder
from tests.support.containers import vf_buffer
from tests.support.decoding import assert_same, decode, drain, reasons, restarted

either_layout = pytest.mark.parametrize("capacity", [2028, 2024])


def call(count, word="lane"):
    lines = [tlv.printf(f"{word} %d\n", lane, head=None, block_idx=3) for lane in range(count)]
    return [*lines, tlv.tensor(bytes(range(16)), "int32", position="REG", block_idx=3)]


@either_layout
def test_only_the_present_calls_records_are_read(capacity):
    old, _ = vf_buffer(call(20, "old"), capacity=capacity)
    data, held = vf_buffer(call(3), capacity=capacity, old=old)
    records = decode(data + old, "ub image")
    assert_same(records, tlv.expected_records(held))
    assert not reasons(records)
    assert not any("core_id" in record or "core_type" in record for record in records)


@pytest.mark.parametrize(("capacity", "tlvs"), [(2028, call(60)), (2024, [tlv.tensor(bytes(4096)), *call(2)])])
def test_the_flag_is_an_overflow(capacity, tlvs):
    data, held = vf_buffer(tlvs, capacity=capacity)
    records = decode(data, "vf")
    assert_same(records, tlv.expected_records(held))
    assert reasons(records) == ["overflow"]


@either_layout
def test_a_length_past_the_capacity_is_not_believed(capacity):
    data = bytearray(vf_buffer(call(3), capacity=capacity)[0])
    struct.pack_into("<I", data, 8, capacity + 4)
    assert [record.get("reason") for record in decode(data, "vf")] == ["corrupt"]


def test_the_same_buffer_is_decoded_once():
    decoder, (data, _) = VfDecoder(), vf_buffer(call(3))
    assert len(drain(decoder, data)) == 4
    assert drain(restarted(decoder), data) == []
    assert len(drain(decoder, vf_buffer(call(1))[0])) == 2
