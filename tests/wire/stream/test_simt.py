"""Round trips through a SIMT stream file, where all that follows an unfinished slot is appended again."""

from itertools import accumulate

import pytest

from collector.sim import tlv
from collector.sim.ring import SimtRing
from collector.sim.runtime import RecordedStream, poll
from tests.support.decoding import assert_same, decode_growing, from_kernel, reasons
from tests.support.simt_workloads import SIMT_NAME, SIMT_WORKLOADS, simulate_simt
from tests.support.streams import HONEST, READERS, Case, live, stalling, whole


def case(workload, seed, **options):
    return Case(seed, workload, *simulate_simt(workload, seed, **options), SIMT_NAME)


@pytest.mark.parametrize("workload", SIMT_WORKLOADS)
def test_no_file_is_wrong_without_a_word(workload):
    for seed, read in enumerate(READERS * 2):
        assert case(workload, seed).verdict(read) in HONEST, seed


@pytest.mark.parametrize(
    ("workload", "seed"),
    [
        pytest.param("constant", 235, id="readings that stay apart for many rings"),
        pytest.param("constant", 4112, id="each poll finds one more line of one thread"),
        pytest.param("relaunch", 83, id="a doubt that ends within a record"),
        pytest.param("relaunched_loop", 214, id="a line whose values come round again"),
    ],
)
def test_output_that_repeats_is_announced(workload, seed):
    assert case(workload, seed).verdict(whole) == "announced"


@pytest.mark.parametrize("read", [whole, live])
@pytest.mark.parametrize("seed", [*range(20), 660])
def test_output_that_changes_is_exact_and_in_order(seed, read):
    records = read(it := case("numbered", seed))
    assert_same(records, tlv.expected_records(it.written))
    assert from_kernel(records) == records


def test_a_call_site_that_only_seemed_never_to_repeat_makes_no_loss():
    assert case("relaunched_loop", 1825).verdict(live) == "announced"


def test_a_record_that_never_comes_again_is_a_loss():
    ring = SimtRing.create(bytearray(1024))
    first, second = (ring.reserve(tlv.simt_printf("warp %d", n, thread=(n, 0, 0))) for n in range(2))
    assert ring.try_mark_wait(first)
    data = ring.head + poll(ring)
    ring.finish(first)
    poll(ring)
    assert ring.try_mark_wait(second)
    ring.finish(second)
    records = decode_growing(data + poll(ring), [], SIMT_NAME)
    assert (len(reasons(records)), [it["text"] for it in from_kernel(records)]) == (1, ["warp 1"])


@pytest.mark.parametrize("read", [whole, live, stalling])
@pytest.mark.parametrize("is_marked", [True, False], ids=["WAIT", "zeros"])
def test_a_warp_that_hangs_for_many_polls_repeats_nothing(read, is_marked):
    ring = SimtRing.create(bytearray(1024))
    hung, *others = [ring.reserve(tlv.simt_printf("warp %d", n, thread=(n, 0, 0))) for n in range(3)]
    assert all(map(ring.try_mark_wait, [hung] * is_marked + others))
    for slot in others:
        ring.finish(slot)
    appends = [ring.head, *(poll(ring) for _ in range(100))]
    records = read(
        Case(0, "", RecordedStream(b"".join(appends), list(accumulate(map(len, appends))), []), [], SIMT_NAME)
    )
    assert [it["text"] for it in from_kernel(records) if "doubtful" not in it] == ["warp 1", "warp 2"]
    # Until a few polls have found the same zeros, the two warps may as well be in a loop.
    assert len(from_kernel(records)) <= (8 if read is stalling and not is_marked else 2)


def test_what_lies_behind_a_warp_that_hangs_is_shown_when_the_file_is_idle():
    ring = SimtRing.create(bytearray(2048))
    hung, done = slots = [ring.reserve(tlv.simt_printf(text, thread=(n, 0, 0))) for n, text in enumerate("ab")]
    assert all(ring.try_mark_wait(slot) for slot in slots)
    ring.finish(done)
    first = ring.head + poll(ring)
    ring.finish(hung)
    records = decode_growing(first + poll(ring), [len(first)], SIMT_NAME, idle={len(first)})
    assert [record.get("reason") or record["text"] for record in records] == ["may_repeat", "b", "a"]
