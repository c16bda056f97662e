"""Holds the compiled loop to Python's decoder, which is the judge."""

from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from collector.model.messages import Piece, encode
from collector.model.packed import Packed, unpack
from collector.wire import BytesView, CoreState, Ending, loop
from collector.wire.parser import parse_packed
from collector.wire.stream.lap import Lap, Limits, TooManyEndsError
from collector.wire.stream.usual import usual_readings
from collector.wire.tap import TapDecoder
from tests.support.decoding import decode, decode_growing, drain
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


def assert_taps_agree(data, step=None):
    """A tap's file gives the same records and states, as it grows by `step`."""

    def read():
        decoder = TapDecoder()
        sizes = [*range(0, len(data), step or len(data)), len(data)]
        return [([*map(_as_stored, drain(decoder, data[:size], Ending.OPEN))], repr(decoder)) for size in sizes]

    quick = read()
    with python_alone():
        assert read() == quick


class Question(NamedTuple):
    """Where the re-send of a lap lies."""

    buf: bytes
    old: bytes
    limits: Limits
    resends: bool


def questions(stream):
    """Those that the compiled search is asked about a file, when it is read whole, as it grows, and late."""
    if not loop.compiled:
        return []
    with patch.object(loop.compiled, "resend", wraps=loop.compiled.resend) as search:
        decode(stream.data)
        decode_growing(stream.data, stream.append_ends)
        decode_growing(stream.data, stream.append_ends[::3])
    calls = (call.args for call in search.call_args_list)
    return [Question(buf, old, Limits(*limits), resends) for buf, old, *limits, resends in calls]


def _by_last_w(reading):
    return repr(reading._replace(w=reading.w and reading.w[1]))


def assert_searches_agree(question):
    """If the shortcut answers, it gives the whole search's readings, or waits where they do. Returns how many."""
    buf, old, limits, resends = question
    view = BytesView(buf)
    ask = partial(usual_readings, view, old, limits, resends=resends)
    if not (quick := ask(may_wait=False) or ask(may_wait=True)):
        return 0
    try:
        wanted = Lap(view, len(old), [BytesView(old)], [], impatient=False).readings(limits, resends=resends)
    except TooManyEndsError:
        wanted = []
    if quick[0].gaps.dropped:
        # Of re-sends that leave the same bytes, the whole search asks only the last for its padding, and so may allow
        # an earlier w than the C, which asks each.
        assert sorted(map(_by_last_w, quick)) == sorted(map(_by_last_w, wanted))
        assert min(it.w for it in quick) >= min(it.w for it in wanted)
    else:
        [(new_until, _)] = quick[0].gaps.doubted
        assert all(start >= new_until for it in wanted for start, _ in it.gaps.dropped + it.gaps.doubted)
    return len(quick)
