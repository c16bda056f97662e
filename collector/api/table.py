"""Records as columns, of the same names and types for every run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from collector.model.cores import writer_of
from collector.model.labels import Labels
from collector.model.records import Record, is_told

if TYPE_CHECKING:
    import pandas
    import polars

Columns = dict[str, list[Any]]

_TYPES: dict[str, type] = {
    "run": str,
    "rank": int,
    "launch": int,
    "core": str,
    "block_idx": int,
    "kind": str,
    "desc": int,
    "name": str,
    "text": str,
    "dtype": str,
    "shape": list,
    "count": int,
    "min": float,
    "max": float,
    "mean": float,
    "nan": int,
    "inf": int,
    "neg_inf": int,
    "zero": int,
    "position": str,
    "addr": int,
    "cycle": int,
    "entry": int,
    "pc": int,
    "reason": str,
    "doubtful": bool,
    "host": str,
    "device": int,
    "core_type": str,
    "core_id": int,
    "n": int,
    "time_us": int,
    "op": str,
    "operand": str,
    "data": bytes,
}


def columns_of(records: Iterable[Record], labels: Labels) -> Columns:
    """What does not apply, or what the input did not tell, is None."""
    columns: Columns = {name: [] for name in _TYPES}
    for record in records:
        row: dict[str, Any] = {"doubtful": False, **record, **record.get("stats", {})}
        row["core"] = writer_of(record).name or None
        if "desc" in record and is_told(record, "desc"):
            row["name"] = labels.name(record["desc"], record["kind"])
        for field in record.get("stand_ins", ()):
            del row[field]
        for name, column in columns.items():
            column.append(row.get(name))
    for name in ("min", "max"):
        columns[name] = [value if value is None else float(value) for value in columns[name]]
    return columns


def _type_name(name: str, values: list[Any]) -> str:
    """As both libraries spell it. Differences of unsigned numbers wrap, so they are signed wherever they fit."""
    if _TYPES[name] is int:
        return "Int64" if max(filter(None, values), default=0) < 1 << 63 else "UInt64"
    return {str: "String", float: "Float64", bool: "Boolean", bytes: "Binary", list: "List"}[_TYPES[name]]


def pandas_frame(columns: Columns) -> "pandas.DataFrame":
    import pandas

    types = {"String": "string", "Boolean": "bool", "Float64": "float64", "Binary": "object", "List": "object"}
    names = {name: _type_name(name, values) for name, values in columns.items()}
    return pandas.DataFrame({name: pandas.Series(columns[name], dtype=types.get(it, it)) for name, it in names.items()})


def polars_frame(columns: Columns) -> "polars.DataFrame":
    import polars

    schema = {name: getattr(polars, _type_name(name, values)) for name, values in columns.items()}
    return polars.DataFrame(columns, schema | {"shape": polars.List(polars.Int64)})
