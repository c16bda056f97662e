"""What a start makes of a state folder that was changed since the last."""

import os
import subprocess
import time

import pytest

from collector.model.messages import Parent
from collector.store import StoreChanged
from tests.store.helpers import commit, open_store, stored
from tests.support.publishing import numbered, tensor


@pytest.fixture
def shell(tmp_path):
    return lambda command: subprocess.run(command, shell=True, cwd=tmp_path, check=True)


@pytest.fixture
async def epoch(tmp_path, shell):
    """`backup` has one message of the two in `state`."""
    for records, then in ([tensor(b"ab")], "cp -a state backup"), (numbered([1]), "true"):
        with open_store(tmp_path / "state") as store:
            await commit(store, records, {"at": b"%d" % store.spans["records"].last})
        shell(then)
    os.utime(tmp_path / "backup/mark", (time.time() - 60,) * 2)
    return store.epoch


@pytest.mark.parametrize(
    "restore",
    [
        "cp backup/store.sqlite state",
        "cp backup/* state",
        "cp -p backup/mark backup/store.sqlite state",  # as rsync does
        "rm -r state && cp -r backup state",
        "rm -r state && mv backup state",
    ],
)
async def test_a_restored_store_keeps_what_it_has_under_a_new_epoch(tmp_path, shell, epoch, restore):
    shell(restore)
    for _ in range(2):
        with open_store(tmp_path / "state") as store:
            kept, told = await stored(store)
            assert (store.parent, store.cursors("files")) == (Parent(epoch, 1), {"at": b"0"})
            assert {it["epoch"] for it in (kept, told, *await stored(store, "data"))} == {store.epoch} != {epoch}
            assert (kept["records"][0]["kind"], told["records"][0]["reason"]) == ("tensor", "may_repeat")


@pytest.mark.parametrize("loss", ["rm state/store.sqlite", ": > state/store.sqlite", "truncate -s 0 state/*"])
async def test_a_lost_store_is_told_of_once(tmp_path, shell, epoch, loss):
    shell(loss)
    for _ in range(2):
        with open_store(tmp_path / "state") as store:
            (told,) = await stored(store)
            assert store.epoch != epoch
            assert "deleted or emptied" in told["records"][0]["text"]


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("rm state/lock", 3),
        ("rm state/store.sqlite-*", 3),
        ("mv backup/store.sqlite state", 1),
        (": > state/store.sqlite-wal", 2),
    ],
)
async def test_a_store_is_opened_again_when_its_files_change(tmp_path, shell, epoch, change, kept):
    with open_store(tmp_path / "state") as store:
        await commit(store, numbered([2]))
        shell(change)
        with pytest.raises(StoreChanged):
            await store.upkeep()
    with open_store(tmp_path / "state") as store:
        assert sum("run" in message for message in await stored(store)) == kept
        assert (store.epoch == epoch) == (kept == 3)


async def test_a_folder_that_is_only_renamed_is_the_same_store(tmp_path, shell, epoch):
    shell("mv state moved")
    with open_store(tmp_path / "moved") as store:
        assert (store.epoch, store.parent, len(await stored(store))) == (epoch, None, 2)
