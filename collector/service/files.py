"""Puts a service's files in place, and takes them away. What a person wrote is never overwritten or removed."""

import os
import zlib
from collections.abc import Callable
from itertools import count
from pathlib import Path

from collector.common.errors import AscdumpError
from collector.service.layout import Installation
from collector.settings import config


class ServiceFiles:
    """Works below `root`. `say` hears of each step once it is done."""

    def __init__(self, layout: Installation, root: Path, say: Callable[[str], None]) -> None:
        self._layout, self._root, self._say = layout, root, say
        self._config, self._watched = self._place(layout.config_file), self._place(layout.watched)
        self._systemd_files = {self._place(path): _signed(text) for path, text in layout.systemd_files.items()}
        self._examples = {self._place(path): text for path, text in layout.examples.items()}
        self._link = layout.link and self._place(layout.link)

    def install(self) -> bool:
        """Whether a file that systemd had already is now different."""
        is_configured = os.path.lexists(self._config)
        needs_folder = not is_configured or any(
            watch.path == self._layout.watched for watch in config.load(self._config).watch
        )
        if needs_folder:
            self._make_watched()
        if is_configured:
            self._say(f"kept {self._config}")
        else:
            _write(self._config, self._layout.first_config)
            self._say(f"wrote {self._config}")
        replaced = [self._renew(path, text) for path, text in self._systemd_files.items()]
        if stale := {path: text for path, text in self._examples.items() if _content(path) != text}:
            for path, text in stale.items():
                _write(path, text)
            self._say(f"wrote examples, alert rules and a Grafana dashboard in {path.parent}")
        if self._link:
            self._make_link(self._link)
        return any(replaced)

    def uninstall(self) -> None:
        for path in filter(os.path.lexists, self._systemd_files):
            if not self._set_aside_if_edited(path):
                self._remove(path)
        if examples := [path for path in self._examples if path.exists()]:
            for path in examples:
                path.unlink()
            _remove_if_empty(path.parent)
            self._say(f"removed the examples in {path.parent}")
        if self._link and self._is_our_link(self._link):
            self._remove(self._link)
        if _content(self._config) == self._layout.first_config:
            self._remove(self._config)
            _remove_if_empty(self._config.parent)
            if _remove_if_empty(self._watched):
                self._say(f"removed {self._watched}")
        for path in filter(os.path.lexists, (self._config, self._watched, self._place(self._layout.store))):
            self._say(f"kept {path}")

    def installed_units(self) -> list[str]:
        return [path.name for path in self._systemd_files if path.name in self._layout.units and path.exists()]

    def _place(self, path: Path) -> Path:
        placed = self._root / path.relative_to("/")
        if not placed.parent.resolve().is_relative_to(self._root.resolve()):
            raise AscdumpError(f"a link leads {placed} out of {self._root}; make the link relative, or remove it")
        return placed

    def _make_watched(self) -> None:
        folder = self._watched
        if not os.path.lexists(folder):
            _make_folder(folder, 0o700 if self._layout.user else 0o1777)
            self._say(f"made {folder}")
        elif not self._layout.user and folder.lstat().st_uid not in (0, os.geteuid()):
            raise AscdumpError(
                f"{folder} belongs to another user, who could point the service at any folder; move it away, or "
                "make it root's with the mode 1777"
            )

    def _renew(self, path: Path, text: bytes) -> bool:
        """Whether it took another's place."""
        if _content(path) == text:
            self._say(f"kept {path}, which is up to date")
            return False
        if existed := os.path.lexists(path):
            self._set_aside_if_edited(path)
        _write(path, text)
        self._say(f"wrote {path}")
        return existed

    def _set_aside_if_edited(self, path: Path) -> bool:
        text = _content(path) or b""
        if text == _signed(text.partition(b"\n")[2]):
            return False
        names = (path.with_name(f"{path.name}.saved-{number}") for number in count(1))
        saved = path.rename(next(name for name in names if not os.path.lexists(name)))
        self._say(f"moved {path} to {saved.name}, as it was written or changed by hand")
        return True

    def _make_link(self, link: Path) -> None:
        if not os.path.lexists(link):
            _make_folder(link.parent)
            link.symlink_to(self._layout.program)
            self._say(f"linked {link} to {self._layout.program}")
        elif not self._is_our_link(link):
            self._say(f"kept {link}, which is not the ascdump that the service runs")

    def _is_our_link(self, link: Path) -> bool:
        return link.is_symlink() and link.readlink() == self._layout.program

    def _remove(self, path: Path) -> None:
        path.unlink()
        self._say(f"removed {path}")


def _signed(text: bytes) -> bytes:
    """The sum tells any version's own file from one that a person has changed."""
    return b"# Written by 'ascdump service install', which replaces it. Sum: %08x\n%s" % (zlib.crc32(text), text)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write(path: Path, text: bytes) -> None:
    """Whole or not at all, even if the power fails next."""
    _make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("xb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _make_folder(folder: Path, mode: int = 0o755) -> None:
    """Whatever the umask: a hardened host's would hide the configuration from the users' commands."""
    if not folder.is_dir():
        _make_folder(folder.parent, 0o1777 if folder.parent.match("var/tmp") else 0o755)  # in a new --root
        folder.mkdir()
        folder.chmod(mode)


def _remove_if_empty(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError:
        return False
    return True
