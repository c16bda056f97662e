"""What must hold of the records from any input at all."""

import json

import msgspec

from collector.model.batch import Batch
from collector.model.records import REQUIRED_FIELDS
from collector.output.jsonl import JsonLines
from collector.wire.limits import MAX_TEXT


def check_records(records):
    for record in records:
        assert REQUIRED_FIELDS[record["kind"]] <= record.keys()
        assert len(record.get("text", "").encode()) <= MAX_TEXT
        assert record.get("bytes", 0) >= 0 and record.get("count", 0) >= 0
        assert None not in record.get("stats", {}).values()
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(records)) == records
    for line in JsonLines("values").format(Batch({}, records), 0).split(b"\n")[:-1]:
        assert None not in json.loads(line).get("stats", {}).values()  # which is what a NaN would become
