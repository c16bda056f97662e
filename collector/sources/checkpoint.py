"""A source's state as the store's cursors.

Each cursor is one msgpack value. The pieces of a tensor that is arriving in fragments are cursors of their own, so
that a commit writes only the new ones, however large the tensor has grown.
"""

from collections import defaultdict
from typing import Any
from uuid import uuid4

import msgspec

from collector.wire.core import Piece

Rows = dict[str, bytes | None]

#: No path or sender's name starts with this.
_PIECE = "/piece/"


class Checkpoints:
    def __init__(self, stored: dict[str, bytes]) -> None:
        self._stored = stored
        self._pieces: defaultdict[str, set[str]] = defaultdict(set)

    def load(self, state_type: Any) -> dict[str, Any]:
        """Every saved state, by key. Call it once."""
        stored, self._stored = self._stored, {}

        def restore(_: type, name: str) -> Piece:
            piece = Piece(stored[name])
            piece.stored_as = name
            self._pieces[key].add(name)
            return piece

        decode = msgspec.msgpack.Decoder(state_type, dec_hook=restore).decode
        states = {}
        for key, row in stored.items():
            if not key.startswith(_PIECE):
                states[key] = decode(row)
        return states

    def save(self, key: str, state: object, rows: Rows) -> None:
        """Add to `rows` what stores `state` under `key`; None forgets the key. Every such row must be committed."""
        before, now = self._pieces.pop(key, set()), set()

        def refer(piece: Piece) -> str:
            if piece.stored_as not in before:
                piece.stored_as = _PIECE + uuid4().hex
                rows[piece.stored_as] = piece.data
            now.add(piece.stored_as)
            return piece.stored_as

        rows[key] = None if state is None else msgspec.msgpack.encode(state, enc_hook=refer)
        rows.update(dict.fromkeys(before - now))
        if now:
            self._pieces[key] = now
