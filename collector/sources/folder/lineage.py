"""Which run a new file belongs to, and whether it is only another form of a file that we have read.

A job's file joins the run of the files beside it, under whatever name their folder now has. One that takes another's
place starts the run's next generation, and so does the first file in a run whose files have all gone. That is settled
when the file is found and not when it is read, by which time the others may have been deleted.
"""

import copy
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from collector.model.runs import origin_of
from collector.sources.files import FileView
from collector.sources.folder.access import fingerprint, join, opening
from collector.sources.folder.follower import Follower
from collector.sources.folder.known import Known
from collector.sources.folder.state import RUN, Membership
from collector.sources.intake import Intake
from collector.wire import names


class Lineage:
    def __init__(self, root: Path, known: Known, intake: Intake) -> None:
        self._root, self._known, self._intake = root, known, intake

    def enrol(self, follower: Follower, now: float) -> None:
        state, folder = follower.state, self._known.folder(follower.folder)
        name, member = run_of(follower), _member(follower)
        run = folder.runs.get(name)
        if names.is_appended_by_job(follower.name) and (sibling := self._sibling(follower, name, run)):
            state.run, state.generation = sibling.state.run, sibling.state.generation
            if not run or (state.run, state.generation) != (name, run.generation):
                return
        else:
            run = run or folder.runs.setdefault(name, Membership())
            run.generation, run.members = run.generation + bool(run.members), set()
            state.run, state.generation = name, run.generation
        run.members.add(member)
        run.changed_at, run.folder = now, os.fsencode(follower.folder)
        self._intake.save(RUN + name, run)

    def note_leaving(self, follower: Follower, now: float) -> None:
        if run := self._known.folder(follower.folder).runs.get(follower.state.run):
            run.generation, run.changed_at = max(run.generation, follower.state.last_generation), now
            self._intake.save(RUN + follower.state.run, run)

    def relatives(self, follower: Follower) -> list[Follower]:
        """The files that it may have been packed or unpacked from, or into. The latest comes first."""
        found = [
            other
            for other in self._known.by_name.get(other_form(follower.name), ())
            if _share_a_folder(follower, other) or follower.mtime_seen in _kept_times(other)
        ]
        # It may have been packed and unpacked again while we did not look.
        namesakes = self._known.by_name.get(follower.name, {}).keys() & self._known.folder(follower.folder).left.keys()
        found += [
            other
            for other in namesakes - {follower}
            if not other.state.is_overwritten
            if _share_a_folder(follower, other) and (_is_packed(other) or follower.mtime_seen in _kept_times(other))
        ]
        return sorted(found, key=lambda it: it.state.gone_at or float("inf"), reverse=True)

    def awaits_relative(self, follower: Follower) -> bool:
        """Whether one is still being read, so that what is left for this file is not yet known."""
        if follower.state.run:
            return False
        elders = (it for it in self.relatives(follower) if it.state.run or _is_packed(follower) > _is_packed(it))
        for elder in (it for it in elders if not it.is_provisional):
            with opening(self._root, elder.path) as at_path:
                fd = elder.fd if at_path is None or not elder.state.is_open_as(at_path) else at_path
                if fd is not None and not (elder.state.settled and elder.state.looks_like(os.fstat(fd))):
                    return True
        return False

    def has_heir(self, follower: Follower) -> bool:
        """Whether a file that is yet to be read may be this one in another form."""
        return any(not (it.state.run or it.state.settled or it.state.gone_at) for it in self.relatives(follower))

    def inherit(self, follower: Follower, content: FileView) -> bool:
        """If it is another form of a known file, it goes on where that stopped. True if that leaves nothing to read."""
        state = follower.state
        for elder in self.relatives(follower):
            if elder.state.run and self._is_form_of(follower, content, elder):
                was = elder.state
                state.run, state.generation, state.has_failed = was.run, was.generation, was.has_failed
                state.decoder, state.activity = copy.deepcopy((was.decoder, was.activity))
                if not self._is_in(elder.folder, elder):
                    was.is_passed_on = True
                    self._intake.save(elder.key, was)
                return bool(was.decoder) and was.settled and content.size <= was.content[0]
        return False

    def _is_form_of(self, follower: Follower, content: FileView, elder: Follower) -> bool:
        """A job that is run again writes the same bytes, so those alone prove nothing."""
        size, crc = elder.state.content
        if content.size >= size and fingerprint(content.fd, size) != crc:
            return False
        has_its_time = content.size == size and follower.mtime_seen in _kept_times(elder)
        if not _share_a_folder(follower, elder):
            return has_its_time and not self._is_in(elder.folder, elder)
        if elder.state.gzipped:
            return has_its_time
        if content.size >= size:
            return True
        with opening(self._root, elder.path) as fd:  # it has grown since it was packed
            return fd is not None and fingerprint(fd, content.size) == fingerprint(content.fd, content.size)

    def _sibling(self, follower: Follower, name: str, run: Membership | None) -> Follower | None:
        """A file in its folder whose run it joins."""
        member, files = _member(follower), self._known.folder(follower.folder).files.values()
        if run and member not in run.members:  # the usual case, which needs no look at the disk
            for other in files:
                if _generation_of(other) == (name, run.generation) and _share_a_folder(follower, other):
                    return other
        others = [it for it in self._of_its_folder(follower) if it.state.run and names.is_appended_by_job(it.name)]
        for other in sorted(others, key=lambda it: (it.state.run == name, it.state.generation), reverse=True):
            if self._is_in(follower.folder, other) or self._is_repacked_in(follower.folder, other):
                taken = {_member(it) for it in others if _generation_of(it) == _generation_of(other)}
                if run and _generation_of(other) == (name, run.generation):
                    taken |= run.members
                return None if member in taken else other
        return None

    def _of_its_folder(self, follower: Follower) -> Iterator[Follower]:
        if folder_id := follower.state.folder_id:
            yield from self._known.by_folder_id[folder_id]
        yield from (it for it in self._known.folder(follower.folder) if not (folder_id and it.state.folder_id))

    def _is_in(self, folder: str, follower: Follower) -> bool:
        with suppress(OSError), opening(self._root, join(folder, follower.name)) as fd:
            return fd is not None and follower.state.is_open_as(fd)
        return False

    def _is_repacked_in(self, folder: str, follower: Follower) -> bool:
        with suppress(OSError), opening(self._root, join(folder, other_form(follower.name))) as fd:
            return fd is not None and os.fstat(fd).st_mtime_ns >= follower.state.mtime_ns // 10**9 * 10**9
        return False


def run_of(follower: Follower) -> str:
    """Stream files share their folder's run. Any other file is a run of its own."""
    path = follower.folder or "." if names.is_appended_by_job(follower.name) else follower.path
    return origin_of(path)["run"]


def other_form(name: str) -> str:
    return name.removesuffix(".gz") if name.endswith(".gz") else f"{name}.gz"


def _is_packed(follower: Follower) -> bool:
    return follower.name.endswith(".gz")


def _generation_of(follower: Follower) -> tuple[str, int]:
    return follower.state.run, follower.state.generation


def _member(follower: Follower) -> str:
    return origin_of(follower.name.removesuffix(".gz"))["run"]


def _share_a_folder(one: Follower, other: Follower) -> bool:
    ids = one.state.folder_id, other.state.folder_id
    return ids[0] == ids[1] if all(ids) else one.folder == other.folder


def _kept_times(follower: Follower) -> tuple[int, int]:
    """gzip and gunzip give the new file the old one's time, and some only to the second."""
    return follower.mtime_seen, follower.mtime_seen // 10**9 * 10**9
