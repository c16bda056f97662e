"""A source's state as the store's cursors.

Each cursor is the msgpack array `[version, state]`; those of version 1 are the state alone. The blobs of a tensor that
is still arriving are cursors of their own, so that a commit writes only the new ones, however large it has grown.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import msgspec

from collector.sources.upgrades import UPGRADES, VERSION
from collector.wire import Blob

Rows = dict[str, bytes | None]

#: No path or sender's name starts with this.
_BLOB = "/piece/"
UNREADABLE = (msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError, zlib.error)


class Checkpoints:
    def __init__(self, stored: dict[str, bytes]) -> None:
        self._stored = stored
        self._blobs: defaultdict[str, set[str]] = defaultdict(set)
        #: Why each cursor that `load` left out could not be read, by key.
        self.unreadable: dict[str, str] = {}

    def load(self, state_type: Any, wanted: Callable[[str], bool] = bool) -> dict[str, Any]:
        """The saved states of the `wanted` keys, in today's form. Call it once."""
        stored, self._stored = self._stored, {}

        def blob_of(_: type, name: str) -> Blob:
            blob = Blob(stored[name])
            blob.stored_as = name
            self._blobs[key].add(name)
            return blob

        states = {}
        for key, row in stored.items():
            if not key.startswith(_BLOB) and wanted(key):
                try:
                    state = _upgraded(msgspec.msgpack.decode(row))
                    states[key] = msgspec.convert(state, state_type, dec_hook=blob_of)
                except UNREADABLE as error:
                    self.unreadable[key] = str(error)
        return states

    def save(self, key: str, state: object, rows: Rows) -> None:
        """Add to `rows` what stores `state` under `key`; None forgets the key. Every such row must be committed."""
        before, now = self._blobs.pop(key, set()), set()

        def refer(blob: Blob) -> str:
            if blob.stored_as not in before:
                blob.stored_as = _BLOB + uuid4().hex
                rows[blob.stored_as] = blob.data
            now.add(blob.stored_as)
            return blob.stored_as

        rows[key] = None if state is None else msgspec.msgpack.encode((VERSION, state), enc_hook=refer)
        rows.update(dict.fromkeys(before - now))
        if now:
            self._blobs[key] = now


def restore(row: bytes, row_type: Any) -> Any:
    """A row that no upgrade applies to, and that has no blobs. Raises one of UNREADABLE."""
    return msgspec.msgpack.decode(row, type=tuple[int, row_type])[1]


def pack(states: list[tuple[str, Any]]) -> bytes:
    """Named states as one small value, with their blobs."""
    cursors = [(name, (VERSION, state)) for name, state in states]
    return zlib.compress(msgspec.msgpack.encode(cursors, enc_hook=lambda blob: blob.data))


def unpack(packed: bytes, state_type: Any) -> list[tuple[str, Any]]:
    """In today's form. Raises one of UNREADABLE."""
    return [
        (name, msgspec.convert(_upgraded(cursor), state_type, dec_hook=lambda _, data: Blob(data)))
        for name, cursor in msgspec.msgpack.decode(zlib.decompress(packed))
    ]


def _upgraded(cursor: Any) -> Any:
    version, state = (1, cursor) if isinstance(cursor, dict) else cursor
    if not 1 <= version <= VERSION:
        raise ValueError(f"its version is {version}")
    for upgrade in UPGRADES[version - 1 :]:
        upgrade(state)
    return state
