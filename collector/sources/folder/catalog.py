"""Knows each file of a watched folder again, after it was renamed, or has been gone for a while."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from collector.sources.files import FileView
from collector.sources.folder.access import FolderPlace, birth_ns, join, open_file, place_of, readable_size
from collector.sources.folder.follower import Follower
from collector.sources.folder.known import Folder, Known
from collector.sources.folder.lineage import Lineage, other_form
from collector.sources.folder.pace import Patience
from collector.sources.folder.state import RUN, Followed, Membership
from collector.sources.intake import Intake
from collector.sources.opener import Opened
from collector.store import Store
from collector.wire import CoreState, names

#: How many deleted files a folder remembers: of one name, and in all.
_GONE_OF_A_NAME, _GONE_IN_A_FOLDER = 2, 4096


class Catalog:
    def __init__(
        self,
        root: Path,
        store: Store,
        intake: Intake,
        patience: Patience,
        logs: Sequence[str],
        clock: Callable[[], float],
    ) -> None:
        self.intake, self.patience, self.logs = intake, patience, logs
        self._root, self._store, self._clock = root, store, clock
        self.known = Known()
        self.lineage = Lineage(root, self.known, intake)
        states = intake.load(Followed | Membership)
        for key, state in sorted(states.items(), key=lambda it: getattr(it[1], "gone_at", None) or 0):
            self.take(key, state)

    def take(self, key: str, state: Followed | Membership) -> None:
        """A state from the store."""
        if isinstance(state, Followed):
            self.known.add(Follower(key, state, self))
        else:
            name = key.removeprefix(RUN)
            self.known.folder(state.folder_of(name)).runs[name] = state

    def identify(self, path: str, fd: int, place: FolderPlace) -> Follower | None:
        """The follower of a file that is new at `path`. None if it is a second link to a file that we follow."""
        status, birth = os.fstat(fd), birth_ns(fd)
        follower = next((it for it in self.known.by_inode.get(status.st_ino, ()) if _is_same_file(it, fd)), None)
        if follower and self.known.is_placed(follower) and self._is_at(follower.path, status):
            return None
        if follower := follower or self._restored(path, fd, birth):
            self.remove(follower)
            self.known.remove(follower)
        else:
            follower = Follower(uuid4().hex, Followed(b"", 0, 0), self)
        follower.arrive(path, status, birth, place)
        self.known.add(follower)
        if not follower.state.run and not follower.is_provisional:
            follower.has_relative = bool(self.lineage.relatives(follower))
            if names.is_appended_by_job(follower.name) and not follower.has_relative:
                self.enrol(follower)
        self._save(follower)
        return follower

    def remove(self, follower: Follower) -> None:
        """It is no longer at its path. It may have been renamed."""
        self.known.displace(follower)
        self.lineage.note_leaving(follower, self._clock())

    def bury(self, follower: Follower) -> None:
        """It was removed, and has not turned up elsewhere."""
        follower.state.gone_at = follower.state.gone_at or self._clock()
        self._save(follower)

    def forget_old(self, folder: Folder, is_busy: Callable[[Follower], bool]) -> None:
        now, of_name = self._clock(), dict[str, int]()
        for count, follower in enumerate(reversed(list(folder.left)), 1):
            state = follower.state
            if not state.gone_at or is_busy(follower):
                continue
            of_name[follower.name] = of_name.get(follower.name, 0) + 1
            is_old = now - state.gone_at > self.patience.remember_s
            if is_old and state.is_away and state.is_unmounted():
                state.gone_at = now
                self._save(follower)
            elif (
                is_old
                or not state.is_worth_keeping
                or (not state.is_away and (of_name[follower.name] > _GONE_OF_A_NAME or count > _GONE_IN_A_FOLDER))
            ):
                self._forget(follower)
        for name, free_at in self._names_free_at(folder).items():
            if now > free_at:
                del folder.runs[name]
                self.intake.save(RUN + name, None)

    def forgets_at(self, folder: Folder) -> float | None:
        gone = (it.state.gone_at + self.patience.remember_s for it in folder.left if it.state.gone_at)
        return min([*gone, *self._names_free_at(folder).values()], default=None)

    def locate(self, follower: Follower) -> None:
        """For a cursor of the first release, which does not know its folder."""
        self.known.remove(follower)
        follower.state.folder_id, follower.state.mount = place_of(self._root, follower.folder)
        self.known.add(follower)

    def earlier_path(self, follower: Follower) -> str | None:
        name = names.earlier_name(follower.name)
        return name and join(follower.folder, name)

    def is_log(self, path: str) -> bool:
        return names.is_log(path, self.logs)

    def open(self, follower: Follower, file: FileView) -> Opened:
        def beside(name: str, stack: ExitStack) -> int | None:
            for form in (name, other_form(name)):  # gzip may be half way through the folder
                if (fd := open_file(self._root, join(follower.folder, form))) is not None:
                    stack.callback(os.close, fd)
                    return fd if readable_size(fd, status := os.fstat(fd)) == status.st_size else None
            return None

        return Opened(file, follower.path, beside, self._store.state_dir)

    def inherit(self, follower: Follower, content: FileView) -> bool:
        return self.lineage.inherit(follower, content)

    def enrol(self, follower: Follower) -> None:
        self.lineage.enrol(follower, self._clock())

    def neighbours(self, follower: Follower) -> Iterator[Follower]:
        for other in self.known.folder(follower.folder).files.values():
            if (other.state.run, other.state.generation) == (follower.state.run, follower.state.generation):
                yield other

    def other_cores(self, follower: Follower) -> list[CoreState]:
        other = self.known.at(join(follower.folder, names.other_name(follower.name)))
        if other and other is not follower and other.state.decoder and other.state.origin() == follower.state.origin():
            return other.state.decoder.cores
        return []

    def _restored(self, path: str, fd: int, birth: int) -> Follower | None:
        """A file that is at its old path with another inode, as after some mounts, or a move to another disk."""
        status, name = os.fstat(fd), path.rpartition("/")[2]
        for follower in reversed(self.known.folder(path.rpartition("/")[0]).left):
            state = follower.state
            if (
                follower.name == name
                and state.decoder
                and (state.is_away or not (state.gone_at or state.is_overwritten))
            ):
                is_copy = (status.st_size, status.st_mtime_ns) == (state.size, state.mtime_ns)
                is_back = state.is_away and not state.is_unmounted()
                if (is_back or (is_copy and not 0 < birth <= status.st_mtime_ns)) and state.is_intact(fd):
                    return follower
        return None

    def _names_free_at(self, folder: Folder) -> dict[str, float]:
        """Not before the runs' records have left the store."""
        kept_s = max(self.patience.remember_s, self._store.limits.max_age)
        used = {it.state.run for it in folder if not it.state.gone_at or it.state.is_away}
        return {name: run.changed_at + kept_s for name, run in folder.runs.items() if name not in used}

    def _forget(self, follower: Follower) -> None:
        self.known.remove(follower)
        if follower.state.is_worth_keeping:
            self.intake.save(follower.key, None)

    def _save(self, follower: Follower) -> None:
        if follower.state.is_worth_keeping:
            self.intake.save(follower.key, follower.state)

    def _is_at(self, path: str, status: os.stat_result) -> bool:
        try:
            return os.path.samestat((self._root / path).lstat(), status)
        except OSError:
            return False


def _is_same_file(follower: Follower, fd: int) -> bool:
    """Inodes are reused, and a job that is run again writes the same bytes, so those two prove nothing."""
    state = follower.state
    proven = state.birth_ns != 0 or follower.fd is not None or state.looks_like(os.fstat(fd))
    return proven and not state.is_overwritten and state.is_open_as(fd)
