"""Gives the tensors of one `records` message their bytes, from the `data` messages that it names."""

from collections import deque
from collections.abc import Iterator

from msgspec import Raw

from collector.model.batch import Batch
from collector.model.messages import MALFORMED, Envelope, Piece, decode_pieces, decode_records, owner_of, whole_tensors
from collector.model.passages import Items, are_plain, in_passages
from collector.model.records import loss

#: Beyond this, tensors are too large to be in passages, and trying would copy them.
_MOST_TRIED = 8 << 20


class Join:
    """Making one raises what `decode_records` does."""

    def __init__(self, message: Envelope, skip: int) -> None:
        self._message = message
        is_plain = not skip and are_plain(Items.of(message.records))
        self._records = None if is_plain else decode_records(message.records)[skip:]
        #: Why pieces are missing, if any are.
        self.reason: str | None = None
        #: How many `data` messages made no sense, once it is finished.
        self.malformed = 0
        self._lists: deque[Raw] = deque()

    def add(self, pieces: Raw) -> None:
        self._lists.append(pieces)

    def finish(self) -> Batch:
        """A tensor has all of its bytes or none, and a `loss` at the end says how many have none."""
        origin, raw, records = self._message.origin, self._message.records, self._records
        if records is None:
            is_small = sum(map(len, self._lists)) <= _MOST_TRIED
            if is_small and (led := in_passages(Items.of(raw), Items.of(*self._lists))):
                return Batch.of(origin, led)
            records = decode_records(raw)
        missing, whole = 0, whole_tensors(self._pieces())
        for record in records:
            if record["kind"] == "tensor":
                if found := whole.get(owner_of(record)):
                    record["data"] = found.pop(0)
                else:
                    missing += 1
        if missing and self.reason:
            records.append(loss(self.reason, f"the bytes of {missing} of the tensors above are gone"))
        return Batch(origin, records)

    def _pieces(self) -> Iterator[Piece]:
        while self._lists:
            try:
                yield from decode_pieces(self._lists.popleft())
            except MALFORMED:
                self.malformed, self.reason = self.malformed + 1, "corrupt"
