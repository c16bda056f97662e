"""Each reader's text gives ordinary records, which hold only what it tells."""

import numpy as np
import pytest

from collector import to_array
from tests.support.console import BANNER, decode_text, head, tensor, tensor_line

WRITER = ("core_type", "core_id", "block_idx", "sub_block")


def told(text):
    """Each record as its writer, and its text, values, reason or kind."""
    return [
        (
            " ".join(
                f"{it[field]}" if field == "core_type" else f"{field[0]}{it[field]}" for field in WRITER if field in it
            ),
            to_array(it).tolist()
            if "data" in it
            else it.get("reason") or it.get("text", it["kind"]).removesuffix("\n"),
        )
        for it in decode_text(text)
    ]


def test_all_up_to_the_next_linear_head_is_that_cores():
    values = tensor(np.int8([1, -2]), block=None)
    stamp = "descId is 70001, rsv is 0, timeStamp is 815603975350485, pcPtr is 7.\n"
    text = f"start\n{head('AIV-1', core_type='MIX')}x={values}{head('AIC-1', core_type='MIX')}{stamp}"
    assert told(text) == [
        *[("", "start"), ("aiv c1", "meta"), ("aiv c1", "x="), ("aiv c1", [1, -2])],
        *[("aic b1", "meta"), ("aic b1", "timestamp")],
    ]
    _, meta, *_, stamp = records = decode_text(text)
    assert [it.get("op") for it in records] == [None, *["Scale"] * 5]
    assert (meta["block_num"], meta["mix"], meta["slot"]["remaining"]) == (2, True, 1048576 - 4096)
    assert (stamp["desc"], stamp["cycle"], stamp["pc"], "entry" in stamp) == (70001, 815603975350485, 7, False)
    assert [it["n"] for it in records] == [0, 0, 1, 2, 1, 2]


def test_the_last_core_gets_no_more_lines_than_its_head_has_room_for():
    launch = "".join(head(f"AIV-{core}", used=48 + 32) + "tile 7\n" for core in (0, 1)) + "epoch 1 done\nsaved\n"
    lines = [("aiv c0", "tile 7"), ("aiv c1", "tile 7"), ("", "epoch 1 done"), ("", "saved")]
    assert [it for it in told(launch * 2) if it[1] != "meta"] == lines * 2


def test_lines_beyond_the_room_are_the_cores_if_its_launch_goes_on():
    text = head("AIV-0", used=48) + "a\nb\n" + head("AIV-1", used=48) + "c\n" + tensor([1], block=None)
    assert [writer for writer, _ in told(text)] == ["aiv c0"] * 3 + ["aiv c1"] * 3


def test_a_full_slot_is_one_loss_and_the_pass_for_asserts_is_no_new_launch():
    failed = "[ASSERT] [CANN_VERSION : 8.5.0][TimeStamp : 0] /a b/c.h:21: Assertion `i < n' 9 of 8"
    again = head("AIV-4", op="", flag=7) + f"{failed}\n"
    text = head("AIV-4", flag=7) + "line\n" + head("AIV-5") + again * 2 + "Traceback\n"
    assert told(text) == [
        *[("aiv c4", "meta"), ("aiv c4", "overflow"), ("aiv c4", "line"), ("aiv c5", "meta")],
        *[("aiv c4", failed), ("aiv c4", failed), ("", "Traceback")],
    ]
    failure = decode_text(text)[-2]
    assert (failure["kind"], failure["file"], failure["line"], failure["op"]) == ("assert", "/a b/c.h", 21, "Scale")


def test_host_lines_between_two_asserts_are_nobodys():
    failed = "[ASSERT] k.h:1: Assertion `x' "
    text = "".join(f"{head(f'AIV-{core}', op='')}{failed}\nTraceback\n" for core in (0, 1))
    assert [writer for writer, what in told(text) if what == "Traceback"] == ["", ""]


def test_a_pause_after_a_physical_block_does_not_lose_the_logical_one():
    first, second = f"{BANNER}==> Logical Block 7\n=> Physical Block\na\n\n", "=> Physical Block\nb\n\n"
    records = decode_text(first + second, [len(first)], idle=True)
    assert [(it["block_idx"], it["sub_block"], it["text"]) for it in records] == [(7, 0, "a\n"), (7, 1, "b\n")]


def test_a_thread_of_a_linear_workspace():
    full = "Remain block space is not enough, printing information may be incomplete!\n"
    lost, line = decode_text(f"opType=Sum, blockId=2, threadId=31\n{full}x\n")
    assert (lost["reason"], lost["core_type"], lost["core_id"]) == ("overflow", "simt", 2)
    assert (line["block"], line["thread"], line["op"], line["n"]) == ([2, 0, 0], [31, 0, 0], "Sum", 1)


def test_the_oldest_reader():
    launch = (
        "DumpHead: block_id=3, total_block_num=16, block_remain_len=1048448, block_initial_space=1048576, magic=5a\n"
        "DumpTensor: desc=5, addr=0, data_type=DT_FLOAT16, position=UB\n[40, 0.5, 1e-05]\n"
    )
    assert told(launch * 2) == [("b3", "meta"), ("b3", np.float16([40, 0.5, 1e-5]).tolist())] * 2
    meta, dump = decode_text(launch)
    assert (meta["stand_ins"], dump["dtype"], dump["decimals"], dump["digits"]) == (
        ["block_num", "mix"],
        "float16",
        6,
        6,
    )


def test_a_ring_names_a_block_or_nothing_and_ends_a_linear_section():
    old = "DumpTensor: desc=1, addr=0x40, data_type=int8, position=UB, dump_size=1\n[5]\n"
    text = f"{head('AIV-0')}{old}bare\n{tensor([6], block=2)}[AIC Block 1/8] a[AIV Block 3/8] b\nsecond line\n"
    assert told(text)[1:] == [
        *[("", [5]), ("", "bare"), ("aiv b2", [6])],
        *[("aic b1", "[AIC Block 1/8] a"), ("aiv b3", "[AIV Block 3/8] b"), ("", "second line")],
    ]


def test_a_rings_assert_and_timestamp():
    failed, stamp = decode_text(
        "[AIV Block 0/4] [ASSERT] k.cpp:7: void f(): Assertion `x' failed.\n"
        "descId is 48, rsv is 0, timeStamp is 9, pcPtr is 18446744073709551615, entry is 8.\n"
    )
    assert (failed["kind"], failed["file"], failed["line"], failed["block_idx"]) == ("assert", "k.cpp", 7, 0)
    assert stamp == {"kind": "timestamp", "n": 1, "desc": 48, "cycle": 9, "pc": 2**64 - 1, "entry": 8}


def test_a_hosts_own_assert_is_a_line():
    assert [it["kind"] for it in decode_text("[ASSERT] shapes are equal\n")] == ["printf"]


@pytest.mark.parametrize("shape", [(7,), (1, 5), (5, 1), (2, 3, 4), (1, 1, 1, 2), (2, 1, 2, 1)])
def test_brackets_give_the_shape(shape):
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    [dump] = decode_text(tensor(values, shaped=True))
    assert (dump["shape"], dump["data"], "decimals" in dump) == (list(shape), values.tobytes(), False)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64"])
def test_integers_are_exact(dtype):
    values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max] * 40, dtype)
    [dump] = decode_text(tensor(values))
    assert (dump["data"], "shape" in dump) == (values.tobytes(), False)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e5m2"])
def test_floats_are_the_nearest_of_their_type_and_marked_as_rounded(dtype):
    [dump] = decode_text(tensor_line(1, dtype, 7) + "[0.007813, -1.500000, -0.000000, inf, -inf, nan, -nan]\n")
    nearest = float(np.float32(0.007813)) if dtype == "float32" else 0.0078125
    assert str(to_array(dump).tolist()) == str([nearest, -1.5, -0.0, np.inf, -np.inf, np.nan, np.nan])
    assert (dump["decimals"], "digits" in dump, dump["stats"]["nan"], dump["stats"]["inf"]) == (6, False, 2, 2)


def test_a_shape_that_does_not_fit_the_dump():
    short = tensor_line(1, "int8", 3) + "shape is [2, 3], dumpSize is 3, data is not enough.\n[[1,-2,3],\n[-,-,-]]\n"
    long = tensor_line(2, "int8", 9) + "shape is [1, 2], dumpSize is 9, dumpSize is greater than shapeSize.\n[[1,2]]\n"
    assert told(short + long) == [("aiv b0", [1, -2, 3]), ("aiv b0", [[1, 2]]), ("aiv b0", "truncated")]
    assert decode_text(short)[0]["shape"] == [2, 3]


def test_the_reader_without_brackets():
    warning = "Warning: the tensor data is too large. Only the first 32768 bytes are printed.\n"
    text = tensor_line(1, "int32", 3) + "1,2,3\n42\n" + tensor_line(2, "float32", 99) + f"1.000000,2.500000\n{warning}"
    assert told(text) == [("aiv b0", [1, 2, 3]), ("", "42"), ("aiv b0", [1, 2.5]), ("aiv b0", "truncated")]


def test_values_of_a_type_that_text_cannot_hold_stay_as_lines():
    assert told(tensor_line(1, "int4", 2) + "[1, 2]\n") == [("aiv b0", "unknown_type"), ("", "[1, 2]")]


def logged(text):
    return f"[INFO] RUNTIME(71,python):2026-01-01-12:00:00.000.001 [printf.cc:805]71 Print:{text}\n"


def test_canns_own_log_is_read_alone_and_repeats_nothing_beside_the_console():
    line, values = tensor([1, 2]).splitlines()
    copies = logged(f"{line}."), logged(f"DumpTensor: {values}")
    assert told("".join(copies)) == [("aiv b0", [1, 2])]
    assert [it for it in told(f"{line}\n{copies[0]}{values}\n{copies[1]}") if it[0]] == [("aiv b0", [1, 2])]


def test_cce_printf_names_blocks_in_three_ways_and_ends_with_an_empty_line():
    named = "==> Logical Block 1\n=> Physical Cube Block\nc\n\n=> Physical Vector Block 1\nv\n\nw\n\n"
    counted = "==> Logical Block 2\n=> Physical Block\n\n=> Physical Block\nx\n\n"
    text = f"{BANNER}{named}{counted}host\n{BANNER}==> Block 4\ny\n\n{BANNER}=> Vec 5\nz\n\nhost\n"
    assert told(text) == [
        *[("aic b1", "c"), ("aiv b1 s1", "v"), ("aiv b1 s1", ""), ("aiv b1 s1", "w"), ("b2 s1", "x"), ("", "host")],
        *[("b4", "y"), ("aiv b5", "z"), ("", "host")],
    ]


@pytest.mark.parametrize("line", ["LOG SIZE ERROR", "Log length 20000 is out of bound!"])
def test_cce_printfs_overflow_is_a_loss_but_a_hosts_words_are_not(line):
    assert told(f"{line}\n{BANNER}=> Vec 0\n{line}\n\n") == [("", line), ("aiv b0", line), ("aiv b0", "overflow")]


def tile(rows, dtype="float32", shape="[2, 2], Valid Shape: [2, 2]"):
    return f"=== [TPRINT Tile] Data Type: {dtype}, Layout: ND, TileType: Vec ===\n  Shape: {shape}\n{rows}"


@pytest.mark.parametrize(("form", "decimals"), [("%8.4f ", 4), ("%8.2f ", 2), ("%10.6f ", 6), ("%6.2f", 2)])
def test_a_tile_in_each_format(form, decimals):
    [dump] = decode_text(tile((form * 2 + "\n") * 2 % (1.25, 300.5, -200.75, np.nan)))
    assert str(to_array(dump).tolist()) == "[[1.25, 300.5], [-200.75, nan]]"
    assert (dump["decimals"], dump["position"], dump["stand_ins"]) == (decimals, "UB", ["desc", "addr"])


def test_a_tile_is_its_valid_region():
    rows = "       1        2|       9\n-------- --------| --------\n       9        9|       9\n"
    assert told(tile(rows, "int32", "[2, 3], Valid Shape: [1, 2]") + "7 8 9\n") == [("", [[1, 2]]), ("", "7 8 9")]


def test_a_global_tensor_in_batches():
    start = "=== [TPRINT GlobalTensor] Data Type: int16, Layout: ND ===\n  Shape: [1, 1, 2, 1, 2]\n"
    [dump] = decode_text(start + "  Batch [0, 0, 0]:\n       1        2\n  Batch [0, 0, 1]:\n       3       -4\n")
    assert (to_array(dump).tolist(), dump["position"]) == ([[[[[1, 2]], [[3, -4]]]]], "GM")


def test_tilelang_gives_the_desc():
    in_ub = "=== DumpTensor [desc=7] UB tile, dumpSize=4 ===\n" + tile("  1.0000   2.0000\n  3.0000   4.0000\n")
    in_gm = "=== DumpTensor [desc=8] GM tensor, dtype=int32, dumpSize=%d, dim=%d ===\n   1    2\n   3%s\n"
    records = decode_text(in_ub + in_gm % (4, 2, "    4") + in_gm % (3, 0, ""))
    assert [(it["desc"], it["position"], to_array(it).tolist()) for it in records] == [
        (7, "UB", [[1, 2], [3, 4]]),
        (8, "GM", [[1, 2], [3, 4]]),
        (8, "GM", [1, 2, 3]),
    ]
