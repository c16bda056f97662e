"""Doubtful records are neither facts nor causes of a difference, and text output marks them."""

from pathlib import Path

import numpy as np

from collector.sim import tlv
from collector.sim.runtime import record_stream
from tests.analysis.runs import dump, write_run
from tests.support.decoding import STREAM_NAME, decode
from tests.support.processes import ascdump

#: The last lap is unfinished, and each of its dumps stands where the same one stood.
LAUNCH = [dump(np.full(16, tile, np.float32)) for tile in range(2)]
RING = 6 * len(LAUNCH[0]) + 104 + 16


def write_doubtful(folder, tlvs, core=0):
    data = record_stream(tlvs, RING, {2}, resend=False).data
    assert any("doubtful" in record for record in decode(data))
    Path(folder).mkdir(exist_ok=True)
    Path(folder, STREAM_NAME.replace("_0.", f"_{core}.")).write_bytes(data)
    return folder


def test_doubtful_dumps_shift_no_later_ones_into_a_difference(cli):
    tlvs = [*LAUNCH * 4, dump(np.full(16, 7, np.float32))]
    result = cli.json("diff", write_doubtful("a", tlvs), write_run("b", tlvs))
    assert (result["equal"], result["descs"][0]["compared"]) == (True, 6)
    assert any("not compared at 3 occurrences" in warning for warning in result["warnings"])


def test_a_difference_before_the_doubt_is_found(cli):
    other = [LAUNCH[0], dump(np.full(16, 7, np.float32)), *LAUNCH * 3]
    result = cli.json("diff", write_doubtful("a", LAUNCH * 4), write_run("b", other), status=1)
    assert (result["first"]["occurrence"], result["descs"][0]["different"]) == (1, 1)


def test_a_core_is_not_odd_because_its_last_records_are_doubtful(cli):
    line = tlv.printf("done".ljust(len(LAUNCH[0]) - 72, ".") + "\n")
    assert len(line) == len(LAUNCH[0])
    tlvs = [line, LAUNCH[0]] * 3 + [line]
    write_doubtful(write_run("job", tlvs, tlvs, tlvs), tlvs, core=3)
    groups = cli.json("where", "job")["runs"][0]["groups"]
    assert sorted((group["count"], group["odd"]) for group in groups) == [(1, False), (3, False)]


def test_text_marks_each_doubtful_record(tmp_path):
    lines = ascdump("decode", write_doubtful(tmp_path, LAUNCH * 4)).stdout.splitlines()
    assert [line.endswith("(doubtful)") for line in lines] == [False] * 7 + [True] * 2
