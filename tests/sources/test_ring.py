import mmap
import os

import pytest

from collector.sim import tlv
from collector.sim.ring import SimtRing, Workspace
from collector.sources.ring import RingSource
from collector.store import files
from tests.support import containers
from tests.support.collecting import Collecting
from tests.support.decoding import assert_same, from_kernel, reasons

BLOCK = 1024


@pytest.fixture
def path(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def consumer(tmp_path, path):
    return Collecting(tmp_path / "state", lambda store: RingSource("ring", path, store, observe=False))


@pytest.fixture
def observer(tmp_path, path):
    return Collecting(tmp_path / "observed", lambda store: RingSource("ring", path, store, observe=True))


def mapped(path, size):
    with path.open("a+b") as file:
        file.truncate(size)
        return mmap.mmap(file.fileno(), 0)


def rings(path, cores=2):
    return Workspace(mapped(path, cores * BLOCK), cores).rings


def steps(*numbers):
    return [tlv.printf("step %d\n", number, head=None) for number in range(*numbers)]


async def write(daemon, ring, tlvs):
    for record in tlvs:
        await daemon.until(lambda record=record: ring.try_write(record))


async def test_a_workspace_that_appears_late_is_consumed_over_many_laps(consumer, path, caplog):
    async with consumer.running():
        await consumer.until(lambda: "as soon as it appears" in caplog.text)
        _, ring = rings(path)
        await write(consumer, ring, steps(100))
        await consumer.until(lambda: len(consumer.records) == 100 and ring.r == ring.w)
        _, row = consumer.source.cores()
    assert_same(consumer.records, tlv.expected_records(steps(100)))
    assert (row["read_offset"], row["write_offset"], row["pack_idx"]) == (ring.w, ring.w, ring.pack_idx)
    assert (row["core_id"], row["records"], row["laps"]) == (1, 100, ring.pack_idx - 100)


async def test_a_release_that_a_crash_cut_off_is_finished_and_nothing_repeats(consumer, path, monkeypatch):
    (ring, _), pwrite = rings(path), os.pwrite
    with monkeypatch.context() as crash:
        crash.setattr(
            os, "pwrite", lambda fd, *it: 1 / 0 if os.fstat(fd).st_ino == path.stat().st_ino else pwrite(fd, *it)
        )
        async with consumer.running():
            await write(consumer, ring, steps(3))
            with pytest.raises(ZeroDivisionError):
                await consumer.until(lambda: False)
    assert (len(consumer.records), ring.r) == (3, 0)
    async with consumer.running():
        await write(consumer, ring, steps(3, 40))
        await consumer.until_text("step 39")
    assert [text for _, text in consumer.lines()] == [f"step {number}" for number in range(40)]


@pytest.mark.parametrize("count", [2, 5, 9], ids=["fewer", "the same", "more"])
async def test_a_workspace_initialised_again_while_we_were_down_is_a_new_run(consumer, path, count):
    ring, _ = rings(path)
    async with consumer.running():
        await write(consumer, ring, steps(5))
        await consumer.until(lambda: ring.r == ring.w and consumer.source.cores()[0]["fill"] == 0)
    ring, _ = rings(path)
    await write(consumer, ring, steps(count))
    async with consumer.running():
        await consumer.until(lambda: len(consumer.records) == 6 + count)
    assert consumer.lines()[5:] == [(f"{path}#2", text) for text in ["reset", *(f"step {n}" for n in range(count))]]


async def test_a_workspace_that_shrinks_and_comes_back(consumer, path):
    async with consumer.running():
        await write(consumer, rings(path)[1], steps(3))
        await consumer.until_text("step 2")
        for size in (BLOCK + 100, 30, 0):
            os.truncate(path, size)
            turned_at = consumer.source.turned_at
            await consumer.until(lambda turned_at=turned_at: consumer.source.turned_at > turned_at)
        await write(consumer, rings(path)[1], steps(7, 8))
        await consumer.until_text("step 7")
    assert consumer.lines()[3:] == [(f"{path}#2", "reset"), (f"{path}#2", "step 7")]


async def test_a_corrupt_head_quarantines_its_core_alone_until_it_is_valid(consumer, path):
    good, bad = rings(path)
    async with consumer.running():
        await write(consumer, bad, steps(1))
        await consumer.until(lambda: bad.r == bad.w)
        saved, bad.block[-16:-8] = bytes(bad.block[-16:-8]), b"\xff" * 8
        await write(consumer, good, steps(40))
        await consumer.until_text("step 39")
        bad.block[-16:-8] = saved
        await write(consumer, bad, steps(50, 51))
        await consumer.until_text("step 50")
    of_bad = [record.get("reason") or record["text"] for record in consumer.records if record["core_id"] == 1]
    assert of_bad == ["step 0\n", "corrupt", "step 50\n"]


async def test_with_a_full_store_the_ring_is_drained_and_the_loss_is_counted(consumer, path, monkeypatch):
    ring, _ = rings(path)
    async with consumer.running():
        await write(consumer, ring, steps(2))
        await consumer.until_text("step 1")
        with monkeypatch.context() as disk:
            disk.setattr(files, "spare_bytes", lambda _: -(1 << 30))
            await write(consumer, ring, steps(2, 90))
            await consumer.until(lambda: ring.r == ring.w)
        await consumer.until(lambda: reasons(consumer.records))
        await write(consumer, ring, steps(90, 91))
        await consumer.until_text("step 90")
        row = consumer.source.cores()[0]
    assert [text for _, text in consumer.lines()] == ["step 0", "step 1", "store_full", "step 90"]
    assert (consumer.records[2]["count"], [record["n"] for record in consumer.records]) == (88, [0, 1, 2, 3])
    assert (row["records"], row["losses"]) == (4, 1)


async def test_after_a_full_store_and_a_restart_the_numbers_go_on(consumer, path, monkeypatch):
    ring, _ = rings(path)
    async with consumer.running():
        with monkeypatch.context() as disk:
            disk.setattr(files, "spare_bytes", lambda _: -(1 << 30))
            await write(consumer, ring, steps(5))
            await consumer.until(lambda: ring.r == ring.w)
        await consumer.until(lambda: reasons(consumer.records))
    async with consumer.running():
        await write(consumer, ring, steps(5, 6))
        await consumer.until_text("step 5")
        assert consumer.source.cores()[0]["losses"] == 1
    assert [(record["kind"], record["n"]) for record in consumer.records] == [("loss", 0), ("printf", 1)]


async def test_an_observer_writes_nothing_and_reports_being_lapped(observer, path):
    ring, _ = rings(path)
    async with observer.running():
        await write(observer, ring, steps(3))
        await observer.until_text("step 2")
        assert ring.r == 0
        for record in steps(3, 100):  # without yielding to the observer
            while not ring.try_write(record):
                ring.r = ring.w
        before = path.read_bytes()
        await observer.until_text("step 99")
    assert path.read_bytes() == before
    gap, *rest = observer.records[3:]
    assert_same(rest, tlv.expected_records(steps(100 - len(rest), 100)))
    assert gap["reason"] == "overrun"
    assert 97 - len(rest) <= gap["count"] <= ring.pack_idx - 3 - len(rest)


async def test_a_simt_ring_is_read_up_to_an_unfinished_record_and_zeroed(consumer, path):
    ring = SimtRing.create(mapped(path, BLOCK))
    tlvs = [tlv.simt_printf("warp %d\n", warp) for warp in range(3)]
    first, slow, last = slots = [ring.reserve(record) for record in tlvs]
    assert all(ring.try_mark_wait(slot) for slot in slots)
    ring.finish(first)
    ring.finish(last)
    async with consumer.running():
        await consumer.until(lambda: ring.r == slow.offset)
        assert len(consumer.records) == 1
        ring.finish(slow)
        await consumer.until(lambda: ring.r == ring.w)
    assert_same(consumer.records, tlv.expected_records(tlvs))
    assert not any(ring.data)


async def test_a_live_linear_workspace_with_a_relaunch_that_leaves_the_head_as_it_was(observer, path):
    workspace = containers.LinearWorkspace()
    workspace.memory = mapped(path, len(workspace.memory))
    async with observer.running():
        slot = workspace.launch(4)
        for text in ("launch 1a", "launch 1b"):
            slot.write(containers.linear_printf(text))
            await observer.until_text(text)
        workspace.launch(4).write(*map(containers.linear_printf, ("launch 2a", "launch 2b")))
        await observer.until_text("launch 2b")
    assert observer.lines() == [(str(path), f"launch {name}") for name in ("1a", "1b", "2a", "2b")]
    assert [record["kind"] for record in from_kernel(observer.records)].count("meta") == 2


async def test_a_fifo_is_refused_and_does_not_hang_us(consumer, path, caplog):
    os.mkfifo(path)
    async with consumer.running():
        await consumer.until(lambda: "not a regular file" in caplog.text)
    assert not consumer.records
