"""Whether the files of an open store are still as we left them. SQLite would go on with deleted ones, or crash."""

import os
from contextlib import suppress
from pathlib import Path

from collector.store import progress
from collector.store.files import FILE, StoreChanged, StoreDamaged


class InPlace:
    """It opens no file: closing it would drop SQLite's locks."""

    def __init__(self, state_dir: Path) -> None:
        self._database, self._log, self._shared = (state_dir / f"{FILE}{it}" for it in ("", "-wal", "-shm"))
        paths = self._database, self._log, self._shared, state_dir / progress.FILE
        self._inodes = {path: _look(path)[0] for path in paths}
        self._shared_size = _look(self._shared)[1] or 0
        #: Whether we have written since we last emptied the log.
        self.has_log = False

    def check(self) -> None:
        found = {path: _look(path) for path in self._inodes}
        emptied = {path for path, look in found.items() if look == (self._inodes[path], 0)}
        self._shared_size = max(self._shared_size, found[self._shared][1] or 0)
        if self._shared in emptied:  # it is mapped, so even closing would end in SIGBUS
            os.truncate(self._shared, self._shared_size)
        if self._database in emptied:
            raise StoreDamaged("its file was emptied")
        for path, (inode, _) in found.items():
            if inode != self._inodes[path] or (path == self._log and path in emptied and self.has_log):
                raise StoreChanged(f"{path} was deleted, emptied or replaced")

    def remove_stray_log(self) -> None:
        """After closing. It would be applied to a database that was put in the place of ours."""
        is_ours = {path: _look(path)[0] == inode for path, inode in self._inodes.items()}
        if is_ours[self._log] and not is_ours[self._database]:
            self._log.unlink(missing_ok=True)


def _look(path: Path) -> tuple[int | None, int | None]:
    """Its inode and size."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size
    return None, None
