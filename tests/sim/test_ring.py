"""The rules that the stream captures do not exercise: tails, waits, and SIMT's unfinished records."""

import mmap
import struct
import subprocess
import sys

import pytest

from collector.sim import tlv
from collector.sim.ring import Ring, SimtRing, Workspace
from collector.sim.runtime import poll, record_stream
from tests.support import ring_writer

L = 1024 - 104


def sized(size, fill=b"x"):
    return tlv.build(tlv.PRINTF, [fill * (size - 8)])


@pytest.fixture
def ring():
    return Workspace(bytearray(1024), 1).rings[0]


@pytest.mark.parametrize(("left", "skip_at"), [(0, 0), (8, 0), (16, L - 16)])
def test_a_wrap_counts_one_skip_at_the_tail_or_else_at_offset_zero(ring, left, skip_at):
    ring.try_write(sized(L - left))
    poll(ring)
    assert ring.try_wrap(sized(64))
    assert (ring.w, ring.pack_idx) == (0, 2)
    assert struct.unpack_from("<II", ring.data, skip_at) == (tlv.SKIP, L - skip_at - 8)
    assert ring.try_write(sized(64))
    assert (ring.w, ring.pack_idx) == (64, 3)


def test_a_wait_ends_only_when_r_equals_w(ring):
    ring.try_write(sized(L - 32))
    assert not ring.try_write(sized(64))
    ring.r = 512
    assert not ring.try_write(sized(64))
    ring.r = ring.w
    assert ring.try_write(sized(64))


def test_the_device_waits_rather_than_write_up_to_r(ring):
    ring.try_write(sized(64))
    poll(ring)
    ring.try_write(sized(L - 96))
    assert not ring.try_write(sized(64))
    assert (ring.r, ring.w) == (64, 0)


def test_padding_keeps_old_bytes_and_the_first_write_sets_the_flag(ring):
    ring.data[:] = b"\xee" * L
    assert ring.flag == 0
    ring.try_write(tlv.tensor(b"abc"))
    assert poll(ring)[72:] == b"abc" + b"\xee" * 29
    assert ring.flag == 1


def test_a_record_larger_than_the_ring_leaves_no_trace(ring):
    assert ring.try_write(sized(L + 8))
    assert (ring.w, ring.pack_idx) == (0, 0)


@pytest.mark.parametrize("resend", [True, False])
def test_a_resending_runtime_loses_a_lap_that_it_finds_exactly_full(resend):
    records = [sized(L, b"a"), sized(64, b"b")]
    assert record_stream(records, 1024, resend=resend).delivered == records[resend:]


def test_simt_records_behind_an_unfinished_one_are_appended_again():
    ring = SimtRing.create(bytearray(1024))
    slow, quick = (ring.reserve(tlv.simt_printf("%d\n", number)) for number in range(2))
    assert ring.try_mark_wait(quick)
    ring.finish(quick)
    assert poll(ring) == bytes(len(slow.tlv)) + quick.tlv.data
    assert ring.try_mark_wait(slow)
    assert poll(ring)[:4] == struct.pack("<I", tlv.WAIT)
    ring.finish(slow)
    assert poll(ring) == slow.tlv.data + quick.tlv.data
    assert (ring.r, ring.pack_idx, any(ring.data)) == (ring.w, 2, False)


@pytest.mark.parametrize("simt", [False, True])
def test_the_writer_process_keeps_in_step_with_a_consumer(tmp_path, simt):
    path = tmp_path / "workspace"
    command = [sys.executable, "-m", ring_writer.__name__, path, "--cores=1", "--block-length=1024", "--laps=8"]
    with subprocess.Popen(command + ["--simt"] * simt) as writer:
        while not path.exists():
            assert writer.poll() is None
        with path.open("r+b") as file:
            ring = (SimtRing if simt else Ring)(memoryview(mmap.mmap(file.fileno(), 0)))
        while writer.poll() is None:
            poll(ring, resend=False)
    assert writer.returncode == 0
    assert ring.pack_idx >= len(ring_writer.expected_records(0, 1024, 8, simt)) > 40
