"""`collector.to_array`"""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

from collector.common.errors import AscdumpError
from collector.model.records import Record
from collector.tensors import values


def to_array(record: Record | Mapping[str, Any] | object) -> values.Array:
    """A tensor's values: in its declared shape if they fill it exactly, and otherwise flat.

    It takes a record, or a row of a pandas or polars table of records.
    """
    row = _fields(record)
    if "data" in row and "dtype" not in row:
        raise AscdumpError("this row has no dtype: keep the columns dtype, shape, count and data")
    # In a table, what does not apply is None, NaN or NA, and a column of whole numbers with gaps may be of floats.
    tensor = {"kind": row.get("kind", "tensor"), "dtype": row.get("dtype")}
    if isinstance(data := row.get("data"), bytes | bytearray | memoryview):
        tensor["data"] = data
    if isinstance(count := row.get("count"), Real) and count == count:
        tensor["count"] = int(float(count))
    if hasattr(shape := row.get("shape"), "__len__"):
        tensor["shape"] = list(map(int, cast(Any, shape)))
    return values.to_array(cast(Record, tensor))


def _fields(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "columns"):
        if len(row) != 1:
            raise AscdumpError(f"this table has {len(row)} rows: pass one of them")
        return {name: next(iter(row[name])) for name in row.columns}
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if hasattr(row, "keys"):
        return dict(row)
    raise AscdumpError(f"a {type(row).__name__} names no fields: pass a record, or a row as from row(0, named=True)")
