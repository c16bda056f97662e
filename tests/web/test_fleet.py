"""What the server keeps, and what it makes of it."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.analysis.where import Where
from collector.model.labels import Labels, TensorLabel
from collector.model.messages import Extent
from collector.model.records import REQUIRED_FIELDS, loss
from collector.mqtt.subscribe.subscriber import Batch, CaughtUp, Status
from collector.mqtt.subscribe.subscriber import Cores as Rings
from collector.tensors.dtypes import BY_NAME
from collector.tensors.layouts import Layout
from collector.tensors.stats import add_stats
from collector.web import fleet as budgets
from collector.web import panels
from collector.web.feed import to_json
from collector.web.fleet import Fleet
from collector.web.picture import as_npy, picture
from collector.web.query import Query
from tests.support.publishing import numbered, printf, tensor

NODE = {"host": "node", "collector": "main", "epoch": "e"}
ALL = Query()


@pytest.fixture
def fleet():
    fleet = Fleet(Labels())
    fleet.take(CaughtUp(), 0)
    return fleet


def give(fleet, records, run="job", now=0, **origin):
    fleet.take(Batch({**NODE, "source": "test", "run": run, "seq": 1, "time_us": 1, **origin}, records), now)
    return fleet.find(f"node/main/test/{run}")


def status(sent):
    extent = Extent(1, 9, sent)
    return Status(**NODE, online=True, time_us=1, records=extent, data=Extent(1, 0, 0), sources=["test"])


def stats(nan=0):
    return {"nan": nan, "inf": 0, "zero": 0}


def array(values, **fields):
    return tensor(values.tobytes(), dtype=values.dtype.name, count=values.size, shape=list(values.shape)) | fields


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


@settings(max_examples=200)
@given(st.lists(st.lists(_RECORDS, min_size=1, max_size=25), min_size=1, max_size=3))
def test_where_answers_the_same_however_the_records_are_batched(batches):
    fleet, where = Fleet(Labels()), Where(Labels())
    for records in batches:
        for record in records:
            where.add(Batch({"time_us": 1}, [record]))
        run = give(fleet, records)
    assert run.answers()["where"] == where.result()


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


@settings(max_examples=100)
@given(st.lists(_STRANGE_RECORDS, max_size=8))
def test_no_record_of_the_right_types_stops_the_server(records):
    run = give(fleet := Fleet(Labels()), records)
    assert to_json([panels.run_panel(fleet, run, ALL, 9), *(panel(run, ALL) for panel in panels.TABS.values())])
    kept = [packed for _, packed in run.intervals.newest_first()]
    assert json.loads(b"".join(run.trace.file(kept, 1e9, {run.id: 3}))).keys() >= {"traceEvents"}
    assert run.counts["records"] == len(records)


def test_a_core_is_odd_only_once_it_is_quiet_and_nothing_is_left_to_read(fleet):
    def odd(now):
        return [row["id"] for row in panels.run_panel(fleet, run, ALL, now)["cores"] if "odd" in row["notes"]]

    run = give(fleet, [printf("waiting\n" if core == 5 else "done\n", core) for core in range(8)])
    assert (odd(now=1), odd(now=3)) == ([], [5])
    fleet.take(status(sent=7), 0)
    fleet.take(status(sent=8), 0)
    [collector] = panels.fleet_panel(fleet)["collectors"]
    assert (odd(now=3), collector["behind"], collector["backlog"]) == ([], 6, 1)


def test_the_map_has_ring_fill_and_the_cores_that_wrote_nothing(fleet):
    run = give(fleet, numbered([0]))
    rows = [
        {"run": name, "core_type": "aiv", "core_id": core, "fill": 0.5}
        for name, core in [("job", 0), ("job", 9), ("x", 1)]
    ]
    fleet.take(Rings(host="node", collector="main", source="test", time_us=1, cores=rows), 0)
    cores = panels.run_panel(fleet, run, ALL, 0)["cores"]
    assert [(row["id"], row["records"], row["fill"]) for row in cores] == [(0, 1, 0.5), (9, 0, 0.5)]


def test_missing_messages_and_a_missing_start_are_admitted(fleet):
    whole, late = give(fleet, numbered([0])), give(fleet, numbered([7]), "late")
    fleet.take(Batch(NODE, [loss("retention", "message 2 is missing")]), 0)
    assert (whole.partial, late.partial, whole.loss_reasons) == (False, True, {"retention": 1})
    assert whole.answers()["where"]["warnings"] == ["this run may be incomplete, as message 2 is missing"]
    assert (whole.counts["losses"], whole.counts["doubts"]) == (1, 1)
    assert "message 2 is missing" in panels.fleet_panel(fleet)["collectors"][0]["remarks"][0]


def test_a_run_first_seen_just_after_a_hole_may_have_begun_in_it(fleet):
    fleet.take(Batch(NODE, [loss("retention", "message 1 is missing")]), 0)
    soon, later = give(fleet, numbered([0]), "soon"), give(fleet, numbered([0]), "later", time_us=10**9)
    assert (soon.loss_reasons, later.loss_reasons) == ({"retention": 1}, {})


def test_the_rarest_assert_comes_first(fleet):
    failed = [printf("failed", core) | {"kind": "assert", "file": "k", "line": 1 + (core == 40)} for core in range(75)]
    assert panels.TABS["where"](give(fleet, failed), ALL)["asserts"][0]["first"]["core"] == "aiv 40"


async def test_a_flood_stays_within_the_budgets_and_spares_what_matters(fleet, monkeypatch):
    for name in ("_LINE_BYTES", "_TENSOR_BYTES", "_STATS_BYTES"):
        monkeypatch.setattr(budgets, name, 50_000)
    quiet = give(fleet, numbered([0]), "quiet")
    give(fleet, [tensor(b"nan", stats=stats(nan=1))])
    for step in range(100):
        flood = give(fleet, [*numbered(range(100)), *(tensor(bytes(1000)) for _ in range(5))], now=step + 1)
    assert max(shelf.size for shelf in (flood.log.shelf, flood.tensors.data, flood.tensors.records)) <= 50_000
    assert (flood.counts["records"], flood.tensors.find(1)["data"], flood.tensors.find(2)) == (10_501, b"nan", None)
    assert await flood.log.page(ALL, flood.chosen(ALL), 0, 50) == {"rows": [], "more": False, "forgotten": True}
    assert len((await quiet.log.page(ALL, quiet.chosen(ALL), 0, 1))["rows"]) == 1


def test_choosing_a_core_narrows_the_descs_and_their_counts(fleet):
    run = give(fleet, [tensor(b"", 1, 0), tensor(b"", 2, 0, stats=stats(nan=1)), tensor(b"", 1, 5), tensor(b"", 1, 5)])
    panel, narrowed = (panels.TABS["tensors"](run, query) for query in (ALL, Query(core="5", desc=2)))
    assert (panel["desc"], [it["dumps"] for it in panel["descs"]]) == (2, [3, 1])
    assert (narrowed["desc"], [it["dumps"] for it in narrowed["descs"]], len(narrowed["dumps"])) == (1, [2], 2)


def test_runs_and_cores_are_bounded(fleet):
    crowded = give(fleet, [printf("x\n", core) for core in range(600)], "crowded")
    assert (len(crowded.cores), crowded.counts["unmapped"]) == (512, 88)
    for number in range(300):
        give(fleet, numbered([0]), str(number), time_us=number + 2)
    assert (len(fleet.runs), fleet.forgotten_runs, fleet.find("").origin["run"]) == (256, 45, "299")


def test_a_label_gives_the_layout_and_a_wrong_one_gives_a_warning():
    logical = np.arange(30 * 40, dtype=np.float16).reshape(30, 40)
    record, label = array(Layout("NZ", (30, 40), 16).to_stored(logical)), TensorLabel(layout="NZ", shape=(30, 40))
    shown = picture(record, label, None)
    assert (shown["layout"], shown["axes"], shown["grid"]["values"]) == ("NZ", ["r", "c"], logical.ravel().tolist())
    assert np.array_equal(np.load(io.BytesIO(as_npy(record, label))), logical)
    assert "does not fit" in picture(record, TensorLabel(shape=(7,)), None)["warning"]


def test_the_figures_beside_a_picture_leave_out_padding():
    stored = Layout("NZ", (30, 40), 16).to_stored(np.full((30, 40), 2, np.float16))
    add_stats([record := array(np.where(stored == 2, stored, np.float16("nan")))])
    shown = picture(record, TensorLabel(layout="NZ", shape=(30, 40)), None)
    assert shown["stats"] == {"min": 2, "max": 2, "mean": 2, "nan": 0, "inf": 0, "zero": 0}
    assert f"holds {32 * 48 - 30 * 40} NaN or Inf" in shown["warning"]


def test_the_indices_of_sort_records_are_not_counted_as_scores():
    pairs = np.array([(3, 1000), (2, 2000)], [("score", "<f4"), ("index", "<u4")])
    add_stats([record := array(pairs.view(np.float32))])
    shown = picture(record, TensorLabel(records="score-index"), None)
    assert ("stats" in shown, shown["histogram"]["low"], shown["histogram"]["high"]) == (False, 2, 3)


def test_a_large_tensor_hides_no_nan_and_no_spike():
    values = np.ones((1000, 1000), np.float32)
    values[999, 999], values[0, 5], values[500, 0] = np.nan, -np.inf, -9
    grid = picture(array(values), TensorLabel(), None)["grid"]
    assert (grid["step"], grid["marks"][-1], grid["marks"][1], min(grid["values"])) == ((8, 4), 1, 3, -9)
    close = picture(array(values), TensorLabel(), (990, 990))["grid"]
    assert (close["corner"], close["texts"][-2:]) == ((968, 936), ["1.0", "nan"])


@pytest.mark.parametrize("dtype", [*BY_NAME, "unknown"])
@pytest.mark.parametrize("size", [0, 1, 16 * 37])
def test_any_bytes_of_any_dtype_can_be_shown(dtype, size):
    count = BY_NAME[dtype].count(size) if dtype in BY_NAME else size
    shown = picture(tensor(np.random.default_rng(0).bytes(size), dtype=dtype, count=count), TensorLabel(), None)
    assert to_json(shown)
    if count:
        marked = sum(map(bool, shown["grid"]["marks"]))
        assert marked + sum((shown["histogram"] or {"counts": []})["counts"]) == count
