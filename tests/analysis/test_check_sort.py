from pathlib import Path

import numpy as np
import pytest

from tests.analysis.runs import dump, write_run

OLD, NEW = [1001, 2002], [2201, 3002, 3102, 3510, 5102]
#: The float16 elements that dst, src0 and src1 need for two repeats. A score and an index take four.
LEAST = [
    ("ProposalConcat", OLD, [256, 32]),
    ("ProposalExtract", OLD, [32, 256]),
    ("RpSort16", OLD, [256, 256]),
    ("Sort32", NEW, [256, 64, 64]),
    ("Concat", NEW, [32, 32, 0]),
    ("Concat", OLD, [256, 32, 256]),
    ("Extract", NEW, [64, 256, 64]),
    ("Extract", OLD, [32, 256, 32]),
]
NAMES = ["dst", "src0", "src1"]


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def write_call(**keys):
    keys = {"arch": 2201, "dtype": "float16", "repeat": 2, **keys}
    Path("call.toml").write_text(
        "\n".join(f"{key} = {toml(value)}" for key, value in keys.items() if value is not None)
    )
    return "call.toml"


def operand(count, addr=0, position="UB", **more):
    return {"position": position, "addr": addr, "count": count, **more}


@pytest.fixture
def broken(cli):
    """The operand and rule of each breach of a call that leaves nothing open."""

    def check(**keys):
        outcome = cli("check-sort", write_call(**keys))
        rules = cli.json("check-sort", "call.toml", status=outcome.status)["rules"]
        assert outcome.status == bool(rules)
        assert all(rule["verdict"] == "broken" and rule["text"] in outcome.out for rule in rules)
        return [(rule["operand"], rule["rule"]) for rule in rules]

    return check


@pytest.mark.parametrize(("api", "archs", "counts"), LEAST)
def test_least_sizes(broken, api, archs, counts):
    least = dict(zip(NAMES, counts, strict=False))
    for arch in archs:
        assert broken(api=api, arch=arch, **{name: operand(count) for name, count in least.items()}) == []
        too_small = {name: operand(max(count - 1, 0)) for name, count in least.items()}
        assert broken(api=api, arch=arch, **too_small) == [(name, "size") for name in least if least[name]]


@pytest.mark.parametrize(("api", "archs", "counts"), LEAST)
def test_every_broken_rule_is_listed(broken, api, archs, counts):
    names = NAMES[: len(counts)]
    expected = [(name, rule) for name in names for rule in ("position", "alignment", "fits_ub")]
    if api in ("Concat", "Extract"):
        expected.remove(("src1", "fits_ub"))
    assert broken(api=api, arch=archs[0], **dict.fromkeys(names, operand(1 << 20, 16, "L1"))) == expected


@pytest.mark.parametrize(("arch", "kib"), [*zip(OLD + NEW, [256, 256, 192, 248, 256, 248, 248], strict=True)])
def test_the_size_of_ub(broken, arch, kib):
    assert broken(api="RpSort16", arch=arch, dst=operand(kib * 512), src0=operand(kib * 512 + 1)) == [
        ("src0", "fits_ub")
    ]


#: With the float16 elements in one record.
@pytest.mark.parametrize(("api", "record"), [("MrgSort4", 8), ("MrgSort", 4)])
class TestMerges:
    @pytest.fixture
    def merge(self, broken, api, record):
        def check(sizes, dst, lengths=(4, 4, 4, 4), gap=0, valid_bit=15, **keys):
            """Sizes are in records."""
            addrs = np.cumsum([0, *lengths]) * record * 2 + np.arange(5) * gap
            lists = [operand(n * record, int(addrs[at]), length=lengths[at]) for at, n in enumerate(sizes)]
            return broken(api=api, dst=operand(dst * record), lists=lists, valid_bit=valid_bit, **keys)

        return check

    def test_equal_contiguous_lists_repeat(self, merge):
        assert merge([20] * 4, dst=32) == []
        assert merge([20, 20, 20, 19], dst=31) == [("dst", "size"), ("lists[3]", "size")]
        assert merge([4100] * 4, dst=4096, repeat=255) == []
        assert merge([4100] * 4, dst=4096, repeat=256) == merge([4] * 4, dst=16, repeat=0) == [("call", "repeat")]

    def test_other_lists_do_not(self, merge):
        assert merge([4] * 4, dst=4096, gap=32, repeat=256) == []
        assert merge([4, 4, 4, 2], dst=28, lengths=(4, 4, 4, 2)) == []
        assert merge([4, 4, 3, 4], dst=32, gap=32) == [("lists[2]", "size")]

    def test_stop_on_exhaustion_leaves_dst_unchecked(self, merge):
        assert merge([4] * 4, dst=0, stop_on_exhaustion=True) == []

    def test_only_valid_lists_count(self, merge):
        assert merge([4, 4, 0, 1 << 20], dst=16, valid_bit=3) == []
        assert merge([4, 4, 4, 0], dst=23, valid_bit=7) == [("dst", "size")]
        assert merge([4] * 4, dst=32, valid_bit=5) == [("call", "valid_bit")]
        assert merge([4, 4], dst=32, valid_bit=7) == [("call", "lists")]


@pytest.mark.parametrize(
    ("api", "dtype", "dst", "source"),
    [("MrgSort", "float16", 32, 8), ("MrgSort4", "float16", 16, 16), ("MrgSort4", "float32", 32, 32)],
)
def test_the_alignment_of_merges(broken, api, dtype, dst, source):
    call = {"api": api, "dtype": dtype, "valid_bit": 3}
    lists = [operand(99, source, length=1), operand(99, source // 2, length=1)]
    assert broken(**call, dst=operand(99, dst), lists=lists) == [("lists[1]", "alignment")]
    assert broken(**call, dst=operand(99, dst // 2), lists=lists[:1] * 2) == [("dst", "alignment")]


def test_a_dumped_operands_size_is_only_a_lower_bound(cli):
    Path("labels.toml").write_text('[tensors]\n3 = "indices"')
    scores, indices = np.zeros(64, np.float16), np.zeros(8, np.uint32)
    write_run("a", [dump(scores, 1, addr=0x48), dump(scores, 2, position="GM"), dump(indices, 3)])
    write_call(api="Sort32", dst={"desc": 1, "count": 64}, src0={"desc": 2}, src1={"desc": "indices"})
    assert cli.text("check-sort", "call.toml", "a", "--labels", "labels.toml", status=1).splitlines() == [
        "Sort32 on arch 2201 breaks 3 rules; 1 could not be checked.",
        "",
        "operand  rule       verdict   why",
        "dst      alignment  broken    address 0x48 is 8 past a multiple of 32 bytes",
        "dst      size       broken    holds 128 bytes; the call needs 512 bytes",
        "src0     position   broken    lies in GM; it must lie in UB",
        "src1     size       unproven  8 elements were dumped, and it may hold more; the call needs 64 elements",
    ]
    write_call(api="RpSort16", dst={"desc": 1}, src0={"desc": 2, "occurrence": 1})
    assert "desc 2 occurrence 1 not found" in cli.error("check-sort", "call.toml", "a")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"api": "Sort64"}, "'Sort64'"),
        ({"arch": None}, "names no arch"),
        ({"arch": 910}, "arch: 910 is not known; choose from 1001, 2002, 2201"),
        ({"dtype": None}, "dst needs a `dtype`"),
        ({"src0": None}, "RpSort16 takes dst, src0, not dst"),
        ({"src0": {"adr": 0}}, "src0: unknown key 'adr'; did you mean 'addr'?"),
        ({"src0": {"desc": "x"}}, "no label is named 'x'"),
        ({"api": "MrgSort"}, "MrgSort takes `valid_bit`"),
    ],
)
def test_a_wrong_call_file(cli, keys, message):
    call = {"api": "RpSort16", "dst": operand(256), "src0": operand(256)}
    assert message in cli.error("check-sort", write_call(**call | keys))
