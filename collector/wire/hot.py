"""The hot loop: runs of ordinary scalar printfs. It leaves anything else, at all, to `parser`."""

import struct

from collector.model.records import Record
from collector.wire.compiled import Renderer, compile_format
from collector.wire.core import CoreState
from collector.wire.tlv import PRINTF

_HEAD = struct.Struct("<III4xQ").unpack_from
_MAX_FORMATS = 4096
_MAX_FORMAT_BYTES = 4096

#: By format: the offset field that it was compiled for, and its renderer.
_renderers: dict[bytes, tuple[int, Renderer | None]] = {}


def take_printfs(core: CoreState, buf: bytes, at: int, stop: int, records: list[Record]) -> int:
    """Append the printfs that start from `at` and before `stop`, and return where the run ends."""
    core_type, core_id, n = core.type, core.id, core.n
    if core_type is None:
        return at
    blank: Record = {"kind": "printf", "core_type": core_type, "core_id": core_id, "n": 0, "block_idx": 0, "text": ""}
    size, find, known, head, unknown = len(buf), buf.find, _renderers.get, _HEAD, (0, None)
    stop = min(stop, size - 24)
    while at < stop:
        code, length, block_idx, offset = head(buf, at)
        end = at + 8 + length
        start = at + 16 + offset
        if code != PRINTF or end > size or length & 7 or (used := find(0, start, end)) < 0:
            break
        compiled_for, render = known(buf[start:used], unknown)
        if compiled_for != offset:
            render = _compile(buf[start:used], offset)
        if render is None or (raw := render(buf, at + 24, used, end)) is None:
            break
        record = blank.copy()  # cheaper than building it
        try:
            record["text"] = raw.decode()
        except UnicodeDecodeError:
            break
        record["n"] = n
        record["block_idx"] = block_idx
        records.append(record)
        n += 1
        at = end
    core.n = n
    return at


def _compile(format_: bytes, offset: int) -> Renderer | None:
    if offset % 8 or offset < 8 or len(format_) > _MAX_FORMAT_BYTES:
        return None
    if len(_renderers) >= _MAX_FORMATS:
        _renderers.clear()
    render = compile_format(format_, offset // 8 - 1)
    _renderers[format_] = offset, render
    return render
