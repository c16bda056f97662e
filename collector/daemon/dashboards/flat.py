"""A record as flat JSON, for readers that take no nesting and whose numbers are doubles."""

import msgspec

from collector.model.records import Origin, Record

_SAFE_INTEGER = (1 << 53) - 1
#: Always text, since a column must not change its type when a value grows past 53 bits.
_ADDRESSES = ("addr", "pc")


def flat_json(origin: Origin, record: Record, **extra: str) -> bytes:
    fields: dict[str, object] = {**extra, **origin}
    for key, value in record.items():
        if isinstance(value, dict):
            fields |= {inner if key == "stats" else f"{key}_{inner}": item for inner, item in value.items()}
        elif isinstance(value, list):
            fields[key] = ("x" if key == "shape" else ",").join(map(str, value))
        else:
            fields[key] = f"{value:#x}" if key in _ADDRESSES else value
    too_large = {key: str(it) for key, it in fields.items() if isinstance(it, int) and abs(it) > _SAFE_INTEGER}
    return msgspec.json.encode(fields | too_large)
