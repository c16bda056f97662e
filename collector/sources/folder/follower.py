"""Reads one file of a watched folder, a turn at a time, and says when it should be read again."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from typing import Protocol

from collector.common.errors import AscdumpError
from collector.model.records import loss
from collector.model.runs import origin_of
from collector.sources.files import FileView, Shrank, ZeroPadded
from collector.sources.folder.access import MAX_HOLE, FolderPlace, fingerprint, readable_size
from collector.sources.folder.pace import Pace, Patience
from collector.sources.folder.state import Followed
from collector.sources.intake import Intake
from collector.sources.opener import Opened, number_on
from collector.wire import CoreState, Decoded, Ending, names
from collector.wire.console.decoder import is_text

#: What rsync, browsers and scripts call a file until its copy is complete.
_PROVISIONAL_NAME = re.compile(r"\..*|.*\.(part|partial|filepart|crdownload|tmp)")
_PROVISIONAL_FOLDER = re.compile(r"\.(part|partial|filepart)/")
_TURN_BYTES = 256 << 10
#: While no other file waits, one takes this many turns at once.
_TURNS_ALONE = 8
#: Damage and zeros take time to read and give no bytes.
_TURN_S = 0.02


class Surroundings(Protocol):
    """What a follower needs of the folder."""

    intake: Intake
    patience: Patience

    def is_log(self, path: str) -> bool:
        """Whether the configuration says that text there is a job's console."""

    def open(self, follower: "Follower", file: FileView) -> Opened: ...

    def inherit(self, follower: "Follower", content: FileView) -> bool:
        """Gives it the run and cursor of the file that it was packed or unpacked from. True if all is read."""

    def enrol(self, follower: "Follower") -> None:
        """Gives it its run."""

    def neighbours(self, follower: "Follower") -> Iterator["Follower"]:
        """The files of its run."""

    def other_cores(self, follower: "Follower") -> list[CoreState]:
        """This file's core as it stands in its other file."""


class Follower:
    def __init__(self, key: str, state: Followed, folder: Surroundings) -> None:
        self.key, self.state, self.pace = key, state, Pace(folder.patience)
        self.fd: int | None = None
        self.size_seen, self.mtime_seen = state.size, state.mtime_ns
        #: It may be a known file that is being packed or unpacked, which only its whole content can show.
        self.has_relative = False
        self._name_it(os.fsdecode(state.path))
        self.timer: asyncio.TimerHandle | None = None
        #: When the last read began that reached the end of the file.
        self.read_to_at = self._began_at = 0.0
        self._folder = folder
        # The read in progress.
        self._opened: Opened | None = None
        self._opening: Iterator[None] | None = None
        self._decoding: Iterator[Decoded] | None = None
        self._ending = Ending.OPEN

    @property
    def is_live(self) -> bool:
        """Whether it is read as it grows."""
        if self.state.gzipped:
            return False
        if decoder := self.state.decoder:
            return decoder.grows
        if self.has_relative or self.is_provisional:
            return False
        return not self.name.endswith(".gz") and (names.is_appended_by_job(self.name) or self._folder.is_log(self.path))

    @property
    def is_reading(self) -> bool:
        return self._opening is not None

    @property
    def is_holding(self) -> bool:
        """Whether records in doubt are waiting for more bytes."""
        return self.fd is not None and self.pace.hold_until is not None

    @property
    def is_provisional(self) -> bool:
        return not self.state.run and bool(
            _PROVISIONAL_NAME.fullmatch(self.name) or _PROVISIONAL_FOLDER.search(self.path)
        )

    @property
    def quiet_s(self) -> float:
        """How long a copy must rest before it is read. A run is named after its file, so we wait for the last name."""
        return self.pace.patience.rename_s if self.is_provisional else self.pace.patience.hold_s

    def arrive(self, path: str, status: os.stat_result, birth_ns: int, place: FolderPlace) -> None:
        state = self.state
        if state.inode != status.st_ino:
            self.close()
        state.path, state.inode, state.birth_ns = os.fsencode(path), status.st_ino, birth_ns
        state.folder_id, state.mount = place
        state.gone_at, state.is_away, state.is_passed_on = None, False, False
        self.mtime_seen = status.st_mtime_ns
        self._name_it(path)

    def close(self) -> None:
        self._stop_reading()
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    async def take_turn(self, now: float, is_alone: bool) -> float | None:
        """When the next turn is due. None if only a change calls for one.

        Raises Shrank if the file no longer holds what we have read of it.
        """
        assert self.fd is not None
        state, intake = self.state, self._folder.intake
        self._opening = self._opening or self._begin(self.fd, now)
        for _ in self._opening:
            return 0
        if self._decoding is None or state.decoder is None:
            self._stop_reading()
            if state.gzipped and not state.looks_like(os.fstat(self.fd)):
                return self.pace.quiet_at(now, self.quiet_s)
            return self._after_read(now) if state.gzipped and not state.settled else None
        number_on(state.decoder, self._folder.other_cores(self))
        decoders = (other.state.decoder for other in self._folder.neighbours(self))
        state.decoder.learn(state.size, (it.resends for it in decoders if it))
        intake.save(self.key, state)
        enough = intake.size + _TURN_BYTES * (_TURNS_ALONE if is_alone else 1)
        for decoded in self._decoding:
            if decoded.items:
                if not state.is_intact(self.fd):  # checked after reading, so that no mix of two files goes out
                    raise Shrank
                intake.add(state.origin(decoded.part), decoded.items)
                self.pace.hold_until = None
            if not decoded.resumable:
                await intake.turn()
            elif intake.size >= enough or intake.is_full or time.monotonic() - now > _TURN_S:
                if self.is_live and self._ending is Ending.OPEN:
                    self._stop_reading()  # it resumes at no cost, and paused it would keep its last batch
                return 0
        due, self.read_to_at = self._after_read(now), self._began_at
        self._stop_reading()
        if state.looks_like(os.fstat(self.fd)):
            return 0 if state.gone_at and self._ending is not Ending.FINAL else due
        return 0 if self.is_live else self.pace.quiet_at(now, self.quiet_s)

    def write_off(self) -> list[Decoded]:
        """The last records of a file that we can no longer read."""
        state, decoder, size_seen = self.state, self.state.decoder, self.size_seen
        is_all_read = state.settled and size_seen <= state.size and not self.is_live
        if is_all_read or state.is_passed_on or state.is_away or state.is_too_sparse:
            return []
        last = decoder.finish() if decoder else []
        text = "the file was deleted, truncated or replaced before all of it was read"
        if decoder and self.is_live:
            if unread := decoder.unread(ZeroPadded(None, decoder.inherited + max(size_seen, state.size))):
                core, _, part = decoder.progress(0)[0]
                last.append(Decoded(core.report(loss("truncated", text, size=unread)), part=part))
                state.settled = False  # in case it comes back
        elif (state.run or self.is_live) and (self.is_reading or size_seen > state.size):
            last.append(Decoded([loss("truncated", text)]))
        return last

    def _name_it(self, path: str) -> None:
        self.path = path
        self.folder, _, self.name = path.rpartition("/")

    def _begin(self, fd: int, now: float) -> Iterator[None]:
        """Sets `_decoding`, unless there is nothing that we can read. Each yield ends a turn, while it unpacks."""
        state, status, intake = self.state, os.fstat(fd), self._folder.intake
        file = FileView(fd, readable_size(fd, status))
        crc = fingerprint(fd, status.st_size)
        if (status.st_size, crc) != (state.size, state.crc) and not state.is_intact(fd):
            raise Shrank
        ending = self.pace.begin_read(now, changed=not state.looks_like(status), grows=self.is_live)
        self._ending = Ending.FINAL if state.gone_at else ending
        state.size, state.mtime_ns, state.crc, state.settled = status.st_size, status.st_mtime_ns, crc, False
        self._began_at, self.mtime_seen = now, status.st_mtime_ns
        opened = self._opened = self._folder.open(self, file)
        state.gzipped = opened.gzipped
        try:
            yield from opened.unpack(state.decoder)
        except AscdumpError as error:
            intake.add(origin_of(self.path), [loss("oversize", str(error), size=state.size)])
        else:
            if not opened.whole and self._ending is not Ending.FINAL:
                return
            if opened.gzipped:
                state.unpacked = opened.content.size, fingerprint(opened.content.fd, opened.content.size)
            is_all_read = state.decoder is None and self._recognise(opened)
            self._note_holes(status.st_size - file.size)
            if state.decoder and not is_all_read:
                self._ending = Ending.FINAL if opened.gzipped else self._ending
                self._decoding = opened.read(state.decoder, self._ending)
                return
        state.settled = True
        if state.is_worth_keeping:
            intake.save(self.key, state)

    def _recognise(self, opened: Opened) -> bool:
        """Whether it turns out to be all read already, in another form."""
        state, self.has_relative = self.state, False
        if not state.run and self._folder.inherit(self, opened.content):
            return True
        if state.decoder is None:
            state.decoder = opened.detect(is_text) if self._folder.is_log(self.path) else opened.detect()
        if state.decoder and not state.run:
            self._folder.enrol(self)
        return False

    def _note_holes(self, unread: int) -> None:
        if unread and self.state.run and not self.state.is_too_sparse:
            text = f"{self.name} has a hole of over {MAX_HOLE >> 30} GiB, and is read only up to there"
            self._folder.intake.add(self.state.origin(), [loss("oversize", text, size=unread)])
        self.state.is_too_sparse = bool(unread and self.state.run)

    def _after_read(self, now: float) -> float | None:
        state = self.state
        if not self.is_live:
            state.settled = self._ending is Ending.FINAL
            return None if state.settled else self.pace.give_up_at
        assert state.decoder and self._opened
        view = self._opened.view_for(state.decoder)
        is_waiting = self._ending < state.decoder.settles_at and state.decoder.is_waiting(view)
        state.settled = not is_waiting
        self.pace.hold_until = None if state.settled else self.pace.hold(now, self._ending)
        return self.pace.hold_until

    def _stop_reading(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened = self._opening = self._decoding = None
