"""The state folder: its lock, its schema, and damage."""

import random
import resource
import sqlite3
from contextlib import closing, suppress

import pytest

from collector.common.errors import AscdumpError
from collector.store import StoreDamaged, files
from collector.store.visitor import Visitor
from tests.store.helpers import commit, open_store, stored
from tests.support.publishing import numbered, printf

PAGE = 16384


def query(folder, sql):
    with closing(sqlite3.connect(folder / "store.sqlite")) as connection:
        return connection.execute(sql).fetchall()


async def filled(folder):
    with open_store(folder) as store:
        for n in range(6):
            await commit(store, [printf(f"message {n} " * 300)], {"at": b"%d" % n})
    return store.epoch, bytearray((folder / "store.sqlite").read_bytes())


def test_a_folder_has_one_daemon_at_a_time(tmp_path):
    with open_store(tmp_path) as first, pytest.raises(AscdumpError, match=r"another daemon is using .*--state-dir"):
        open_store(tmp_path)
    with open_store(tmp_path) as second:
        assert second.epoch == first.epoch


async def test_a_store_opens_where_there_is_no_room_to_share_it(tmp_path):
    epoch, _ = await filled(tmp_path)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (PAGE, before[1]))
    try:
        store = open_store(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    with store:
        await commit(store, numbered([0]))
        visitor = Visitor(tmp_path)
        assert visitor.look(lambda tables: (tables.epoch, tables.spans["records"].last)) == (epoch, 7)
        assert visitor.reads_a_copy


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AscdumpError, match=r"cannot use the state folder .*Not a directory"):
        open_store(tmp_path / "file" / "state")


async def test_a_migration_keeps_what_is_stored(tmp_path, monkeypatch):
    epoch, _ = await filled(tmp_path)
    monkeypatch.setattr(files, "MIGRATIONS", (*files.MIGRATIONS, "CREATE TABLE later (x)"))
    for _ in range(2):
        with open_store(tmp_path) as store:
            assert (store.epoch, len(await stored(store))) == (epoch, 6)
    assert query(tmp_path, "PRAGMA user_version") == [(len(files.MIGRATIONS),)]


async def test_a_migration_that_fails_leaves_the_old_schema(tmp_path, monkeypatch):
    _, before = await filled(tmp_path)
    monkeypatch.setattr(files, "MIGRATIONS", (*files.MIGRATIONS, "DROP TABLE cursors; nonsense"))
    with pytest.raises(sqlite3.OperationalError):
        open_store(tmp_path)
    assert (tmp_path / "store.sqlite").read_bytes() == before


async def test_a_later_schema_is_refused_and_left_alone(tmp_path):
    await filled(tmp_path)
    query(tmp_path, "PRAGMA user_version = 99")
    before = (tmp_path / "store.sqlite").read_bytes()
    with pytest.raises(AscdumpError, match=r"has schema 99 .* upgrade ascdump"):
        open_store(tmp_path)
    assert (tmp_path / "store.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"not a database" * 99,
        lambda whole: whole[: 2 * PAGE],
        lambda whole: whole.replace(b"filesat5", b"filesat4"),
        lambda whole: whole.replace(b"time_us", b"time_is"),
    ],
)
async def test_a_damaged_store_is_set_aside_and_readers_are_told(tmp_path, caplog, damage):
    epoch, whole = await filled(tmp_path)
    (tmp_path / "store.sqlite").write_bytes(damage(whole))
    with open_store(tmp_path) as store:
        (message,) = await stored(store)
        assert store.epoch != epoch
    (kept,) = tmp_path.glob("damaged-*/store.sqlite")
    assert kept.read_bytes() == damage(whole)
    assert message["records"][0]["reason"] == "may_repeat"
    assert str(kept.parent) in message["records"][0]["text"]
    assert str(kept.parent) in caplog.text


async def test_a_flipped_bit_costs_one_message(tmp_path, caplog):
    _, whole = await filled(tmp_path)
    whole[whole.rindex(b"message 2 ")] ^= 1
    (tmp_path / "store.sqlite").write_bytes(whole)
    with open_store(tmp_path) as store:
        assert [message["seq"] for message in await stored(store)] == [1, 2, 4, 5, 6]
    assert "message 3 was damaged on disk" in caplog.text


async def test_after_any_damage_the_store_works_by_the_next_start(tmp_path):
    _, whole = await filled(tmp_path / "whole")
    chance = random.Random(0)
    # Pages keep their heads at the start, and fill from the end.
    used = [at for at, byte in enumerate(whole) if at >= 100 and byte and not 40 < at % PAGE < PAGE - 700]
    pages = [(at, chance.randbytes(PAGE)) for at in range(0, len(whole), PAGE)]
    for trial, (at, junk) in enumerate(pages + [(chance.choice(used), chance.randbytes(1)) for _ in range(60)]):
        folder = tmp_path / str(trial)
        folder.mkdir()
        (folder / "store.sqlite").write_bytes(whole[:at] + junk + whole[at + len(junk) :])
        with open_store(folder) as store, suppress(StoreDamaged):
            await exercise(store)
        with open_store(folder) as store:
            await exercise(store)


async def exercise(store):
    store.cursors("files")
    await commit(store, numbered([0]), {"at": b"6"})
    await store.locate("records", 100, 3)
    await store.upkeep()
    assert (await stored(store))[-1]["records"] == numbered([0])
