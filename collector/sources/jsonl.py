"""Reads back what `--format jsonl` printed. A line that is no record becomes a loss."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec

from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.messages import MALFORMED, decode_records, encode
from collector.model.records import Kind, Origin, Record, loss

#: The largest tensor in hex, and room to spare.
_MAX_LINE = 520 << 20
HEAD_BYTES = 4096
_FIRST_LINE = re.compile(
    rf'\s*\{{(?=.*"(?:n|run|host|core_id)": ?)(?=.*"(?:kind": ?"(?:{"|".join(get_args(Kind))})"|data_hex":))'.encode()
)
_ORIGIN_FIELDS = tuple(Origin.__annotations__)
_UNSIGNED_64 = ("cycle", "entry", "pc", "addr")
_decode_line = msgspec.json.Decoder(dict[str, Any]).decode


def is_jsonl(head: bytes) -> bool:
    return bool(_FIRST_LINE.match(head[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)))


def read_jsonl(chunks: Iterable[bytes], name: str) -> Iterator[Batch]:
    """Records that name no run and no daemon are of the run `name`."""
    origin: Origin = {"run": name}
    number = 0
    for lines in _lines(chunks, name):
        records: list[Record] = []
        for line in lines:
            number += 1
            if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                own, record = _parse(line, name)
            except (*MALFORMED, ValueError, OverflowError, TypeError) as error:
                own, record = origin, loss("corrupt", f"line {number} of {name} is no record ({error})", size=len(line))
            if records and own != origin:
                yield Batch(origin, records)
                records = []
            origin = own
            records.append(record)
        if records:
            yield Batch(origin, records)


def _lines(chunks: Iterable[bytes], name: str) -> Iterator[list[bytes]]:
    held = bytearray()
    for chunk in chunks:
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield (bytes(held) + whole).split(b"\n")
            held.clear()
        held += rest
        if len(held) > _MAX_LINE:
            raise AscdumpError(f"{name} has a line past the limit of {_MAX_LINE >> 20} MiB; use 'ascdump pack' instead")
    yield [bytes(held)]


def _parse(line: bytes, name: str) -> tuple[Origin, Record]:
    fields = _decode_line(line)
    if huge := [key for key, it in fields.items() if type(it) is int and abs(it) >> 62 and key not in _UNSIGNED_64]:
        raise ValueError(f"its {huge[0]} is out of range")
    origin = msgspec.convert({field: fields.pop(field) for field in _ORIGIN_FIELDS if field in fields}, Origin)
    in_hex, values = fields.pop("data_hex", None), fields.pop("values", None)
    [record] = decode_records(msgspec.Raw(encode([fields])))
    if isinstance(in_hex, str):
        record["data"] = bytes.fromhex(in_hex)
    elif values is not None and record["kind"] == "tensor":
        from collector.tensors.encoding import encode_lists

        record["data"] = encode_lists(values, record["dtype"])
    return (origin if origin.keys() & {"run", "host"} else origin | {"run": name}), record
