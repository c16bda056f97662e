"""One JSON object a line, with the fields of its origin."""

import re
from typing import Any

import msgspec

from collector.common.text import UNSAFE_BEYOND_ASCII
from collector.model.batch import Batch
from collector.model.records import Record
from collector.output.base import Data, Formatter

_encode_lines = msgspec.json.Encoder().encode_lines
_UNSAFE = re.compile(f"[{UNSAFE_BEYOND_ASCII}]")


class JsonLines(Formatter):
    def __init__(self, data: Data) -> None:
        self._data = data

    def format(self, batch: Batch, now: float) -> bytes:
        if batch.tensor_bytes or batch.outline.having("data"):
            lines = _encode_lines([self._with_data(record) if "data" in record else record for record in batch.records])
        else:
            lines = _encode_lines(batch.encodable)
        if batch.origin:  # a raw newline can only end a line, so this adds the fields to every object
            lines = lines.replace(b"}\n", b"," + _encode_lines([batch.origin])[1:])
        if lines.isascii() and b"\x7f" not in lines:
            return lines
        return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", lines.decode()).encode()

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
