import pytest

from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.model.records import loss, notice

RECORDS = {
    "hello": {"kind": "printf", "core_type": "aiv", "core_id": 0, "text": "hello 42\n"},
    "cube": {"kind": "printf", "core_type": "aic", "core_id": 7, "text": "cube\n"},
    "failed": {"kind": "assert", "core_type": "aiv", "core_id": 8, "text": "failed 42\n"},
    "tensor": {"kind": "tensor", "core_type": "aiv", "core_id": 12, "desc": 48},
    "stamp": {"kind": "timestamp", "core_type": "simt", "core_id": 7, "desc": 101},
    "nameless": {"kind": "printf", "text": "no core\n"},
}


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, " ".join(RECORDS)),
        ({"core": ["aiv:0-7"]}, "hello"),
        ({"core": ["AIV:0-7, 12"]}, "hello tensor"),
        ({"core": ["aic", "aiv:8"]}, "cube failed"),
        ({"core": ["7"]}, "cube stamp"),
        ({"kind": ["assert,tensor"]}, "failed tensor"),
        ({"desc": ["0x30"]}, "tensor"),
        ({"desc": ["100-110", "48"]}, "tensor stamp"),
        ({"grep": r"\d+$"}, "hello failed"),
        ({"grep": "42", "kind": ["printf"], "core": ["aiv"]}, "hello"),
    ],
    ids=str,
)
def test_records_are_chosen(chosen, expected):
    record_filter, wanted = Filter.parse(**chosen), [RECORDS[name] for name in expected.split()]
    assert record_filter.select({}, list(RECORDS.values())) == wanted
    assert list(filter(record_filter.matches, RECORDS.values())) == wanted


@pytest.mark.parametrize(
    ("chosen", "passes"),
    [
        ({"host": ["npu-01"]}, True),
        ({"host": ["other", "npu-*"]}, True),
        ({"host": ["npu"]}, False),
        ({"run": ["myjob"]}, True),
        ({"run": ["myjob/rank-*/"]}, True),
        ({"run": ["2026*"]}, True),
        ({"run": ["job"]}, False),
        ({"run": ["myjob"], "host": ["other"]}, False),
    ],
    ids=str,
)
def test_origins_are_chosen(chosen, passes):
    origin = {"host": "npu-01", "run": "myjob/rank-0/printf/20260101"}
    assert bool(Filter.parse(**chosen).select(origin, [RECORDS["hello"]])) == passes


@pytest.mark.parametrize(
    ("name", "found"), [("job", ["job", "job#2", "job#21"]), ("job#1", ["job"]), ("job#2", ["job#2"]), ("jo", [])]
)
def test_a_runs_name_finds_its_generations_unless_it_names_one(name, found):
    record_filter = Filter.parse(run=[name])
    assert [run for run in ("job", "job#2", "job#21", "jobs") if record_filter.matches_origin({"run": run})] == found


def test_a_loss_shows_wherever_it_might_have_matched():
    record_filter = Filter.parse(run=["myjob"], core=["aiv:0"], kind=["tensor"], desc=["1"], grep="x")
    here, elsewhere = (loss("overrun", "") | {"core_type": "aiv", "core_id": core} for core in (0, 1))
    anywhere = [loss("retention", ""), notice("reset", "")]
    assert record_filter.select({"host": "npu-01"}, [here, elsewhere, *anywhere]) == [here, *anywhere]


@pytest.mark.parametrize(
    ("chosen", "remedy"),
    [
        *(({"core": [text]}, "aiv:0-7") for text in ("aiv:7-0", "gpu:1", "aiv:", "", "1-2-3", "-1")),
        ({"kind": ["prinf"]}, "choose from printf"),
        ({"desc": ["seven"]}, "0x30"),
        ({"grep": "("}, "no regular expression"),
    ],
    ids=str,
)
def test_a_wrong_filter_names_the_remedy(chosen, remedy):
    with pytest.raises(AscdumpError, match=remedy):
        Filter.parse(**chosen)
