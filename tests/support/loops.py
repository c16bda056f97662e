"""Holds the compiled loop to Python's decoder, which is the judge."""

from unittest.mock import patch

from collector.model.messages import Piece, encode
from collector.model.packed import Packed, unpack
from collector.wire import CoreState, loop
from collector.wire.parser import parse_packed
from tests.support.processes import unavailable


def needs_loop():
    return loop.compiled or unavailable("the loop is not compiled")


def python_alone():
    return patch.object(loop, "compiled", None)


def _parsed(dialect, pieces, core_type, n, marks):
    core = CoreState(core_type, 7, n)
    items = [item for buf in pieces for items in parse_packed(core, dialect, buf, marks) for item in items]
    return [*items, *core.finish()], core


def _as_stored(record):
    """Its msgpack, and that of its tensor's bytes."""
    fields = {name: value for name, value in record.items() if name != "data"}
    owner = map(record.get, ("core_type", "core_id", "n"))
    return encode(fields), encode(Piece(0, len(record["data"]), record["data"], *owner)) if "data" in record else b""


def assert_loops_agree(dialect, *pieces, core_type="aiv", n=0, marks=None):
    """Both make the same records, to the byte, and leave the same state. Returns how many the C took."""
    items, core = _parsed(dialect, pieces, core_type, n, marks)
    walks = [dialect.framing.walk(buf, at) for buf in pieces for at in (0, 1, 8, len(buf) + 3)]
    with python_alone():
        wanted, wanted_core = _parsed(dialect, pieces, core_type, n, marks)
        assert walks == [dialect.framing.walk(buf, at) for buf in pieces for at in (0, 1, 8, len(buf) + 3)]
    assert (unpack(items), core) == (wanted, wanted_core)
    stored = [(item.records, item.pieces) if isinstance(item, Packed) else _as_stored(item) for item in items]
    for part in 0, 1:
        assert b"".join(it[part] for it in stored) == b"".join(_as_stored(it)[part] for it in wanted)
    return sum(item.count for item in items if isinstance(item, Packed))
