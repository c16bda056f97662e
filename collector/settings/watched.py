"""Which folders are watched on this host, for the commands that run beside a daemon."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from collector.settings.config import Config, InputTable, Watch, absolute

VARIABLE = "ASCEND_DUMP_PATH"
#: The runtime writes stream files below the first of these that is set.
VARIABLES = (VARIABLE, "ASCEND_WORK_PATH")
#: In the state folder, while a daemon runs: its watched folders, since flags may have named them.
_NOTE = "watched"


def announce(state_dir: Path, inputs: Collection[InputTable]) -> None:
    paths = [os.fsencode(given.path) for given in inputs if isinstance(given, Watch)]
    with suppress(OSError):  # on a full disk, collecting matters more
        (state_dir / _NOTE).write_bytes(b"\0".join(paths))


def watched_folders(config: Config) -> list[Path]:
    """Those of this user's running daemon, or else those of the configuration file."""
    with suppress(OSError):
        if note := (config.state_folder / _NOTE).read_bytes():
            return [Path(os.fsdecode(path)) for path in note.split(b"\0")]
    return [watch.path for watch in config.watch]


def dump_variable() -> str | None:
    return next(filter(os.environ.get, VARIABLES), None)


def dump_path() -> Path | None:
    return absolute(os.environ[name]) if (name := dump_variable()) else None
