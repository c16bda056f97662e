"""Polls one workspace file: rings as their consumer or as an observer, or a live linear workspace."""

import asyncio
import logging
import math
import os
import stat
import time
from functools import partial
from itertools import starmap
from pathlib import Path

from msgspec import field

from collector.common.ticks import until_tick
from collector.model.messages import CoreStatus
from collector.model.records import Origin, notice
from collector.model.runs import origin_of
from collector.sources.activity import Activity
from collector.sources.files import ZeroPadded
from collector.sources.intake import Intake
from collector.store import Store
from collector.wire import AnyDecoder, CoreState, Decoder, Ending, Stored, detect

log = logging.getLogger(__name__)

_BUSY_PAUSE_S = 0.002
_IDLE_PAUSE_S = 0.25  # a device whose ring is full looks again after 0.3 s
#: A look that reads the whole file and finds nothing may take this share of the time.
_IDLE_DUTY = 0.005
_MAX_UNREAD_S = 3.0
_KEY = "workspace"


class Polled(Stored):
    decoder: AnyDecoder | None = None
    activity: Activity = field(default_factory=Activity)


class RingSource:
    behind_since = math.inf  # each poll takes all there is

    def __init__(self, name: str, path: Path, store: Store, observe: bool) -> None:
        self.name = name
        self._path, self._observe = path, observe
        self._intake = Intake(store, name)
        self._state: Polled = self._intake.load(Polled).get(_KEY) or Polled()
        self._pulse: list[object] | None = None
        self._read_anyway_at = 0.0
        self._problem: str | None = None
        self._rows: list[CoreStatus] | None = None

    @property
    def turned_at(self) -> float:
        return self._intake.turned_at

    def cores(self) -> list[CoreStatus]:
        if self._rows is None:
            decoder = self._state.decoder
            self._rows = self._state.activity.rows(self._origin, decoder) if decoder else []
        return self._rows

    async def run(self) -> None:
        pause_s = _BUSY_PAUSE_S
        while True:
            self._intake.turned_at = time.monotonic()
            pause_s = _BUSY_PAUSE_S if await self._poll() else min(pause_s * 1.25, _IDLE_PAUSE_S)
            await asyncio.sleep(pause_s if pause_s < _IDLE_PAUSE_S else until_tick(pause_s))

    async def _poll(self) -> bool:
        """Whether anything had changed. The file is opened anew each time, since it may come, go or be replaced."""
        changed = False
        try:
            fd = os.open(self._path, (os.O_RDONLY if self._observe else os.O_RDWR) | os.O_NONBLOCK)
            try:
                if stat.S_ISREG((status := os.fstat(fd)).st_mode):
                    changed = await self._look(fd, status.st_size)
                else:
                    self._complain("it is not a regular file; name the workspace's file")
            finally:
                os.close(fd)
        except OSError as error:
            self._complain(f"{error.strerror}; {_remedy(error, self._observe)}")
        await self._intake.commit_or_shed(self._cores_of)  # losses may be waiting for room
        return changed

    async def _look(self, fd: int, size: int) -> bool:
        started, decoder, view = time.monotonic(), self._state.decoder, ZeroPadded(fd, size)
        # These reads are most of what an idle daemon does, so no Python runs between them.
        pulse = [size, *starmap(partial(os.pread, fd), decoder.pulse(size) if decoder else [(64, 0)])]
        changed = pulse != self._pulse
        if not changed and ((decoder and decoder.pulse_tells_all) or started < self._read_anyway_at):
            return False
        self._pulse = pulse
        if decoder := self._choose_decoder(view):
            changed |= await self._read(decoder, view)
        self._read_anyway_at = started + min((time.monotonic() - started) / _IDLE_DUTY, _MAX_UNREAD_S)
        return changed

    def _choose_decoder(self, view: ZeroPadded) -> AnyDecoder | None:
        found, decoder = detect(view), self._state.decoder
        if not (found and found.can_be_polled):
            if decoder is None:
                self._complain("it holds no ring or linear workspace yet; it is read as soon as it does")
            return decoder
        self._problem = None
        if decoder and not decoder.is_like(found):
            self._intake.add(self._origin(), [record for last in decoder.finish() for record in last.records])
            found.generation = decoder.generation + 1
            self._state = Polled(found)
            self._intake.add(self._origin(), [notice("reset", "the file holds another kind of workspace now")])
        self._state.decoder = self._state.decoder or found
        return self._state.decoder

    async def _read(self, decoder: Decoder, view: ZeroPadded) -> bool:
        decoder.consuming = not self._observe
        self._release(view)  # if we died between the last commit and its release
        found = False
        for decoded in decoder.read(view, Ending.OPEN):
            if decoded.items:
                found = True
                self._intake.add(self._origin(), decoded.items)
                await self._intake.turn()
            if decoded.resumable and self._intake.is_due:
                await self._commit(decoder, view)
        if found or decoder.pulse_tells_all:
            await self._commit(decoder, view)
        return found

    async def _commit(self, decoder: Decoder, view: ZeroPadded) -> None:
        self._state.activity.note(decoder)
        self._intake.save(_KEY, self._state)
        await self._intake.commit_or_shed(self._cores_of)
        self._rows = None
        # A crash here leaves the ring full and the cursor past it: the next start finishes the release.
        self._release(view)

    def _release(self, view: ZeroPadded) -> None:
        if (decoder := self._state.decoder) and view.fd is not None:
            for offset, data in decoder.release(view):
                os.pwrite(view.fd, data, offset)

    def _origin(self, part: str = "") -> Origin:
        return origin_of(str(self._path), self._state.decoder.generation if self._state.decoder else 1)

    def _cores_of(self, origin: Origin) -> list[CoreState]:
        return self._state.decoder.cores if self._state.decoder and origin["run"] == self._origin()["run"] else []

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            log.warning("cannot poll %s: %s", str(self._path), problem)


def _remedy(error: OSError, observe: bool) -> str:
    if isinstance(error, FileNotFoundError):
        return "it is read as soon as it appears"
    if isinstance(error, IsADirectoryError):
        return "name the workspace's file, or follow the folder with --watch"
    return "let the daemon read it" if observe else "let the daemon read and write it, or only observe it"
