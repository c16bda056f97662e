"""The backlog of `native/hook.c`, whose callback needs no GIL."""

import ctypes
import json
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_uint32, c_uint64, c_void_p
from functools import cache

from collector.injob import libraries
from collector.injob.protocol import Header

_THREAD = ctypes.CFUNCTYPE(c_void_p, c_void_p)
_SIGNATURES = {
    "new": (c_void_p, c_uint64, _THREAD),
    "select": (None, c_void_p),
    "close": (None, c_void_p),
    "take": (c_uint64, c_void_p, c_uint64),
    "copy": (c_uint32, c_void_p, c_char_p),
    "done": (None, c_void_p, c_bool),
    "owed": (c_uint64, c_void_p),
    "calls": (c_uint64, c_void_p),
    "bequeath": (None, c_char_p, c_char_p, c_char_p, c_uint64, c_int),
}


@cache
def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(str(libraries.HOOK))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"ascdump_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class CompiledBacklog:
    """`Backlog` describes the methods that the two share."""

    def __init__(self, limit: int, on_first_output: Callable[[], None] | None) -> None:
        self._c = _load()
        self._on_first_output = _THREAD(lambda _: on_first_output()) if on_first_output else _THREAD()
        self._it = self._c.ascdump_new(min(limit, 1 << 62), self._on_first_output)
        if not self._it:
            raise MemoryError
        self.callback = self._c.ascdump_on_block

    @property
    def owed(self) -> int:
        return int(self._c.ascdump_owed(self._it))

    @property
    def calls(self) -> int:
        return int(self._c.ascdump_calls(self._it))

    def select(self) -> None:
        self._c.ascdump_select(self._it)

    def take(self, most: int) -> tuple[int, bytes] | None:
        if not (size := self._c.ascdump_take(self._it, most)):
            return None
        body = ctypes.create_string_buffer(size)
        return self._c.ascdump_copy(self._it, body), body.raw

    def done(self, *, delivered: bool) -> None:
        self._c.ascdump_done(self._it, delivered)

    def close(self) -> None:
        self._c.ascdump_close(self._it)

    def bequeath(self, path: str, hello: Header, header: Header, number: int, patience_s: int) -> None:
        """Has the library send whatever comes from now on, as the process ends, in frames after `number`."""
        texts = json.dumps(hello), json.dumps(header).removesuffix("}")
        self._c.ascdump_bequeath(os.fsencode(path), *map(str.encode, texts), number, patience_s)
