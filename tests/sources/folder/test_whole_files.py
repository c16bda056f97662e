"""Workspaces, operator dumps and gzip files that are copied in."""

import gzip
import os
import tarfile

import pytest

from collector.sim.ring import Workspace
from collector.sources.files import Unpacked
from collector.sources.folder.pace import Patience
from tests.sources.folder.helpers import append, line, linear, settle, stream
from tests.support import containers
from tests.support.decoding import STREAM_NAME, reasons


async def test_a_workspace_copied_in_slowly_and_renamed_is_read_once(daemon, root):
    daemon.patience = Patience(hold_s=0.01)
    data = linear("a", "b", "c")
    async with daemon.running():
        append(root / "dump.new", data[: 9 * 1024 + 60])
        await daemon.until_text("a")
        append(root / "dump.new", data[9 * 1024 + 60 :])
        (root / "dump.new").rename(root / "dump.bin")
        await daemon.until_text("c")
    async with daemon.running():
        await settle(daemon, root)
    assert [text for _, text in daemon.lines()] == ["a", "b", "c"]


@pytest.mark.parametrize("name", [".dump.bin.Xy12ab", "dump.bin.part"])
async def test_a_copy_that_pauses_under_a_provisional_name_gets_its_last_one(daemon, root, name):
    daemon.patience = Patience(hold_s=0)
    async with daemon.running():
        append(root / name, linear("a"))
        await settle(daemon, root)
        (root / name).rename(root / "dump.bin")
        await daemon.until_text("a")
    assert daemon.lines() == [("dump.bin", "a")]


async def test_a_file_that_keeps_its_provisional_name_is_read_in_the_end(daemon, root):
    daemon.patience = Patience(rename_s=0.1)
    async with daemon.running():
        append(root / "dump.tmp", linear("a"))
        await daemon.until_text("a")


async def test_a_large_gzip_file_is_unpacked_over_many_turns(daemon, root):
    append(root / "dump.gz", gzip.compress(containers.operator_dump(inputs=[bytes(5 << 20)], spaces=[linear("a")])))
    async with daemon.running():
        await daemon.until_text("a")
    assert daemon.lines() == [("dump.gz", "a")]


async def test_an_unrelated_gzip_file_is_unpacked_once_and_an_archive_never(daemon, root, unpacked_names):
    daemon.patience = Patience(hold_s=0)
    append(root / "log.gz", gzip.compress(b"some text"))
    with tarfile.open(root / "old.tgz", "w:gz") as archive:
        archive.add(root / "log.gz")
    for _ in range(2):
        async with daemon.running():
            await daemon.until(lambda: unpacked_names)
            await settle(daemon, root)
    assert (unpacked_names, daemon.records) == (["log.gz"], [])


async def test_a_workspace_that_stays_cut_short_is_a_loss(daemon, root):
    daemon.patience = Patience(give_up_s=0.1)
    append(root / "dump.bin", linear("a", "b")[: 9 * 1024 + 60])
    async with daemon.running():
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [("dump.bin", "a"), ("dump.bin", "truncated")]


async def test_operator_dumps_and_gzip_files_are_read_once(daemon, root):
    daemon.patience = Patience(hold_s=0.01)
    packed = gzip.compress(linear("packed"))
    append(root / "Add.1", containers.operator_dump(inputs=[b"x" * 64], spaces=[linear("operator")]))
    append(root / "dump.bin.gz", packed[:-20])
    async with daemon.running():
        await daemon.until_text("operator")
        append(root / "dump.bin.gz", packed[-20:])
        await daemon.until_text("packed")
    async with daemon.running():
        await settle(daemon, root)
    assert daemon.lines() == [("Add.1", "operator"), ("dump.bin.gz", "packed")]


async def test_packing_a_finished_run_does_not_repeat_it(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("once"))
    async with daemon.running():
        await daemon.until_text("once")
    path.with_suffix(".bin.gz").write_bytes(gzip.compress(path.read_bytes()))
    (root / "zz.gz").write_bytes(gzip.compress(linear("later")))
    path.unlink()
    async with daemon.running():
        await daemon.until_text("later")
        await daemon.until(lambda: len(daemon.store.cursors("dumps")) == 5)  # three files and two runs
    assert daemon.lines() == [("run", "once"), ("zz.gz", "later")]


async def test_a_pause_in_a_copy_into_a_preallocated_file_is_no_damage(daemon, root):
    daemon.patience = Patience(hold_s=0.01)
    workspace = Workspace(bytearray(2048), 2)
    for ring, text in zip(workspace.rings, "ab", strict=True):
        ring.try_write(line(text))
    append(root / "rings.bin", bytes(workspace.memory[:1500]).ljust(2048, b"\0"))
    async with daemon.running():
        await daemon.until_text("a")
        with (root / "rings.bin").open("r+b") as file:
            file.write(workspace.memory)
        await daemon.until(lambda: len(daemon.records) >= 2)
    assert daemon.lines() == [("rings.bin", "a"), ("rings.bin", "b")]


@pytest.fixture
def unpacked_names(monkeypatch):
    names, fill = [], Unpacked.fill
    monkeypatch.setattr(Unpacked, "fill", lambda self, view, name: names.append(name) or fill(self, view, name))
    return names


async def test_a_live_file_is_read_while_another_is_unpacked_and_a_stop_is_clean(daemon, root, monkeypatch):
    steps = []

    def endless(*_):
        while True:
            yield steps.append(None)

    monkeypatch.setattr(Unpacked, "fill", endless)
    append(root / "huge.gz", gzip.compress(b"x"))
    async with daemon.running():
        await daemon.until(lambda: steps)
        append(root / STREAM_NAME, stream("live"))
        await daemon.until_text("live")
    assert daemon.lines() == [(".", "live")]


@pytest.mark.parametrize("name", [".~tmp~/dump.bin", "dump.bin.part", "copy.partial/dump.bin"])
async def test_a_copy_with_an_old_time_waits_for_its_name_and_one_given_up_is_not_read(daemon, root, name):
    daemon.patience = Patience(hold_s=0, give_up_s=0)
    for folder in ("kept", "given up"):
        append(root / folder / name, linear(folder))
        os.utime(root / folder / name, (0, 0))
    async with daemon.running():
        await settle(daemon, root)
        (root / "given up" / name).unlink()
        (root / "kept" / name).rename(root / "dump.bin")
        await daemon.until_text("kept")
        await settle(daemon, root)
    assert daemon.lines() == [("dump.bin", "kept")]
