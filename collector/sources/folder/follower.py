"""Reads one file of a watched folder, a turn at a time, and says when it should be read again.

A stream file is read as it grows. Anything else may be a copy in progress: it is read once it has been quiet for a
moment, and what it then lacks is a loss only after a much longer quiet.
"""

import asyncio
import os
import re
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from collector.common.errors import AscdumpError
from collector.model.records import Record, loss
from collector.model.runs import origin_of
from collector.sources import siblings
from collector.sources.files import FileView, Shrank, Unpacked, ZeroPadded, is_gzip
from collector.sources.folder.opening import fingerprint
from collector.sources.folder.state import Followed
from collector.sources.intake import Intake
from collector.wire.detect import Decoder, detect
from collector.wire.stream.decoder import StreamDecoder, core_in_name
from collector.wire.view import Batch, Ending, Joined, View

#: How long a record in doubt waits for the bytes that would decide it, and a copy for its next bytes.
HOLD_S = 0.8
#: While its file keeps growing it waits longer, since the end of the lap would decide it, but not for ever.
_MAX_HOLD_S = 5.0
#: After this long without a change, a workspace that is cut short is taken to stay so.
GIVE_UP_S = 10.0
#: What rsync, browsers and scripts call a file until its copy is complete.
_PROVISIONAL_NAME = re.compile(r"\..*|.*\.(part|partial|filepart|crdownload|tmp)")
_TURN_BYTES = 256 << 10
_TURN_BATCHES = 64
#: A file that keeps changing is read after this many times its `quiet_s`.
_MAX_RESTLESS = 6


class Surroundings(Protocol):
    """What a follower needs of the folder."""

    intake: Intake
    #: Where a gzip file is unpacked.
    scratch: Path

    def open_earlier(self, follower: "Follower") -> int | None:
        """The `aic` file that may hold the start of this `aiv` file's ring."""

    def enrol(self, follower: "Follower", content: FileView) -> bool:
        """Gives a newly recognised file its run. False if it is a gzip copy of one that we have read."""

    def next_n(self, follower: "Follower") -> int:
        """Where the numbering of this file's core stands in its other file."""


class Follower:
    def __init__(self, key: str, state: Followed) -> None:
        self.key, self.state = key, state
        self.fd: int | None = None
        self.size_seen = state.size
        self.timer: asyncio.TimerHandle | None = None
        # The read in progress.
        self._opening: Iterator[None] | None = None
        self._batches: Iterator[Batch] | None = None
        self._files: ExitStack | None = None
        self._view: View | None = None
        self._ending = Ending.OPEN
        self._changed_at = time.monotonic()
        self._hold_until: float | None = None
        self._held_since = 0.0
        self._unread_since: float | None = None

    @property
    def path(self) -> str:
        return os.fsdecode(self.state.path)

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_live(self) -> bool:
        """Whether it is read as it grows."""
        if self.state.decoder is None:
            return not self.state.gzipped and self.name.endswith(".bin") and core_in_name(self.name) is not None
        return not self.state.gzipped and isinstance(self.state.decoder, StreamDecoder)

    @property
    def is_reading(self) -> bool:
        return self._opening is not None or self._batches is not None

    @property
    def is_holding(self) -> bool:
        """Whether records in doubt are waiting for more bytes."""
        return self.fd is not None and self._hold_until is not None

    @property
    def quiet_s(self) -> float:
        """How long a copy must rest before it is read. A run is named after its file, so we wait for the last name."""
        return GIVE_UP_S if self.state.decoder is None and _PROVISIONAL_NAME.fullmatch(self.name) else HOLD_S

    def quiet_at(self) -> float:
        """When to read a file that has just changed and may be a copy in progress. One that never rests is read too."""
        now = time.monotonic()
        self._unread_since = self._unread_since or now
        return min(now + self.quiet_s, self._unread_since + _MAX_RESTLESS * self.quiet_s)

    def hurry(self) -> None:
        """No more is expected for now, so nothing need wait."""
        self._hold_until = 0

    def close(self) -> None:
        self._stop_reading()
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    async def take_turn(self, folder: Surroundings) -> float | None:
        """When the next turn is due, in monotonic time. None if only a change calls for one.

        Raises Shrank if the file no longer holds what we have read of it.
        """
        assert self.fd is not None
        if self._batches is None:
            self._opening = self._opening or self._begin(self.fd, folder)
            for _ in self._opening:
                return 0
        if self._batches is None:
            self._stop_reading()
            if self.state.gzipped and not self.state.looks_like(os.fstat(self.fd)):
                return self.quiet_at()
            return self._after_read() if self.state.gzipped and not self.state.settled else None
        assert self.state.decoder
        state, intake = self.state, folder.intake
        if isinstance(state.decoder, StreamDecoder):
            state.decoder.core.n = max(state.decoder.core.n, folder.next_n(self))
        intake.save(self.key, state)
        enough = intake.size + _TURN_BYTES
        try:
            for count, batch in enumerate(self._batches):
                if batch.records:
                    if not state.is_intact(self.fd):  # checked after reading, so that no mix of two files goes out
                        raise Shrank
                    intake.add(state.origin, batch.records)
                    self._hold_until = None
                if not batch.resumable:
                    await intake.turn()
                elif intake.size >= enough or count >= _TURN_BATCHES:
                    if self.is_live and self._ending is Ending.OPEN:
                        self._stop_reading()  # it resumes at no cost, and paused it would keep its last batch
                    return 0
        finally:
            assert state.decoder
            state.activity.note(state.decoder)
        due = self._after_read()
        self._stop_reading()
        if state.looks_like(os.fstat(self.fd)):
            return 0 if state.gone_at and self._ending is not Ending.FINAL else due
        return 0 if self.is_live else self.quiet_at()

    def write_off(self) -> list[Record]:
        """The last records of a file that we can no longer read."""
        state, decoder, size_seen = self.state, self.state.decoder, self.size_seen
        if state.settled and size_seen <= state.size and not self.is_live:
            return []
        records = [record for core in decoder.cores for record in core.finish()] if decoder else []
        text = "the file was deleted, truncated or replaced before all of it was read"
        if isinstance(decoder, StreamDecoder) and not state.gzipped:
            size = decoder.inherited + max(size_seen, state.size)
            if decoder.steps or not decoder.planner.owes_nothing(ZeroPadded(None, size)):
                records += decoder.core.report(loss("truncated", text, size=size - decoder.offset))
        elif (decoder or self.is_live) and (self.is_reading or size_seen > state.size):
            records.append(loss("truncated", text))
        state.settled = True
        return records

    def _begin(self, fd: int, folder: Surroundings) -> Iterator[None]:
        """Sets `_batches`, unless there is nothing that we can read. Each yield ends a turn, while it unpacks."""
        state, status = self.state, os.fstat(fd)
        crc = fingerprint(fd, status.st_size)
        if not state.is_intact(fd):
            raise Shrank
        changed = not state.looks_like(status)
        if changed:
            self._changed_at = time.monotonic()
        state.size, state.mtime_ns, state.crc, state.settled = status.st_size, status.st_mtime_ns, crc, False
        self._ending, self._files, self._unread_since = self._choose_ending(changed), ExitStack(), None
        if view := (yield from self._content(FileView(fd, status.st_size), folder, self._files)):
            assert state.decoder
            self._view, self._batches = view, state.decoder.read(view, self._ending)

    def _choose_ending(self, changed: bool) -> Ending:
        now = time.monotonic()
        if self.state.gone_at:
            return Ending.FINAL
        if not self.is_live:
            return Ending.FINAL if now >= self._changed_at + GIVE_UP_S else Ending.OPEN
        # New bytes may settle the doubt, so they are tried first.
        return Ending.IDLE if not changed and self._hold_until is not None and now >= self._hold_until else Ending.OPEN

    def _content(self, view: FileView, folder: Surroundings, files: ExitStack) -> Generator[None, None, View | None]:
        state = self.state
        if state.decoder is None:
            state.gzipped = is_gzip(view)
        if state.gzipped:
            unpacked = Unpacked(folder.scratch)
            files.enter_context(unpacked.file)
            try:
                yield from unpacked.fill(view, self.path)
            except AscdumpError as error:
                folder.intake.add(origin_of(self.path), [loss("oversize", str(error), size=state.size)])
                state.settled = True
                folder.intake.save(self.key, state)
                return None
            view = FileView.of(unpacked.file.fileno())
            if not unpacked.whole and self._ending is not Ending.FINAL:
                return None
            self._ending = Ending.FINAL
        if state.decoder is None:
            state.decoder = self._detect(view, folder, files)
            if state.decoder is None or not folder.enrol(self, view):
                state.decoder, state.settled = None, True
                if state.gzipped:  # so that a restart does not unpack it again
                    folder.intake.save(self.key, state)
                return None
        if state.gzipped and not unpacked.whole:
            folder.intake.add(state.origin, [loss("truncated", "the gzip file ends early or is damaged")])
        if isinstance(state.decoder, StreamDecoder) and state.decoder.inherited:
            return Joined(ZeroPadded(self._open_earlier(folder, files), state.decoder.inherited), view)
        return view

    def _detect(self, view: FileView, folder: Surroundings, files: ExitStack) -> Decoder | None:
        decoder = detect(view, self.name)
        if decoder and not self.state.gzipped and (earlier := self._open_earlier(folder, files)) is not None:
            return siblings.inherit(decoder, view, FileView.of(earlier))
        return decoder

    def _open_earlier(self, folder: Surroundings, files: ExitStack) -> int | None:
        if (fd := folder.open_earlier(self)) is not None:
            files.callback(os.close, fd)
        return fd

    def _after_read(self) -> float | None:
        state = self.state
        if not self.is_live:
            state.settled = self._ending is Ending.FINAL
            return None if state.settled else self._changed_at + GIVE_UP_S
        assert isinstance(state.decoder, StreamDecoder) and self._view
        state.settled = self._ending is not Ending.OPEN or not state.decoder.is_waiting(self._view)
        if state.settled:
            self._hold_until = None
        else:
            now = time.monotonic()
            self._held_since = now if self._hold_until is None else self._held_since
            self._hold_until = min(self._changed_at + HOLD_S, self._held_since + _MAX_HOLD_S)
        return self._hold_until

    def _stop_reading(self) -> None:
        if self._files:
            self._files.close()
        self._opening = self._batches = self._files = self._view = None
