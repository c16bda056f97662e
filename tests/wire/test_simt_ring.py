import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.sim import runtime, tlv
from collector.sim.ring import SimtRing
from collector.wire import BytesView, Ending
from collector.wire.ring.decoder import RingDecoder
from tests.support.decoding import assert_read_as, assert_same, drain, reasons, restarted


class Host:
    def __init__(self, block=1024, core_type="simt", *, consuming=False):
        self.memory = bytearray(block)
        self.ring = SimtRing.create(self.memory, core_type)
        self.decoder, self.records = RingDecoder(consuming=consuming), []

    def look(self, ending=Ending.OPEN):
        self.records += (new := drain(self.decoder, self.memory, ending))
        self.decoder = restarted(self.decoder)
        return new

    def releases(self):
        return self.decoder.release(BytesView(bytes(self.memory)))

    def poll(self):
        new = self.look()
        if not self.decoder.consuming:
            runtime.poll(self.ring)
        for offset, data in self.releases():
            self.memory[offset : offset + len(data)] = data
        return new

    def write(self, tlvs):
        for reservation in map(self.ring.reserve, tlvs):
            assert self.ring.try_mark_wait(reservation)
            self.ring.finish(reservation)


def lanes(start, stop, word="lane"):
    return [tlv.simt_printf(f"{word} %d\n", lane, block=(1, 2, 3), thread=(lane, 0, 0)) for lane in range(start, stop)]


@pytest.mark.parametrize("consuming", [False, True])
@pytest.mark.parametrize("core_type", ["simt", "aicpu"])
@settings(max_examples=25)
@given(st.integers(48, 200), st.integers(0, 1 << 30))
def test_warps_in_any_order_give_every_record_once(consuming, core_type, words, seed):
    rng, host = random.Random(seed), Host(8 * words, core_type, consuming=consuming)
    make = tlv.simt_printf if core_type == "simt" else tlv.aicpu_text
    tlvs = [make(f"line {index}{'.' * rng.randrange(50)}\n") for index in range(60)]
    unreserved, reserved, waiting = tlvs[::-1], [], []
    while unreserved or reserved or waiting:
        match rng.randrange(5):
            case 0 | 1 if unreserved and len(reserved) < 12:
                reserved.append(host.ring.reserve(unreserved.pop()))
            case 0 | 1 | 2 if reserved and host.ring.try_mark_wait(reserved[at := rng.randrange(len(reserved))]):
                waiting.append(reserved.pop(at))
            case 3 if waiting:
                host.ring.finish(waiting.pop(rng.randrange(len(waiting))))
            case 4:
                host.poll() if consuming or rng.random() < 0.5 else host.look()
    host.poll()
    assert_read_as(host.records, tlvs)
    assert {record["core_type"] for record in host.records} == {core_type}
    assert host.ring.r == host.ring.w and not any(host.ring.data)


@pytest.mark.parametrize("head", [(0, 0), (0, 72), (tlv.WAIT, 0), (tlv.WAIT, 72)])
def test_reading_stops_at_a_slot_whose_type_is_not_final(head):
    host, (first, slow, last) = Host(consuming=True), lanes(0, 3)
    host.write([first])
    reservation = host.ring.reserve(slow)
    host.write([last])
    host.ring.store(reservation.offset, struct.pack("<II", *head))
    assert_read_as(host.poll(), [first])
    assert host.ring.r == reservation.offset
    host.ring.try_mark_wait(reservation)
    host.ring.finish(reservation)
    assert_read_as(host.poll(), [slow, last])


def test_a_warp_that_never_finishes_is_noticed_at_the_end():
    host = Host()
    host.ring.reserve(*lanes(0, 1))
    assert reasons(host.look(Ending.FINAL), "notice") == ["unfinished"]


def test_what_another_consumer_took_is_counted_exactly():
    host = Host()
    host.write(lanes(0, 2))
    host.poll()
    for start in 2, 9, 16:
        host.write(lanes(start, start + 7))
        runtime.poll(host.ring)
    host.write(lanes(23, 25))
    overrun, *rest = host.poll()
    assert (overrun["reason"], overrun["count"]) == ("overrun", 21)
    assert_read_as(rest, lanes(23, 25))


@pytest.mark.parametrize("consuming", [False, True])
@pytest.mark.parametrize("count", [2, 4, 6])
def test_a_new_process_begins_a_new_run(consuming, count):
    host = Host(consuming=consuming)
    host.write(lanes(0, 4, "old"))
    host.poll()
    host.ring = SimtRing.create(host.memory)
    host.write(lanes(0, count, "new"))
    reset, *rest = host.poll()
    assert reset["reason"] == "reset"
    assert_read_as(rest, lanes(0, count, "new"))


def test_damage_is_released_so_that_the_device_does_not_wait_for_ever():
    host = Host(consuming=True)
    host.write(tlvs := lanes(0, 3))
    host.ring.store(len(tlvs[0]), b"junkjunk")
    records = host.poll()
    assert reasons(records) == ["corrupt"]
    assert_same(records, tlv.expected_records(tlvs[::2]))
    assert host.ring.r == host.ring.w


def test_a_release_that_died_after_zeroing_is_finished():
    host = Host(consuming=True)
    host.write(lanes(0, 3))
    host.look()
    saved = restarted(host.decoder)
    offset, zeros = host.releases()[0]
    host.memory[offset : offset + len(zeros)] = zeros
    host.decoder = saved
    assert host.releases()[-1] == (64, struct.pack("<Q", host.ring.w))
