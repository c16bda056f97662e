"""Gives the tensors of one `records` message their bytes, from the `data` messages that it names."""

from collections import defaultdict
from typing import cast

from collector.model.messages import Piece
from collector.model.passages import FiniteTensor, Listed, are_plain, as_records
from collector.model.records import Record, loss


class Join:
    def __init__(self, listed: Listed, last_seq: int) -> None:
        self._listed = listed
        self.last_seq = last_seq
        #: Why pieces are missing, if any are.
        self.reason: str | None = None
        self._parts: list[bytes] = []
        self._at: tuple[object, int] = (None, 0)  # the tensor that is being put together, and its bytes so far
        self._owners: list[object] = []
        self._whole: list[bytes] = []

    def add(self, pieces: list[Piece]) -> None:
        if all([len(it.data) == it.total and not it.offset for it in pieces]):  # noqa: C419  A list is faster.
            self._owners += [(it.core_type, it.core_id, it.n) for it in pieces]
            self._whole += [it.data for it in pieces]
            return
        for piece in pieces:
            owner = (piece.core_type, piece.core_id, piece.n)
            if piece.offset == 0:
                self._parts, self._at = [], (owner, 0)
            if self._at == (owner, piece.offset):
                self._parts.append(piece.data)
                self._at = (owner, piece.offset + len(piece.data))
                if self._at[1] == piece.total:
                    self._owners.append(owner)
                    self._whole.append(b"".join(self._parts))

    def finish(self) -> Listed:
        """A tensor has all of its bytes or none, and a `loss` at the end says how many have none."""
        if not are_plain(listed := self._listed):
            return self._finish(cast("list[Record]", listed))
        tensors = [it for it in listed if type(it) is FiniteTensor]
        if [(it.core_type, it.core_id, it.n) for it in tensors] != self._owners:
            return self._finish(as_records(listed))
        for tensor, data in zip(tensors, self._whole, strict=True):
            tensor.data = data
        return listed

    def _finish(self, records: list[Record]) -> list[Record]:
        missing, by_owner = 0, defaultdict(list)
        for owner, data in zip(reversed(self._owners), reversed(self._whole), strict=True):
            by_owner[owner].append(data)
        for record in records:
            if record["kind"] == "tensor":
                if found := by_owner.get((record.get("core_type"), record.get("core_id"), record.get("n"))):
                    record["data"] = found.pop()
                else:
                    missing += 1
        if missing and self.reason:
            records.append(loss(self.reason, f"the bytes of {missing} of the tensors above are gone"))
        return records
