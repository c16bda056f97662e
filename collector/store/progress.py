"""How far the daemon is behind its inputs, for those who read its store directly. It is noted in the lock file."""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FORMAT = struct.Struct("<dd?")
FILE = "lock"


class IntakeProgress(NamedTuple):
    #: When it was noted, in seconds since the epoch.
    at: float = 0
    #: What reached the daemon's inputs more than so long before that is in the store.
    behind_s: float = 0
    running: bool = False


def note(fd: int, progress: IntakeProgress) -> None:
    with suppress(OSError):  # on a full disk, collecting matters more
        os.pwrite(fd, _FORMAT.pack(*progress), 0)


def read(state_dir: Path) -> IntakeProgress:
    try:
        return IntakeProgress(*_FORMAT.unpack((state_dir / FILE).read_bytes()))
    except (OSError, struct.error):
        return IntakeProgress()
