"""What a later daemon may send."""

import json

import msgpack
import pytest

import collector as api
from collector.model.messages import MALFORMED, decode_envelope, decode_records
from tests.support.processes import ascdump
from tests.support.publishing import printf, tensor

STATS = {"nan": 0, "inf": 0, "zero": 0, "median": 1.5}
LATER = [
    printf("known\n", n=0, kernel={"id": 7, "args": [1, "x"]}),
    {"kind": "launch\x1b", "core_type": "aiv", "core_id": 0, "n": 1, "grid": [8, 1, 1]},
    tensor(b"ab", n=2, stats=STATS),
    {"kind": "bare"},
]
HEAD = {"v": 1, "host": "h", "collector": "c", "source": "s", "epoch": "e", "seq": 1, "time_us": 5}


def decoded(records, **more):
    message = decode_envelope(msgpack.packb(HEAD | more | {"records": records}))
    return message.origin, decode_records(message.records)


async def test_unknown_kinds_and_fields_reach_python_and_jsonl(broker, collector):
    collector(broker.url).commit(LATER, job="j-17").wait_sent()
    found = [record async for record in api.subscribe(broker.url, follow=False)]
    assert [{key: record[key] for key in sent} for record, sent in zip(found, LATER, strict=True)] == LATER
    lines = ascdump("tail", "--broker", broker.url, "--from-start", "--no-follow", "--format", "jsonl").stdout
    assert list(map(json.loads, lines.splitlines())) == [{k: v for k, v in it.items() if k != "data"} for it in found]
    assert {record["job"] for record in found} == {"j-17"}


def test_only_plain_values_of_a_message_join_its_origin_and_none_replaces_a_records_own():
    origin, _ = decoded([], job="j", kind="loss", text=5, index=[1, 2], data_seq=[1, 1], origin={"run": 5})
    assert origin == {key: value for key, value in HEAD.items() if key != "v"} | {"job": "j"}


@pytest.mark.parametrize(
    "record",
    [
        {"kind": "printf", "later": 1},
        {"kind": "printf", "text": 5, "later": 1},
        {"kind": 5},
        {"text": "no kind"},
        {"kind": "later", "core_id": "first"},
        {"kind": "later", "value": msgpack.ExtType(5, b"x")},
        {"kind": "later", "value": {(1, 2): 3}},
        {"kind": "later", 5: 6},
    ],
    ids=str,
)
def test_what_is_malformed_is_still_refused(record):
    with pytest.raises(MALFORMED):
        decoded([record])
