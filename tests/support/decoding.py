"""Runs decoders over bytes in memory, and compares what they yield with what a kernel wrote."""

from collections import defaultdict

from collector.sim import tlv
from collector.sources.checkpoint import Checkpoints
from collector.wire import AnyDecoder, BytesView, Ending, detect

STREAM_NAME = "asc_kernel_data_aiv_0.bin"


def drain(decoder, data, ending=Ending.FINAL):
    return [record for batch in decoder.read(BytesView(bytes(data)), ending) for record in batch.records]


def decode(data, name=STREAM_NAME):
    decoder = detect(BytesView(bytes(data)), name)
    return drain(decoder, data) if decoder else []


def decode_growing(data, sizes, name=STREAM_NAME, *, idle=(), ending=Ending.OVERDUE, restart=False):
    """Decode a file that is seen at each of `sizes`, and is also read with `ending` at those in `idle`."""
    decoder, records = None, []
    for size in [*sizes, len(data)]:
        decoder = decoder or detect(BytesView(data[:size]), name)
        if decoder:
            records += drain(decoder, data[:size], Ending.OPEN)
            records += drain(decoder, data[:size], ending) if size in idle else []
            decoder = restarted(decoder) if restart else decoder
    return records + (drain(decoder, data) if decoder else [])


def restarted(decoder):
    """The decoder as the next daemon would find it in the store."""
    rows = {}
    Checkpoints({}).save("key", decoder, rows)
    return Checkpoints(rows).load(AnyDecoder)["key"]


def from_kernel(records):
    return [record for record in records if record["kind"] not in ("loss", "notice")]


def reasons(records, kind="loss"):
    return [record["reason"] for record in records if record["kind"] == kind]


def texts(records):
    return [record["text"] for record in records if record["kind"] == "printf"]


def grouped(records, *fields):
    """By one field's value, or by a tuple of several."""
    groups = defaultdict(list)
    for record in records:
        key = tuple(map(record.get, fields))
        groups[key if len(key) > 1 else key[0]].append(record)
    return groups


def with_bytes(printed):
    """Records from `--format jsonl --data hex`, with their tensors' `data`."""
    return [it | {"data": bytes.fromhex(it["data_hex"])} if "data_hex" in it else it for it in printed]


def agrees(expected, record):
    return all(record.get(field) == value for field, value in expected.items())


def assert_same(records, expected):
    """The kernel's records are just `expected`, with perhaps more fields."""
    records = from_kernel(records)
    trimmed = [{field: record.get(field) for field in want} for record, want in zip(records, expected, strict=False)]
    assert trimmed == expected
    assert len(records) == len(expected)


def assert_just(records, expected):
    """The same, and there is no loss or notice."""
    assert_same(records, expected)
    assert records == from_kernel(records)


def assert_read_as(records, tlvs):
    assert_just(records, tlv.expected_records(tlvs))


def missing(records, expected):
    """The expected records that `records` does not have, in order."""
    at, absent = 0, []
    for want in expected:
        found = next((index for index in range(at, len(records)) if agrees(want, records[index])), None)
        if found is None:
            absent.append(want)
        else:
            at = found + 1
    return absent
