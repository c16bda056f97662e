"""Deletes a job's files. It runs as root in folders that any user may change, so each step is relative to an open
folder and follows no link."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from collector.sources.folder.access import ancestors, open_folder
from collector.sources.prune.plan import JobFiles
from collector.sources.prune.survey import Inode, RunFiles, inode_of, regular_files, signature
from collector.wire import names


def remove(job: JobFiles, is_in_use: Callable[[Inode], bool]) -> bool:
    """False if it has changed since it was surveyed. Raises OSError."""
    for run in job.runs:
        with _opened(run, run.folder) as folder:
            if not _is_unchanged(run, folder):
                return False
    for run in job.runs:
        with _opened(run, run.folder) as folder:
            if not _is_unchanged(run, folder):
                return False
            for name in run.files:
                os.unlink(name, dir_fd=folder)
        with suppress(OSError):  # at the first that is not empty, or that a job has claimed
            _remove_empty_folders(run, is_in_use)
    return True


def _is_unchanged(run: RunFiles, folder: int) -> bool:
    entries = list(filter(names.is_appended_by_job, os.listdir(folder))) if run.is_appended else run.files
    return signature(regular_files(folder, entries)) == run.signature


def _remove_empty_folders(run: RunFiles, is_in_use: Callable[[Inode], bool]) -> None:
    for path in filter(None, (run.folder, *ancestors(run.folder))):
        above, _, name = path.rpartition("/")
        with _opened(run, above) as parent, _opened(run, path) as folder:
            if is_in_use(inode_of(os.fstat(folder))):
                return
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.rmdir(name, dir_fd=parent)


@contextmanager
def _opened(run: RunFiles, folder: str) -> Iterator[int]:
    fd = open_folder(run.root, folder, os.O_RDONLY)
    try:
        yield fd
    finally:
        os.close(fd)
