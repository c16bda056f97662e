"""What holds for every container, however its bytes are cut or damaged."""

import struct
from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.checks import check_records
from tests.support.decoding import assert_same, decode, decode_growing, from_kernel, missing, reasons
from tests.support.samples import SAMPLES

each_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
_WORDS = (0, 1, 2, 3, 6, 8, 10, 12, 16, 40, 64, 200, 1024, 0xF0A55A0F, 0x7FFFFFF8, 0xFFFFFFF8, 0xFFFFFFFF)
_JUNK = st.binary(min_size=1, max_size=40) | st.sampled_from([struct.pack("<I", word) for word in _WORDS])


def before(sample, offset):
    return [record for record, end in zip(sample.expected, sample.ends, strict=True) if end <= offset]


@each_sample
def test_a_whole_input_gives_its_records_and_nothing_else(sample):
    records = decode(sample.data, sample.name)
    assert_same(records, sample.expected)
    assert records == from_kernel(records)


@each_sample
@pytest.mark.parametrize("step", [7, 64])
def test_a_growing_input_gives_the_same_records_across_restarts(sample, step):
    sizes = range(0, len(sample.data), step)
    assert decode_growing(sample.data, sizes, sample.name, restart=True) == decode(sample.data, sample.name)


@pytest.mark.parametrize("name", ["stream", "simt-stream", "aicpu-stream", "linear", "vf"])
def test_an_input_that_pauses_after_any_byte_gives_the_same_records(name):
    data, file_name, *_ = SAMPLES[name]
    sizes = range(len(data))
    assert decode_growing(data, sizes, file_name, idle=sizes) == decode(data, file_name)


@each_sample
def test_a_cut_input_keeps_the_records_before_the_cut_and_invents_none(sample):
    for size in range(0, len(sample.data), 13):
        records = decode(sample.data[:size], sample.name)
        check_records(records)
        assert not missing(records, before(sample, size)), size
        unqualified = from_kernel(takewhile(lambda record: record.get("reason") != "may_repeat", records))
        assert_same(unqualified, sample.expected[: len(unqualified)])


@each_sample
def test_a_cut_within_a_record_is_reported(sample):
    size = sample.ends[2] - 3
    assert "truncated" in reasons(decode(sample.data[:size], sample.name))


@each_sample
@settings(max_examples=60)
@given(data=st.data())
def test_damage_leaves_the_records_before_it(sample, data):
    at = data.draw(st.integers(0, len(sample.data) // 4 - 1)) * 4 + data.draw(st.sampled_from([0, 0, 0, 1, 2, 3]))
    junk = data.draw(_JUNK)
    removed = data.draw(st.sampled_from([len(junk), len(junk), 0, 24]))
    damaged = sample.data[:at] + junk + sample.data[at + removed :]
    for records in decode(damaged, sample.name), decode_growing(damaged, [at, at + 8], sample.name, idle=[at + 8]):
        check_records(records)
        assert not missing(records, before(sample, at))


@pytest.mark.parametrize("name", ["stream", "simt-stream", "aicpu-stream", "linear", "vf"])
@pytest.mark.parametrize("length", [0, 8, 12, 16, 48, 200, 1000, 0x7FFFFFF8, 0xFFFFFFFF])
def test_a_wrong_length_costs_one_record(name, length):
    sample = SAMPLES[name]
    damaged = bytearray(sample.data)
    if struct.unpack_from("<I", damaged, sample.ends[0] + 4) == (length,):
        length += 8
    struct.pack_into("<I", damaged, sample.ends[0] + 4, length)
    records = decode(damaged, sample.name)
    assert reasons(records) == ["corrupt"]
    assert missing(records, sample.expected) in ([sample.expected[1]], [sample.expected[2]])
    assert len(from_kernel(records)) <= len(sample.expected)
