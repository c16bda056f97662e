"""Opening what lies below a watched folder, and knowing a file again.

The daemon may read with more privilege than the job that writes, so below the root it follows no symlink and opens
nothing but regular files.
"""

import ctypes
import errno
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")  # the mask, and the time of birth
_statx = getattr(ctypes.CDLL(None), "statx", None)

#: A larger hole is in no dump. It costs its owner nothing, and could cost us hours.
MAX_HOLE = 1 << 30
_HOLES_TRIED = 64

_FINGERPRINT_HEAD = 256
_FINGERPRINT_TAIL = 4096


class FolderPlace(NamedTuple):
    #: It stays the same when the folder is renamed. 0 where the file system cannot tell it from an earlier one.
    folder_id: int = 0
    #: Where its file system is mounted. Empty for `/`.
    mount: bytes = b""


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def ancestors(path: str) -> Iterator[str]:
    """The nearest first, and the root last."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def open_folder(root: Path, folder: str, flags: int = os.O_PATH) -> int:
    """`folder` is relative to `root`, which itself is the empty string."""
    fd = os.open(root, flags | os.O_DIRECTORY)
    for part in filter(None, folder.split("/")):
        try:
            fd = os.open(part, flags | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=(parent := fd))
        finally:
            os.close(parent)
    return fd


def open_file(root: Path, path: str) -> int | None:
    """None if no regular file is there."""
    folder, _, name = path.rpartition("/")
    try:
        parent = open_folder(root, folder)
        try:
            if not stat.S_ISREG(os.lstat(name, dir_fd=parent).st_mode):
                return None
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=parent)
        finally:
            os.close(parent)
    except OSError as error:
        if means_absent(error):
            return None
        raise
    if stat.S_ISREG(os.fstat(fd).st_mode):
        return fd
    os.close(fd)
    return None


@contextmanager
def opening(root: Path, path: str) -> Iterator[int | None]:
    fd = open_file(root, path)
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def place_of(root: Path, folder: str) -> FolderPlace:
    try:
        fd = open_folder(root, folder)
        try:
            status, birth = os.fstat(fd), birth_ns(fd)
        finally:
            os.close(fd)
        mount = root.resolve() / folder
        while mount != mount.parent and mount.parent.stat().st_dev == status.st_dev:
            mount = mount.parent
    except OSError:
        return FolderPlace()
    folder_id = int.from_bytes(blake2b(b"%d %d" % (status.st_ino, birth), digest_size=7).digest(), "big")
    return FolderPlace(birth and folder_id, os.fsencode(mount).rstrip(b"/"))


def means_absent(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def birth_ns(fd: int) -> int:
    """This tells a file from an earlier one with the same inode. It is 0 where the file system does not keep it."""
    result = ctypes.create_string_buffer(_STATX.size)
    if _statx is None or _statx(fd, b"", _AT_EMPTY_PATH, _STATX_BTIME, result) != 0:
        return 0
    mask, seconds, nanoseconds = _STATX.unpack(result.raw)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else 0


def readable_size(fd: int, status: os.stat_result) -> int:
    """Up to a huge hole, if it has one. Small ones are no fault: a file system may make them of any zeros."""
    data = 0
    for _ in range(_HOLES_TRIED if status.st_size - 512 * status.st_blocks > MAX_HOLE else 0):
        hole = data
        try:
            hole = os.lseek(fd, data, os.SEEK_HOLE)
            data = os.lseek(fd, hole, os.SEEK_DATA)
        except OSError as error:  # ENXIO says that no data follows
            return hole if error.errno == errno.ENXIO and status.st_size - hole > MAX_HOLE else status.st_size
        if data - hole > MAX_HOLE:
            return hole
    return status.st_size


def fingerprint(fd: int, size: int) -> int:
    """Of the first `size` bytes. Appending leaves it as it is; truncating or rewriting hardly ever does."""
    tail = min(size, _FINGERPRINT_TAIL)
    return zlib.crc32(os.pread(fd, tail, size - tail), zlib.crc32(os.pread(fd, min(size, _FINGERPRINT_HEAD), 0)))
