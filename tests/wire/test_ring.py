import random
import struct
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.sim import tlv
from collector.sim.ring import Workspace
from collector.wire import BytesView, Ending
from collector.wire.ring.decoder import RingDecoder
from tests.support import workloads
from tests.support.decoding import assert_read_as, assert_same, decode, drain, from_kernel, reasons, restarted

BLOCK = 1024
LENGTH = BLOCK - 104


class Host:
    """A device, and a decoder that looks at it: as the consumer, or as an observer beside another one."""

    def __init__(self, cores=1, block=BLOCK, *, consuming=False):
        self.memory, self.cores = bytearray(cores * block), cores
        self.decoder, self.records = RingDecoder(consuming=consuming), []
        self.initialise()

    def initialise(self):
        self.rings = Workspace(self.memory, self.cores).rings

    def look(self):
        self.records += (new := drain(self.decoder, self.memory, Ending.OPEN))
        self.decoder = restarted(self.decoder)
        return new

    def consume(self):
        if self.decoder.consuming:
            for offset, data in self.decoder.release(BytesView(bytes(self.memory))):
                self.memory[offset : offset + len(data)] = data
            assert all(ring.r == ring.w for ring in self.rings)
        for ring in self.rings:
            ring.r = ring.w

    def poll(self):
        new = self.look()
        self.consume()
        return new

    def write(self, tlvs, core=0, *, unseen=False):
        for record in tlvs:
            while not self.rings[core].try_write(record):
                self.consume() if unseen else self.poll()


def lines(start, stop, word="line"):
    return [tlv.printf(f"{word} %d\n", number) for number in range(start, stop)]


def of_size(size):
    record = tlv.printf("x" * (size - 33), head=None)
    assert len(record) == size
    return record


either_role = pytest.mark.parametrize("consuming", [False, True], ids=["observer", "consumer"])


@either_role
@pytest.mark.parametrize("left", [0, 8, 16, 24])
@pytest.mark.parametrize("polls", range(8))
def test_every_wrap_edge(consuming, left, polls):
    """The bits of `polls` say whether we look before the last record of a lap, after it, and at w = 0."""
    host, written = Host(consuming=consuming), []
    for lap in range(3):
        first, last = *lines(lap, lap + 1), of_size(LENGTH - left - len(lines(0, 1)[0]))
        while not host.rings[0].try_wrap(first):
            host.poll()
        for bit, record in enumerate([first, last, None]):
            if polls >> bit & 1:
                host.poll()
            host.write([record] if record else [])
        written += first, last
    host.poll()
    assert_read_as(host.records, written)


@pytest.mark.parametrize(
    "tail", [(tlv.SKIP, 16), (tlv.SKIP, LENGTH - 8), (tlv.PRINTF, 40), (tlv.TIMESTAMP, 0), (99, 0)]
)
def test_an_eight_byte_tail_is_never_parsed(tail):
    host, tlvs = Host(), [of_size(400), of_size(LENGTH - 408), *lines(0, 2)]
    struct.pack_into("<II", host.rings[0].data, LENGTH - 8, *tail)
    host.write(tlvs[:1])
    host.poll()
    host.write(tlvs[1:])
    host.poll()
    assert_read_as(host.records, tlvs)


@either_role
@settings(max_examples=60)
@given(st.sampled_from(list(workloads.WORKLOADS)), st.integers(64, 400), st.integers(0, 1 << 30))
def test_any_polling_gives_every_record_once(consuming, workload, words, seed):
    rng, host = random.Random(seed), Host(block=8 * words, consuming=consuming)
    tlvs, rate = list(islice(workloads.WORKLOADS[workload](rng), 150)), rng.choice([0, 0.1, 0.5])
    for record in tlvs:
        host.rings[0].try_wrap(record)
        if rng.random() < rate:
            host.poll() if consuming or rng.random() < 0.5 else host.look()
        host.write([record])
    host.poll()
    assert_read_as(host.records, tlvs)


@settings(max_examples=150)
@given(st.sampled_from(["counter", "mixed", "constant_lines"]), st.integers(64, 400), st.integers(0, 1 << 30))
def test_a_lapped_reader_accounts_for_all_that_it_missed(workload, words, seed):
    rng, host = random.Random(seed), Host(block=8 * words)
    kernel = workloads.WORKLOADS[workload](rng)
    host.look()
    for _ in range(8):
        tlvs, steps = list(islice(kernel, rng.choice([1, 3, 10, 40]))), -host.rings[0].pack_idx
        host.write(tlvs, unseen=True)
        new, steps = rng.choice([host.look, host.poll])(), steps + host.rings[0].pack_idx
        expected = [record.expected for record in tlvs if record.expected]
        shown, counted = from_kernel(new), sum(record["count"] for record in new if record["kind"] == "loss")
        assert_same(shown, expected[len(expected) - len(shown) :])
        assert reasons(new) == ["overrun"] * (counted > 0)
        assert len(expected) <= len(shown) + counted <= steps
        assert len(shown) < len(tlvs) or not counted


def test_one_lap_of_equal_records_right_after_the_first_look_is_not_missed():
    host, per_lap = Host(), LENGTH // len(lines(0, 1)[0])
    host.write(lines(0, per_lap))
    host.poll()
    host.write(lines(per_lap, 2 * per_lap), unseen=True)
    host.look()
    assert len(from_kernel(host.records)) + sum(record.get("count", 0) for record in host.records) >= 2 * per_lap


def test_what_was_consumed_before_the_first_look_is_no_loss():
    host = Host()
    host.write(lines(0, 50), unseen=True)
    host.consume()
    host.write(lines(50, 53))
    assert_read_as(host.look(), lines(50, 53))


@pytest.mark.parametrize("looked_before", [False, True])
def test_a_look_between_w_and_pack_idx_is_no_alarm(looked_before):
    host = Host(block=8192)
    if looked_before:
        host.poll()
    host.write(lines(0, 5))
    struct.pack_into("<Q", host.memory, 8192 - 8, 0)  # a VF flush counts all of its records at once
    host.poll()
    struct.pack_into("<Q", host.memory, 8192 - 8, 5)
    host.write(lines(5, 7))
    host.poll()
    assert_read_as(host.records, lines(0, 7))


def test_a_core_keeps_its_numbering_when_its_flag_changes():
    host = Host()
    host.write(lines(0, 1))
    host.memory[18] = 0
    host.poll()
    host.write(lines(1, 2))
    host.poll()
    assert [(record["core_type"], record["n"]) for record in host.records] == [("aic", 0), ("aiv", 1)]


def test_a_shape_waits_for_a_tensor_in_a_later_look():
    host = Host()
    for record in tlv.shape(2, 2), *lines(0, 1), tlv.tensor(b"abcd"), tlv.tensor(b"efgh"):
        host.write([record])
        host.poll()
    assert [record.get("shape") for record in host.records] == [None, [2, 2], None]


@either_role
@pytest.mark.parametrize("count", [0, 2, 5, 8], ids=["none", "fewer", "as-many", "more"])
@pytest.mark.parametrize("consumed", [False, True])
def test_a_new_process_begins_a_new_run(consuming, count, consumed):
    host = Host(consuming=consuming)
    host.write(lines(0, 5, "old"))
    host.poll() if consumed else host.look()
    host.initialise()
    host.write(lines(0, count, "new"))
    new = host.poll()
    assert (new[0]["reason"], host.decoder.generation) == ("reset", 2)
    assert_read_as(new[1:], lines(0, count, "new"))
    assert [record["n"] for record in new[1:]] == list(range(count))


def test_the_same_program_run_again_is_told_by_the_read_offset():
    host = Host()
    host.write(lines(0, 5))
    host.poll()
    host.look()
    host.initialise()
    host.write(lines(0, 5))
    assert_read_as(host.look()[1:], lines(0, 5))


def test_what_another_consumer_took_since_a_reset_is_accounted_for():
    host = Host()
    host.write(lines(0, 99))
    host.poll()
    host.initialise()
    host.write(lines(0, 40), unseen=True)
    _, overrun, *shown = host.look()
    assert overrun["reason"] == "overrun" and overrun["count"] + len(shown) >= 40


def test_blocks_that_are_set_up_one_by_one_make_one_reset():
    host = Host(cores=2)
    for core in range(2):
        host.write(lines(0, 3), core)
    host.poll()
    for core, ring in enumerate(host.rings):
        ring.initialise(core, 2)
        host.poll()
    host.write(lines(3, 4), core=1)
    assert_read_as(host.poll(), lines(3, 4))
    assert reasons(host.records, "notice") == ["reset"] and not reasons(host.records)


def test_a_ring_that_was_initialised_again_is_not_released():
    host = Host(consuming=True)
    host.write(lines(0, 3, "old"))
    host.look()
    host.initialise()
    host.write(lines(0, 4, "new"))
    assert host.decoder.release(BytesView(bytes(host.memory))) == []


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (0, 7),
        (12, 1 << 31),
        (16, 0),
        (16, 0x9AE86),
        (56, 1),
        (64, LENGTH + 8),
        (64, 4),
        (BLOCK - 24, 0),
        (BLOCK - 16, 999),
    ],
)
def test_a_block_with_an_impossible_head_is_set_aside_until_it_is_valid(place, offset, value):
    host = Host(cores=3)
    for core in range(3):
        host.write(lines(0, 2), core)
    intact = bytes(host.memory)
    struct.pack_into("<I", host.memory, place * BLOCK + offset, value)
    records = decode(host.memory, "workspace")
    assert reasons(records) == ["corrupt"]
    assert {record["core_id"] for record in from_kernel(records)} == {0, 1, 2} - {place}

    host.decoder.block_length = BLOCK
    assert host.look() == records and host.look() == []
    host.memory[:] = intact
    assert_read_as(host.look(), lines(0, 2))


def test_a_damaged_core_id_does_not_disturb_the_core_that_it_names():
    host = Host(cores=3)
    host.write(lines(0, 1), core=1)
    host.write(lines(0, 4), core=2)
    host.poll()
    host.memory[BLOCK + 4] = 2
    host.write(lines(4, 5), core=2)
    corrupt, *rest = host.look()
    assert (corrupt["reason"], corrupt["core_id"]) == ("corrupt", 1)
    assert_read_as(rest, lines(4, 5))


@either_role
def test_a_damaged_record_is_one_loss_and_no_overrun(consuming):
    host = Host(consuming=consuming)
    host.poll()
    host.write(lines(0, 3))
    host.rings[0].data[len(lines(0, 1)[0]) + 5] = 0x77
    host.poll()
    host.write(lines(3, 40))
    host.poll()
    assert reasons(host.records) == ["corrupt"]
    assert_same(host.records, tlv.expected_records(lines(0, 1) + lines(2, 40)))


def test_a_ring_of_the_largest_size_that_can_be_set():
    host = Host(block=64 << 20)
    host.write(lines(0, 3))
    assert_read_as(host.look(), lines(0, 3))
