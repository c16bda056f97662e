"""Passages must change no answer of those who take them."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from collector.analysis.job_where import JobWhere
from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.model.messages import PackedList, decode_records, pack
from collector.model.passages import decode_in_passages
from collector.output.text import Text

_HEADS = st.sampled_from(["[AIV Block 1/4] ", "", "[AIV Block"])
_USUAL = st.sampled_from(["step 1\n", "step 22\n", "two\nlines\n", "\x1b[2J 中\n"])
_ANY = _USUAL | st.sampled_from(["", "\n", " \n", "half", "one\nand a half"])
#: Core, block, and texts.
_STRETCHES = st.tuples(
    st.integers(0, 1),
    st.integers(0, 1),
    st.lists(st.builds(str.__add__, _HEADS, _ANY), max_size=5)
    | st.builds(lambda head, texts: [head + it for it in texts], _HEADS, st.lists(_USUAL, min_size=4, max_size=6))
    | st.builds(lambda first, last: [first, "a\n", "b\n", last], _ANY, _ANY),
)


def messages(stretches_of_each):
    counts = [0, 0]
    for stretches in stretches_of_each:
        records = []
        for core, block, texts in stretches:
            for text in texts:
                place = {"core_type": "aiv", "core_id": core, "n": counts[core], "block_idx": block}
                records.append({"kind": "printf", **place, "text": text})
                counts[core] += 1
        if records:
            yield PackedList([pack(records)], len(records)).raw()


def answers(batches):
    text = Text("none", Labels(), colour=False)
    with JobWhere(Labels(), EVERYTHING) as where:
        for batch in batches:
            where.add(batch)
        shown = b"".join(text.format(batch, 0) for batch in batches) + text.flush()
        return shown, where.result(), sum(batch.counts["printf"] for batch in batches)


@given(st.lists(st.lists(_STRETCHES, max_size=4), max_size=3))
def test_text_and_where_are_as_with_each_record_on_its_own(stretches):
    raws = list(messages(stretches))
    alone = [Batch({"run": "job"}, [record]) for raw in raws for record in decode_records(raw)]
    assert answers([Batch({"run": "job"}, decode_in_passages(raw)) for raw in raws]) == answers(alone)


def test_the_lines_between_the_first_and_the_last_are_joined():
    [raw] = messages([[(0, 1, ["a\n", "b\n", "c\n", "d\n", "e"])]])
    found = [(it["n"], it["text"], it.get("count")) for it in decode_in_passages(raw)]
    assert found == [(0, "a\n", None), (1, "b\nc\nd\n", 3), (4, "e", None)]


def test_a_field_from_a_later_version_is_passed_on():
    [raw] = messages([[(0, 1, ["a\n"] * 5)]])
    records = [record | {"later": 1} for record in decode_records(raw)]
    assert decode_in_passages(Raw(PackedList([pack(records)], 5).raw())) == records
