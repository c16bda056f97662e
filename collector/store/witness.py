"""What the state folder knows of its store from outside it, so that a store that went back in time shows.

`mark` has the epoch and the last seq, and is written before anything is published. It is not synced: one that lags
after a power cut only notices less. A backup of the whole folder has a mark that fits its store, but no copy can have
the ctime of its original. So the mark names that of `seal`, a file that is never written.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MARK, _SEAL = "mark", "seal"
_FORMAT = struct.Struct("<16sQq")
_AT_ONCE_NS = 100_000_000


class Testimony(NamedTuple):
    #: Empty if the mark was emptied.
    epoch: str
    last: int
    is_copy: bool


def ask(state_dir: Path) -> Testimony | None:
    """None in a new folder, and in one of the first release."""
    try:
        epoch, last, sealed_ns = _FORMAT.unpack((state_dir / _MARK).read_bytes())
        mark = (state_dir / _MARK).stat()
    except struct.error:
        return Testimony("", 0, False)
    except OSError:
        return None
    # rsync leaves the seal alone, as it has not changed, but sets the mark's mtime back.
    is_copy = sealed_ns != _sealed_ns(state_dir) or mark.st_ctime_ns - mark.st_mtime_ns > _AT_ONCE_NS
    return Testimony(epoch.decode(errors="replace"), last, is_copy)


class Witness:
    """On a full disk there may be none, since collecting matters more."""

    def __init__(self, state_dir: Path, epoch: str, last: int) -> None:
        self._epoch, self._fd = epoch.encode(), -1
        with suppress(OSError):
            with (state_dir / _SEAL).open("ab") as seal:
                os.fsync(seal)
            self._sealed_ns = _sealed_ns(state_dir)
            self._fd = os.open(state_dir / _MARK, os.O_WRONLY | os.O_CREAT, 0o666)
            self.note(last)
            os.fsync(self._fd)

    def note(self, last: int) -> None:
        if self._fd >= 0:
            with suppress(OSError):
                os.pwrite(self._fd, _FORMAT.pack(self._epoch, last, self._sealed_ns), 0)

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)


def _sealed_ns(state_dir: Path) -> int:
    with suppress(OSError):
        return (state_dir / _SEAL).stat().st_ctime_ns
    return 0
