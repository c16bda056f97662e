"""Logs as people save them give what a clean one gives, or say what is missing."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector import to_array
from collector.injob import console_file
from collector.wire.console.decoder import ConsoleDecoder
from collector.wire.limits import BATCH_BYTES
from tests.fuzz.checks import check_records
from tests.support.console import BANNER, decode_text, head, tensor, tensor_line
from tests.support.console import every_generation as job
from tests.support.decoding import reasons

BAR = "\r 45%|████▌     | 9/20 [00:01<00:02,  4.51it/s, loss=0.31]"


def unnumbered(records):
    return [{field: value for field, value in it.items() if field not in ("n", "part")} for it in records]


def tensors(records):
    return unnumbered(it for it in records if it["kind"] == "tensor")


@pytest.mark.parametrize("step", [1, 7, 100])
def test_a_growing_log_gives_the_same_records_across_restarts(step):
    data = job(1).encode()
    assert decode_text(data, range(0, len(data), step)) == decode_text(data)
    assert len(tensors(decode_text(data))) == 5 and not reasons(decode_text(data))


def test_a_pause_anywhere_costs_no_tensor():
    data = job(1).encode()
    records = decode_text(data, range(0, len(data), 3), idle=True, decoder=ConsoleDecoder(unbuffered=True))
    assert (tensors(records), reasons(records)) == (tensors(decode_text(data)), [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" \n", "\n"),
    ],
)
def test_line_ends_and_a_byte_order_mark(save):
    assert decode_text(save(job(1))) == decode_text(job(1))


def test_lines_that_a_terminal_padded_with_spaces_keep_their_tensors_and_stamps():
    padded, clean = (decode_text(text) for text in (job(1).replace("\n", "  \n"), job(1)))
    assert unnumbered(it for it in padded if "text" not in it) == unnumbered(it for it in clean if "text" not in it)
    assert not reasons(padded)


def test_a_line_full_of_asserts_that_are_none_is_one_line():
    line = "[ASSERT] a.h:1: " * 1000 + "\n"
    assert [(it["kind"], it["text"]) for it in decode_text(line)] == [("printf", line)]


PREFIXES = {
    "[default{}]:": "rank-{}",
    "[rank{}]: ": "rank-{}",
    "[trainer{}]:": "rank-{}",
    "[1,{}]<stdout>:": "rank-{}",
    "[prterun-node-77@1,{}]<stdout>: ": "rank-{}",
    "[{}] ": "rank-{}",
    "{:2}: ": "rank-{}",
    "\x1b[1;36m(VllmWorker rank={} pid=4711)\x1b[0;0m ": "rank-{}",
    "(Worker_TP{} pid=4711) ": "rank-{}",
    "(VllmWorkerProcess pid=47{}) ": "VllmWorkerProcess-47{}",
    "\x1b[36mtrainer-{}  | \x1b[0m": "trainer-{}",
    "2026-01-02T03:04:05.1234567Z [default{}]:": "rank-{}",
    "web-1  | 2026-01-02T03:04:05.123Z [default{}]:": "web-1/rank-{}",
    "Jan  2 03:04:05 node7 python[47{}]: ": "python-47{}",
    "2026-01-02T03:04:05+0800 node7 python[47{}]: ": "python-47{}",
    "(pid=47{}) ": "47{}",
    "worker-{}: ": "worker-{}",
    "10.0.0.1: [rank{}]: ": "10-0-0-1/rank-{}",
}


@pytest.mark.parametrize(("prefix", "part"), PREFIXES.items())
def test_processes_that_interleave_at_every_line_are_told_apart(prefix, part):
    left = {rank: [prefix.format(rank) + line for line in job(rank).splitlines(keepends=True)] for rank in (0, 3, 12)}
    turns = [rank for rank, lines in left.items() for _ in lines]
    random.Random(1).shuffle(turns)
    text = "".join(left[rank].pop(0) for rank in turns)
    for records in decode_text(text), decode_text(text, range(0, len(text), 211)):
        for rank in left:
            own = [it for it in records if it["part"] == part.format(rank) and "---" not in it.get("text", "")]
            assert unnumbered(own) == unnumbered(decode_text(job(rank)))


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-01-02T03:04:05.123456789Z ",
        "2026-01-02T03:04:05.123456789+08:00 stdout F ",
        "2026-01-02T03:04:05.123456Z 01O ",
        "[2026-01-02T03:04:05.123Z] ",
        "03:04:05 ",
        "#12 3.456 ",
        "Jan  2 03:04:05 ",
        "[03:04:05]",
        "2026/01/02 03:04:05 ",
        "build\tRun tests\t2026-01-02T03:04:05.1234567Z ",
        "2026-01-02 03:04:05,678 - job - INFO - ",
        "INFO:root:",
        "[INFO] ",
    ],
)
def test_a_prefix_that_names_nobody(prefix):
    assert decode_text("".join(prefix + line for line in job(1).splitlines(keepends=True))) == decode_text(job(1))


@pytest.mark.parametrize("words", ["3: ", "[3] ", "03:04:05 ", "x | ", "[i3]:", "tile-3: ", "[INFO] "])
def test_what_only_looks_like_a_prefix_stays(words):
    records = decode_text(f"{words}a\n{words}{tensor([1])}{words}b\n")
    assert [it.get("text") for it in records] == [f"{words}a\n", words, None, f"{words}b\n"]
    assert not any("part" in it for it in records)


def test_an_unknown_prefix_is_a_loss_that_says_so():
    records = decode_text("".join(f"> {line}" for line in tensor([1, 2]).splitlines(keepends=True)))
    assert ["has a prefix" in it["text"] for it in records if it["kind"] == "loss"] == [True]


@pytest.mark.parametrize(("end", "count"), [("4.0000", 4), ("4.000", 0), ("", 0)])
def test_a_tile_in_a_file_with_no_last_newline(end, count):
    text = f"=== [TPRINT Tile] Data Type: float32, Layout: ND ===\n Shape: [2, 2]\n 1.0000 2.0000\n 3.0000 {end}"
    tile, *rest = decode_text(text)
    assert (tile["count"], [it["reason"] for it in rest if it["kind"] == "loss"]) == (
        count,
        ["truncated"] * (not count),
    )


def test_a_kernels_own_number_behind_a_ranks_stays():
    records = decode_text("1: [AIV Block 0/1] a\n1: 5: b\n")
    assert [(it["part"], it["text"]) for it in records][1] == ("rank-1", "5: b\n")


@pytest.mark.parametrize(
    "line", ["INFO 01-02 step 3\n", "[INFO] loaded\n", "\n", "[2026-01-02 03:04:05] x\n", f"{BAR}\n"]
)
def test_a_host_line_between_any_two_lines_is_kept_and_costs_nothing(line):
    lines, clean = job(1).splitlines(keepends=True), decode_text(job(1))
    for at in range(lines.index(BANNER.splitlines(keepends=True)[0])):
        records = decode_text("".join([*lines[:at], line, *lines[at:]]))
        assert (tensors(records), reasons(records)) == (tensors(clean), []), at
        assert line.strip("\r") in [it.get("text") for it in records]


def test_a_progress_bar_anywhere_costs_nothing():
    text, clean = job(1), unnumbered(decode_text(job(1)))
    for at in range(1, text.index(BANNER), 5):
        if text[at] not in " \n":  # a bar may be padded with spaces, and may end its own line
            records = unnumbered(decode_text(text[:at] + BAR * 2 + text[at:]))
            assert [it for it in records if it.get("text") != f"{BAR[1:]}\n"] == clean, at
            assert len(records) == len(clean) + 2


def places_in(text):
    """Every place near a line's ends, and every seventh among the values between, which are all alike."""
    return [at for at in range(len(text)) if at % 7 == 0 or "\n" in text[max(at - 6, 0) : at + 6]]


def assert_nothing_is_wrong_without_a_loss(records, clean):
    truth = {it["desc"]: it["data"] for it in tensors(clean)}
    for record, following in zip(records, [*records[1:], {}], strict=False):
        if record["kind"] == "tensor":
            assert truth[record["desc"]].startswith(record["data"])
            assert record["data"] == truth[record["desc"]] or following.get("kind") == "loss"


@pytest.mark.parametrize("stranger", ["step 3 done\n", "2026-01-02 INFO x\n", "3 steps\n", "[W102 comm.cpp:7] x\n"])
def test_a_host_line_in_mid_line_never_changes_a_value(stranger):
    text = job(1)[: job(1).index(BANNER)]
    clean = decode_text(text)
    for at in places_in(text):
        if not text[text.rfind("\n", 0, at) + 1 : text.index("\n", at)].strip("[]-.,0123456789 "):
            assert_nothing_is_wrong_without_a_loss(decode_text(text[:at] + stranger + text[at:]), clean)


def test_a_host_line_between_two_values_costs_nothing():
    text = tensor(np.float32([1, 2, 3]))
    for broken in text.replace("2.0", "step 3\n2.0"), text.replace("2.000000", "2.000000step 3\n"):
        line, dump = decode_text(broken)
        assert (line["text"], to_array(dump).tolist()) == ("step 3\n", [1, 2, 3])


@pytest.mark.parametrize("rest", ["nothing", "the next lines", "the next lines, with no newline"])
def test_a_line_cut_short_never_changes_a_value(rest):
    text, clean = job(2), decode_text(job(2))
    for at in places_in(text):
        end = len(text) if rest == "nothing" else text.index("\n", at) + ("no newline" in rest)
        records = decode_text(text[:at] + text[end:])
        check_records(records)
        assert_nothing_is_wrong_without_a_loss(records, clean)


def test_a_runtimes_line_that_is_cut_short_is_a_loss_and_its_lines_are_not_the_last_cores():
    records = decode_text(head("AIV-0") + head("AIV-12")[:30] + "\nline\n")
    assert [(it.get("reason"), it.get("core_id")) for it in records[1:]] == [("truncated", None), *[(None, None)] * 2]


def test_two_processes_without_a_prefix_are_not_mixed_up_in_silence():
    (a, a_values), (b, b_values) = (tensor([desc, desc], desc).splitlines(keepends=True) for desc in (1, 2))
    assert reasons(decode_text(a + b + a_values + b_values)) == ["truncated", "corrupt"]


def test_a_tensor_without_values_does_not_wait_for_ever():
    dump, lost, *lines = [
        it
        for it in decode_text(tensor_line(1, "int8", 2) + "x\n" * 999 + "[1, 2]\n")
        if "block_idx" in it or "[" in it["text"]
    ]
    assert (dump["count"], lost["reason"], [it["text"] for it in lines]) == (0, "truncated", ["[1, 2]\n"])


@pytest.mark.parametrize("piece", ["索引", "[AIV Block 0/8] x", BAR, "\r step"])
def test_an_endless_line_comes_out_whole_in_pieces(piece):
    text = piece * (3 * BATCH_BYTES // len(piece.encode()))
    records = decode_text(text)
    check_records(records)
    assert "".join(it["text"] for it in records) == text.replace(BAR, f"{BAR[1:]}\n")
    assert all(it["text"] == piece for it in records if "Block" in piece)


@pytest.mark.parametrize("brackets", ["[%s]\n", "[[%s]]\n", "%s\n"])
def test_a_row_longer_than_a_read(brackets):
    values = np.arange(100_000, dtype=np.int32)
    [dump] = decode_text(tensor_line(1, "int32", values.size) + brackets % ",".join(map(str, values)))
    assert dump["data"] == values.tobytes()


def test_a_copied_console_shows_an_unfinished_line_and_says_what_it_lacks():
    text = b"[AIV Block 0/1] waiting" + b" for 7\n" + console_file.UNSAVED % 9 + tensor([1, 2]).encode()[:-3]
    text += console_file.END
    records = decode_text(text, [23], idle=True, decoder=ConsoleDecoder(unbuffered=True))
    assert [(it.get("reason") or it.get("text"), it.get("block_idx")) for it in records] == [
        *[("[AIV Block 0/1] waiting", 0), (" for 7\n", 0), ("overflow", None)],
        *[(None, 0), ("truncated", 0)],
    ]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(job(1).replace(",", ",\0").replace("\n", "\n\0").split("\0")) | st.text(max_size=4)))
def test_any_text_gives_valid_records(pieces):
    text = "".join(pieces).encode()
    check_records(decode_text(text, [len(text) // 2], idle=True))
