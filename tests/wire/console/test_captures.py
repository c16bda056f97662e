"""Each capture's vendor-console.txt, against what its kernels were told to write."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from collector.tensors.values import decode_values
from tests.support.console import decode_text

CONSOLES = sorted((Path(__file__).parents[4] / "shared/conformance").glob("*/vendor-console.txt"))


def is_shown_as(written, shown):
    same = ("desc", "dtype", "position", "addr")
    if any(written[field] != shown[field] for field in same):
        return False
    values = decode_values(bytes.fromhex(written["data_hex"]), written["dtype"])
    values = values[: math.prod(shown["shape"])] if "shape" in shown else values
    got = decode_values(shown["data"], shown["dtype"])
    if "decimals" not in shown:
        return np.array_equal(values, got)
    return values.size == got.size and np.allclose(got, values, rtol=0, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize("console", CONSOLES, ids=[path.parent.name for path in CONSOLES])
def test_all_that_the_console_shows_is_read_as_it_was_written(console):
    text = console.read_bytes()
    records = decode_text(text)
    written = [json.loads(line) for line in console.with_name("expected.jsonl").read_bytes().splitlines()]
    kinds = Counter(it["kind"] for it in records)
    markers = {"tensor": b"DumpTensor:", "timestamp": b"descId is", "assert": b"[ASSERT]"}
    assert {kind: kinds[kind] for kind in markers} == {kind: text.count(marker) for kind, marker in markers.items()}
    assert kinds["loss"] == text.count(b"greater than shapeSize") + text.count(b", Remain block space")

    # A filter or a lost lap leaves more on the console than is expected of the files.
    if not any(word in console.parent.name for word in ("filtered", "lapped")):
        for shown in (it for it in records if it["kind"] == "tensor"):
            [first, *_] = [it for it in written if it["kind"] == "tensor" and is_shown_as(it, shown)]
            assert shown.get("core_id") in (None, first.get("core_id"))
            assert shown.get("shape") in (None, first.get("shape"))
        stamps = [[(it["desc"], it["cycle"], it["pc"]) for it in some if "cycle" in it] for some in (records, written)]
        assert sorted(stamps[0]) == sorted(stamps[1])

    lines = "".join(it["text"] for it in records if it["kind"] in ("printf", "assert"))
    if not (kinds["tensor"] or kinds["timestamp"] or b"opType" in text):
        assert lines == text.decode(errors="backslashreplace").replace("\r\n", "\n")
    if b"opType" in text:
        assert all("core_type" in it for it in records)
