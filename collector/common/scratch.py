"""What is too much for memory waits on disk, in a place that vanishes with its owner or the process."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from collector.common.errors import AscdumpError


def scratch_database(schema: str) -> sqlite3.Connection:
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
    return database


@contextmanager
def keeping(what: str, failure: type[Exception] = sqlite3.OperationalError) -> Iterator[None]:
    """Explains a full disk."""
    try:
        yield
    except failure as error:
        raise AscdumpError(f"cannot keep {what} on disk ({error}); set TMPDIR to a folder with room") from error
