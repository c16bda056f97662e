"""The running systemd: the system's, or the user's own."""

import os
import shlex
import subprocess
from collections.abc import Callable

from collector.common.errors import AscdumpError
from collector.service.layout import Installation


class Manager:
    """Making one changes nothing, and fails if systemd cannot be managed from here."""

    def __init__(self, layout: Installation, say: Callable[[str], None]) -> None:
        self._layout, self._say = layout, say
        self._scope = ["--user"] * layout.user
        if not layout.user and os.geteuid():
            raise AscdumpError("the system's service needs root; use sudo, or --user for a service of your own")
        login = "log in as this user, not through su or sudo; " * layout.user
        _run(
            ["systemctl", *self._scope, "show", "--property=Version"],
            f"{login}without systemd, start 'ascdump run' yourself, or give --root DIR to write only the files",
        )

    def load(self) -> None:
        if not self._layout.user:
            self._do("systemd-sysusers", "ascdump.conf")
        self.reload()

    def reload(self) -> None:
        self._systemctl("daemon-reload")

    def start(self, *, restart: bool) -> None:
        units = self._layout.units
        if restart:
            self._systemctl("try-restart", *(_instances(it) for it in units if "prune" not in it))
        self._systemctl("enable", "--now", *(name for name, enabled in units.items() if enabled))

    def stop(self, units: list[str]) -> None:
        if units:
            self._systemctl("stop", *map(_instances, units))
            self._systemctl("disable", *units)

    def _systemctl(self, *words: str) -> None:
        self._do("systemctl", *self._scope, *words)

    def _do(self, *line: str) -> None:
        _run(list(line), f"'{shlex.join(['journalctl', *self._scope])} -e' says why, and this command can be repeated")
        self._say(f"ran {shlex.join(line)}")


def _instances(unit: str) -> str:
    return unit.replace("@.", "@*.")


def _run(line: list[str], remedy: str) -> None:
    try:
        done = subprocess.run(line, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise AscdumpError(f"cannot run {line[0]}: {error.strerror}; {remedy}") from None
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0].rstrip(".")
        raise AscdumpError(f"'{shlex.join(line)}' failed ({cause}); {remedy}")
