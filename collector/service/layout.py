"""What a service consists of and where each part goes. The parts come from config/ and systemd/."""

import os
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from collector.common.errors import AscdumpError
from collector.settings import config

_PACKAGE = Path(__file__).resolve().parents[1]
#: A wheel carries copies of the two folders; a checkout has them beside the package.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

#: Below systemd/, and whether it is enabled. A unit calls us as `/usr/bin/env ascdump`.
_PRUNE_UNITS = ("ascdump-prune.timer", "ascdump-prune.service")
_SYSTEM_UNITS = {"ascdump.service": True} | dict.fromkeys(("ascdump@.service", *_PRUNE_UNITS), False)
_USER_UNITS = {"user/ascdump.service": True} | {f"user/{name}": False for name in _PRUNE_UNITS}

#: As config/ascdump.example.toml has it.
_SHARED_FOLDER = "/var/tmp/ascend-dump"
_OWN_FOLDER = "~/ascend-dump"


class Installation(NamedTuple):
    user: bool
    #: The `ascdump` that the units run.
    program: Path
    #: Every file that systemd reads, by where it goes.
    systemd_files: dict[Path, bytes]
    #: The units' names, and whether each is enabled.
    units: dict[str, bool]
    examples: dict[Path, bytes]
    config_file: Path
    first_config: bytes
    #: The folder that `first_config` watches.
    watched: Path
    store: Path
    #: What puts `program` on every user's PATH.
    link: Path | None = None


def for_system() -> Installation:
    program = _this_program()
    snippets = {
        Path(f"/etc/{kind}.d/ascdump.conf"): _read(f"systemd/ascdump.{kind}") for kind in ("sysusers", "tmpfiles")
    }
    return Installation(
        user=False,
        program=program,
        systemd_files=_unit_files(_SYSTEM_UNITS, Path("/etc/systemd/system"), program) | snippets,
        units=_SYSTEM_UNITS,
        examples=_examples(Path("/usr/local/share/ascdump")),
        config_file=config.SYSTEM_FILE,
        first_config=_first_config(_SHARED_FOLDER),
        watched=Path(_SHARED_FOLDER),
        store=Path("/var/lib/ascdump"),
        link=None if str(program.parent) in ("/usr/bin", "/usr/local/bin") else Path("/usr/local/bin/ascdump"),
    )


def for_user() -> Installation:
    program, config_file = _this_program(), config.user_file()
    return Installation(
        user=True,
        program=program,
        systemd_files=_unit_files(_USER_UNITS, config_file.parents[1] / "systemd/user", program),
        units={Path(name).name: enabled for name, enabled in _USER_UNITS.items()},
        examples=_examples(config.user_folder("XDG_DATA_HOME", ".local/share")),
        config_file=config_file,
        first_config=_first_config(_OWN_FOLDER),
        watched=config.absolute(_OWN_FOLDER),
        store=config.Config().state_folder,
    )


def _this_program() -> Path:
    for distribution in metadata.distributions(name="ascend-dump-collector"):
        for file in distribution.files or ():
            if file.name == "ascdump" and (path := config.absolute(str(file.locate()))).is_file():
                return path
    raise AscdumpError("this copy has no 'ascdump' program for a unit to run; install it into a venv with pip")


def _unit_files(names: dict[str, bool], folder: Path, program: Path) -> dict[Path, bytes]:
    word, files = _as_executable(program), {}
    for name in names:
        text = re.sub(rb"(?m)^Environment=PATH=.*\n", b"", _read(f"systemd/{name}"))
        files[folder / Path(name).name] = text.replace(b"=/usr/bin/env ascdump ", b"=%s " % word)
    return files


def _as_executable(program: Path) -> bytes:
    """The first word of a command line. systemd expands `%` there but not `$`, and no escape admits a quote."""
    path = os.fsencode(program)
    if re.search("[\x00-\x1f\x7f\"'\\\\\ufffd]", path.decode(errors="replace")):
        raise AscdumpError(
            f"systemd cannot run {program}: a program's path must be UTF-8, without quotes, backslashes or control "
            "characters; install ascdump elsewhere"
        )
    path = path.replace(b"%", b"%%")
    return b'"%s"' % path if b" " in path else path


def _examples(folder: Path) -> dict[Path, bytes]:
    return {folder / path.name: path.read_bytes() for path in sorted((SHIPPED / "config").iterdir())}


def _first_config(watched: str) -> bytes:
    return _read("config/ascdump.example.toml").replace(_SHARED_FOLDER.encode(), watched.encode())


def _read(name: str) -> bytes:
    return (SHIPPED / name).read_bytes()
