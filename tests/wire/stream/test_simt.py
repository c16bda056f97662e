"""Round trips through a SIMT stream file, where all that follows an unfinished slot is appended again."""

import random
from collections import Counter
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.sim import tlv
from collector.sim.ring import SimtRing
from collector.sim.runtime import poll
from tests.support.decoding import assert_same, decode, decode_growing, from_kernel, reasons

NAME = "asc_kernel_data_simt_0.bin"


def numbered(number, thread, rng):
    return tlv.simt_printf("record %d %s\n", number, "x" * rng.randrange(40), thread=thread)


def constant(_number, thread, _rng):
    return tlv.simt_printf("here\n", thread=thread)


def mixed(number, thread, rng):
    return rng.choice([numbered, constant])(number, thread, rng)


def simulate(kernel, seed):
    """Warps reserve, mark and finish in any order, and the runtime polls in between."""
    rng = random.Random(seed)
    ring = SimtRing.create(bytearray(8 * rng.randrange(128, 512)))
    count, rate = rng.randrange(1, 120), rng.choice([0.02, 0.1, 0.3])
    idle = [(thread, 0, 0) for thread in range(rng.randrange(1, 8))]
    written, reserved, marked, appends = [], [], [], [ring.head]
    while len(written) < count or reserved or marked:
        action = rng.randrange(3)
        if rng.random() < rate:
            appends.append(poll(ring))
        elif action == 0 and len(written) < count and idle:
            written.append(kernel(len(written), idle.pop(rng.randrange(len(idle))), rng))
            reserved.append(ring.reserve(written[-1]))
        elif action == 1 and reserved and ring.try_mark_wait(slot := rng.choice(reserved)):
            reserved.remove(slot)
            marked.append(slot)
        elif action == 2 and marked:
            ring.finish(slot := marked.pop(rng.randrange(len(marked))))
            idle.append(tuple(slot.tlv.expected["thread"]))
    appends.append(poll(ring))
    return b"".join(appends), list(accumulate(map(len, appends))), tlv.expected_records(written)


def read(data, sizes, how):
    if how == "whole":
        return decode(data, NAME)
    return decode_growing(data, sizes, NAME, idle=set(sizes) if how == "idle" else (), restart=True)


def tally(records):
    return Counter((record["text"], *record["thread"]) for record in records)


@pytest.mark.parametrize("kernel", [numbered, constant, mixed])
@settings(max_examples=40)
@given(seed=st.integers(0, 1 << 32), how=st.sampled_from(["whole", "live", "idle"]))
def test_nothing_is_dropped_and_no_repeat_is_silent(kernel, seed, how):
    data, sizes, expected = simulate(kernel, seed)
    records = read(data, sizes, how)
    assert tally(from_kernel(records)) >= tally(expected)
    if len(from_kernel(records)) > len(expected):
        assert "may_repeat" in reasons(records, "notice")
    assert not reasons(records)


@pytest.mark.parametrize("how", ["whole", "live"])
@pytest.mark.parametrize("seed", range(20))
def test_output_that_changes_is_exact_and_in_order(seed, how):
    data, sizes, expected = simulate(numbered, seed)
    records = read(data, sizes, how)
    assert_same(records, expected)
    assert from_kernel(records) == records


@pytest.mark.parametrize("how", ["whole", "live", "idle"])
@pytest.mark.parametrize("is_marked", [True, False], ids=["WAIT", "zeros"])
def test_a_warp_that_hangs_for_many_polls_repeats_nothing(how, is_marked):
    ring = SimtRing.create(bytearray(1024))
    hung, *others = [ring.reserve(tlv.simt_printf("warp %d", n, thread=(n, 0, 0))) for n in range(3)]
    assert all(map(ring.try_mark_wait, [hung] * is_marked + others))
    for slot in others:
        ring.finish(slot)
    appends = [ring.head, *(poll(ring) for _ in range(100))]
    records = read(b"".join(appends), list(accumulate(map(len, appends))), how)
    assert [record["text"] for record in from_kernel(records)] == ["warp 1", "warp 2"]


def test_many_polls_of_nothing_but_zeros():
    data, sizes, expected = simulate(numbered, 660)
    assert_same(read(data, sizes, "live"), expected)


def test_what_lies_behind_a_warp_that_hangs_is_shown_when_the_file_is_idle():
    ring = SimtRing.create(bytearray(2048))
    hung, done = slots = [ring.reserve(tlv.simt_printf(text, thread=(n, 0, 0))) for n, text in enumerate("ab")]
    assert all(ring.try_mark_wait(slot) for slot in slots)
    ring.finish(done)
    first = ring.head + poll(ring)
    ring.finish(hung)
    records = decode_growing(first + poll(ring), [len(first)], NAME, idle={len(first)})
    assert [record.get("reason") or record["text"] for record in records] == ["may_repeat", "b", "a"]
