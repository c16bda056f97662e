"""The state folder: its lock, the database file and its schema.

One daemon owns a folder. A damaged database is moved aside and never deleted; one from a later version is not touched.
"""

import errno
import fcntl
import os
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from collector.common.errors import AscdumpError
from collector.store import index, progress

FILE = "store.sqlite"

#: Step i takes the schema from version i to i + 1, in one transaction. Add steps; never edit one that was released.
MIGRATIONS = (
    """
    CREATE TABLE store (epoch TEXT NOT NULL);
    INSERT INTO store VALUES (new_epoch());
    CREATE TABLE topics (topic TEXT PRIMARY KEY, oldest, sent, removed_us, dropped, dropped_records);
    INSERT INTO topics VALUES ('records', 1, 0, 0, 0, 0), ('data', 1, 0, 0, 0, 0);
    CREATE TABLE records (seq INTEGER PRIMARY KEY, run TEXT, time_us INTEGER, count INTEGER, crc INTEGER, payload BLOB);
    CREATE TABLE data (seq INTEGER PRIMARY KEY, run TEXT, time_us INTEGER, count INTEGER, crc INTEGER, payload BLOB);
    CREATE TABLE cursors (source TEXT, key BLOB, value BLOB, crc INTEGER, PRIMARY KEY (source, key));
    """,
    index.TABLE,  # from here on, cursors may be of version 2
    "CREATE TABLE shelved (source TEXT, key BLOB, value BLOB, crc INTEGER, PRIMARY KEY (source, key))",
)

_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;  -- or a power cut would reuse a seq that was published
    PRAGMA wal_autocheckpoint = 500;  -- pages
    PRAGMA cache_size = -512;  -- KiB: messages only pass through, and so stay in the CPU's cache
    PRAGMA journal_size_limit = 16777216;
    PRAGMA secure_delete = OFF;  -- on in Debian's build, where it writes everything twice
    PRAGMA temp_store = MEMORY;
"""
#: SQLITE_FULL, _IOERR, _CANTOPEN and _READONLY.
_DISK_FAULTS = (
    "database or disk is full",
    "disk I/O error",
    "unable to open database file",
    "attempt to write a readonly database",
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEW_STORE_BYTES = 512 << 10
_COLUMNS = "SELECT tbl_name, c.name, c.type, c.pk FROM sqlite_master AS m, pragma_table_info(m.name) AS c"


class StoreFull(Exception):
    """The disk did not take a write. Nothing was changed, and the same write can be tried again."""


class StoreDamaged(Exception):
    """The database cannot be trusted any more."""


class StoreChanged(Exception):
    """The state folder no longer holds the store that is open, and has to be opened again."""


@contextmanager
def disk_errors() -> Iterator[None]:
    """Tells the disk's faults from our own bugs, which pass through."""
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's complaint quotes a damaged schema
        raise StoreDamaged("its schema is not text") from error
    except sqlite3.DatabaseError as error:  # it has SQLite's code only from Python 3.11 on
        if type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError):
            raise StoreDamaged(str(error)) from error
        if str(error) in _DISK_FAULTS:
            raise StoreFull(str(error)) from error
        raise


def lock(state_dir: Path) -> BinaryIO:
    """The folder is ours until the result is closed, or the process ends in any way."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = os.fdopen(os.open(state_dir / progress.FILE, os.O_WRONLY | os.O_CREAT, 0o666), "wb")
    except OSError as error:
        raise failure(state_dir, error) from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise AscdumpError(
            f"another daemon is using the state folder {state_dir}; stop it, or give this one its own --name "
            "and --state-dir"
        ) from None
    return file


def unusable(state_dir: Path, cause: object) -> AscdumpError:
    return AscdumpError(f"cannot use the state folder {state_dir}: {cause}; mend that, or choose another --state-dir")


def failure(state_dir: Path, error: OSError) -> Exception:
    return StoreFull(error.strerror) if error.errno in _NO_ROOM else unusable(state_dir, error.strerror)


def lacks_room(state_dir: Path, fault: StoreFull) -> bool:
    """SQLite has the same words for a quota as for a file that it may not write."""
    try:
        with tempfile.TemporaryFile(dir=state_dir) as probe:
            probe.write(bytes(_NEW_STORE_BYTES))
    except OSError as error:
        return error.errno in _NO_ROOM
    return str(fault) == _DISK_FAULTS[0]


def connect(state_dir: Path) -> sqlite3.Connection:
    """Sharing it with readers takes a file of 32 KiB, and a full disk must not keep the daemon from making room."""
    try:
        with disk_errors():
            return _connect(state_dir, "NORMAL")
    except StoreFull:
        (state_dir / f"{FILE}-shm").unlink(missing_ok=True)  # or readers would take it to be shared
        return _connect(state_dir, "EXCLUSIVE")


def _connect(state_dir: Path, locking: str) -> sqlite3.Connection:
    connection = sqlite3.connect(state_dir / FILE, isolation_level=None, check_same_thread=False)
    try:
        connection.text_factory = partial(bytes.decode, errors="replace")
        is_new = not (state_dir / FILE).stat().st_size  # on any other file, asking for it is a write
        shrinkable = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;" * is_new
        connection.executescript(f"PRAGMA locking_mode = {locking}; {shrinkable} {_PRAGMAS}")
        _migrate(connection, state_dir)
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as fresh:
            _migrate(fresh, state_dir)
            if not {*fresh.execute(_COLUMNS)} <= {*connection.execute(_COLUMNS)}:
                raise StoreDamaged("its tables are not those of its schema version")
    except BaseException:
        connection.close()
        raise
    return connection


def version_of(connection: sqlite3.Connection, state_dir: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise AscdumpError(
            f"the store in {state_dir} has schema {version} and this ascdump knows up to {len(MIGRATIONS)}; "
            "upgrade ascdump, or choose another --state-dir"
        )
    return version


def _migrate(connection: sqlite3.Connection, state_dir: Path) -> None:
    version = version_of(connection, state_dir)
    connection.create_function("new_epoch", 0, lambda: secrets.token_hex(8))
    for reached, step in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN; {step}; PRAGMA user_version = {reached}")
        if step is index.TABLE:
            index.from_messages(connection).save(connection)
        connection.commit()


def set_aside(state_dir: Path) -> Path:
    """Moves the closed database into a new folder, which it returns."""
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-%H%M%S-"), dir=state_dir))
    # The log goes first: left behind by a crash here, it would be applied to the next database.
    for path in sorted(state_dir.glob(f"{FILE}*"), reverse=True):
        path.rename(folder / path.name)
    return folder


def spare_bytes(state_dir: Path) -> int:
    """Free space beyond a reserve. The reserve lets SQLite finish a checkpoint, and retention delete."""
    disk = os.statvfs(state_dir)
    if not disk.f_blocks:  # a file system that does not say
        return 1 << 62
    return disk.f_bavail * disk.f_frsize - min(32 << 20, disk.f_blocks * disk.f_frsize // 4)
