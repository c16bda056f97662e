"""What the server keeps, and what it makes of it."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.analysis.where import Where
from collector.model.batch import Batch
from collector.model.labels import Labels
from collector.model.records import REQUIRED_FIELDS, loss
from collector.web import recording as budgets
from collector.web.feed import to_json
from collector.web.overview import run_panel
from collector.web.panels import TABS
from collector.web.scene import Absent
from tests.support.publishing import numbered, printf, tensor
from tests.support.scenes import Shelves


def stats(nan=0):
    return {"nan": nan, "inf": 0, "zero": 0}


_RECORDS = st.builds(
    lambda fields, core, block: {**fields, "core_type": "aiv", "core_id": core, "block_idx": block},
    st.sampled_from(
        [
            *(printf(text) for text in ("a\n", "[AIV Block 0/4] b\n", "[AIV Block 0/4] \n", "c", "d\ne", " ")),
            *(tensor(b"", desc, stats=stats(nan)) for desc, nan in ((1, 0), (2, 0), (3, 1), (4, 2))),
            *({"kind": "timestamp", "desc": desc, "cycle": 1, "pc": 0} for desc in (1, 2)),
            *({"kind": "assert", "text": text} for text in ("one", "two")),
            loss("overrun", ""),
        ]
    ),
    st.integers(0, 1),
    st.integers(0, 2),
)


@settings(max_examples=50)
@given(st.lists(st.lists(_RECORDS, min_size=1, max_size=25), min_size=1, max_size=3))
def test_where_answers_the_same_however_the_records_are_batched(batches):
    where = Where(Labels())
    for record in (record for records in batches for record in records):
        where.add(Batch({"time_us": 1}, [record]))

    async def answer():
        shelves = Shelves()
        for records in batches:
            await shelves.give(records)
        return (await shelves.scene()).where["runs"]

    assert asyncio.run(answer()) == [{"run": "job", "rank": None, **where.result()}]


_NUMBERS = st.sampled_from([-(2**63), -1, 0, 1, 2**64 - 1])
_FIELDS = {
    **dict.fromkeys(
        ["core_id", "n", "block_idx", "sub_block", "desc", "addr", "count", "cycle", "pc", "entry", "block_num"],
        _NUMBERS,
    ),
    **dict.fromkeys(["text", "reason", "position"], st.sampled_from(["", "\n", "reset", "[AIV Block 1/9999999999] x"])),
    **dict.fromkeys(["shape", "thread"], st.lists(_NUMBERS, max_size=3)),
    "core_type": st.sampled_from(["aic", "aiv", "simt"]),
    "dtype": st.sampled_from(["float16", "?"]),
    **dict.fromkeys(["op", "operand", "layout"], st.sampled_from(["", "NZ"])),
    "stand_ins": st.just(["desc", "addr"]),
    "mix": st.booleans(),
    "stats": st.fixed_dictionaries({"nan": _NUMBERS, "inf": _NUMBERS, "zero": _NUMBERS}, optional={"min": st.floats()}),
}
_STRANGE_RECORDS = st.one_of(
    st.fixed_dictionaries(
        {"kind": st.just(kind), **{name: _FIELDS[name] for name in sorted(required)}},
        optional={name: values for name, values in _FIELDS.items() if name not in required},
    )
    for kind, required in [*REQUIRED_FIELDS.items(), ("novel", ())]
)


@settings(max_examples=50)
@given(st.lists(_STRANGE_RECORDS, min_size=1, max_size=8))
def test_no_record_of_the_right_types_stops_the_server(records):
    async def panels():
        scene = await (await Shelves().give(records)).scene()
        await scene.log()
        return [run_panel(scene), *[await panel(scene) for panel in TABS.values()]]

    assert json.loads(to_json(asyncio.run(panels())))[0]["records"] == len(records)


async def test_a_core_is_odd_only_once_it_is_quiet():
    async def odd():
        return [row["id"] for row in run_panel(await shelves.scene())["cores"] if "odd" in row["notes"]]

    shelves = await Shelves().give([printf("waiting\n" if core == 5 else "done\n", core) for core in range(8)])
    assert await odd() == [5]
    await shelves.give([printf("waiting\n", 5)], live=True)
    assert await odd() == []


async def test_the_rarest_assert_comes_first():
    failed = [printf("failed", core) | {"kind": "assert", "file": "k", "line": 1 + (core == 40)} for core in range(75)]
    scene = await (await Shelves().give(failed)).scene()
    assert (await TABS["where"](scene))["asserts"][0]["first"]["core"] == "aiv 40"


async def test_a_doubtful_record_is_counted_and_makes_no_finding():
    records = [tensor(b"", stats=stats(nan=1), doubtful=True), printf("no", n=1, doubtful=True) | {"kind": "assert"}]
    panel = run_panel(await (await Shelves().give(records)).scene())
    assert [panel[key] for key in ("doubtful", "asserts", "nonfinite", "findings")] == [2, 0, 0, []]


async def test_a_flood_stays_within_its_budget_and_spares_the_first_nan(monkeypatch):
    monkeypatch.setattr(budgets, "_BATCH_BYTES", 50_000)
    shelves = await Shelves().give([tensor(b"nan", stats=stats(nan=1))])
    for n in range(1, 101):
        await shelves.give([tensor(bytes([n]) * 1000, n=n)])
    scene = await shelves.scene()
    assert (run_panel(scene)["records"], run_panel(scene)["whole"]) == (101, False)
    assert (scene.tensor("aiv:0:0")["data"], scene.tensor("aiv:0:100")["data"][0]) == (b"nan", 100)
    with pytest.raises(Absent, match="no longer kept here"):
        scene.tensor("aiv:0:1")


async def test_a_record_is_found_by_its_core_and_n_and_nothing_else_is():
    shelves = await Shelves().give([tensor(b"a", n=4), tensor(b"b", core_id=1, n=4), *numbered([5])])
    scene = await (await shelves.give([tensor(b"c", n=7)])).scene()
    assert [scene.tensor(name)["data"] for name in ("aiv:0:4", "aic:1:4", "aiv:0:7")] == [b"a", b"b", b"c"]
    for name in ("aiv:0:3", "aiv:0:5", "aiv:0:6", "aiv:0:8", "aiv:2:4", "simt:0:4", "4"):
        with pytest.raises(Absent):
            scene.tensor(name)


async def test_choosing_a_core_narrows_the_descs_and_their_counts():
    dumps = [tensor(b"", 1, 0), tensor(b"", 2, 0, 1, stats=stats(nan=1)), tensor(b"", 1, 5), tensor(b"", 1, 5, 1)]
    shelves = await Shelves().give(dumps)
    panel, narrowed = [await TABS["tensors"](await shelves.scene(**query)) for query in ({}, {"core": "5", "desc": 2})]
    assert (panel["desc"], [it["dumps"] for it in panel["descs"]]) == (2, [3, 1])
    assert (narrowed["desc"], [it["dumps"] for it in narrowed["descs"]], len(narrowed["dumps"])) == (1, [2], 2)


async def test_the_map_is_bounded():
    panel = run_panel(await (await Shelves().give([printf("x\n", core) for core in range(600)])).scene())
    assert (len(panel["cores"]), panel["unmapped"], panel["records"]) == (512, 88, 600)
