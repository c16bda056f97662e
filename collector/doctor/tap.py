"""Checks of the tap: whether it can be used, and how its newest files end."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from collector.doctor.diagnosis import Diagnosis
from collector.injob import libraries
from collector.sources.folder.access import open_file
from collector.wire.tap import ENTRY, HOLE, SEAL, entry_at, stepped_aside
from collector.wire.view import BytesView

_FILES_READ = 128


def recommend_tap() -> Diagnosis:
    """For a folder that holds only the runtime's own files."""
    text = "repeats are normal in stream files of a kernel that repeats itself: CANN writes old bytes again"
    remedy = "start the job with 'ascdump exec --tap -- COMMAND', which gives each record once"
    if fault := libraries.why_no_tap():
        remedy = f"{remedy}; but first, {fault}"
    return Diagnosis("note", text, remedy)


def check_tap_files(folder: Path, newest_first: Sequence[str]) -> Iterator[Diagnosis]:
    yield Diagnosis("ok", f"{folder} holds files of the tap: {len(newest_first)}, the newest {newest_first[0]}")
    if fault := next(filter(None, (_fault_at_end(folder, path) for path in newest_first[:_FILES_READ])), None):
        yield fault


def _fault_at_end(folder: Path, path: str) -> Diagnosis | None:
    end = b""
    with suppress(OSError):
        if (fd := open_file(folder, path)) is not None:
            with os.fdopen(fd, "rb") as file:
                file.seek(max(0, os.fstat(fd).st_size - ENTRY.size - SEAL.size))
                end = file.read(ENTRY.size + SEAL.size)
    if end.endswith(HOLE):
        remedy = "free some space on its disk, or raise the job's 'ulimit -f'; a running job then goes on by itself"
        return Diagnosis("problem", f"the tap had no room to write all of {folder / path}", remedy)
    if (entry := entry_at(BytesView(end), 0)) and entry.cause:
        text = f"in {folder / path}, {stepped_aside(entry)['text']}"
        return Diagnosis("note", text, "read those, or use collector.hook on CANN 9.2.0-beta.2 or later")
    return None
