import random
import struct

import pytest

from collector.wire import BytesView, detect
from tests.support.decoding import STREAM_NAME, assert_same, decode, reasons
from tests.support.samples import SAMPLES


@pytest.mark.parametrize("name", ["", "notes.txt", STREAM_NAME])
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_content_decides_and_not_the_name(sample, name):
    assert_same(decode(sample.data, name), sample.expected)


@pytest.mark.parametrize("kind", ["stream", "simt-stream", "aicpu-stream"])
def test_the_name_gives_the_core_of_a_stream_with_no_head(kind):
    data, name, expected, _ = SAMPLES[kind]
    records = decode(data[56:], name.replace("_0", "_17"))
    assert_same(records, [record | {"core_type": name.split("_")[3], "core_id": 17} for record in expected])
    assert len(records) == len(expected)


def test_a_stream_with_a_damaged_head_keeps_its_records():
    data, name, expected, _ = SAMPLES["stream"]
    records = decode(b"\xff" * 24 + data[24:], name)
    assert_same(records, expected)
    assert reasons(records) == ["corrupt"]


@pytest.mark.parametrize(
    "data",
    [b"", b"\0", bytes(75 * 1024), b"plain text\n" * 99, random.Random(0).randbytes(9999), struct.pack("<Q", 8) * 9],
    ids=["empty", "one-byte", "zeros", "text", "noise", "small-numbers"],
)
def test_other_files_are_not_recognised(data):
    assert detect(BytesView(data), "file") is None
