"""An age is true time, however the clock was set."""

import random
import sqlite3
import time
from contextlib import closing

import pytest

from collector.settings.config import StoreLimits
from collector.store.visitor import Visitor
from tests.store.helpers import commit, open_store
from tests.support.publishing import numbered, tensor


@pytest.mark.parametrize("seed", range(5))
async def test_ages_hold_across_steps_and_restarts(tmp_path, clock, seed):
    chance, ages = random.Random(seed), []
    for _ in range(3):
        with open_store(tmp_path) as store:
            for _ in range(8):
                if chance.random() < 0.4:
                    clock.set_by_s = chance.choice([0, 0, -3600, -150, 250, 3600])
                await commit(store, numbered([0]), origin={"run": f"job {len(ages)}"})
                clock.advance(100)
                ages = [age + 100 for age in [*ages, 0]]
            clock.set_by_s = chance.choice([0, -3600])
            for seq, age in enumerate([*ages, 0], 1):
                assert await store.locate("records", age + 50, None) == (seq, 0)
    clock.set_by_s = 0
    runs = Visitor(tmp_path).look(lambda tables: tables.runs())
    assert [clock.time() - run.last_us / 1e6 for _, run in runs] == pytest.approx(ages, abs=40)


@pytest.mark.parametrize(("then_s", "now_s"), [(-(10**9), 0), (0, 10**8)], ids=["was behind", "jumps ahead"])
async def test_a_step_makes_nothing_old(tmp_path, clock, then_s, now_s):
    with open_store(tmp_path, StoreLimits(max_age=1000)) as store:
        for clock.set_by_s in (then_s, then_s, now_s):
            await commit(store, [tensor(b"ab")])
            clock.advance(400)
        await store.upkeep()
        assert [span.oldest for span in store.spans.values()] == [2, 2]


async def test_a_reboot_leaves_the_earlier_boot_as_its_clock_stood_at_last(tmp_path, clock, monkeypatch):
    with open_store(tmp_path) as store:
        for clock.set_by_s in (0, -3600):
            await commit(store, numbered([0]))
            clock.advance(100)
        clock.set_by_s = 0
        await store.upkeep()
    monkeypatch.setattr("collector.store.clock._boot", lambda: "another")
    clock.set_by_s = 8 * 3600  # as with a hardware clock in local time
    with open_store(tmp_path) as store:
        await commit(store, numbered([0]))
        clock.set_by_s = 0
        assert [(await store.locate("records", age, None))[0] for age in (50, 150, 250)] == [3, 2, 1]


@pytest.mark.parametrize(
    ("minutes_ago", "first"), [((90, 5, 65, 64, 63, 62, 1), 2), ((90, -9999, 80, 70, 1), 5)], ids=["back", "forward"]
)
async def test_a_store_that_noted_no_steps_is_searched_where_its_times_fall(tmp_path, minutes_ago, first, monkeypatch):
    monkeypatch.setattr("collector.store.clock.time.clock_gettime_ns", lambda _: 3600 * 10**9)
    with open_store(tmp_path) as store:
        for _ in minutes_ago:
            await commit(store, numbered([0]))
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as sql, sql:
        sql.execute("DELETE FROM shelved")
        times = [(int((time.time() - 60 * it) * 1e6), seq) for seq, it in enumerate(minutes_ago, 1)]
        sql.executemany("UPDATE records SET time_us = ? WHERE seq = ?", times)
    with open_store(tmp_path) as store:
        assert await store.locate("records", 600, None) == (first, 0)
