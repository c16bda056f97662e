"""Reads a store that is someone else's: it takes no lock of the daemon's, and needs no right to write.

Each read opens the database anew, so that a slow reader never holds up a checkpoint, and a daemon may start or stop
in between. What lies beside the database tells how to open it:

    -shm and -wal   a daemon runs, or was killed: SQLite shares the file
    neither         it is at rest, and is read as immutable; if it changed meanwhile, the read is done again
    -wal alone      its daemon does not share it, as those of schema 1 did not: we read a copy
"""

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from collector.common.errors import AscdumpError
from collector.store import files
from collector.store.tables import Tables

T = TypeVar("T")

_TRIES, _PAUSE_S = 8, 0.03
_WAL_HEAD = 32


class _Changed(Exception):
    pass


class Visitor:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._file = state_dir.absolute() / files.FILE
        self._epoch: str | None = None
        self.reads_a_copy = False

    def look(self, look: Callable[[Tables], T]) -> T:
        """`look` sees the store as it was at one moment. It may be called again."""
        for tries_left in reversed(range(_TRIES)):
            try:
                return self._look_once(look)
            except OSError as error:
                raise self._unreadable(error) from None
            except (_Changed, sqlite3.DatabaseError, files.StoreDamaged, UnicodeDecodeError) as error:
                cause = error
                time.sleep(_PAUSE_S * bool(tries_left))  # a daemon may be starting or stopping
        if isinstance(cause, _Changed):
            raise AscdumpError(f"the store in {self._state_dir} keeps changing; stop its daemon, or use its broker")
        raise AscdumpError(f"cannot read the store in {self._state_dir} ({cause}); check the disk, or read the dumps")

    def _look_once(self, look: Callable[[Tables], T]) -> T:
        before = self._state()
        if not os.access(self._file, os.R_OK):
            raise PermissionError(0, "Permission denied")
        if before[0] and not self._beside("-shm").exists():
            self._copy()
            before = self._state()
        is_shared = before[0]
        uri = f"{self._file.as_uri()}?{'mode=ro' if is_shared else 'immutable=1'}"
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as sql:
            sql.text_factory = partial(bytes.decode, errors="replace")
            sql.execute("BEGIN")
            files.version_of(sql, self._state_dir)
            if self._epoch not in (None, (tables := Tables(sql)).epoch):
                raise AscdumpError(f"the store in {self._state_dir} was replaced while it was read; try again")
            self._epoch, found = tables.epoch, look(tables)
        if not is_shared and self._state() != before:
            raise _Changed
        return found

    def _state(self) -> tuple[bool, int]:
        return self._beside("-wal").exists(), self._file.stat().st_mtime_ns

    def _beside(self, suffix: str) -> Path:
        return self._file.with_name(files.FILE + suffix)

    def _copy(self) -> None:
        """Checkpoints write only pages that are in the log, so the copy is whole unless the log began afresh."""
        copy = Path(tempfile.mkdtemp(prefix="ascdump-"), files.FILE)
        remove = weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
        with suppress(FileNotFoundError), self._beside("-wal").open("rb", buffering=0) as log:
            head = log.read(_WAL_HEAD)
            shutil.copyfile(self._file, copy)
            shutil.copyfile(self._beside("-wal"), f"{copy}-wal")
            if os.pread(log.fileno(), _WAL_HEAD, 0) == head:
                with closing(sqlite3.connect(copy)) as sql:
                    sql.execute("PRAGMA wal_checkpoint")
                self._file, self.reads_a_copy = copy, True
                return
        remove()
        raise _Changed

    def _unreadable(self, error: OSError) -> AscdumpError:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            remedy = "give the folder that the daemon names when it starts, such as ~/.local/state/ascdump/main"
            return AscdumpError(f"there is no store in {self._state_dir}; {remedy}")
        remedy = "check the disk, and that $TMPDIR has room for a copy"
        if isinstance(error, PermissionError):
            remedy = "run this as the daemon's user, or with sudo"
        return AscdumpError(f"cannot read the store in {self._state_dir} ({error.strerror}); {remedy}")
