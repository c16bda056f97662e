"""Passages must change no answer of those who take them."""

import json
import random

import pytest

from collector.analysis.job_where import JobWhere
from collector.analysis.launch_times import LaunchTimes
from collector.analysis.timing import Timing
from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.model.messages import decode_records
from collector.output.jsonl import JsonLines
from collector.output.text import Text
from collector.reading.launches import with_launches
from collector.reading.listing import Listing
from collector.reading.selection import _Census
from collector.web.answers import Answers
from collector.web.log import Log
from collector.web.query import Query
from collector.web.tensors import Tensors
from tests.support.loops import needs_loop
from tests.support.plain import ORIGIN, assert_passages_agree, joined, messages, raw_of, with_pieces


@pytest.fixture(autouse=True)
def compiled():
    needs_loop()


class AnyCore:
    def __contains__(self, name):
        return True


def text(batches):
    text = Text("none", Labels(), colour=False)
    return b"".join(text.format(batch, 0) for batch in batches) + text.flush()


def fed(question, batches):
    for batch in batches:
        question.add(batch)
    return question


def where(batches):
    with JobWhere(Labels(), EVERYTHING) as question:
        return fed(question, batches).result()


def timing(batches):
    question = fed(Timing(Labels()), batches)
    return question.result(), question.result(built_in=True)


def log(batches):
    question = fed(Log(Labels(), EVERYTHING), batches)
    question.flush(has_ended=True)
    return list(question._shelf), list(question._writers)


def tensors(batches):
    question = fed(Tensors(Labels()), batches)
    return [question.panel(Query(desc=desc, launch=it), AnyCore(), None) for desc in range(3) for it in (None, 1)]


QUESTIONS = {
    "records": lambda batches: [
        (it.size, it.kinds, it.counts, it.launches, it.nonfinite, it.records) for it in batches
    ],
    "text": text,
    "jsonl": lambda batches: [JsonLines("none").format(it, 0) for it in batches],
    "where": where,
    "timing": timing,
    "launch times": lambda batches: fed(LaunchTimes(Labels()), batches).devices(),
    "census": lambda batches: dict((census := fed(_Census(), batches)).kinds) | {"descs": census._descs},
    "listing": lambda batches: [job.summary() for job in fed(Listing(Labels()), batches).result()],
    "cores": lambda batches: fed(Answers(Labels(), EVERYTHING), batches).cores,
    "log": log,
    "tensors": tensors,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_the_answer_is_that_of_the_records_themselves(name):
    in_passages = 0
    for seed in range(50):
        origin, raws = ORIGIN | ({"device": 1} if seed % 2 else {}), list(map(raw_of, messages(seed)))
        batches = list(with_launches(Batch.decode(origin, raw) for raw in raws))
        in_passages += sum(batch.size - batch.outline.size for batch in batches)
        expected = QUESTIONS[name](with_launches(Batch(origin, decode_records(raw)) for raw in raws))
        assert QUESTIONS[name](batches) == expected, seed
    assert in_passages > 3000


def stamps(*entries):
    place, stamp = {"kind": "timestamp", "core_type": "aiv", "core_id": 0}, {"block_idx": 0, "desc": 9}
    return [{**place, "n": n, **stamp, "cycle": n, "pc": 0, "entry": entry} for n, entry in enumerate(entries)]


def test_a_passage_holds_no_end_of_a_stretch_and_no_first_stamp_of_a_launch():
    batch = Batch.decode(ORIGIN, raw_of(stamps(*[1] * 20, *[2] * 3, *[3] * 20)))
    assert [it["n"] for it in batch.outline.records] == [0, 20, 21, 22, 23, 42]


def test_a_field_from_a_later_version_is_passed_on():
    records = [record | {"later": 1} for record in stamps(*[1] * 20)]
    assert Batch.decode(ORIGIN, raw_of(records)).records == records


def test_a_backslash_or_a_nul_stays_itself_in_jsonl():
    for text in "a\\n\n", "a\0\n":
        place = {"kind": "printf", "core_type": "aiv", "core_id": 0}
        records = [{**place, "n": n, "block_idx": 0, "text": text} for n in range(20)]
        batch = Batch.decode({"run": "\0"}, raw_of(records))
        assert batch.passages
        lines = JsonLines("none").format(batch, 0).splitlines()
        assert list(map(json.loads, lines)) == [record | {"run": "\0"} for record in records]


def test_python_agrees_on_any_message_however_damaged():
    whole = damaged = 0
    for seed in range(30):
        rng = random.Random(seed)
        for records in messages(seed):
            whole += assert_passages_agree(*(lists := with_pieces(records)))
            for _ in range(4):
                changed = [bytearray(it) for it in lists]
                victim = rng.choice(changed)
                at = rng.randrange(len(victim))
                victim[at : at + rng.choice([0, 1, 1, 1, 40])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
                damaged += assert_passages_agree(*map(bytes, changed))
    assert min(whole, damaged) > 50


def test_a_tensor_whose_piece_is_gone_has_no_bytes_and_the_rest_have_their_own():
    records = next(
        it
        for seed in range(99)
        for it in messages(seed)
        if joined(*with_pieces(it)).passages and it[0]["kind"] == "tensor"
    )
    batch = joined(with_pieces(records)[0], with_pieces(records[1:])[1])
    first, *rest = batch.of_kind("tensor")
    assert "data" not in first and all(it["data"] == bytes([it["n"] % 256, it["core_id"]]) for it in rest)
    assert [it["text"] for it in batch.of_kind("loss")] == ["the bytes of 1 of the tensors above are gone"]
