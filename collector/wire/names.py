"""What a file's name tells.

The runtime names a stream file after the core's flag, which is AIC until an AIV core's first scalar write. The head and
the first records can therefore be in an `aic` file, and the rest of the same ring in an `aiv` file with no head.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from collector.injob import console_file
from collector.model.records import CoreType
from collector.wire.core import CORE_TYPES

_STREAM_FILE = re.compile(rf"asc_kernel_data_({'|'.join(CORE_TYPES)})_([0-9]{{1,9}})\.bin(\.gz)?")
#: The group is the device.
TAP_FILE = re.compile(r"asc_tap(?:_([0-9]{1,9}))?\.bin(?:\.gz)?")


def core_in_name(file_name: str) -> tuple[CoreType, int] | None:
    """The core that one of the runtime's file names stands for."""
    match = _STREAM_FILE.fullmatch(file_name)
    return None if match is None else (next(it for it in CORE_TYPES if it == match[1]), int(match[2]))


def is_appended_by_job(file_name: str) -> bool:
    """Such a file is read as it grows, and shares its folder's run. Any other file is a run of its own."""
    is_console = file_name.removesuffix(".gz") == console_file.NAME
    return bool(is_console or core_in_name(file_name) or TAP_FILE.fullmatch(file_name))


def earlier_name(file_name: str) -> str | None:
    """The name of the file that may hold this one's first records."""
    core = core_in_name(file_name)
    return other_name(file_name) if core and core[0] == "aiv" else None


def other_name(file_name: str) -> str:
    """The name of this core's other file, if it has two."""
    return file_name.replace("_aiv_", "_aic_") if "_aiv_" in file_name else file_name.replace("_aic_", "_aiv_")


def is_log(path: str, patterns: Iterable[str]) -> bool:
    """A pattern with no slash is for the file's name, in any folder."""
    return any(fnmatchcase(path if "/" in it else path.rpartition("/")[2], it) for it in patterns)
