"""What can be found wrong with a configuration by looking at this host, without starting or changing anything."""

import stat
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.mqtt import credentials
from collector.settings.config import Config, Input, Listen, Ring, Watch

_MAX_SOCKET_PATH = 107


def check(config: Config) -> None:
    for given in config.inputs:
        _check_input(given)
    credentials.check(config.broker)


def _check_input(given: Input) -> None:
    """A path that does not exist yet is fine: the job may start later."""
    path, mode = given.path, _mode(given.path)
    match given:
        case Watch() if mode and not stat.S_ISDIR(mode):
            raise AscdumpError(f"{path} is not a folder; watch the job's ASCEND_DUMP_PATH, or use 'ascdump decode'")
        case Ring() if mode and not stat.S_ISREG(mode):
            raise AscdumpError(f"{path} is not a workspace file; name the file itself, or use --watch for a folder")
        case Listen() if mode and not stat.S_ISSOCK(mode):
            raise AscdumpError(f"{path} exists and is not a socket; listen on another path")
        case Listen() if len(bytes(path)) > _MAX_SOCKET_PATH:
            raise AscdumpError(f"{path} is too long for a socket; choose a path of at most {_MAX_SOCKET_PATH} bytes")


def _mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except (FileNotFoundError, PermissionError):  # either may pass, and the source says so while it lasts
        return None
    except OSError as error:
        raise AscdumpError(f"cannot use {path}: {error.strerror}; check the path") from None
