"""One JSON object a line, with the fields of its origin."""

from typing import Any

import msgspec

from collector.common.patterns import lazy
from collector.common.text import UNSAFE_BEYOND_ASCII
from collector.model.batch import Batch, Part
from collector.model.records import Record
from collector.output.base import Data, Formatter

_encode, _encode_lines = msgspec.json.encode, msgspec.json.Encoder().encode_lines
_PRINTF_FIELDS = "kind", "core_type", "core_id", "n", "block_idx", "text", "poll_us"
#: What differs from line to line. JSON itself has no NUL.
_BLANKS: dict[str, object] = {"n": msgspec.Raw(b"\0"), "text": msgspec.Raw(b'"\0\\n"')}
_UNSAFE = lazy(f"[{UNSAFE_BEYOND_ASCII}]")


class JsonLines(Formatter):
    def __init__(self, data: Data) -> None:
        self._data = data

    def format(self, batch: Batch, now: float) -> bytes:
        # A raw newline can only end a line, so this end adds the origin's fields to every object.
        end = b"," + _encode_lines([batch.origin])[1:] if batch.origin else b"}\n"
        if not batch.passages:
            lines = self._of_records(batch.records, end)
        else:
            lines = b"".join([self._of_part(part, end) for part in batch.parts])
        if lines.isascii() and b"\x7f" not in lines:
            return lines
        return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", lines.decode()).encode()

    def _of_records(self, records: list[Record], end: bytes) -> bytes:
        return _encode_lines([self._with_data(it) if "data" in it else it for it in records]).replace(b"}\n", end)

    def _of_part(self, part: Part, end: bytes) -> bytes:
        _, records, passage = part
        # With no backslash in the text, each one in its JSON that is followed by an n stands for a newline.
        if not passage or passage.packed.printfs < passage.packed.count or "\\" in passage.text:
            return self._of_records(records + passage.records if passage else records, end)
        fields = {name: records[-1].get(name) for name in _PRINTF_FIELDS} | {"kind": "printf", "launch": passage.launch}
        form = _encode({name: it for name, it in (fields | _BLANKS).items() if it is not None})[:-1] + end
        start, middle, rest = form.split(b"\0")
        pieces = [start, b"", middle, b"", rest] * passage.packed.count
        pieces[1::5] = _encode(passage.line_ns.tolist())[1:-1].split(b",")
        pieces[3::5] = _encode(passage.text)[1:-3].split(b"\\n")
        return b"".join([self._of_records(records, end), *pieces])

    def _with_data(self, tensor: Record) -> dict[str, Any]:
        if tensor["kind"] != "tensor":
            return dict(tensor)
        fields = {name: value for name, value in tensor.items() if name != "data"}
        if self._data == "hex" or (self._data == "values" and tensor["dtype"] == "unknown"):
            fields["data_hex"] = tensor["data"].hex()
        elif self._data == "values":
            from collector.output.values import as_json

            fields["values"] = as_json(tensor)
        return fields
