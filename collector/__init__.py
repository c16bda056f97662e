"""Decode and collect the debug output of Ascend NPU kernels.

The names below and `collector.hook` are the public API; every other module may change. They load on first use, so
that a job which imports the hook gets nothing but the standard library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collector.common.errors import AscdumpError
    from collector.model.records import Record
    from collector.reading.api import read, subscribe
    from collector.tensors.values import to_array

__all__ = ["AscdumpError", "Record", "read", "subscribe", "to_array"]

_MODULES = {
    "AscdumpError": "common.errors",
    "Record": "model.records",
    "read": "reading.api",
    "subscribe": "reading.api",
    "to_array": "tensors.values",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'collector' has no attribute {name!r}")
        return getattr(import_module(f"collector.{_MODULES[name]}"), name)
