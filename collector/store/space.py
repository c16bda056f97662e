"""Gives the file's free pages back to the disk. SQLite only ever reuses them, so a lower limit would free nothing."""

import sqlite3
from pathlib import Path

from collector.store import files

_STEP_BYTES = 8 << 20
_INCREMENTAL = 2


def excess(used: int, free: int, max_size: int) -> int:
    """The free bytes to give back. A few are left, or each burst would grow the file and shrink it again."""
    over = min(free, used + free - max_size)
    return over if over > max_size // 8 else 0


def give_back(sql: sqlite3.Connection, state_dir: Path, used: int, wanted: int) -> bool:
    """Frees a part of `wanted` bytes, so that commits need not wait for all. False if the disk has no room for that."""
    ((mode, page_size),) = sql.execute("SELECT * FROM pragma_auto_vacuum, pragma_page_size").fetchall()
    if mode == _INCREMENTAL:
        sql.executescript(f"PRAGMA incremental_vacuum({min(wanted, _STEP_BYTES) // page_size + 1})")
    elif files.spare_bytes(state_dir) > 2 * used:
        _rewrite(sql, state_dir)
    else:
        return False
    # The file shrinks at a checkpoint. If a reader is in the way of this one, a later one does it.
    sql.executescript("PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000")
    return True


def _rewrite(sql: sqlite3.Connection, state_dir: Path) -> None:
    """Once, for a file of the first release, which cannot move its pages. It is one transaction.

    The working copy goes beside the store: it may not fit in memory, and the service may write nowhere else.
    """
    folder = str(state_dir).replace("'", "''")
    try:
        sql.executescript(
            f"""PRAGMA temp_store = FILE; PRAGMA temp_store_directory = '{folder}';
                PRAGMA auto_vacuum = INCREMENTAL; VACUUM"""
        )
    finally:
        sql.executescript("PRAGMA temp_store_directory = ''; PRAGMA temp_store = MEMORY")
