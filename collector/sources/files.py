"""Files as views."""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from collector.common.errors import AscdumpError

_CHUNK = 1 << 20
#: A sparse workspace shrinks a thousandfold, so a packed file may always expand to this much...
_FREE_EXPANSION = 1 << 30
#: ...and beyond that, to this many times its size.
_MAX_RATIO = 100
#: How zip and tar begin, and the packers that a tar file may be in.
ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b\x08|BZh.1AY&SY|\xfd7zXZ\0|.{257}ustar(\0|  \0)", re.DOTALL)


class Shrank(Exception):
    """The file became shorter while we were reading it."""


class CutShort(Exception):
    """A gzip file ends early, or is damaged from some point on."""


class FileView(NamedTuple):
    """We read with pread rather than map, since a mapped file that shrinks is a SIGBUS."""

    fd: int
    size: int

    @classmethod
    def of(cls, fd: int) -> "FileView":
        return cls(fd, os.fstat(fd).st_size)

    def read(self, offset: int, count: int) -> bytes:
        if offset + count > self.size:
            count = self.size - offset
        if count <= 0:
            return b""
        data = os.pread(self.fd, count, offset)
        if len(data) < count:
            raise Shrank
        return data


class ZeroPadded(NamedTuple):
    """A file that may shrink or be missing, where a read must not fail half way. What it lacks reads as zeros."""

    fd: int | None
    size: int

    def read(self, offset: int, count: int) -> bytes:
        fd, size = self
        if offset + count > size:
            count = max(0, size - offset)
        return bytes(count) if fd is None else os.pread(fd, count, offset).ljust(count, b"\0")


class Unpacked:
    """A gzip file's content, in a sparse temporary file: decoders need random access and memory must stay flat."""

    def __init__(self, folder: Path | None = None) -> None:
        from tempfile import TemporaryFile  # slow to load, and seldom needed

        self.file = TemporaryFile(dir=folder)  # noqa: SIM115
        #: False if the gzip data ends early or is damaged; `file` then holds what came before.
        self.whole = True

    def fill(self, view: FileView, name: str) -> Iterator[None]:
        """Yields after each MiB or so, for a caller that has other things to do."""
        limit, file, zeros = expansion_limit(view.size), self.file, bytes(_CHUNK)
        pause_at = _CHUNK
        try:
            for chunk in _inflate(view):
                file.seek(len(chunk), os.SEEK_CUR) if zeros.startswith(chunk) else file.write(chunk)
                if (size := file.tell()) > limit:
                    raise AscdumpError(
                        f"{name} expands past the limit of {limit >> 20} MiB: unpack it with gunzip first"
                    )
                if size >= pause_at or not chunk:
                    pause_at = size + _CHUNK
                    yield
        except (CutShort, zlib.error):
            self.whole = False
        file.truncate()
        file.flush()


def expansion_limit(packed_size: int) -> int:
    return max(_FREE_EXPANSION, _MAX_RATIO * packed_size)


def is_gzip(view: FileView) -> bool:
    """A packed tar archive does not count: it is no dump, and old runs that are kept as one can be huge."""
    if view.read(0, 3) != b"\x1f\x8b\x08":
        return False
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(view.read(0, 4096), 262)[257:] != b"ustar"
    return True


def _inflate(view: FileView) -> Iterator[bytes]:
    """The gzip module would drop the last bytes that it could decode from a file that is cut short."""
    inflater = zlib.decompressobj(wbits=31)
    for offset in range(0, view.size, _CHUNK // 16):
        data = view.read(offset, _CHUNK // 16)
        while data:
            if inflater.eof:
                if data.count(0) == len(data):
                    yield b""
                    break
                inflater = zlib.decompressobj(wbits=31)
            before = inflater.copy()
            try:
                yield inflater.decompress(data, _CHUNK)
            except zlib.error:  # go over it again in small steps, to keep what lies before the damage
                yield from (before.decompress(data[at : at + 1]) for at in range(len(data)))
                raise
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof:
        raise CutShort
