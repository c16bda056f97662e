"""Checks of the daemon and the broker."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.doctor.diagnosis import Diagnosis
from collector.doctor.files import PRIVATE, FolderContents, StreamFile
from collector.model.index import namesakes
from collector.model.messages import CoreStatus
from collector.mqtt.subscribe.fleet import Fleet
from collector.settings.config import Config, Watch
from collector.store import progress
from collector.wire.tap import ENTRY, SEAL

_START = "start it with 'ascdump run --watch DIR', or 'systemctl start ascdump'"
#: A file younger than this may not have been reported yet.
_REPORT_S = 5


class HostDaemons:
    """What the broker says of this host's daemons."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._failure: str | None = None
        fleet = Fleet(config.broker, str(config.host))
        try:
            asyncio.run(fleet.listen())
        except AscdumpError as error:
            self._failure = str(error)
        self._online = [status for status in fleet.statuses if status.online]
        self._sources = {name: rows for status in self._online for name, rows in fleet.sources(status).items()}

    @property
    def has_records(self) -> bool:
        return any(core["records"] for rows in self._sources.values() for core in rows)

    def check_broker(self) -> Diagnosis:
        broker = self._config.broker
        if self._failure is None:
            return Diagnosis("ok", f"the broker at {' or '.join(map(str, broker.addresses))} answers")
        cause, _, remedy = self._failure.rpartition("; ")
        if "it refused" in cause or "was refused" in cause:
            remedy = "check username and password_file under [broker], and the broker's access list"
        return Diagnosis("problem", cause or remedy, remedy if cause else "check the settings under [broker]")

    def check_daemons(self) -> Iterator[Diagnosis]:
        for status in self._online:
            name = f"{status.host}/{status.collector}"
            yield Diagnosis("ok", f"the daemon {name} is running, and has stored {status.records.last} messages")
            if status.full:
                yield Diagnosis("problem", f"the store of {name} is full", "free some space on its state folder's disk")
            if status.namesake:
                cause, _, remedy = namesakes(name)["text"].rpartition("; ")
                yield Diagnosis("problem", cause, remedy)
        if self._online:
            return
        state = self._config.state_folder
        if _is_locked(state / progress.FILE):
            remedy = "give it the same --broker as this command; its log says why it cannot connect or publish"
            yield Diagnosis("problem", f"a daemon is running in {state}, but is not heard on this broker", remedy)
        elif self._failure:
            yield Diagnosis("problem", f"the daemon is not running, at least not with the state folder {state}", _START)
        else:
            yield Diagnosis("problem", f"the daemon is not running: none of {self._config.host} is online", _START)

    def check_reading(self, found: FolderContents) -> Iterator[Diagnosis]:
        """Whether a running daemon has read the newest file. It may be another user than we are."""
        if not self._online:
            return
        if (watch := self._watch_of(found.folder)) is None:
            remedy = f"restart it with --watch {found.folder}, or name its configuration file with --config"
            yield Diagnosis("problem", f"the daemon does not watch {found.folder}", remedy)
        elif (file := _newest_with_records(found)) and file.modified < time.time() - _REPORT_S:
            rows = self._sources[watch.name]
            newest = found.folder / file.path
            if not (_has_run(rows, str(newest.parent.relative_to(watch.path))) or _has_renamed(rows, file)):
                yield Diagnosis("problem", f"the daemon has not read {newest}", f"{PRIVATE}; its log has the cause")

    def _watch_of(self, folder: Path) -> Watch | None:
        """A source that was given no name is named after its path."""
        watches = (*self._config.watch, *map(Watch, (folder, *folder.parents)))
        return next((it for it in watches if it.name in self._sources and folder.is_relative_to(it.path)), None)


def _newest_with_records(found: FolderContents) -> StreamFile | None:
    """A tap that could not write, or that stepped aside at once, leaves a file that names no core."""
    return next((it for it in found.newest_first if not it.is_tapped or it.size > ENTRY.size + SEAL.size), None)


def _has_run(rows: list[CoreStatus], run: str) -> bool:
    return any(core["run"] == run or core["run"].startswith(f"{run}#") for core in rows)


def _has_renamed(rows: list[CoreStatus], file: StreamFile) -> bool:
    """A run keeps its name when its folder is renamed, so the file is known by its size and time.

    The tap's rows give a ring's offsets, and no size.
    """
    later = (core for core in rows if core.get("last_us", 0) >= file.modified * 1e6)
    return any("pack_idx" in core if file.is_tapped else core["write_offset"] == file.size for core in later)


def _is_locked(path: Path) -> bool:
    """From the kernel's list, since trying the lock could keep a daemon from starting."""
    with suppress(OSError):
        inode = f":{path.stat().st_ino} "
        return any("FLOCK" in line and inode in line for line in Path("/proc/locks").read_text().splitlines())
    return False
