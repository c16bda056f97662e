"""Files that are replaced, renamed or deleted."""

import asyncio
import shutil

import pytest

from collector.settings.config import StoreLimits
from collector.sources.folder import FolderSource, tree
from collector.sources.folder.pace import Patience
from tests.sources.folder.helpers import append, line, settle, stream
from tests.support.collecting import Collecting
from tests.support.decoding import STREAM_NAME, reasons


def truncate(path, data):
    path.write_bytes(data)


def recreate(path, data):
    path.unlink()
    path.write_bytes(data)


def rename_over(path, data):
    (path.parents[2] / "new").write_bytes(data)
    (path.parents[2] / "new").replace(path)


def remake_folder(path, data):
    shutil.rmtree(path.parent)
    append(path.with_name("asc_kernel_data_aiv_7.bin"), data)


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize("replace", [truncate, recreate, rename_over, remake_folder])
@pytest.mark.parametrize("texts", [["x"], ["other 1", "other 2", "x"]], ids=["shorter", "longer"])
async def test_a_replaced_file_is_the_next_generation(daemon, root, replace, texts, while_down):
    append(path := root / "run" / STREAM_NAME, stream("older 1", "older 2"))
    async with daemon.running():
        await daemon.until_text("older 2")
        if not while_down:
            replace(path, stream(*texts))
            await daemon.until_text("x")
    if while_down:
        replace(path, stream(*texts))
    async with daemon.running():
        await daemon.until_text("x")
        await settle(daemon, root)
    assert daemon.lines() == [("run", "older 1"), ("run", "older 2"), *(("run#2", text) for text in texts)]
    assert daemon.records[2]["n"] == 0


async def test_a_job_that_is_run_again_with_the_same_output_is_shown_again(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("same"))
    async with daemon.running():
        await daemon.until_text("same")
    recreate(path, stream("same"))
    async with daemon.running():
        await daemon.until(lambda: len(daemon.records) == 2)
    assert daemon.lines() == [("run", "same"), ("run#2", "same")]


async def test_the_files_of_a_replaced_run_share_a_generation(daemon, root):
    names = [f"asc_kernel_data_aiv_{core}.bin" for core in range(3)]
    async with daemon.running():
        for count, texts in enumerate([("first", "long"), ("2nd",)], 1):
            for name in names:
                append(root / "run" / name, b"")
                (root / "run" / name).write_bytes(stream(*texts))
            await daemon.until(lambda count=count: len(daemon.records) == 3 + 3 * count)
    assert daemon.lines()[6:] == [("run#2", "2nd")] * 3


@pytest.mark.parametrize("while_down", [False, True])
async def test_a_renamed_folder_is_not_read_again(daemon, root, while_down):
    data = stream("before", "after")
    append(root / "run" / STREAM_NAME, data[: -len(line("after"))])
    async with daemon.running():
        await daemon.until_text("before")
        if not while_down:
            (root / "run").rename(root / "kept")
            await settle(daemon, root)
    if while_down:
        (root / "run").rename(root / "kept")
    async with daemon.running():
        append(root / "kept" / STREAM_NAME, line("after").data)
        await daemon.until_text("after")
    assert daemon.lines() == [("run", "before"), ("run", "after")]


async def test_a_file_that_is_deleted_at_once_is_read_to_its_end(daemon, root):
    append(path := root / "run" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
        append(path, line("last").data + line("cut").data[:-8])
        shutil.rmtree(root / "run")
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [("run", "first"), ("run", "last"), ("run", "truncated")]


async def test_unread_bytes_of_a_file_deleted_while_we_were_down_are_a_loss(daemon, root):
    append(path := root / STREAM_NAME, stream("first", "second")[:-8])
    async with daemon.running():
        await daemon.until_text("first")
    path.unlink()
    async with daemon.running():
        await daemon.until(lambda: reasons(daemon.records))
    assert daemon.lines() == [(".", "first"), (".", "truncated")]
    assert daemon.records[1]["bytes"] == len(line("second")) - 8


async def test_a_run_that_is_deleted_while_it_is_read_stays_one_run(daemon, root):
    for core in range(75):
        append(root / "run" / f"asc_kernel_data_aiv_{core}.bin", stream("line"))
    async with daemon.running():
        while not daemon.source.cores():
            await asyncio.sleep(0)
        shutil.rmtree(root / "run")
        await daemon.until(lambda: len(daemon.records) == 75)
    assert daemon.lines() == [("run", "line")] * 75


async def test_a_root_that_is_away_for_a_while_is_not_read_again(tmp_path, root, caplog):
    daemon = Collecting(tmp_path / "state", lambda store: FolderSource("dumps", root, store), StoreLimits(max_age=0.01))
    append(root / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
    root.rename(tmp_path / "unmounted")
    async with daemon.running():
        await daemon.until(lambda: "as soon as it appears" in caplog.text)
        (tmp_path / "unmounted").rename(root)
        append(root / STREAM_NAME, line("second").data)
        await daemon.until_text("second")
    assert daemon.lines() == [(".", "first"), (".", "second")]


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda root: root.rename(root.with_name("old"))], ids=["rm", "mv"])
@pytest.mark.parametrize("linger_s", [0, 1000])
async def test_a_root_that_is_made_anew_is_noticed_between_scans(daemon, root, monkeypatch, remove, linger_s):
    monkeypatch.setattr(tree, "_SCAN_PAUSE_S", 1000)
    monkeypatch.setattr(tree, "_ROOT_CHECK_S", 0.02)
    daemon.patience = Patience(linger_s=linger_s)
    append(root / "1" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
        remove(root)
        append(root / "2" / STREAM_NAME, stream("second"))
        await daemon.until_text("second")
    assert daemon.lines() == [("1", "first"), ("2", "second")]
