"""Each type of record, as a stream file carries it."""

import struct
from dataclasses import replace

import pytest

from collector.sim import tlv
from collector.wire import BytesView, Ending, detect
from collector.wire.limits import MAX_TENSOR
from tests.support.decoding import STREAM_NAME, assert_same, decode, decode_growing, drain, reasons
from tests.support.samples import stream

FIRST, LAST = tlv.printf("first\n"), tlv.printf("last\n")
WHOLE = tlv.tensor(bytes(range(200)), "int16", desc=5, position="GM", shape=(10, 10), block_idx=3)


def patched(record, offset, layout, *values):
    data = bytearray(record.data)
    struct.pack_into("<" + layout, data, offset, *values)
    return replace(record, data=bytes(data))


def between_lines(*tlvs):
    first, *records, last = decode(stream([FIRST, *tlvs, LAST]))
    assert_same([first, last], [FIRST.expected, LAST.expected])
    assert [record["n"] for record in (first, *records, last)] == list(range(len(records) + 2))
    return records


def test_a_tensor_has_its_fields_and_no_padding():
    record = tlv.tensor(struct.pack("<3f", 1, 0, -4), "float32", desc=7, position="L0C", addr=64, block_idx=2)
    assert between_lines(record) == [
        {"core_type": "aiv", "core_id": 0, "n": 1, "count": 3, **record.expected}
        | {"stats": {"min": -4, "max": 1, "mean": -1, "nan": 0, "inf": 0, "zero": 1}}
    ]


def test_a_size_of_zero_means_the_whole_payload():
    [record] = between_lines(patched(tlv.tensor(b"abc"), 68, "I", 0))
    assert record["data"] == b"abc".ljust(32, b"\0")


@pytest.mark.parametrize("code", [5, 42, 0xFFFFFFFF])
def test_an_unknown_dtype_keeps_its_bytes(code):
    [record] = between_lines(patched(tlv.tensor(b"abc"), 12, "I", code))
    assert (record["dtype"], record["dtype_code"], record["data"]) == ("unknown", code, b"abc")
    assert "stats" not in record


def test_a_shape_is_for_the_next_tensor_and_yields_to_its_own():
    plain, shaped = tlv.tensor(b"abcd"), tlv.tensor(b"abcd", shape=(4, 1))
    records = between_lines(tlv.shape(9), tlv.shape(2, 3), plain, plain, tlv.shape(2, 2), shaped, plain)
    assert [record.get("shape") for record in records] == [[2, 3], None, [4, 1], None]


def test_a_shape_does_not_outlive_its_damaged_tensor():
    lost, tensor = between_lines(tlv.shape(2, 2), patched(tlv.tensor(b"abcd"), 68, "I", 999), tlv.tensor(b"efgh"))
    assert lost["reason"] == "corrupt" and "shape" not in tensor


def test_old_data_in_a_tensors_padding_is_not_taken_for_a_record():
    [record] = between_lines(patched(tlv.tensor(b"abcd"), 76, "II", tlv.TIMESTAMP, 40))
    assert record["data"] == b"abcd"


def test_a_tensor_may_hold_the_bytes_of_records():
    [record] = between_lines(tlv.tensor(data := 3 * FIRST.data))
    assert record["data"] == data


@pytest.mark.parametrize(
    "record",
    [
        tlv.shape(*[0xFFFFFFFF] * 8),
        tlv.tensor(b"abcd", shape=[0xFFFFFFFF] * 3),
        patched(tlv.shape(2, 2), 8, "I", 9),
        patched(WHOLE, 28, "I", 0xFFFFFFFF),
        patched(WHOLE, 68, "I", 0xFFFFFFFF),
        patched(WHOLE, 4, "I", 0xFFFFFFF8),
        patched(FIRST, 16, "Q", 1 << 63),
        patched(tlv.tensor_fragments(WHOLE, 64)[0], 72, "Q", MAX_TENSOR + 1),
    ],
    ids=["shape", "own-shape", "dims", "own-dims", "size", "length", "format-offset", "total"],
)
def test_an_impossible_field_costs_its_record(record):
    [lost] = between_lines(record)
    assert (lost["reason"], lost["bytes"]) == ("corrupt", len(record))


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("code", [5, 7, 14, 0xABCD0001])
def test_each_record_of_an_unknown_type_is_a_loss(code, count):
    records = between_lines(*[tlv.build(code, [b"news" * 6])] * count)
    assert [(lost["reason"], lost["count"], lost["bytes"]) for lost in records] == [("unknown_type", 1, 32)] * count


def test_numbers_between_records_are_one_loss():
    [lost] = between_lines(tlv.Tlv(struct.pack("<20q", *range(100, 120))))
    assert (lost["reason"], lost["bytes"]) == ("corrupt", 160)


@pytest.mark.parametrize("codes", [(11, 12), (12, 13), (13, 11), (12, 12)])
@pytest.mark.parametrize("piece", [32, 50, 199, 200])
def test_fragments_are_joined_whatever_their_type_codes(codes, piece):
    first, *rest = tlv.tensor_fragments(WHOLE, piece)
    pieces = [patched(first, 0, "I", codes[0]), *(patched(record, 0, "I", codes[1]) for record in rest)]
    assert between_lines(*pieces) == between_lines(WHOLE)


def test_a_shape_applies_to_a_tensor_in_fragments():
    [record] = between_lines(tlv.shape(8, 8), *tlv.tensor_fragments(tlv.tensor(bytes(64)), 32))
    assert record["shape"] == [8, 8]


@pytest.mark.parametrize(
    "following", [[], [WHOLE], tlv.tensor_fragments(WHOLE, 64)], ids=["end", "tensor", "fragments"]
)
def test_a_tensor_whose_sender_gave_up_is_a_loss(following):
    records = decode(stream([*tlv.tensor_fragments(WHOLE, 64)[:2], *following]))
    assert (records[0]["reason"], records[0]["count"], records[0]["bytes"]) == ("truncated", 1, 200)
    assert_same(records, [WHOLE.expected] * bool(following))


def test_fragments_with_one_missing_make_no_tensor():
    first, _, *rest = tlv.tensor_fragments(WHOLE, 64)
    assert {record.get("reason") for record in between_lines(first, *rest)} == {"truncated"}


def test_aicpu_text_is_not_formatted_again():
    [record] = decode(stream([tlv.aicpu_text("100%% %d 完成\n")], "aicpu"), "asc_kernel_data_aicpu_0.bin")
    assert record == {"kind": "printf", "core_type": "aicpu", "core_id": 0, "n": 0, "text": "100%% %d 完成\n"}


def test_a_simt_assert():
    record = patched(tlv.simt_printf("[ASSERT] k.cu:9: f: no\n", thread=(4, 5, 6)), 0, "I", tlv.SIMT_ASSERT)
    [found] = decode(stream([record], "simt"), "any name")
    assert (found["kind"], found["file"], found["line"], found["thread"]) == ("assert", "k.cu", 9, [4, 5, 6])


@pytest.mark.parametrize(
    ("core_type", "make"), [("aiv", tlv.printf), ("simt", tlv.simt_printf), ("aicpu", tlv.aicpu_text)]
)
def test_a_plausible_wrong_length_does_not_stall_a_live_file(core_type, make):
    data = stream([make("first\n"), patched(make("wrong\n"), 4, "I", 8000), make("last\n")], core_type)
    decoder = detect(BytesView(data), STREAM_NAME.replace("aiv", core_type))
    assert len(drain(decoder, data, Ending.OPEN)) == 1
    assert decoder.is_waiting(BytesView(data))
    lost, last = drain(decoder, data, Ending.IDLE)
    assert reasons([lost]) == ["corrupt"] and last["text"].endswith("last\n")


def test_a_pause_within_data_that_looks_like_a_record_loses_nothing():
    tensor = tlv.tensor(struct.pack("<40i", *[tlv.TIMESTAMP, 40, *[0] * 10, 1, 96], *[0] * 26), "int32")
    data = stream([FIRST, tensor, LAST])
    pause = data.index(tensor.data) + 72 + 56
    assert decode_growing(data, [pause], idle=[pause]) == decode(data)


def test_an_unknown_type_casts_no_doubt_on_the_record_before_it():
    unknown = tlv.build(99, [bytes(8)])
    tensor = tlv.tensor(struct.pack("<8i", tlv.TIMESTAMP, 40, *[0] * 6), "int32")
    first, lost = between_lines(tensor, unknown)
    assert (first["data"], lost["reason"]) == (tensor.expected["data"], "unknown_type")


class CountingView:
    def __init__(self, data):
        self.data, self.size, self.bytes_read = data, len(data), 0

    def read(self, offset, count):
        self.bytes_read += len(part := self.data[offset : offset + count])
        return part


@pytest.mark.parametrize("junk", [b"\0", b"\xff", b"\1\0\0\0\x40\0\0\0"])
def test_resynchronising_reads_each_byte_a_few_times(junk):
    view = CountingView(stream([FIRST]) + junk * ((1 << 20) // len(junk)) + LAST.data)
    records = [record for batch in detect(view).read(view, Ending.FINAL) for record in batch.records]
    assert_same(records, [FIRST.expected, LAST.expected])
    assert reasons(records) == ["corrupt"]
    assert view.bytes_read < 10 * view.size
