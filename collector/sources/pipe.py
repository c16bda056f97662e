"""Standard input: text is decoded as it arrives, and anything else is saved to a temporary file first."""

import os
import select
import time
from collections.abc import Iterator
from contextlib import contextmanager

from collector.sources.files import ARCHIVE, FileView
from collector.sources.opener import Opened
from collector.wire import Decoded, Ending
from collector.wire.console.decoder import ConsoleDecoder

_CHUNK = 256 << 10
_IDLE_S = 0.3
#: Every binary format has a zero among its first bytes, or is gzip or an archive.
_ENOUGH_TO_TELL = 16


class Pipe:
    """A view that holds only the bytes that its decoder has not passed."""

    def __init__(self, fd: int) -> None:
        self._fd, self._held, self.size, self._ended = fd, b"", 0, False
        while not self._ended and self.size < _ENOUGH_TO_TELL and b"\n" not in self._held[1:]:
            self._fill(None)
        self.is_text = b"\0" not in self._held[:_ENOUGH_TO_TELL] and not ARCHIVE.match(self._held)

    def read(self, offset: int, count: int) -> bytes:
        start = offset - (self.size - len(self._held))
        return self._held[start : start + count]

    def decode(self, decoder: ConsoleDecoder) -> Iterator[Decoded]:
        """Lines in doubt wait for `_IDLE_S` at most, even if more keep coming. It yields at least that often."""
        shown_at = time.monotonic()
        while not self._ended:
            is_late = time.monotonic() - shown_at >= _IDLE_S
            for decoded in decoder.read(self, Ending.IDLE if is_late else Ending.OPEN):
                yield decoded
                shown_at = time.monotonic() if decoded.items or is_late else shown_at
            self._held = self.read(decoder.offset, self.size)
            self._fill(_IDLE_S)
        yield from decoder.read(self, Ending.FINAL)

    def chunks(self) -> Iterator[bytes]:
        while self._held or not self._ended:
            yield self._held
            self._held = b""
            self._fill(None)

    @contextmanager
    def saved(self, name: str) -> Iterator[Opened]:
        from tempfile import TemporaryFile

        with TemporaryFile() as file:
            file.writelines(self.chunks())
            file.flush()
            with Opened(FileView.of(file.fileno()), name) as opened:
                yield opened.unpacked()

    def _fill(self, patience_s: float | None) -> None:
        if select.select([self._fd], [], [], patience_s)[0]:
            data = os.read(self._fd, _CHUNK)
            self._held, self.size, self._ended = self._held + data, self.size + len(data), not data
