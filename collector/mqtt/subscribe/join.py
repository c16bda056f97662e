"""Gives the tensors of one `records` message their bytes, from the `data` messages that it names."""

from collections import defaultdict, deque

from collector.model.messages import Piece
from collector.model.records import Record, loss


class Join:
    def __init__(self, records: list[Record], last_seq: int) -> None:
        self._records = records
        self.last_seq = last_seq
        #: Why pieces are missing, if any are.
        self.reason: str | None = None
        self._parts: list[bytes] = []
        self._at: tuple[object, int] = (None, 0)  # the tensor that is being put together, and its bytes so far
        self._whole: defaultdict[object, deque[bytes]] = defaultdict(deque)

    def add(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            owner = (piece.core_type, piece.core_id, piece.n)
            if piece.offset == 0:
                self._parts, self._at = [], (owner, 0)
            if self._at == (owner, piece.offset):
                self._parts.append(piece.data)
                self._at = (owner, piece.offset + len(piece.data))
                if self._at[1] == piece.total:
                    self._whole[owner].append(b"".join(self._parts))

    def finish(self) -> list[Record]:
        """A tensor has all of its bytes or none, and a `loss` at the end says how many have none."""
        missing = 0
        for record in self._records:
            if record["kind"] == "tensor":
                if found := self._whole.get((record.get("core_type"), record.get("core_id"), record.get("n"))):
                    record["data"] = found.popleft()
                else:
                    missing += 1
        if missing and self.reason:
            self._records.append(loss(self.reason, f"the bytes of {missing} of the tensors above are gone"))
        return self._records
