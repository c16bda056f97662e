"""The folder that `exec` gives a job, in a watched folder that other users may write in too.

Below the folder that the user chose, each part is a real folder that nobody else can change. The daemon follows no
link, and the owner of a folder could put one there at any time.
"""

import fcntl
import os
import pwd
import re
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from collector.common.errors import AscdumpError

#: What the runtime, the tap and the console's copier make in a job's folder.
_OUTPUT_FOLDERS = ("printf", "tap", "console")
#: The owner that an NFS server gives to what root makes.
_SQUASHED_ROOT = 65534
_FOLDER = os.O_RDONLY | os.O_DIRECTORY


class _Claimed(Exception):
    pass


def link_below(watched: Path, folder: Path) -> Path | None:
    return next((it for it in (folder, *folder.parents) if watched in it.parents and it.is_symlink()), None)


def claim(root: Path, name: str, rank: str) -> Path:
    """`root/name/rank`, or else `name-USER` and so on, which every rank of a job comes to alike."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        for attempt in count():
            suffix = f"-{_user()}" * (attempt > 0) + f"-{attempt}" * (attempt > 1)
            with suppress(_Claimed):
                parts = [name + suffix, *filter(None, [rank])]
                with suppress(FileNotFoundError):  # `prune` has just removed an empty folder
                    return _claim(root, parts)
                return _claim(root, parts)
    except OSError as error:
        raise AscdumpError(f"cannot write in {root}: {error.strerror}; check the folder's permissions") from None
    raise AssertionError


def _claim(root: Path, parts: list[str]) -> Path:
    """Or one below it if a running job has it. The job inherits the lock, and holds it until it ends."""
    with ExitStack() as stack:
        stack.callback(os.close, fd := os.open(root, os.O_PATH | os.O_DIRECTORY))
        above = [fd]
        for part in parts:
            stack.callback(os.close, fd := _enter(fd, part))
            above.append(fd)
        for name in _OUTPUT_FOLDERS:
            with suppress(FileNotFoundError):
                os.close(_open_own(fd, name))
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.fcntl(fd, fcntl.F_DUPFD, 10)  # inherited, and clear of the numbers that a shell script uses
        except BlockingIOError:
            return _claim(root, [*parts, f"pid-{os.getpid()}"])
        except OSError:  # a file system without locks
            pass
        # A daemon no longer watches a name that was unused for long. This leads it back, and from below so it sees all.
        for folder in reversed(above):
            with suppress(OSError):
                os.utime(".", dir_fd=folder)
    return root.joinpath(*parts)


def _enter(parent: int, name: str) -> int:
    with suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=parent)
        return os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)  # ours, even if the server maps us to another
    return _open_own(parent, name)


def _open_own(parent: int, name: str) -> int:
    """Root and the parent's owner can change the path in any case, so a folder that they have opened to us will do."""
    try:
        fd = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=parent)
    except (NotADirectoryError, PermissionError):
        raise _Claimed from None
    if os.fstat(fd).st_uid in (os.geteuid() or _SQUASHED_ROOT, 0, os.fstat(parent).st_uid) and os.access(
        ".", os.W_OK | os.X_OK, dir_fd=fd
    ):
        return fd
    os.close(fd)
    raise _Claimed


def _user() -> str:
    with suppress(KeyError):  # a container may have no name for it
        return re.sub(r"[^A-Za-z0-9_.-]", "_", pwd.getpwuid(os.geteuid()).pw_name)
    return str(os.geteuid())
