"""Decode and collect the debug output of Ascend NPU kernels.

The names below and `collector.hook` are the public API; every other module may change. They load on first use, so
that a job which imports the hook gets nothing but the standard library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collector.api.answer import Answer
    from collector.api.rows import to_array
    from collector.api.run import Run
    from collector.api.run import open as open
    from collector.api.testing import assert_close
    from collector.common.errors import AscdumpError
    from collector.model.records import Record
    from collector.reading.api import read, subscribe

# Without `open`, which `import *` would put over the built-in one.
__all__ = ["Answer", "AscdumpError", "Record", "Run", "assert_close", "read", "subscribe", "to_array"]

_MODULES = {
    "Answer": "api.answer",
    "AscdumpError": "common.errors",
    "Record": "model.records",
    "Run": "api.run",
    "assert_close": "api.testing",
    "open": "api.run",
    "read": "reading.api",
    "subscribe": "reading.api",
    "to_array": "api.rows",
}

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'collector' has no attribute {name!r}")
        return getattr(import_module(f"collector.{_MODULES[name]}"), name)
