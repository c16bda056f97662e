"""Checks of ASCEND_DUMP_PATH and of what the runtime has written."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from collector.doctor.diagnosis import Diagnosis
from collector.doctor.tap import check_tap_files, recommend_tap
from collector.injob import console_file
from collector.model.cores import name_and_count
from collector.settings.watched import VARIABLE, dump_path, dump_variable
from collector.sources.folder.access import open_file
from collector.wire.head import HEAD_BYTES, find_head
from collector.wire.names import TAP_FILE, core_in_name, is_log

PRIVATE = (
    "the runtime makes its folders 0700 and its files 0600, so run the daemon as the job's user or with "
    "CAP_DAC_READ_SEARCH"
)
#: A second process's head is looked for in the start of the newest files.
_FILES_SEARCHED, _BYTES_SEARCHED = 128, 2 << 20


class StreamFile(NamedTuple):
    modified: float
    #: Below the folder.
    path: str
    size: int
    is_tapped: bool


class FolderContents(NamedTuple):
    folder: Path
    newest_first: list[StreamFile]
    unreadable: list[str]
    #: Files of console text that are not empty.
    consoles: int


def survey(folder: Path, logs: Sequence[str]) -> FolderContents:
    files: list[StreamFile] = []
    errors: list[OSError] = []
    consoles = 0
    for parent, _, names in os.walk(folder, onerror=errors.append):
        for path in (Path(parent, name) for name in names):
            is_tapped = bool(TAP_FILE.fullmatch(path.name))
            is_stream = is_tapped or core_in_name(path.name)
            if not (is_stream or is_log(str(path.relative_to(folder)), (console_file.NAME, *logs))):
                continue
            try:
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    os.close(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
                    if is_stream:
                        below = str(path.relative_to(folder))
                        files.append(StreamFile(status.st_mtime, below, status.st_size, is_tapped))
                    else:
                        consoles += status.st_size > 0
            except OSError as error:
                errors.append(error)
    unreadable = [str(error.filename) for error in errors if isinstance(error, PermissionError)]
    return FolderContents(folder, sorted(files, reverse=True), unreadable, consoles)


def check_variable(watched: list[Path], *, silent: bool) -> Diagnosis:
    """Unset, it is a problem only where nothing has come: `ascdump exec` sets it for the job alone."""
    if (path := dump_path()) is None:
        remedy = f"start the job with 'ascdump exec -- COMMAND', or export {VARIABLE} before it starts"
        text = f"{VARIABLE} is not set in this shell, nor is ASCEND_WORK_PATH"
        return Diagnosis("problem" if silent else "note", text, remedy)
    if watched and not any(path.resolve().is_relative_to(folder.resolve()) for folder in watched):
        remedy = f"point {VARIABLE} at {watched[0]}, or start the job with 'ascdump exec -- COMMAND'"
        return Diagnosis("problem", f"{dump_variable()} is {path}, which is not in a watched folder", remedy)
    return Diagnosis("ok", f"{dump_variable()} is {path}")


def check_files(found: FolderContents, *, silent: bool, expected: bool) -> Iterator[Diagnosis]:
    """`expected` says whether there should be stream files."""
    folder, newest_first, unreadable, consoles = found
    files = [file for file in newest_first if not file.is_tapped]
    if unreadable:
        yield Diagnosis("problem", f"this user cannot read {name_and_count(unreadable, 1)}", PRIVATE)
    if consoles:
        yield Diagnosis("ok", f"{folder} holds files of console text: {consoles}")
    if tapped := [file.path for file in newest_first if file.is_tapped]:
        yield from check_tap_files(folder, tapped)
    if files:
        yield Diagnosis("ok", f"{folder} holds stream files: {len(files)}, the newest {files[0].path}")
        if not tapped:
            yield recommend_tap()
    elif expected and not (unreadable or tapped):
        yield Diagnosis(
            "problem" if silent else "note",
            f"there are no stream files in {folder} yet{'' if folder.is_dir() else ', nor is there such a folder'}",
            f"they appear when a kernel first prints; set {VARIABLE} before the job starts, and do not build the "
            "kernel with ASCENDC_DUMP=0",
        )
    if shared := next((file for file in files[:_FILES_SEARCHED] if _has_second_head(folder, file.path)), None):
        yield Diagnosis(
            "problem",
            f"several ranks or devices share files, such as {folder / shared.path}, so their records are mixed",
            "give each rank its own folder: put 'ascdump exec --' inside the launcher, as in "
            "'torchrun --no-python ascdump exec -- python job.py'; for several devices in one process, add "
            "--tap",
        )


def _has_second_head(folder: Path, path: str) -> bool:
    with suppress(OSError):
        if (fd := open_file(folder, path)) is not None:
            with os.fdopen(fd, "rb") as file:
                return find_head(file.read(_BYTES_SEARCHED), HEAD_BYTES) is not None
    return False
