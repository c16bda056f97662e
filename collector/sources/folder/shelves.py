"""Keeps the cursors of quiet folders in the store alone, so that finished runs cost no memory and no time at a start.

A folder's shelf is one row. Rows called marks lead to it from what a file keeps when it is moved or packed: its time of
change, and the identity of its folder. A folder is either awake or shelved, and changes sides within one commit.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from uuid import uuid4

from collector.sources.checkpoint import UNREADABLE, pack, restore, unpack
from collector.sources.folder.catalog import Catalog
from collector.sources.folder.follower import Follower
from collector.sources.folder.near import Stamps
from collector.sources.folder.recent import RecentCores
from collector.sources.folder.state import RUN, Followed, Membership, ShelvedFolder
from collector.store import Store
from collector.store.tables import SHELVED, Tables

_FOLDER, _MARK, _NEAR = f"{SHELVED}folder/", f"{SHELVED}mark/", f"{SHELVED}near"
_LAST = chr(0x10FFFF)
#: An archive may give all its files one time.
_FOLDERS_A_MARK = 64
_PAGE, _SHELVED_AT_ONCE = 32, 16


class Shelves:
    def __init__(self, source: str, store: Store, catalog: Catalog) -> None:
        self._source, self._store, self._catalog = source, store, catalog
        self._known, self._intake = catalog.known, catalog.intake
        self._looked_at = -math.inf

    async def differs(self, folder: str, files: Mapping[str, os.stat_result]) -> bool:
        """Whether a folder that is not awake holds other files than when it was shelved."""
        row = await self._store.look(lambda tables: self._row(tables, _FOLDER + folder))
        listed = self._digest((name, it.st_ino, it.st_size, it.st_mtime_ns) for name, it in files.items())
        try:
            return listed != (restore(row, ShelvedFolder).digest if row else b"")
        except UNREADABLE:
            return True

    async def wake(self, folders: Iterable[str]) -> None:
        if not (asleep := {it for it in folders if it not in self._known.folders}):
            return
        rows = await self._store.look(lambda tables: {it: self._row(tables, _FOLDER + it) for it in asleep})
        for folder, row in rows.items():
            self._known.folder(folder)
            if row:
                self._take_down(folder, row)

    async def recall(self, newcomers: Iterable[tuple[int, int]]) -> None:
        """Wakes the folders that files may have come from. Each is given by its time of change and its folder's id."""
        prefixes = {prefix for newcomer in newcomers for prefix in _marks(*newcomer)}

        def marked(tables: Tables) -> list[str]:
            found = ((it, tables.shelved(self._source, it, it + _LAST, _FOLDERS_A_MARK)) for it in prefixes)
            return [key.removeprefix(prefix) for prefix, keys in found for key in keys]

        await self.wake(await self._store.look(marked))

    async def put_away_quiet(self, now: float, is_busy: Callable[[Follower], bool], recent: RecentCores) -> bool:
        """Whether it found any. The `recent` files stay, so that a restart still shows the cores of a hung job."""
        shelve_s, quiet = self._catalog.patience.shelve_s, list[str]()
        if 0 <= now - self._looked_at < min(1, shelve_s):
            return False
        shown = None
        for path, folder in self._known.folders.items():
            # Written so that a clock that is set back holds nothing up.
            if not 0 < folder.tidied_until - now <= shelve_s:
                folder.tidied_until = now + shelve_s
                self._catalog.forget_old(folder, is_busy)
            if 0 < folder.awake_until - now <= shelve_s or any(map(is_busy, folder)):
                continue
            shown = recent.folders(self._known) if shown is None else shown
            if path in shown:
                folder.awake_until = now + shelve_s
            else:
                self._catalog.forget_old(folder, is_busy)
                quiet.append(path)
                if len(quiet) == _SHELVED_AT_ONCE:
                    break
        else:
            self._looked_at = now
        if quiet:
            await self._put_away(quiet)
        return bool(quiet)

    async def _put_away(self, folders: list[str]) -> None:
        """Returns once the store has them, since that is where `wake` looks."""
        await self._intake.flush()
        runs = {it.state.run for folder in folders for it in self._known.folders[folder].files.values()} - {""}
        failed = await self._store.look(lambda tables: {run: tables.has_failed(self._source, run) for run in runs})
        for folder in folders:
            self._put_up(folder, failed)
        await self._intake.flush()

    async def page(self, after: str | None) -> dict[str, ShelvedFolder | None]:
        """The next few shelves, by folder. None stands for one that cannot be read."""
        first = _FOLDER if after is None else f"{_FOLDER}{after}\0"
        rows = await self._store.look(lambda tables: tables.shelved(self._source, first, _FOLDER + _LAST, _PAGE))
        return {key.removeprefix(_FOLDER): _shelf_in(row) for key, row in rows.items()}

    async def near(self) -> Stamps:
        row = await self._store.look(lambda tables: self._row(tables, _NEAR))
        try:
            return restore(row, Stamps) if row else []
        except UNREADABLE:  # then every folder is listed
            return []

    def save_near(self, stamps: Stamps) -> None:
        self._intake.save(_NEAR, stamps)

    def _put_up(self, path: str, failed: Mapping[str, bool | None]) -> None:
        folder = self._known.folders[path]
        for follower in list(folder.files.values()):
            if (has_failed := failed.get(follower.state.run)) is not None:
                follower.state.has_failed = follower.state.has_failed or has_failed
            if not follower.state.folder_id:
                self._catalog.locate(follower)
        digest = self._digest((name, *it.state.looks) for name, it in folder.files.items())
        forgets_at, states = self._catalog.forgets_at(folder), dict[str, Followed | Membership]()
        for follower in list(folder):
            self._known.remove(follower)
            if follower.state.is_worth_keeping:
                states[str(len(states))] = follower.state
                self._intake.save(follower.key, None)
        for name, run in self._known.folders.pop(path).runs.items():
            states[RUN + name] = run
            self._intake.save(RUN + name, None)
        if digest or states:
            self._intake.save(_FOLDER + path, ShelvedFolder(pack(list(states.items())), digest, forgets_at))
            for key in _marks_of(path, states.values()):
                self._intake.save(key, True)

    def _take_down(self, folder: str, row: bytes) -> None:
        self._intake.save(_FOLDER + folder, None)
        try:
            states = _states_in(row)
        except UNREADABLE as error:
            self._intake.announce_unreadable(str(error))
            return
        for key in _marks_of(folder, states.values()):
            self._intake.save(key, None)
        for name, state in states.items():
            key = name if isinstance(state, Membership) else uuid4().hex
            self._catalog.take(key, state)
            self._intake.save(key, state)

    def _row(self, tables: Tables, key: str) -> bytes | None:
        return tables.shelved(self._source, key, key).get(key)

    def _digest(self, files: Iterable[tuple[str, int, int, int]]) -> bytes:
        """Empty for no files. Other `logs` may make a dump of a file that was none."""
        listed = sorted(files)
        return blake2b(ascii((listed, list(self._catalog.logs))).encode(), digest_size=16).digest() if listed else b""


def shelved_files(tables: Tables, source: str, folder: str) -> list[Followed]:
    """For those who visit the store."""
    row = tables.shelved(source, _FOLDER + folder, _FOLDER + folder).get(_FOLDER + folder)
    try:
        return [it for it in _states_in(row).values() if isinstance(it, Followed)] if row else []
    except UNREADABLE:
        return []


def _shelf_in(row: bytes) -> ShelvedFolder | None:
    try:
        shelf: ShelvedFolder = restore(row, ShelvedFolder)
    except UNREADABLE:
        return None
    return shelf


def _states_in(row: bytes) -> dict[str, Followed | Membership]:
    return dict(unpack(restore(row, ShelvedFolder).states, Followed | Membership))


def _marks(mtime_ns: int, folder_id: int) -> Iterator[str]:
    yield f"{_MARK}t{mtime_ns:x}/"
    if folder_id:
        yield f"{_MARK}f{folder_id:x}/"


def _marks_of(folder: str, states: Iterable[Followed | Membership]) -> set[str]:
    files = (it for it in states if isinstance(it, Followed))
    return {prefix + folder for it in files for prefix in _marks(it.mtime_ns, it.folder_id)}
