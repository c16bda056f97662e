"""Round trips through the runtime's re-sends: no record is ever dropped, and any repeat comes with its notice."""

import random
from dataclasses import replace
from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from collector.sim import tlv
from collector.sim.runtime import record_stream
from tests.support.decoding import assert_same, decode, decode_growing, from_kernel, missing, reasons
from tests.support.workloads import WORKLOADS, simulate

seeds = st.integers(0, 1 << 32)


def whole(stream, _seed):
    return decode(stream.data)


def live(stream, _seed):
    return decode_growing(stream.data, stream.append_ends, restart=True)


def idle_after_each_poll(stream, _seed):
    return decode_growing(stream.data, stream.append_ends, idle=set(stream.append_ends))


def cut_anywhere(stream, seed):
    rng = random.Random(seed)
    return decode_growing(stream.data, sorted(rng.randrange(len(stream.data)) for _ in range(40)))


READERS = [whole, live, idle_after_each_poll, cut_anywhere]


def assert_honest(records, expected):
    assert not missing(records, expected)
    if len(from_kernel(records)) > len(expected):
        assert "may_repeat" in reasons(records, "notice")
    assert [record["n"] for record in records] == list(range(len(records)))


@pytest.mark.parametrize("resend", [True, False], ids=["re-sending", "fixed runtime"])
@pytest.mark.parametrize("workload", WORKLOADS)
@settings(max_examples=25)
@given(seed=seeds, read=st.sampled_from(READERS))
def test_nothing_is_dropped_and_no_repeat_is_silent(workload, resend, seed, read):
    stream, written = simulate(workload, seed, resend=resend)
    assume(len(stream.delivered) == len(written))  # the runtime itself loses a lap that one poll finds exactly full
    records = read(stream, seed)
    assert_honest(records, tlv.expected_records(written))
    if not resend:
        assert len(from_kernel(records)) == len(tlv.expected_records(written))


@pytest.mark.parametrize("workload", ["counter", "mixed"])
@pytest.mark.parametrize("read", READERS)
def test_default_rings_with_changing_output_are_exact_however_they_are_read(workload, read):
    stream, written = simulate(workload, 0, resend=True, block_length=32768, laps=4)
    assert len(stream.data) > 1.1 * sum(map(len, written))
    records = read(stream, 0)
    assert_same(records, tlv.expected_records(written))
    assert from_kernel(records) == records


@pytest.mark.parametrize(
    ("workload", "seed", "resend", "read"),
    [
        pytest.param("counter", 85, False, live, id="an append ends in a lap's unused 8 bytes"),
        pytest.param("same_line", 51, False, cut_anywhere, id="those 8 bytes follow a record that matches"),
        pytest.param("mixed", 11, True, whole, id="a false head within the re-sent fragment"),
        pytest.param("constant_lines", 22, True, whole, id="the fragment starts with a newline"),
        pytest.param("relaunch", 152, True, whole, id="the fragment starts with an old SKIP"),
        pytest.param("relaunch", 96, True, whole, id="the fragment is an old head"),
        pytest.param("constant_lines", 113, True, whole, id="an old head whose length lands on a record"),
        pytest.param("constant_lines", 92, True, whole, id="an old SKIP in a real record's padding"),
        pytest.param("constant_lines", 110, True, whole, id="an old head in a real record's padding"),
        pytest.param("same_line", 9, True, idle_after_each_poll, id="bytes were removed before the lap ended"),
        pytest.param("relaunch", 472, True, whole, id="the fragment is a timestamp's old head"),
        pytest.param("relaunch", 621, True, idle_after_each_poll, id="each launch is one lap long"),
        pytest.param("mixed", 545, True, cut_anywhere, id="a read ends where a false head still fits"),
        pytest.param("constant_lines", 708, True, cut_anywhere, id="several old heads in a row"),
        pytest.param("mixed", 976, True, cut_anywhere, id="an old SKIP between a record's strings"),
        pytest.param("mixed", 1207, True, live, id="a false head whose record has yet to end"),
        pytest.param("relaunch", 1680, True, live, id="the second launch lands where the first did"),
        pytest.param("same_line", 3139, False, whole, id="the last line follows a lap's unused 8 bytes"),
        pytest.param("mixed", 316, True, whole, id="the file ends in a re-send of 8 bytes"),
    ],
)
def test_old_bytes_that_look_like_framing(workload, seed, resend, read):
    stream, written = simulate(workload, seed, resend=resend)
    records = read(stream, seed)
    assert_honest(records, tlv.expected_records(written))
    assert not reasons(records)


def test_the_skip_of_a_whole_ring_hides_no_record_after_a_lost_lap():
    stream, written = simulate("relaunch", 303, resend=True)
    assert len(stream.delivered) < len(written)
    assert not missing(decode(stream.data), tlv.expected_records(stream.delivered))


def test_damage_in_a_lap_with_a_re_send_costs_one_record():
    written = [tlv.printf("step %d\n", step) for step in range(80)]
    stream = record_stream(written, 2048, set(range(0, 80, 7)))
    data = bytearray(stream.data)
    at = data.index(written[38].data[:48])
    data[at : at + 8] = b"\xff" * 8
    records = decode(data)
    assert not missing(records, tlv.expected_records(written[:38] + written[39:]))
    assert reasons(records)[0] == "corrupt"


def stages(count):
    """Lines with values, each followed by a constant one."""
    return [line for step in range(count) for line in (tlv.printf("step %d\n", step), tlv.printf("waiting.....\n"))]


def test_padding_shows_that_a_constant_line_ended_the_re_send():
    stream = record_stream(written := stages(20), 3072, {26})
    records = decode(stream.data)
    assert_same(records, tlv.expected_records(written))
    assert from_kernel(records) == records


@pytest.mark.parametrize("fill", [0, 0xAA], ids=["zeros", "a pattern"])
def test_padding_that_the_device_wrote_proves_nothing(fill):
    for last_poll, count in product(range(20, 30), range(17, 22)):
        written = [with_padding(record, fill) for record in stages(count)]
        assert_honest(decode(record_stream(written, 3072, {last_poll}).data), tlv.expected_records(written))


def with_padding(record, fill):
    data = bytearray(record.data)
    for gap in record.padding:
        data[gap.start : gap.stop] = bytes([fill]) * len(gap)
    return replace(record, data=bytes(data), padding=())


def test_a_daemon_that_starts_just_after_a_wrap_is_exact():
    written = [tlv.printf("step %d\n", step) for step in range(40)]
    stream = record_stream(written, 2048, {15, 27, 33})
    records = decode_growing(stream.data, stream.append_ends[2:], idle=stream.append_ends)
    assert_same(records, tlv.expected_records(written))
    assert from_kernel(records) == records
