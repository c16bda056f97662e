"""The simulator against bytes that the vendor's own code wrote."""

import json
import struct
from pathlib import Path

import pytest

from collector.sim import tlv
from collector.sim.ring import HEAD_SIZE, Workspace
from collector.sim.runtime import record_stream

CAPTURES = Path(__file__).parents[3] / "shared" / "conformance"
pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason="the vendor captures are not here")


def split(data):
    """Each TLV of `data` but the SKIPs, with the offset at which it ends."""
    offset = 0
    while offset < len(data):
        type_code, length = struct.unpack_from("<II", data, offset)
        if type_code != tlv.SKIP:
            yield tlv.Tlv(data[offset : offset + 8 + length]), offset + 8 + length
        offset += 8 + length


def first_lap(case, name):
    return [found.data for found, _ in split((CAPTURES / case / name).read_bytes()[HEAD_SIZE:])]


@pytest.mark.parametrize("name", ["counter", "mixed", "relaunch", "constant-lines", "constant-lines-fixed"])
def test_the_same_records_and_polls_give_the_same_stream_file(name):
    folder = CAPTURES / f"stream-job-{name}"
    case = json.loads((folder / "case.json").read_text())
    [file] = case["inputs"]
    captured, ends = (folder / file).read_bytes(), case["appends"][file]
    stale = {offset for start, stop in case.get("stale", {}).get(file, []) for offset in range(start, stop)}
    fresh = [offset for offset in range(HEAD_SIZE, len(captured)) if offset not in stale]
    tlvs, tlv_ends = zip(*split(bytes(captured[offset] for offset in fresh)), strict=True)
    polls = {sum(fresh[tlv_end - 1] < end for tlv_end in tlv_ends) for end in ends}

    stream = record_stream(tlvs, 32768, polls, resend=bool(stale))

    assert stream.append_ends == ends
    assert stream.data[HEAD_SIZE:] == captured[HEAD_SIZE:]
    assert stream.data[:32] == captured[:32]


def test_text_is_laid_out_as_the_device_does():
    version, line, failure, *_ = first_lap("stream-assert", "asc_kernel_data_aic_0.bin")
    function = "void TileSum<T>::Copy(int32_t) [T = half]"
    assert version == tlv.printf("CANN Version: %s, TimeStamp: %u\n", "9.0.0", 20260511833206391, head=None).data
    assert line == tlv.printf("bytes moved: %ld\n", 71929650555564, blocks=2, head="AIC").data
    built = tlv.assertion("src/tile_sum.cpp", 274, "rows <= tileRows", function=function, blocks=2, head="AIC")
    assert failure == built.data


def test_tensors_shapes_and_timestamps_are_laid_out_as_the_device_does():
    shape, tensor, *_ = first_lap("stream-filtered-tensor", "asc_kernel_data_aic_0.bin")
    built = tlv.tensor(bytes.fromhex("1521d185"), "int8", desc=42, position="L1", addr=15808, block_idx=6)
    assert shape == tlv.shape(2, 2).data
    assert (len(tensor), tensor[:76]) == (len(built), built.data[:76])
    _, stamp, *_ = first_lap("stream-timestamps", "asc_kernel_data_aic_0.bin")
    assert stamp == tlv.timestamp(0x30, 0x31A1D8F3C3D2, pc=0x124000005C10, entry=0x31A1D8F3BF1A, block_idx=5).data


def test_simt_text_is_laid_out_as_the_device_does():
    line, *_ = first_lap("stream-simt", "asc_kernel_data_simt_0.bin")
    assert line == tlv.simt_printf("loop %d\n", 0x92A2, block=(6, 2, 1)).data


def test_a_new_workspace_has_the_vendors_heads():
    captured = (CAPTURES / "ring-basic" / "snap_000.bin").read_bytes()
    ours = Workspace(bytearray(len(captured)), 3).memory
    for start in range(0, len(captured), 4096):
        assert ours[start : start + 32] == captured[start : start + 32]
        assert ours[start + HEAD_SIZE : start + 4096] == captured[start + HEAD_SIZE : start + 4096]
