"""The files that we know in a watched folder, and the runs that they belong to.

A file keeps its cursor when it or its folder is renamed. One that takes another's place starts the run's next
generation, and so does the first file in a run whose files have all gone.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from collector.model.runs import origin_of
from collector.sources.files import FileView
from collector.sources.folder.access import birth_ns, fingerprint, open_file
from collector.sources.folder.follower import Follower
from collector.sources.folder.pace import Patience
from collector.sources.folder.state import Followed, Membership
from collector.sources.folder.tree import join
from collector.sources.intake import Intake
from collector.sources.opener import Opened
from collector.store import Store
from collector.wire import CoreState, names

_RUN = "run:"
#: How long the cursor of a file that has gone is kept, in case it turns up under another name.
_KEEP_GONE_S = 600


class Catalog:
    def __init__(self, root: Path, store: Store, intake: Intake, patience: Patience, logs: Sequence[str]) -> None:
        self._logs = logs
        self.intake, self.patience = intake, patience
        self._root, self._store = root, store
        self.folders: dict[str, dict[str, Follower]] = {}
        self._by_inode: dict[int, Follower] = {}
        self._gone: set[Follower] = set()
        self._runs: dict[str, Membership] = {}
        for key, state in intake.load(Followed | Membership).items():
            if isinstance(state, Membership):
                self._runs[key.removeprefix(_RUN)] = state
            elif state.gone_at:
                self._gone.add(follower := Follower(key, state, self))
                self._by_inode.setdefault(state.inode, follower)
            else:
                self._place(Follower(key, state, self))

    def __iter__(self) -> Iterator[Follower]:
        for files in self.folders.values():
            yield from files.values()

    def at(self, path: str) -> Follower | None:
        folder, _, name = path.rpartition("/")
        return self.folders.get(folder, {}).get(name)

    def identify(self, path: str, fd: int) -> Follower | None:
        """The follower of a file that is new at `path`. None if it is a second link to a file that we follow."""
        status = os.fstat(fd)
        follower = self._by_inode.get(status.st_ino)
        if follower and _is_same_file(follower, fd):
            if self.at(follower.path) is follower and self._is_at(follower.path, status):
                return None
            self.remove(follower)
            self._gone.discard(follower)
            follower.state.path, follower.state.gone_at = os.fsencode(path), None
            self._save(follower)
        else:
            follower = Follower(uuid4().hex, Followed(os.fsencode(path), status.st_ino, birth_ns(fd)), self)
        self._place(follower)
        return follower

    def remove(self, follower: Follower) -> None:
        """It is no longer at its path. It may have been renamed."""
        folder, name = follower.folder, follower.name
        if self.at(follower.path) is follower:
            del self.folders[folder][name]
            if not self.folders[folder]:
                del self.folders[folder]
        if run := self._runs.get(follower.state.run):
            run.generation, run.changed_at = max(run.generation, follower.state.last_generation), time.time()
            self.intake.save(_RUN + follower.state.run, run)

    def bury(self, follower: Follower) -> None:
        """It was removed, and has not turned up elsewhere."""
        follower.state.gone_at = follower.state.gone_at or time.time()
        self._gone.add(follower)
        self._save(follower)

    def forget_old(self) -> None:
        now, max_age_s = time.time(), self._store.limits.max_age
        for follower in [it for it in self._gone if now - (it.state.gone_at or 0) > min(_KEEP_GONE_S, max_age_s)]:
            if follower.fd is None:
                self._gone.remove(follower)
                self.intake.save(follower.key, None)
                if self._by_inode.get(follower.state.inode) is follower:
                    del self._by_inode[follower.state.inode]
        # By now its records have left the store too, so the name is free.
        if old := {name for name, run in self._runs.items() if now - run.changed_at > max_age_s}:
            for name in old - {follower.state.run for follower in self}:
                del self._runs[name]
                self.intake.save(_RUN + name, None)

    def earlier_path(self, follower: Follower) -> str | None:
        name = names.earlier_name(follower.name)
        return name and join(follower.folder, name)

    def is_log(self, path: str) -> bool:
        return names.is_log(path, self._logs)

    def open(self, follower: Follower, file: FileView) -> Opened:
        def beside(name: str, stack: ExitStack) -> int | None:
            if (fd := open_file(self._root, join(follower.folder, name))) is not None:
                stack.callback(os.close, fd)
            return fd

        return Opened(file, follower.path, beside, self._store.state_dir)

    def enrol(self, follower: Follower, content: FileView) -> bool:
        state, folder = follower.state, follower.folder
        if state.gzipped and self._was_read_unpacked(follower.path.removesuffix(".gz"), content):
            return False
        state.run = name = run_of(follower)
        member = origin_of(follower.name)["run"]
        run = self._runs.setdefault(name, Membership())
        others = (it.state for it in self.folders.get(folder, {}).values() if it is not follower)
        if member in run.members or (run.members and not any(other.run == name for other in others)):
            run.generation, run.members = run.generation + 1, set()
        run.members.add(member)
        state.generation, run.changed_at = run.generation, time.time()
        self.intake.save(_RUN + name, run)
        return True

    def neighbours(self, follower: Follower) -> Iterator[Follower]:
        for other in self.folders.get(follower.folder, {}).values():
            if (other.state.run, other.state.generation) == (follower.state.run, follower.state.generation):
                yield other

    def other_cores(self, follower: Follower) -> list[CoreState]:
        other = self.at(join(follower.folder, names.other_name(follower.name)))
        if other and other is not follower and other.state.decoder and other.state.origin() == follower.state.origin():
            return other.state.decoder.cores
        return []

    def _place(self, follower: Follower) -> None:
        folder, name = follower.folder, follower.name
        self.folders.setdefault(folder, {})[name] = self._by_inode[follower.state.inode] = follower

    def _save(self, follower: Follower) -> None:
        if follower.state.decoder or follower.state.gzipped:  # of an unrelated file there is nothing to keep
            self.intake.save(follower.key, follower.state)

    def _is_at(self, path: str, status: os.stat_result) -> bool:
        try:
            return os.path.samestat((self._root / path).lstat(), status)
        except OSError:
            return False

    def _was_read_unpacked(self, path: str, content: FileView) -> bool:
        candidates = filter(None, [self.at(path), *(it for it in self._by_inode.values() if it.path == path)])
        this = False, content.size, fingerprint(content.fd, content.size)
        return any(it.state.decoder and (it.state.gzipped, it.state.size, it.state.crc) == this for it in candidates)


def run_of(follower: Follower) -> str:
    """Stream files share their folder's run. Any other file is a run of its own."""
    path = follower.folder or "." if names.is_appended_by_job(follower.name) else follower.path
    return origin_of(path)["run"]


def _is_same_file(follower: Follower, fd: int) -> bool:
    """Inodes are reused, and a job that is run again writes the same bytes, so those two prove nothing."""
    state = follower.state
    proven = state.birth_ns != 0 or follower.fd is not None or state.looks_like(os.fstat(fd))
    return proven and state.is_open_as(fd)
