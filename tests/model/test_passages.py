"""Passages must change no answer of those who take them."""

import random

import pytest
from msgspec import Raw

from collector.analysis.job_where import JobWhere
from collector.analysis.launch_times import LaunchTimes
from collector.analysis.timing import Timing
from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.model.messages import PackedList, Piece, decode_listed, decode_records, pack
from collector.mqtt.subscribe.join import Join
from collector.output.jsonl import JsonLines
from collector.output.text import Text
from collector.reading.launches import with_launches
from collector.reading.listing import Listing
from collector.reading.selection import _Census
from collector.web.answers import Answers
from collector.web.log import Log
from collector.web.query import Query
from collector.web.tensors import Tensors

ORIGIN = {"run": "job"}
_LINES = ["step 1\n", "step 22\n", "\x1b[2J 中\n"]
_PIECES = ["", "\n", " \n", "half", "one\nand a half", "two\nlines\n"]
_BUILT_IN = 0x30


class Core:
    """Its habits hold for a whole job, since a passage needs many records that are alike."""

    def __init__(self, rng, core_id):
        self.rng, self.place = rng, {"core_type": rng.choice(["aic", "aiv"]), "core_id": core_id, "n": 0}
        self.block, self.entry, self.cycle = core_id, 1000, 1000
        self.heads = rng.choice(
            [["[AIV Block 1/4] "], [""], ["[AIV Block 1/4] ", "[AIV Block 1/6] ", "", "[AIV Block"]]
        )
        self.texts = rng.choice([_LINES, _LINES * 9 + _PIECES, _PIECES])
        self.descs = rng.choice([[0x10000, 0x10001], [0x10000] * 9 + [_BUILT_IN]])
        self.makers = rng.choice([[self.printf], [self.printf, self.stamp, self.tensor], [self.stamp, self.tensor]])
        self.marks = rng.choice([{}, {"poll_us": 7}])

    def write(self):
        rng = self.rng
        if rng.random() < 0.03:
            self.entry = self.cycle = (self.cycle // 10**6 + 1) * 10**6
        if rng.random() < 0.01:
            self.place["core_type"], self.block = "aiv", rng.randrange(4)
        kind, fields = rng.choice(self.makers)()
        record = {"kind": kind, **self.place, **fields, **self.marks}
        self.place["n"] += 1
        return record

    def printf(self):
        return "printf", {"block_idx": self.block, "text": self.rng.choice(self.heads) + self.rng.choice(self.texts)}

    def stamp(self):
        self.cycle += self.rng.randrange(-2, 90)
        desc = 0 if self.rng.random() < 0.02 else self.rng.choice(self.descs)
        return "timestamp", {"block_idx": self.block, "desc": desc, "cycle": self.cycle, "pc": 4, "entry": self.entry}

    def tensor(self):
        rng = self.rng
        stats = {"min": -1, "max": rng.random(), "mean": 0.5, "nan": int(rng.random() < 0.01), "inf": 0, "zero": 1}
        form = {"desc": rng.randrange(3), "dtype": rng.choice(["float32", "float16"]), "position": "UB", "addr": 0}
        shape = rng.choice([{}, {"shape": [2, 2]}])
        return "tensor", {**form, "count": 4, "block_idx": self.block, **shape, "stats": stats}


def messages(seed):
    rng = random.Random(seed)
    cores = [Core(rng, core_id) for core_id in range(3)]
    for _ in range(6):
        writers = rng.choices(cores, k=rng.randint(1, 3))
        yield raw_of([core.write() for core in writers for _ in range(rng.choice([1, 10, 60]))])


def raw_of(records):
    return Raw(PackedList([pack(records)], len(records)).raw())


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
    return [(question.panel(Query(desc=desc), AnyCore(), None), question.latest(desc, AnyCore())) for desc in range(3)]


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
    for seed in range(40):
        origin, raws = ORIGIN | ({"device": 1} if seed % 2 else {}), list(messages(seed))
        batches = list(with_launches(Batch.of(origin, decode_listed(raw)) for raw in raws))
        in_passages += sum(batch.size - batch.outline.size for batch in batches)
        expected = QUESTIONS[name](with_launches(Batch(origin, decode_records(raw)) for raw in raws))
        assert QUESTIONS[name](batches) == expected, seed
    assert in_passages > 3000


def stamps(*entries):
    place = {"kind": "timestamp", "core_type": "aiv", "core_id": 0}
    return [
        place | {"n": n, "block_idx": 0, "desc": 9, "cycle": n, "pc": 0, "entry": it} for n, it in enumerate(entries)
    ]


def test_a_passage_holds_no_end_of_a_stretch_and_no_first_stamp_of_a_launch():
    batch = Batch.of(ORIGIN, decode_listed(raw_of(stamps(*[1] * 20, *[2] * 3, *[3] * 20))))
    assert [it["n"] for it in batch.outline.records] == [0, 20, 21, 22, 23, 42]


def test_a_field_from_a_later_version_is_passed_on():
    records = [record | {"later": 1} for record in stamps(*[1] * 20)]
    assert Batch.of(ORIGIN, decode_listed(raw_of(records))).records == records


@pytest.mark.parametrize("gone", [None, 4])
def test_each_tensor_of_a_passage_gets_its_own_bytes_or_none(gone):
    core = Core(random.Random(1), 0)
    records = [{"kind": "tensor", **core.place, "n": n, **core.tensor()[1]} for n in range(20)]
    join = Join(decode_listed(raw_of(records)), 1)
    join.reason = "retention"
    join.add([Piece(0, 1, bytes([n]), core.place["core_type"], 0, n) for n in range(20) if n != gone])
    batch = Batch.of(ORIGIN, join.finish())
    assert bool(batch.passages) == (gone is None)
    assert [it.get("data") for it in batch.of_kind("tensor")] == [None if n == gone else bytes([n]) for n in range(20)]
    assert len(batch.of_kind("loss")) == (gone is not None)
