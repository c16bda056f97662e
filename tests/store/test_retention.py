"""A bounded store, and a disk that is full."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from collector.settings.config import StoreLimits
from collector.store import StoreFull, files
from collector.store.store import SETTLE_S
from tests.store.helpers import commit, open_store, stored
from tests.support.publishing import numbered, printf, tensor

LARGE = [printf("x" * 100_000)]


async def test_size_is_bounded_and_the_newest_stay(tmp_path, caplog):
    with open_store(tmp_path, StoreLimits(max_size=1 << 20)) as store:
        for seq in range(1, 61):
            await commit(store, [*LARGE, tensor(bytes(50_000))])
            store.sent.update(records=seq, data=seq)
            await store.upkeep()
            assert store.size <= 1 << 20
        assert [message["seq"] for message in await stored(store)] == list(range(store.spans["records"].oldest, 61))
        assert 5 <= len(await stored(store)) <= 7
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 3 << 19
    assert not caplog.records


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def as_first_released(folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / files.FILE)) as sql:
        sql.create_function("new_epoch", 0, lambda: "0" * 16)
        sql.executescript(
            f"PRAGMA page_size=8192; PRAGMA journal_mode=WAL; {files.MIGRATIONS[0]} PRAGMA user_version=1"
        )


@pytest.mark.parametrize("make", [lambda _: None, as_first_released], ids=["new", "released"])
async def test_a_lower_limit_frees_the_disk(tmp_path, make):
    make(folder := tmp_path / "o'brien")
    with open_store(folder) as store:
        for _ in range(20):
            await commit(store, LARGE * 10, {"at": b"1"})
        store.sent["records"] = store.spans["records"].last
        assert on_disk(folder) > 20e6
        for limit in (8 << 20, 2 << 20):
            store.limits = StoreLimits(max_size=limit)
            await store.upkeep()
            assert limit * 0.8 < on_disk(folder) < limit * 1.1
        await commit(store, numbered([7]))
        kept = await stored(store)
    with open_store(folder) as store:
        assert (await stored(store), store.cursors("files")) == (kept, {"at": b"1"})
        assert [message["seq"] for message in kept] == list(
            range(store.spans["records"].oldest, store.spans["records"].last + 1)
        )


async def test_a_released_store_with_no_room_to_be_rewritten_says_so_once(tmp_path, clock, monkeypatch, caplog):
    as_first_released(folder := tmp_path / "state")
    with open_store(folder) as store:
        await commit(store, LARGE * 50)
        store.limits = StoreLimits(max_size=1 << 20)
        with monkeypatch.context() as disk:
            disk.setattr(files, "spare_bytes", lambda _: 0)
            for _ in range(2):
                await store.upkeep()
                clock.advance(60)
        assert caplog.text.count("cannot shrink to store.max_size until it is rewritten; free 2 MiB") == 1
        await store.upkeep()
        assert on_disk(folder) < 1.2e6


async def test_age_removes_unsent_messages_and_says_so(tmp_path, clock, caplog):
    with open_store(tmp_path, StoreLimits(max_age=100)) as store:
        for _ in range(3):
            await commit(store, numbered(range(5)))
        store.sent["records"] = 1
        clock.advance(60)
        await commit(store, numbered([5]))
        clock.advance(60)
        await store.upkeep()
        assert store.unsent("records") == range(4, 5)
        assert 60 <= await store.unsent_age_s("records") < 100
        assert await store.locate("records", 90, None) == (4, 0)
        assert await store.locate("records", 1000, None) == (1, 0)  # so that the reader learns of the loss
    assert "retention removed 2 records messages that were never sent" in caplog.text
    with open_store(tmp_path) as store:
        assert (store.spans["records"].dropped, store.spans["records"].dropped_records) == (2, 10)


async def test_seq_goes_on_after_everything_was_removed(tmp_path, clock):
    with open_store(tmp_path, StoreLimits(max_age=1)) as store:
        await commit(store, numbered([0]), {"at": b"1"})
        clock.advance(2)
        await store.upkeep()
    with open_store(tmp_path) as store:
        await commit(store, numbered([1]))
        assert [message["seq"] for message in await stored(store)] == [2]
        assert store.cursors("files") == {"at": b"1"}


@contextmanager
def writes_fail_beyond(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_a_failed_write_changes_nothing_and_can_be_tried_again(tmp_path, caplog):
    with open_store(tmp_path) as store:
        await commit(store, numbered([0]), {"at": b"0"})
        delivery = store.delivery("files")
        delivery.add({}, [tensor(bytes(6 << 20))])
        delivery.cursors["at"] = b"1"
        with writes_fail_beyond(4 << 20):
            for _ in range(2):
                with pytest.raises(StoreFull):
                    await store.commit(delivery)
            await store.upkeep()
        assert store.full
        assert (len(await stored(store)), await stored(store, "data")) == (1, [])
        assert store.cursors("files") == {"at": b"0"}

        await store.commit(delivery)
        assert not store.full
        assert [message["seq"] for message in await stored(store)] == [1, 2]
        assert (await stored(store, "data"))[0]["seq"] == 1
    assert [caplog.text.count(text) for text in ("can take no more", "has room again")] == [1, 1]


async def test_on_a_full_disk_only_history_that_readers_had_time_for_gives_way(tmp_path, clock, monkeypatch):
    with open_store(tmp_path) as store:
        for _ in range(30):
            await commit(store, LARGE)
        store.sent["records"] = 5
        monkeypatch.setattr(files, "spare_bytes", lambda _: 0)
        with pytest.raises(StoreFull):
            await commit(store, LARGE)
        await store.upkeep()
        assert store.spans["records"].oldest == 1

        clock.advance(SETTLE_S + 1)
        await store.upkeep()
        assert store.spans["records"].oldest == 6
        await commit(store, LARGE)
        assert not store.full
