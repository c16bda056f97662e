"""The runs in a watched folder, and what the store knows of each."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from collector.settings.config import Watch
from collector.sources.checkpoint import Checkpoints
from collector.sources.folder.access import ancestors, join
from collector.sources.folder.shelves import shelved_files
from collector.sources.folder.state import Followed, Membership
from collector.store.tables import Tables
from collector.store.visitor import Visitor
from collector.wire import names

Inode = tuple[int, int]
_Files = dict[str, os.stat_result]

_MAX_DEPTH = 32
_FOLDERS_A_LOOK = 256


@dataclass(slots=True)
class RunFiles:
    """The files that a job wrote in one folder, or one other dump file."""

    root: Path
    folder: str
    #: Below the root. It is where the run lies now, whatever it was called when it was collected.
    path: str
    files: tuple[str, ...]
    #: What `signature` gave for the files.
    signature: int
    #: Those of the files, and of each folder from theirs up to the root.
    inodes: tuple[Inode, ...]
    owner: int
    size: int
    written_at: float
    #: The files' last change of any kind, which nobody can set back.
    changed_at: float
    is_appended: bool
    is_collected: bool
    is_published: bool
    #: Also true if the store no longer knows.
    has_failed: bool


class Inventory:
    def __init__(self, watch: Watch, visitor: Visitor) -> None:
        self._root, self._source, self._visitor = watch.path, watch.name, visitor
        #: Folders that could not be listed.
        self.unreadable: list[OSError] = []
        self._awake: dict[str, list[Followed]] = {}
        self._unpublished: set[str] = set()
        self._folders: dict[str, Inode] = {}
        visitor.look(self._read_head)

    def runs(self) -> Iterator[RunFiles]:
        listings = self._listings()
        while some := dict(islice(listings, _FOLDERS_A_LOOK)):
            yield from self._visitor.look(partial(self._runs_in, some))

    def _read_head(self, tables: Tables) -> None:
        for state in Checkpoints(tables.cursors(self._source)).load(Followed | Membership).values():
            if isinstance(state, Followed):
                self._awake.setdefault(os.fsdecode(state.path).rpartition("/")[0], []).append(state)
        for _, run in tables.runs():
            if run.source == self._source and run.last_seq > tables.sent["records"]:
                self._unpublished |= {run.run, run.run.rpartition("#")[0], *ancestors(run.run)}

    def _listings(self) -> Iterator[tuple[str, _Files]]:
        top = self._root.resolve()
        try:
            for path, subfolders, entries, fd in os.fwalk(top, onerror=self.unreadable.append):
                folder = "/".join(Path(path).relative_to(top).parts)
                self._folders[folder] = inode_of(os.fstat(fd))
                if folder.count("/") >= _MAX_DEPTH:
                    subfolders.clear()
                if files := regular_files(fd, entries):
                    yield folder, files
        except OSError as error:
            self.unreadable.append(error)

    def _runs_in(self, listings: dict[str, _Files], tables: Tables) -> list[RunFiles]:
        runs = []
        for folder, files in listings.items():
            known = [*self._awake.get(folder, ()), *shelved_files(tables, self._source, folder)]
            states = {os.fsdecode(it.path).rpartition("/")[2]: it for it in known if not it.gone_at}
            appended = {name: status for name, status in files.items() if names.is_appended_by_job(name)}
            if appended:
                runs.append(self._run(tables, folder, folder or ".", appended, states))
            for name in files.keys() - appended.keys():
                # Only the daemon can tell a dump from any other file.
                decoder = states[name].decoder if name in states else None
                if decoder and not decoder.is_log:
                    runs.append(self._run(tables, folder, join(folder, name), {name: files[name]}, states))
        return runs

    def _run(self, tables: Tables, folder: str, path: str, files: _Files, states: dict[str, Followed]) -> RunFiles:
        read = [state for name, status in files.items() if (state := states.get(name)) and state.looks_like(status)]
        failed = {run: tables.has_failed(self._source, run) for run in {it.run for it in read}}
        statuses, is_appended = list(files.values()), names.is_appended_by_job(next(iter(files)))
        # Of a job's many files, only the tap's and the console's are held open.
        held = (status for name, status in files.items() if not names.core_in_name(name))
        return RunFiles(
            root=self._root,
            folder=folder,
            path=path,
            files=tuple(map(sys.intern, files)),
            signature=signature(files),
            inodes=(*map(inode_of, held), *(self._folders[it] for it in (folder, *ancestors(folder)))),
            owner=statuses[0].st_uid,
            size=sum(512 * it.st_blocks for it in statuses),
            written_at=max(it.st_mtime for it in statuses),
            changed_at=max(it.st_ctime for it in statuses),
            is_appended=is_appended,
            is_collected=len(read) == len(files) and all(map(_is_all_read, read)),
            is_published=self._unpublished.isdisjoint(failed.keys() - {""}),
            has_failed=any(_has_failed(it, failed[it.run]) for it in read),
        )


def _is_all_read(state: Followed) -> bool:
    return state.settled and not state.is_too_sparse and bool(state.decoder or state.gzipped or not state.size)


def _has_failed(state: Followed, by_index: bool | None) -> bool:
    if state.has_failed is None and by_index is None:
        return bool(state.decoder and any(core.n for core in state.decoder.cores))
    return bool(state.has_failed or by_index)


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def regular_files(folder: int, entries: Iterable[str]) -> _Files:
    files = {}
    for name in entries:
        try:
            status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            files[name] = status
    return files


def signature(files: _Files) -> int:
    return hash(frozenset((name, it.st_ino, it.st_size, it.st_mtime_ns) for name, it in files.items()))
