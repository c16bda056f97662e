"""Lines for people: joining, folding, summaries, colour, and text that stays text."""

import re

import pytest

from collector.model.batch import Batch
from collector.model.labels import Labels
from collector.model.records import loss, notice
from collector.output.lines import IDLE_S
from collector.output.summary import summarise
from collector.output.text import Text
from tests.support.publishing import printf, tensor

HEAD = "[AIV Block 0/8] "


def text(data="none", **options):
    return Text(data, Labels(), **{"colour": False, **options})


def shown(*records, **options):
    formatter = text(**options)
    return (formatter.format(Batch({}, list(records)), 0) + formatter.flush()).decode().split("\n")[:-1]


def test_a_line_of_several_printfs_is_joined_per_core_with_one_head():
    other = "[AIV Block 1/8] "
    parts = [printf(f"{HEAD}x="), printf(f"{other}y=", 1), printf(f"{HEAD}1, "), printf(f"{other}2\n", 1)]
    assert shown(*parts, printf(f"{HEAD}3\nnext\n\n")) == [
        f"aiv    1 | {other}y=2",
        f"aiv    0 | {HEAD}x=1, 3",
        "aiv    0 | next",
        "aiv    0 | ",
    ]


@pytest.mark.parametrize(
    "second",
    [
        printf("[AIV Block 5/8] b\n", n=1),
        printf(f"{HEAD}b\n", n=2),
        printf(f"{HEAD}b", n=1) | {"kind": "assert"},
    ],
    ids=["another block", "after a record that is lost or filtered out", "an assert"],
)
def test_what_does_not_continue_a_line_starts_its_own(second):
    assert shown(printf(f"{HEAD}a", n=0), second) == [f"aiv    0 | {HEAD}a", f"aiv    0 | {second['text'].strip()}"]


def test_simt_threads_are_named_and_kept_apart():
    def thread(x, words):
        return printf(words, core_type="simt", block=[1, 0, 0], thread=[x, 0, 0])

    assert shown(thread(0, "a"), thread(0, "b"), thread(1, "c\n")) == [
        "simt   0 | [block 1,0,0 thread 0,0,0] ab",
        "simt   0 | [block 1,0,0 thread 1,0,0] c",
    ]


def test_an_unfinished_line_comes_out_after_a_short_idle():
    formatter = text()
    assert formatter.format(Batch({}, [printf("waiting for")]), 10) + formatter.flush(10 + IDLE_S / 2) == b""
    assert formatter.flush(10 + IDLE_S) == b"aiv    0 | waiting for\n"
    assert formatter.flush() == b""


def test_a_line_that_never_ends_is_not_held_for_ever():
    assert text().format(Batch({}, [printf("." * 1000)] * 70), 0).count(b".") == 66_000


def test_a_tensor_stands_in_its_place_between_the_lines():
    assert shown(printf("before"), tensor(bytes(range(6))), printf("after\n"), data="hex") == [
        "aiv    0 | before",
        "aiv    0 | tensor desc 7  uint8[6] UB",
        "aiv    0 |   000000  00010203 0405",
        "aiv    0 | after",
    ]


@pytest.mark.parametrize("colour", [False, True])
def test_no_control_character_gets_through(colour):
    odd = "\x1b[2J\r\x07\x00\x7f\x9b\u202e"
    records = [printf(f"{odd}\t算子\n"), printf(odd) | {"kind": "assert"}, loss(odd, odd), notice(odd, odd)]
    formatter = text(colour=colour)
    output = b"".join(formatter.format(Batch({"host": host, "run": odd}, records), 0) for host in ("a", odd)).decode()
    output = re.sub(r"\x1b\[[0-9;]+m", "", output)
    assert not set(output) & set(odd) - set("[2J")
    assert r"\x1b[2J\r\x07\x00\x7f\x9b\u202e" + "\t算子\n" in output


def test_cores_differ_in_colour_and_trouble_stands_out():
    failed = printf("failed\n") | {"kind": "assert"}
    first, second, *alarms = shown(printf("a\n"), printf("a\n", 1), failed, loss("corrupt", "why"), colour=True)
    assert first.partition("m")[0] != second.partition("m")[0]
    assert ["\x1b[1;31m" in line for line in (first, *alarms)] == [False, True, True]


def test_a_heading_names_each_new_run_and_a_tag_each_rank_and_further_host():
    formatter, rank = text(), {"host": "a", "run": "job/rank-1", "rank": 1}
    origins = [{"host": "a", "run": "one"}, rank, {"host": "a", "run": "one"}, {"host": "b", "run": "one"}, rank]
    assert b"".join(
        formatter.format(Batch(origin, [printf("x\n")]), 0) for origin in origins
    ).decode().splitlines() == [
        "== run one on a ==",
        "aiv    0 | x",
        "== run job/rank-1 on a ==",
        "rank 1 aiv    0 | x",
        "aiv    0 | x",
        "== run one on b ==",
        "b aiv    0 | x",
        "rank 1 aiv    0 | x",
    ]


def test_collapse_folds_cores_and_leaves_the_odd_one_out():
    def lines(core):
        return [printf(f"[AIV Block {core}/4] {words}\n", core) for words in ("start", f"sum {core == 2}")]

    assert shown(*(line for core in range(4) for line in lines(core)), collapse=True) == [
        "4 cores  | start  (aiv 0-3)",
        "3 cores  | sum False  (aiv 0-1, 3)",
        "aiv    2 | [AIV Block 2/4] sum True",
    ]


def test_collapse_keeps_each_cores_order_and_repeats():
    records = [printf(f"{word}\n", core) for core, words in enumerate(("aab", "ba")) for word in words]
    assert shown(*records, collapse=True) == ["aiv    0 | a", "aiv    0 | a", "2 cores  | b  (aiv 0-1)", "aiv    1 | a"]


def test_collapse_folds_across_lines_that_each_core_has_to_itself():
    records = [printf(f"{words}\n", core) for core in range(2) for words in ("in", f"sum {core}", "out") * 2]
    lap = ["2 cores  | in  (aiv 0-1)", "aiv    0 | sum 0", "aiv    1 | sum 1", "2 cores  | out  (aiv 0-1)"]
    assert shown(*records, collapse=True) == lap * 2


@pytest.mark.parametrize(
    ("odd", "sizes"), [("abab", [4, 4, 4, 4]), ("aab", [4, 3, 4, 4]), ("ab", [4, 4, 3, 3]), ("axbab", [4, 1, 4, 4, 4])]
)
@pytest.mark.parametrize("odd_core", [0, 3])
def test_collapse_stays_in_step_past_a_core_that_skips_or_adds_a_line(odd, sizes, odd_core):
    records = [printf(f"{word}\n", core) for core in range(4) for word in (odd if core == odd_core else "abab")]
    assert [int(line[0]) if "cores" in line else 1 for line in shown(*records, collapse=True)] == sizes


def test_collapse_holds_lines_only_for_a_moment():
    formatter = text(collapse=True)
    assert formatter.format(Batch({}, [printf("a\n")]), 5) + formatter.format(Batch({}, [printf("a\n", 1)]), 5.2) == b""
    assert formatter.flush(6) == b"2 cores  | a  (aiv 0-1)\n"


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (
            tensor(
                bytes(6),
                shape=[2, 4],
                block_idx=3,
                stats={"min": 0, "max": 9, "mean": 1 / 3, "nan": 0, "inf": 0, "zero": 2},
            ),
            "tensor desc 7  block 3  uint8[2, 4] UB  6 dumped  min 0 max 9 mean 0.33333  2 zero",
        ),
        (
            tensor(bytes(3), dtype="float8_e5m2", stats={"nan": 2, "inf": 1, "zero": 0}),
            "tensor desc 7  float8_e5m2[3] UB  2 NaN  1 Inf",
        ),
        (
            {"kind": "timestamp", "desc": 0x11170, "cycle": 150, "entry": 100},
            "timestamp desc 0x11170 (70000)  cycle 150 (+50 in this launch)",
        ),
        ({"kind": "meta", "block_num": 8, "mix": True}, "launch of 8 blocks, mix kernel"),
        (loss("overrun", "lapped", count=5), "LOSS (overrun, up to 5 records): lapped"),
        (loss("corrupt", "bad", count=1, size=8), "LOSS (corrupt, 1 record, 8 bytes): bad"),
        (notice("reset", "anew"), "notice (reset): anew"),
    ],
)
def test_summaries(record, words):
    assert summarise(record) == words


def of_block(block, words, n):
    return {"kind": "printf", "core_type": "aiv", "block_idx": block, "n": n, "text": words}


def test_a_line_without_a_block_head_shows_its_block():
    lines = [printf(words, 54, block_idx=block) for block, words in ((2, "a\n"), (2, "b"), (2, "c\nd"), (3, "e\n"))]
    assert [line.removeprefix("aiv   54 | ") for line in shown(*lines, printf(f"{HEAD}f\n", 54, block_idx=0))] == [
        "[block 2] a",
        "[block 2] bc",
        "[block 2] d",
        "[block 3] e",
        f"{HEAD}f",
    ]


def test_blocks_share_a_count_and_still_continue_their_own_lines():
    host = {"kind": "printf", "n": 2, "text": "host\n"}
    records = [of_block(0, "a", 0), of_block(1, "x\n", 1), host, of_block(0, "b\n", 3)]
    assert shown(*records) == ["aiv block 1  | x", "             | host", "aiv block 0  | ab"]
    assert shown(records[0], records[-1]) == ["aiv block 0  | a", "aiv block 0  | b"]


def test_collapse_folds_blocks_but_not_the_host():
    records = [of_block(0, "a\n", 0), of_block(1, "a\n", 1), {"kind": "printf", "n": 2, "text": "a\n"}]
    assert shown(*records, collapse=True) == ["2 blocks | a  (aiv block 0-1)", "         | a"]
