import pytest

from collector.model.batch import Batch
from collector.model.filters import Filter
from collector.model.search import Search


def found(texts, before=0, after=0, **filters):
    """Each text is a message of its own, from core 0 unless it starts with `1:`. `T` is a tensor."""
    search, given = Search(Filter.parse(**filters), before, after), []
    for seq, text in enumerate(texts):
        what = {"kind": "tensor", "desc": 1} if text == "T" else {"kind": "printf", "text": text}
        given += search.select(Batch({"seq": seq}, [{"core_type": "aiv", "core_id": int(text[:2] == "1:"), **what}]))
    assert all(record.get("text", "T") == texts[origin["seq"]] for origin, records in given for record in records)
    return [origin["seq"] for origin, records in given if records]


@pytest.mark.parametrize(
    ("texts", "pattern", "expected"),
    [
        (["[AIV Block 0/2] sum ", "1: other\n", "[AIV Block 0/2] = 3", "!\n", "next\n"], "sum = 3", [0, 2, 3]),
        (["sum ", "= 3\n", "sum = 4\n"], "3$", [0, 1]),
        (["sum\n", " = 3\n"], r"sum = 3", []),
        (["sum ", "T", "= 3\n"], "sum = 3", []),
        (["a\nsum\nb\n"], "^sum$", [0]),
    ],
)
def test_grep_sees_whole_lines(texts, pattern, expected):
    assert found(texts, grep=pattern) == expected


def test_context_is_of_the_same_core_and_counts_a_line_once():
    texts = ["a\n", "b", "b\n", "T", "1: c\n", "hit\n", "1: d\n", "e", "e\n", "f\n", "hit\n", "hit\n", "g\n", "h\n"]
    assert found(texts, before=2, after=1, grep="hit") == [1, 2, 3, 5, 7, 8, 9, 10, 11, 12]
    assert found(texts, before=1, kind=["tensor"]) == [1, 2, 3]
