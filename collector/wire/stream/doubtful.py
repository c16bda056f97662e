"""Parses records that may be repeats, so that none of them takes the shape that is meant for a real tensor."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import cast

from collector.model.packed import Item
from collector.wire import tlv
from collector.wire.bodies import SCALAR, Dialect, Shape
from collector.wire.core import CoreState
from collector.wire.limits import Malformed
from collector.wire.parser import parse_packed, read_body

_MAX_SHAPES = 16
_SHAPE_HEAD = tlv.HEAD.pack(tlv.SHAPE, 40)


def parse_in_doubt(core: CoreState, dialect: Dialect, buf: bytes) -> Iterator[list[Item]]:
    """The real records may end anywhere in `buf`, so any shape that is pending on the way may still be."""
    for piece, unused, used in _pieces(buf):
        pending = [*core.other_shapes, core.shape or []]
        yield from parse_packed(core, dialect, piece, {"doubtful": True})
        # A shape is likelier to be pending than not, unless its tensor came right after it.
        likely = [*pending[: pending.index([])], *unused] if [] in pending else [*pending, *unused]
        shapes = list(dict.fromkeys(map(tuple, [*likely, *pending, *([[], *used] if used else [])])))[:_MAX_SHAPES]
        core.other_shapes = [list(shape) for shape in shapes] if shapes != [tuple(core.shape or ())] else []


def _pieces(buf: bytes) -> Iterator[tuple[bytes, list[list[int]], list[list[int]]]]:
    """Cuts before each tensor that follows no shape. With a piece go the shapes that no tensor follows, and others."""
    start, last = 0, None
    unused: list[list[int]] = []
    used: list[list[int]] = []
    for at, end in pairwise(tlv.SCALAR.walk(buf, 0)) if _SHAPE_HEAD in buf else ():
        if buf.startswith(_SHAPE_HEAD, at):
            with suppress(Malformed):
                dims = cast(Shape, read_body(SCALAR, buf, at)[0]).dims
                (used if end < len(buf) and buf[end] == tlv.TENSOR else unused).append(dims)
        elif buf[at] == tlv.TENSOR and last not in (None, tlv.SHAPE):
            yield buf[start:at], unused, used
            start, unused, used = at, [], []
        last = buf[at]
    yield buf[start:], unused, used
