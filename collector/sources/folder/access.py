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
from pathlib import Path

_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")  # the mask, and the time of birth
_statx = getattr(ctypes.CDLL(None), "statx", None)

_FINGERPRINT_HEAD = 256
_FINGERPRINT_TAIL = 4096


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


def means_absent(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def birth_ns(fd: int) -> int:
    """This tells a file from an earlier one with the same inode. It is 0 where the file system does not keep it."""
    result = ctypes.create_string_buffer(_STATX.size)
    if _statx is None or _statx(fd, b"", _AT_EMPTY_PATH, _STATX_BTIME, result) != 0:
        return 0
    mask, seconds, nanoseconds = _STATX.unpack(result.raw)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else 0


def fingerprint(fd: int, size: int) -> int:
    """Of the first `size` bytes. Appending leaves it as it is; truncating or rewriting hardly ever does."""
    tail = min(size, _FINGERPRINT_TAIL)
    return zlib.crc32(os.pread(fd, tail, size - tail), zlib.crc32(os.pread(fd, min(size, _FINGERPRINT_HEAD), 0)))
