"""What a decoder reads from."""

from typing import NamedTuple, Protocol


class View(Protocol):
    """Random access to an input, so that a decoder can keep offsets in place of copies."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, count: int) -> bytes:
        """`count` bytes, or fewer where that would pass `size`."""


class BytesView(NamedTuple):
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, offset: int, count: int) -> bytes:
        return self.data[offset : offset + count]


class Window(NamedTuple):
    """A part of another view."""

    whole: View
    start: int
    size: int

    def read(self, offset: int, count: int) -> bytes:
        return self.whole.read(self.start + offset, max(0, min(count, self.size - offset)))


class ReadAhead:
    """Serves the many small reads of a decoder that goes forwards from few large ones."""

    def __init__(self, whole: View, stride: int) -> None:
        self.size, self._whole, self._stride = whole.size, whole, stride
        self._start, self._held = 0, b""

    def read(self, offset: int, count: int) -> bytes:
        at = offset - self._start
        if at < 0 or (at + count > len(self._held) and self._start + len(self._held) < self.size):
            self._start, self._held, at = offset, self._whole.read(offset, max(count, self._stride)), 0
        return self._held[at : at + count]


class Joined(NamedTuple):
    """One view followed by another."""

    first: View
    second: View

    @property
    def size(self) -> int:
        return self.first.size + self.second.size

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.first.size:
            return self.second.read(offset - self.first.size, count)
        start = self.first.read(offset, count)
        return start + self.second.read(0, count - len(start))
