"""What can be found wrong with a configuration by looking at this host, without starting or changing anything."""

import stat
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.mqtt import credentials
from collector.settings.config import Config


def check(config: Config) -> None:
    for given in config.inputs:
        if fault := given.fault(_file_type(given.path)):
            raise AscdumpError(f"{given.path} {fault}")
    credentials.check(config.broker)


def _file_type(path: Path) -> int | None:
    try:
        return stat.S_IFMT(path.stat().st_mode)
    except (FileNotFoundError, PermissionError):  # either may pass, and the source says so while it lasts
        return None
    except OSError as error:
        raise AscdumpError(f"cannot use {path}: {error.strerror}; check the path") from None
