"""Finished runs leave memory, and are still known."""

import gzip
import os
import shutil
import subprocess

import pytest

from collector.sim import tlv
from collector.sim.runtime import record_stream
from collector.sources.folder import near, recent, tree
from collector.sources.folder.access import FolderPlace
from collector.sources.folder.catalog import Catalog
from collector.sources.folder.pace import Patience
from collector.store.tables import SHELVED
from tests.sources.folder.helpers import append, line, linear, rest, settle, stream
from tests.support.decoding import STREAM_NAME


@pytest.fixture(autouse=True)
def _nothing_lingers(daemon, monkeypatch):
    daemon.patience = Patience(hold_s=0.02, give_up_s=0.05, linger_s=0.01)
    monkeypatch.setattr(recent, "MAX_ROWS", 0)


async def shelved(daemon):
    rows = await daemon.store.look(lambda tables: tables.shelved("dumps", SHELVED, f"{SHELVED}~"))
    return {key.removeprefix(SHELVED).partition("/")[0] for key in rows}


async def test_a_start_lists_only_the_latest_folders_and_finds_what_is_new(daemon, root, monkeypatch):
    monkeypatch.setattr(near, "_MOST", {True: 2, False: 4})
    async with daemon.running():
        for run in range(12):
            append(root / f"job/{run}" / STREAM_NAME, stream(f"run {run}"))
            await daemon.until_text(f"run {run}")
        await rest(daemon, root)
    monkeypatch.setattr(tree, "_SWEEP_PAUSES", 10**6)
    async with daemon.running():  # which saves what is near, if the first did not get to
        await settle(daemon, root)
        await rest(daemon, root)
        assert not daemon.store.cursors("dumps")
    append(root / "job/new" / STREAM_NAME, stream("new"))
    listed, entries = set(), tree.Tree._entries
    monkeypatch.setattr(tree.Tree, "_entries", lambda *it, **more: listed.add(it[1]) or entries(*it, **more))
    async with daemon.running():
        await daemon.until_text("new")
    assert "job/new" in listed and not listed & {f"job/{run}" for run in range(5)}
    assert len(daemon.records) == 13


async def test_a_job_that_hung_for_a_year_goes_on_within_its_tensor(daemon, root, monkeypatch):
    monkeypatch.setattr(near, "_MOST", {True: 1, False: 1})
    monkeypatch.setattr(tree, "_SWEEP_PAUSES", 1)
    *first, last = tlv.tensor_fragments(tlv.tensor(bytes(range(128))), 64)
    append(root / "hung" / STREAM_NAME, record_stream([line("before"), *first]).data)
    async with daemon.running():
        await daemon.until_text("before")
        await settle(daemon, root)
        await rest(daemon, root, days=365)
        append(root / "hung" / STREAM_NAME, last.data + line("after").data)
        await daemon.until_text("after")
    assert [(it["run"], it["n"], it["kind"]) for it in daemon.records] == [
        ("hung", n, kind) for n, kind in enumerate(["printf", "tensor", "printf"])
    ]


async def test_the_latest_cores_stay_in_memory_for_status(daemon, root, monkeypatch):
    monkeypatch.setattr(recent, "MAX_ROWS", 1)
    async with daemon.running():
        for run in ("older", "hung"):
            append(root / run / STREAM_NAME, stream(run))
            await daemon.until_text(run)
        daemon.ahead_s += 86400
        await daemon.until(lambda: daemon.source.awake() == ["hung"])
    async with daemon.running():
        assert [row["run"] for row in daemon.source.cores()] == ["hung"]


async def test_nothing_is_left_of_a_deleted_run_after_a_month(daemon, root, monkeypatch):
    monkeypatch.setattr(tree, "_SWEEP_PAUSES", 1)
    append(root / "run" / STREAM_NAME, stream("first"))
    async with daemon.running():
        await daemon.until_text("first")
        await rest(daemon, root)
        assert await shelved(daemon) >= {"folder", "mark"}
        shutil.rmtree(root / "run")
        for _ in range(1000):
            await rest(daemon, root, days=31)
            if await shelved(daemon) == {"near"}:
                break
        assert (await shelved(daemon), daemon.store.cursors("dumps")) == ({"near"}, {})


async def test_a_run_that_grew_and_was_packed_and_moved_while_we_were_down_goes_on(daemon, root):
    append(root / "run" / STREAM_NAME, stream("first"))
    append(root / "run/dump.bin", linear("workspace"))
    async with daemon.running():
        await daemon.until(lambda: len(daemon.lines()) == 2)
        await rest(daemon, root)
    append(root / "run" / STREAM_NAME, line("second").data)
    append(root / "run/asc_kernel_data_aiv_1.bin", stream("unseen"))
    subprocess.run("gzip -r run && mv run old", shell=True, cwd=root, check=True)
    async with daemon.running():
        await rest(daemon, root)
    runs = [("run", "first"), ("run", "second"), ("run", "unseen"), ("run/dump.bin", "workspace")]
    assert sorted(daemon.lines()) == runs


async def test_a_run_that_was_unpacked_and_packed_again_unseen_is_not_read_again(daemon, root):
    append(root / "run" / f"{STREAM_NAME}.gz", gzip.compress(stream("once")))
    for _ in range(2):
        async with daemon.running():
            await rest(daemon, root)
        subprocess.run("gunzip -r run && gzip -r run", shell=True, cwd=root, check=True)
    assert daemon.lines() == [("run", "once")]


async def test_the_same_bytes_packed_by_another_run_are_read(daemon, root):
    append(root / "run" / STREAM_NAME, stream("same"))
    async with daemon.running():
        await daemon.until_text("same")
    shutil.rmtree(root / "run")
    append(root / "other" / f"{STREAM_NAME}.gz", gzip.compress(stream("same")))
    async with daemon.running():
        await rest(daemon, root)
    assert daemon.lines() == [("run", "same"), ("other", "same")]


@pytest.mark.parametrize("new_inodes", [False, True])
async def test_a_mount_that_is_away_for_months_loses_and_repeats_nothing(daemon, root, monkeypatch, caplog, new_inodes):
    data, away = stream("first", "second"), root.with_name("away")
    monkeypatch.setattr("collector.sources.folder.source.place_of", lambda *_: FolderPlace(0, os.fsencode(root)))
    monkeypatch.setattr(Catalog, "locate", lambda *_: None)
    monkeypatch.setattr(os.path, "ismount", lambda _: not away.exists())
    daemon.patience = daemon.patience._replace(max_hold_s=0.05)
    append(root / "run" / STREAM_NAME, data[:-8])
    async with daemon.running():
        await daemon.until_text("first")
        root.rename(away)
        root.mkdir()
        for _ in range(3):
            await rest(daemon, root, days=31)
        assert f"{root} is not mounted" in caplog.text
        append(away / "run" / STREAM_NAME, data[-8:])
        if new_inodes:
            shutil.copytree(away, copy := root.with_name("copy"))
            shutil.rmtree(away)
            away = copy
        away.replace(root)
        await daemon.until_text("second")
    assert daemon.lines() == [("run", "first"), ("run", "second")]
