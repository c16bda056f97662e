"""Round trips through the runtime's re-sends: no record is ever dropped, and any repeat comes with its notice."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

from collector.sim import tlv
from collector.sim.runtime import record_stream
from collector.wire import BytesView, Ending, detect
from collector.wire.stream import scalar
from tests.support.decoding import (
    STREAM_NAME,
    assert_same,
    decode,
    decode_growing,
    drain,
    from_kernel,
    missing,
    reasons,
)
from tests.support.loops import assert_searches_agree, needs_loop, python_alone, questions
from tests.support.readings import count_readings, identity, judge
from tests.support.streams import HONEST, READERS, Case, case_of, cut_anywhere, live, pausing, stalling, whole
from tests.support.workloads import LOOKALIKES, WORKLOADS, simulate


def case(workload, seed, **options):
    return Case(seed, workload, *simulate(workload, seed, **options), fault=options.get("fault"))


def assert_honest(records, written):
    assert judge(records, written, written) in ("exact", "announced")
    assert [record["n"] for record in records] == list(range(len(records)))


@pytest.mark.parametrize("resend", [True, False], ids=["re-sending", "fixed runtime"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_no_file_is_wrong_without_a_word(workload, resend):
    for seed, read in enumerate(READERS * 2):
        assert case(workload, seed, resend=resend, torn=0.1).verdict(read) in HONEST, seed


@pytest.mark.parametrize("workload", sorted(WORKLOADS.keys() - {"same_line"}))
def test_a_file_with_one_reading_is_exact(workload):
    cases = [case(workload, seed, resend=True, block_length=1024) for seed in range(25)]
    plain = [it for it in cases if count_readings(it.stream.data) == 1 and it.written == it.stream.delivered]
    assert plain
    assert {it.verdict(whole) for it in plain} == {"exact"}


@pytest.mark.parametrize("workload", ["relaunch", "tile_loop", "training"])
def test_a_live_reader_doubts_no_more_than_decode_though_the_job_pauses(workload):
    for it in (case(workload, seed, resend=True) for seed in range(6)):
        assert doubts(pausing(it)) <= doubts(whole(it)), it.seed


def doubts(records):
    return sum("doubtful" in record for record in records)


@pytest.mark.parametrize("fault", ["dropped append", "skipped lap"])
def test_a_gap_that_leaves_a_trace_is_a_loss(fault):
    cases = [case("mixed", seed, resend=True, laps=4, fault=fault) for seed in range(20)]
    traced = [it for it in cases if not count_readings(it.stream.data)]
    assert len(traced) > 10
    for it in traced:
        assert reasons(whole(it)), it.seed
        assert it.verdict(whole) == "announced", it.seed


@pytest.mark.parametrize("workload", WORKLOADS)
def test_the_shortcuts_give_what_the_whole_search_does(workload):
    needs_loop()
    for it in (case(workload, seed, resend=True, torn=0.1) for seed in range(2)):
        quick = [read(it) for read in (whole, pausing, cut_anywhere)]
        with python_alone():
            assert [read(it) for read in (whole, pausing, cut_anywhere)] == quick, it.seed


@pytest.mark.parametrize("seed", range(6))
def test_a_core_that_fills_its_ring_between_polls_is_read_as_by_the_whole_search(seed):
    needs_loop()
    rng = random.Random(seed)
    tlvs = [tlv.printf("%d %s", n, "x" * rng.randrange(40)) for n in range(500)]
    polls = range(rng.randrange(1, 30), len(tlvs), 33)  # the ring holds about 38
    torn = {index: rng.randrange(24, len(tlvs[index])) for index in polls if rng.random() < 0.5}
    stream = record_stream(tlvs, 4096, set(polls), poll_within=torn)
    quick = decode_growing(stream.data, stream.append_ends)
    assert_honest(quick, tlvs)
    with python_alone():
        assert decode_growing(stream.data, stream.append_ends) == quick


def test_the_compiled_search_finds_the_same_readings_in_damaged_laps_too():
    needs_loop()
    answers, rng = Counter(), random.Random(0)
    for workload, seed in product(["counter", "mixed", "constant_lines", "training"], range(3)):
        for question in questions(simulate(workload, seed, resend=True, torn=0.05)[0]):
            answers[assert_searches_agree(question)] += 1
            for name in "buf", "old":
                data = bytearray(getattr(question, name))
                data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
                assert_searches_agree(question._replace(**{name: bytes(data)}))
    assert answers[1] > answers.total() / 4 and answers[2] and answers[3]  # or little was compared


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(18, id="a torn record among too many readings"),
        pytest.param(853, id="a torn record with its format and none of its arguments"),
        pytest.param(1028, id="a torn record with half of its format"),
        pytest.param(6934, id="a torn record that lacks only the end of its format"),
        pytest.param(1796, id="a torn record over a lap that the runtime skipped"),
        pytest.param(1904, id="a new record that is a mix of two readings of the lap before"),
        pytest.param(175, id="an old head after a dropped append"),
        pytest.param(1389, id="the SKIP of the whole ring is no damage that would explain a gap"),
        pytest.param(4659, id="a torn tensor whose whole copy was dropped"),
        pytest.param(221, id="a dropped append leaves the file to end within another"),
    ],
)
def test_no_record_is_invented(seed):
    assert case_of(seed).verdict(whole) == "announced"


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(175, id="a read ends just after it"),
        pytest.param(2309, id="its length hides an old record, and a read ends within its append"),
        pytest.param(1280, id="it opens the file, and a read ends within its append"),
    ],
)
def test_a_torn_record_after_a_gap_waits_for_the_bytes_that_show_it(seed):
    assert case_of(seed).verdict(cut_anywhere) == "announced"


@pytest.mark.parametrize("seed", [pytest.param(5254, id="in its data"), pytest.param(7850, id="in its head")])
def test_a_tensor_with_the_start_of_an_old_record_is_torn(seed):
    assert case_of(seed).verdict(whole) == "exact"


@pytest.mark.parametrize("seed", [pytest.param(346, id="its last 7 bytes"), pytest.param(421, id="most of its data")])
def test_a_tensor_that_ends_in_what_it_overwrote_is_torn_though_its_lap_is_not_over(seed):
    assert case_of(seed).verdict(stalling) in ("exact", "announced")


def test_a_few_new_values_on_those_of_an_old_tensor_are_torn():
    assert case_of(12917).verdict(whole) == "announced"


@pytest.mark.parametrize("workload", LOOKALIKES)
def test_real_records_that_look_torn_are_kept(workload):
    for seed, read in product(range(10), [whole, stalling]):
        assert case(workload, seed, resend=True, laps=3).verdict(read) in HONEST, seed


@pytest.mark.parametrize("workload", LOOKALIKES)
def test_real_records_that_look_torn_are_kept_with_no_readings_too(workload, monkeypatch):
    monkeypatch.setattr(scalar, "_MAX_PATHS", -1)
    assert {case(workload, seed, resend=True, laps=3).verdict(whole) for seed in range(5)} == {"announced"}


def test_a_fill_is_no_sign_of_a_torn_tensor_though_the_byte_before_it_is_old_too():
    assert case("filling", 297, resend=True, torn=0.3, laps=3 + 3 / 7).verdict(stalling) == "announced"


def test_an_old_head_before_a_timestamp_makes_no_timestamp():
    assert case("stamping", 48, resend=True, laps=3 + 6 / 7).verdict(whole) == "exact"


@pytest.mark.parametrize("seed", [271, 871])
def test_a_shape_among_doubtful_records_may_be_that_of_the_next_sure_tensor(seed):
    assert case_of(seed).verdict(stalling) == "announced"


@pytest.mark.parametrize("seed", [2651, 6231, 9476])
def test_a_file_with_too_many_readings_says_that_a_gap_would_go_unseen(seed):
    records = whole(it := case_of(seed))
    assert any("dropped append would go unseen" in record["text"] for record in records if record["kind"] == "notice")
    assert it.verdict(lambda _: records) == "announced"


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(93, id="a torn head on an old body"),
        pytest.param(378, id="a torn record with an old one inside"),
        pytest.param(684, id="a torn record that cannot be read"),
        pytest.param(840, id="a re-send begins with a newline that passes for a SKIP"),
        pytest.param(131, id="a doubtful tensor whose shape does not quite fit"),
        pytest.param(1426, id="a tensor that ends as a piece of its own copy does"),
    ],
)
def test_a_file_whose_readings_are_given_up_is_not_wrong(seed, monkeypatch):
    monkeypatch.setattr(scalar, "_MAX_PATHS", -1)
    assert case_of(seed).verdict(whole) == "announced"


def test_a_torn_tensor_is_told_in_a_small_ring_with_no_head():
    stream = (it := case_of(421)).stream
    shown = {identity(record) for record in from_kernel(decode(stream.data[56:]))}
    assert shown == set(map(identity, tlv.expected_records(it.written)))


def test_a_stall_keeps_no_more_than_decode_would_of_the_file_so_far():
    for workload, seed in product(["same_line", "tile_loop", "training"], range(3)):
        stream = case(workload, seed, resend=True, block_length=1024, laps=4).stream
        for index, size in list(enumerate(stream.append_ends))[1::3]:
            stalled = decode_growing(stream.data[:size], stream.append_ends[:index], idle={size})
            assert len(from_kernel(stalled)) <= len(from_kernel(decode(stream.data[:size]))), (workload, seed, size)


def test_a_newline_that_opens_the_next_re_send_does_not_end_the_lap():
    assert case_of(5235).verdict(whole) in ("exact", "announced")


def test_a_file_that_ends_within_an_append_says_so_after_a_stall_too():
    assert reasons(stalling(case_of(1379))) == ["truncated"]


def test_a_doubt_that_lasts_for_many_laps_is_not_cut_within_a_record():
    assert case_of(6117).verdict(whole) == "announced"


def stall_in_a_record(written_bytes):
    """What a reader gets if the runtime is silent for long after a poll that found a record under way."""
    written = [tlv.printf("step %d\n" if step != 25 else "pace %d\n", step) for step in range(40)]
    stream = record_stream(written, 2048, {15}, poll_within={25: written_bytes})
    records = decode_growing(stream.data, stream.append_ends, idle=stream.append_ends)
    assert not missing(records, tlv.expected_records(written))
    return records


def test_a_whole_record_that_comes_again_after_a_stall_counts_once():
    assert sum("pace" in it["text"] and "doubtful" not in it for it in stall_in_a_record(1000)) == 1


def test_a_half_written_record_that_went_out_in_a_stall_is_taken_back():
    torn, notice, real = (record["text"] for record in stall_in_a_record(48)[25:28])
    assert ("step 25" in torn, "half written" in notice, "pace 25" in real) == (True, True, True)


def test_another_core_settles_whether_the_runtime_resends():
    written = [tlv.printf("again\n")] * 40
    data = record_stream(written, 2048, {20}, resend=False).data
    assert doubts(decode(data))
    decoder = detect(BytesView(data), STREAM_NAME)
    decoder.learn(len(data), [None, False])
    records = drain(decoder, data)
    assert_same(records, tlv.expected_records(written))
    assert not doubts(records)


def test_a_doubt_outlasts_a_rest_and_ends_when_it_is_overdue():
    data = record_stream([tlv.printf("again\n")] * 40, 2048, {20}, resend=False).data
    decoder = detect(BytesView(data), STREAM_NAME)
    assert not doubts(drain(decoder, data, Ending.IDLE))
    assert doubts(drain(decoder, data, Ending.OVERDUE))


@pytest.mark.parametrize("workload", ["counter", "mixed"])
@pytest.mark.parametrize("read", READERS)
def test_default_rings_with_changing_output_are_exact_however_they_are_read(workload, read):
    it = case(workload, 0, resend=True, block_length=32768, laps=4)
    assert len(it.stream.data) > 1.1 * sum(map(len, it.written))
    assert it.verdict(read) == "exact"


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
        pytest.param("same_line", 9, True, stalling, id="bytes were removed before the lap ended"),
        pytest.param("relaunch", 472, True, whole, id="the fragment is a timestamp's old head"),
        pytest.param("relaunch", 621, True, stalling, id="each launch is one lap long"),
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
    it = case(workload, seed, resend=resend)
    assert_honest(read(it), it.written)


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
        assert_honest(decode(record_stream(written, 3072, {last_poll}).data), written)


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
