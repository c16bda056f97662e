import json
import re
import struct

import pytest

import collector
from collector.model.batch import Batch
from collector.model.records import loss
from collector.output.vendor import VendorConsole
from collector.sim import tlv
from tests.support.containers import LinearWorkspace, linear_tensor
from tests.support.decoding import decode
from tests.support.samples import stream

#: The console equals our output byte for byte.
SAME = """ring-basic ring-m200 ring-reinit ring-simt ring-vf ring-wrap ring-wrap-edges stream-assert
stream-printf-conversions stream-simt stream-simt-wait stream-simt-wrap stream-vf stream-vf-headerless stream-wrap-clean
stream-wrap-clean-tail8 stream-wrap-resent stream-wrap-resent-edges vf-basic vf-overflow vf-reused"""
#: The console goes poll by poll, and we go file by file.
SAME_LINES = "stream-filtered-wrap stream-mixed stream-printf-basic stream-timestamps"


def console(records, *, at_terminal=False):
    return VendorConsole(at_terminal=at_terminal).format(Batch({}, list(records)), 0).decode()


def both(shared, case, keep=lambda record: True):
    folder = shared / "conformance" / case
    inputs = [folder / name for name in json.loads((folder / "case.json").read_text())["inputs"]]
    return console(filter(keep, collector.read(*inputs))), (folder / "vendor-console.txt").read_bytes().decode()


@pytest.mark.parametrize("case", SAME.split())
def test_the_output_is_the_consoles(shared, case):
    ours, theirs = both(shared, case)
    assert ours == theirs


@pytest.mark.parametrize("case", SAME_LINES.split())
def test_the_lines_are_the_consoles(shared, case):
    ours, theirs = both(shared, case)
    assert sorted(ours.split("\n")) == sorted(theirs.split("\n"))


def test_every_dtype_that_the_console_prints(shared):
    ours, theirs = both(shared, "stream-tensor-dtypes", lambda record: "float4" not in record.get("dtype", ""))
    assert ours == theirs


def test_shapes_but_for_the_one_that_the_console_forgets_between_polls(shared):
    ours, theirs = (set(re.split(r"(?=\[AI[CV] Block)", text)) for text in both(shared, "stream-tensor-shapes"))
    [forgotten], [kept] = theirs - ours, ours - theirs
    assert re.findall(r"[-.\w]+", forgotten) == re.findall(r"[-.\w]+", kept)


@pytest.mark.parametrize("case", ["legacy-small", "legacy-overflow", "legacy-simt", "legacy-full-size"])
def test_a_linear_workspace_but_for_the_operators_type(shared, case):
    """The console leaves `%%` as typed, and prints asserts in a second pass that repeats every slot's head."""
    ours, theirs = both(shared, case, lambda record: record["kind"] != "assert")
    theirs = theirs.replace("opType=Demo, ", "").replace("%%", "%")
    assert theirs.startswith(ours)
    assert all(line.startswith(("DumpHead", "[ASSERT]", "Remain")) for line in theirs[len(ours) :].splitlines())


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ((), "[1, -2, 3]\n"),
        ((1, 3), "[[1,-2,3]]\n"),
        ((2, 2), "shape is [2, 2], dumpSize is 3, data is not enough.\n[[1,-2],\n[3,-]]\n"),
        ((2, 1), "shape is [2, 1], dumpSize is 3, dumpSize is greater than shapeSize.\n[[1],\n[-2]]\n"),
        ((1 << 30, 2), f"shape is [{1 << 30}, 2], dumpSize is 3, data is not enough.\n[1, -2, 3]\n"),
    ],
)
def test_a_tensor(shape, values):
    tensor = tlv.tensor(struct.pack("<3h", 1, -2, 3), "int16", desc=5, addr=0xA0, shape=shape, block_idx=2)
    head = "[AIV Block 2] DumpTensor: desc=5, addr=0xa0, data_type=int16, position=UB, dump_size=3\n"
    assert console(decode(stream([tensor]))) == head + values


def test_a_linear_workspace():
    workspace = LinearWorkspace(108, simt_cores=1)
    workspace.launch(73, blocks=2).write(linear_tensor(struct.pack("<f", 1e-7), "float32", 1, addr=0xA0))
    thread = workspace.launch_thread(0, 9)
    for word in "one", "two":
        thread.printf("%s\n", word)
    assert console(decode(workspace.memory, "workspace")).splitlines() == [
        "DumpHead: AIC-1, CoreType=AIC, block dim=2, total_block_num=108, block_remain_len=912, "
        "block_initial_space=1024, rsv=0, magic=5aa5bccd",
        "DumpTensor: desc=0, addr=a0, data_type=float32, position=UB, dump_size=1",
        "[0.000000]",
        "blockId=0, threadId=9",
        "one",
        "two",
    ]


def test_a_loss_goes_to_stderr(capsys):
    assert console([loss("corrupt", "why", size=8)]) == ""
    assert capsys.readouterr().err == "ascdump: LOSS (corrupt, 8 bytes): why\n"


def test_control_characters_reach_a_pipe_but_not_a_terminal():
    records = [{"kind": "printf", "text": "a\x1b[2Jb\n"}]
    assert (console(records), console(records, at_terminal=True)) == ("a\x1b[2Jb\n", "a\\x1b[2Jb\n")
