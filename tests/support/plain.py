"""Messages of plain records, and Python as the judge of the compiled search for their passages."""

import random
from itertools import pairwise
from unittest.mock import patch

from msgspec import Raw

from collector.model import passages
from collector.model.messages import MALFORMED, Envelope, PackedList, Piece, encode, pack
from collector.model.packed import array_head
from collector.mqtt.subscribe.join import Join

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
        stats = {
            "min": rng.choice([-1, -200, -(2**40), 3]),
            "max": rng.random(),
            "mean": 0.5,
            "nan": int(rng.random() < 0.01),
            "inf": 0,
            "zero": 1,
        }
        form = {"desc": rng.randrange(3), "dtype": rng.choice(["float32", "float16"]), "position": "UB", "addr": 0}
        shape = rng.choice([{}, {"shape": [2, 2]}])
        return "tensor", {**form, "count": 4, "block_idx": self.block, **shape, "stats": stats}


def messages(seed):
    rng = random.Random(seed)
    cores = [Core(rng, core_id) for core_id in range(3)]
    for _ in range(6):
        writers = rng.choices(cores, k=rng.randint(1, 3))
        yield [core.write() for core in writers for _ in range(rng.choice([1, 10, 60]))]


def raw_of(records):
    return Raw(PackedList([pack(records)], len(records)).raw())


def with_pieces(records):
    """The records, and the bytes of their tensors, as two lists."""
    owners = [(it["core_type"], it["core_id"], it["n"]) for it in records if it["kind"] == "tensor"]
    pieces = b"".join(encode(Piece(0, 2, bytes([n % 256, core_id]), kind, core_id, n)) for kind, core_id, n in owners)
    return bytes(raw_of(records)), array_head(len(owners)) + pieces


def joined(records, pieces):
    place = {"host": "h", "collector": "c", "source": "s", "epoch": "e", "seq": 1, "time_us": 0}
    try:
        join = Join(Envelope(v=1, **place, records=Raw(records)), 0)
    except MALFORMED:
        return None
    join.add(Raw(pieces))
    join.reason = "retention"
    return join.finish()


def assert_passages_agree(records, pieces):
    """Whatever the bytes, the batch is Python's, and each column holds what its records do. Returns how many it has."""
    batch = joined(records, pieces)
    with patch.object(passages, "compiled", None):
        wanted = joined(records, pieces)
    parts = batch.parts if batch and batch.passages else []
    for (_, led, passage), after in pairwise(parts):
        if passage:
            _check(led[-1], passage, after.records[0])
    assert repr(batch) == repr(wanted)  # a mean may be NaN
    return sum(bool(part.passage) for part in parts)


def _check(leader, passage, after):
    records = passage.records
    printfs, stamps, tensors = (
        [it for it in records if it["kind"] == kind] for kind in ("printf", "timestamp", "tensor")
    )
    writers = {tuple(map(it.get, ("core_type", "core_id", "block_idx", "poll_us"))) for it in (leader, *records, after)}
    assert len(writers) == 1 and passage.last_n == records[-1]["n"]
    assert list(passage.texts_backwards()) == [it["text"] for it in reversed(printfs)]
    assert all(it["text"].startswith(("[AIV Block", "[AIC Block")) == passage.has_heads for it in printfs)
    assert list(passage.line_ns) == [it["n"] for it in printfs]
    assert list(zip(passage.descs, passage.cycles, strict=True)) == [(it["desc"], it["cycle"]) for it in stamps]
    for last, stamp in zip([leader, *stamps], stamps, strict=False):
        assert stamp["desc"] and stamp["entry"] == last["entry"] and stamp["cycle"] >= last["cycle"]
    figures = memoryview(passage.figures).cast("d").tolist()
    forms = [passage.forms[int(at)][0] for at in figures[::5]]
    assert [dumps for _, dumps in passage.forms] == [figures[::5].count(at) for at in range(len(passage.forms))]
    for at, (form, tensor) in enumerate(zip(forms, tensors, strict=True)):
        assert all(form.get(name) == tensor.get(name) for name in ("desc", "dtype", "position", "count", "shape"))
        stats = tensor["stats"]
        wanted = [float(it) for it in (tensor["n"], stats["min"], stats["max"], stats["mean"])]
        assert repr(figures[5 * at + 1 : 5 * at + 5]) == repr(wanted) and not (stats["nan"] or stats["inf"])
