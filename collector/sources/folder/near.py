"""The folders that changed last. Only these have an inotify watch, and only these are looked at when we start."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from asyncinotify import Inotify, Mask, Watch

from collector.sources.folder.access import ancestors
from collector.sources.folder.state import Stamp

Stamps = list[tuple[bytes, Stamp]]

_MASK = Mask.MODIFY | Mask.CREATE | Mask.DELETE | Mask.MOVE | Mask.ATTRIB | Mask.ONLYDIR | Mask.EXCL_UNLINK
#: How many are kept of the folders with files, each of which costs a listing, and of those without.
_MOST = {True: 512, False: 4096}


class Near:
    def __init__(self, root: Path, inotify: Inotify | None, saved: Stamps) -> None:
        self._root, self._inotify = root, inotify
        self.stamps = {os.fsdecode(folder): stamp for folder, stamp in saved}
        self.folder_of: dict[Watch, str] = {}
        self._watches: dict[str, Watch] = {}
        self._is_saved, self._added = True, 0

    def watch(self, folder: str) -> None:
        if self._inotify:
            watch = self._inotify.add_watch(self._root / folder, _MASK | Mask.DONT_FOLLOW if folder else _MASK)
            if self._watches.get(folder) is not watch:
                self._unwatch(folder)
            self._watches[folder], self.folder_of[watch] = watch, folder

    def note(self, folder: str, stamp: Stamp) -> None:
        was = self.stamps.get(folder)
        self._is_saved &= was is not None and (was.inode, was.ctime_ns) == (stamp.inode, stamp.ctime_ns)
        self.stamps[folder] = stamp
        if was:
            stamp.active_ns = max(stamp.active_ns, was.active_ns)
        for above in filter(None, map(self.stamps.get, ancestors(folder))):
            above.active_ns = max(above.active_ns, stamp.active_ns)
        self._added += was is None
        if self._added > _MOST[True] // 8:
            self._trim()

    def drop(self, folder: str) -> None:
        self._is_saved &= self.stamps.pop(folder, None) is None
        self._unwatch(folder)

    def below(self, folder: str) -> Iterator[str]:
        prefix = f"{folder}/"
        return (it for it in self.stamps if it.startswith(prefix))

    def unsaved(self) -> Stamps | None:
        if self._is_saved:
            return None
        self._trim()
        self._is_saved = True
        return [(os.fsencode(folder), stamp) for folder, stamp in self.stamps.items()]

    def _trim(self) -> None:
        self._added = 0
        for has_files, most in _MOST.items():
            folders = [folder for folder, stamp in self.stamps.items() if folder and stamp.has_files is has_files]
            if len(folders) > most:
                folders.sort(key=lambda it: (self.stamps[it].active_ns, -len(it)))
                for folder in folders[:-most]:
                    self.drop(folder)

    def _unwatch(self, folder: str) -> None:
        """A folder that was renamed has taken its watch along."""
        if self._inotify and (watch := self._watches.pop(folder, None)) and self.folder_of.get(watch) == folder:
            del self.folder_of[watch]
            with suppress(OSError):
                self._inotify.rm_watch(watch)
