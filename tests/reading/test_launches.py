import random
import re
from contextlib import closing
from itertools import chain

import pytest

from collector.model.batch import Batch
from collector.model.launches import PrintedLaunches
from collector.reading.launches import Launches, with_launches

ORIGIN = {"run": "job"}


def visit(entry, block=0, cycles=500, **line):
    """A core's records in one launch. The line's text is the launch that it should be given."""
    stamps = [{"kind": "timestamp", "desc": it, "cycle": entry + it * cycles, "entry": entry} for it in (0, 1)]
    return [record | {"block_idx": block} for record in (stamps[0], {"kind": "printf", **line}, stamps[1])]


def on_core(core_id, *visits, first_n=0, core_type="aiv"):
    records = enumerate(chain(*visits), first_n)
    return Batch(ORIGIN, [it | {"core_type": core_type, "core_id": core_id, "n": n} for n, it in records])


def launches_of_lines(batches):
    return [it.get("launch") for batch in batches for it in batch.records if it["kind"] == "printf"]


def numbered(*batches):
    return launches_of_lines(with_launches(batches))


@pytest.mark.parametrize("seed", range(20))
def test_launches_that_use_only_some_cores_are_counted_for_the_device(seed):
    rng, clock, visits = random.Random(seed), 10**15, {core: [] for core in range(8)}
    for launch in range(30):
        for block, core in enumerate(rng.sample(range(8), rng.randint(1, 8))):
            visits[core].append(visit(clock + rng.randrange(100), block, rng.randrange(20, 500), text=str(launch)))
        clock += 600 + rng.choice([150, 5000, 10**7])
    whole = [on_core(core, *its) for core, its in visits.items()]
    cut = [Batch(ORIGIN, it.records[at : at + 4]) for it in whole for at in range(0, len(it.records), 4)]
    lines = [it for batch in with_launches(cut) for it in batch.records if it["kind"] == "printf"]
    assert len(lines) == sum(map(len, visits.values()))
    assert [it["launch"] for it in lines] == [int(it["text"]) for it in lines]


def test_a_core_may_run_several_blocks_of_one_launch():
    first, second = [visit(1000, 0), visit(1600, 2), visit(9000, 0)], [visit(1010, 1), visit(9010, 1)]
    assert numbered(on_core(0, *first), on_core(1, *second)) == [0, 0, 1, 0, 1]


def test_cube_and_vector_cores_share_a_launch_only_if_they_run_together():
    cube = on_core(0, visit(1000), visit(9000), core_type="aic")
    assert numbered(cube, on_core(25, visit(1020), visit(5000))) == [0, 2, 0, 1]


def test_a_run_that_is_joined_late_has_no_numbers():
    assert numbered(on_core(0, visit(1000), visit(9000), first_n=30)) == [None, None]


@pytest.mark.parametrize(("seq", "block", "expected"), [(1, 1, 0), (7, 0, 0), (7, 1, None)])
def test_after_unread_messages_a_launch_with_no_block_0_shows_that_cores_are_missing(seq, block, expected):
    origin = ORIGIN | {"epoch": "e", "seq": seq, "time_us": 0}
    assert numbered(Batch(origin, on_core(1, visit(1000, block)).records)) == [expected]


def test_numbers_outlast_a_loss_only_while_another_core_vouches_for_them():
    lossy = [visit(1000), [{"kind": "loss", "reason": "overrun"}, {"kind": "printf"}], visit(900_000)]
    assert numbered(on_core(0, *lossy)) == [0, None, None]
    whole = on_core(1, visit(1000, 1), visit(400_000, 1), visit(900_000, 1))
    assert numbered(on_core(0, *lossy), whole) == [0, None, 2, 0, 1, 2]


def test_a_line_that_may_come_before_its_launchs_first_stamp_has_no_number():
    early = [{"kind": "printf", "block_idx": 0}]
    assert numbered(on_core(0, early, visit(1000), early, visit(9000))) == [None, 0, None, 1]


def test_live_batches_wait_for_the_other_cores_and_a_late_one_is_reported():
    with closing(Launches()) as launches:
        assert launches.add(on_core(0, visit(10**6), visit(4 * 10**6)), now=10) == []
        assert launches.add(on_core(1, visit(2 * 10**6)), now=10.2) == []
        assert list(launches.live(10.6)) == []
        assert launches_of_lines(launches.live(10.8)) == [0, 2, 1]
        launches.add(on_core(2, visit(3 * 10**6), visit(5 * 10**6)), now=20)
        told, late = launches.live(21)
        assert (told.records[0]["reason"], launches_of_lines([late])) == ("renumbered", [2, 4])


def head(core_id, n, blocks, op="Add"):
    owner = {"core_type": "aiv", "core_id": core_id, "op": op}
    meta = {"kind": "meta", "block_num": blocks, "mix": False, "n": n}
    return Batch(ORIGIN, [owner | meta, owner | {"kind": "printf", "n": n + 1}])


def test_heads_count_launches_that_use_only_some_cores():
    heads = [head(0, 0, 1), head(0, 2, 2), head(1, 0, 2), head(0, 4, 1), head(1, 2, 2, "Mul"), head(0, 6, 2, "Mul")]
    assert numbered(*heads) == [0, 1, 1, 2, 3, 3]
    assert numbered(head(0, 4, 1), head(1, 2, 2)) == [None, None]


def test_the_users_own_line_numbers_what_its_writer_goes_on_to_write():
    texts = ["before\n", "[AIV Block 0/2] step ", "[AIV Block 0/2] 37\n", "x\n", "step 38\n"]
    batches = [on_core(0, [{"kind": "printf", "text": text} for text in texts]), on_core(1, visit(5, text="y\n")[1:2])]
    printed = PrintedLaunches(re.compile(r"step (\d+)"))
    for batch in batches:
        printed.number(batch)
    assert launches_of_lines(batches) == [None, None, 37, 37, 38, None]
