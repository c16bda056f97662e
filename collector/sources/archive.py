"""Unpacks a tar or zip archive of a dump folder into a folder of our own.

We write each file ourselves, and make links last, so that nothing in an archive can lead outside that folder.
"""

import os
import shutil
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from collector.common.errors import AscdumpError
from collector.model.records import Record, loss
from collector.model.runs import origin_of
from collector.sources.files import FileView, expansion_limit

MAX_MEMBERS = 100_000
_MAX_DEPTH = 64
_CHUNK = 1 << 20
#: Imported on demand, since a Python that was built by hand often lacks the last two.
_PACKERS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError)


class Unpacking(NamedTuple):
    #: The one folder or file that the archive holds, or else all that it holds.
    top: Path
    #: What it lacks: each with the place where that should be, or with None if any part may be missing.
    losses: list[tuple[Path | None, Record]]


class _Member(NamedTuple):
    name: str
    size: int = 0
    mtime: float = 0
    #: For a file.
    open: Callable[[], IO[bytes] | None] | None = None
    #: For a link: where it leads, from its own folder.
    target: str | None = None


def unpack(content: FileView, name: str, into: Path) -> Unpacking:
    limit, total = expansion_limit(content.size), 0
    links: dict[Path, str] = {}
    losses: list[tuple[Path | None, Record]] = []
    tops: set[str] = set()
    try:
        with ExitStack() as stack:
            members = _zip_members if content.read(0, 2) == b"PK" else _tar_members
            for count, member in enumerate(members(content, stack), 1):
                if (total := total + member.size) > limit or count > MAX_MEMBERS:
                    past = f"{limit >> 20} MiB" if total > limit else f"{MAX_MEMBERS:,} files"
                    raise AscdumpError(f"{name} expands past the limit of {past}: unpack it, and give the folder")
                inside = _nameable(member.name.lstrip("/"))
                parts = PurePosixPath(inside).parts
                if ".." in parts or len(parts) > _MAX_DEPTH:
                    raise AscdumpError(
                        f"{name} holds {member.name[:200]}, which leads outside it or too deep; repack it"
                    )
                if parts[:1] == ("__MACOSX",):
                    continue
                tops.add(inside.partition("/")[0])
                if member.target is not None:
                    links[into.joinpath(*parts)] = _nameable(member.target)
                elif member.open and (file := member.open()):
                    _write(file, into.joinpath(*parts), member.mtime)
    except _DAMAGE as error:
        if not tops:
            raise AscdumpError(
                f"{name} is no tar or zip archive, or is damaged ({error}); unpack it, or copy it again"
            ) from None
        losses.append((None, loss("truncated", f"{name} ends early or is damaged ({error})")))
    except (ImportError, RuntimeError) as error:  # encrypted, or packed by a method that Python lacks
        raise AscdumpError(f"cannot unpack {name} ({error}): unpack it, and give the folder") from None
    except OSError as error:
        remedy = "check it and that $TMPDIR has room, or unpack it and give the folder"
        raise AscdumpError(f"cannot unpack {name} ({error.strerror or error}): {remedy}") from None
    losses += _link(links, into, name)
    top = tops.pop() if len(tops) == 1 else ""
    names_its_runs = top == "printf" or "rank" in origin_of(top)
    return Unpacking(into if names_its_runs or not (into / top).exists() else into / top, losses)


def _nameable(path: str) -> str:
    """A path that the locale cannot name is written in UTF-8, as tar does."""
    try:
        return os.fsdecode(os.fsencode(path))
    except UnicodeEncodeError:
        return os.fsdecode(path.encode(errors="surrogateescape"))


def _write(file: IO[bytes], path: Path, mtime: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with file, path.open("wb") as copy:
        shutil.copyfileobj(file, copy, _CHUNK)
    if 0 <= mtime < 1 << 33:
        os.utime(path, (mtime, mtime))


def _link(links: dict[Path, str], into: Path, name: str) -> Iterator[tuple[Path, Record]]:
    """A link is made only to a file or folder that we wrote, and only in one."""
    made = {}
    for path in links:
        leads_to = path
        for _ in range(_MAX_DEPTH):
            if leads_to in links:
                leads_to = Path(os.path.normpath(leads_to.parent / links[leads_to]))
        made[path] = leads_to
    is_good = {path: it.is_relative_to(into) and os.path.exists(it) for path, it in made.items()}  # noqa: PTH110
    for path, leads_to in made.items():
        if is_good[path] and links.keys().isdisjoint(path.parents) and not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(leads_to)
        else:
            text = f"{path.relative_to(into)} is a link to {links[path]}, which {name} does not hold; use tar -h"
            yield path, loss("truncated", text)


def _open(content: FileView, stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(os.fdopen(content.fd, "rb", closefd=False))
    file.seek(0)
    return file


class _TarStream:
    """What tarfile reads, through the packer if there is one. It would read a header whole, however long."""

    def __init__(self, content: FileView, stack: ExitStack) -> None:
        self._file = _open(content, stack)
        for magic, module in _PACKERS.items():
            if content.read(0, len(magic)) == magic:
                self._file = stack.enter_context(import_module(module).open(self._file))
        self.seek, self.tell, self.seekable = self._file.seek, self._file.tell, self._file.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 4 * _CHUNK:
            raise tarfile.ReadError("a header is too long")
        try:
            return self._file.read(size)
        except Exception as error:  # each packer has its own
            raise tarfile.ReadError(error) from error


def _tar_members(content: FileView, stack: ExitStack) -> Iterator[_Member]:
    stream = _TarStream(content, stack)
    archive = stack.enter_context(tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:"))  # noqa: SIM115
    end = 0
    for it in archive:
        if it.issym():
            yield _Member(it.name, target=it.linkname)
        elif it.islnk():
            yield _Member(it.name, target=os.path.relpath(f"/{it.linkname}", PurePosixPath("/", it.name).parent))
        else:
            yield _Member(it.name, it.size, it.mtime, partial(archive.extractfile, it) if it.isfile() else None)
        end = archive.offset
    # tarfile takes a header that is damaged or missing for the end, and never reaches a packer's checksum.
    stream.seek(end)
    if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it has no end mark")
    stream.read(_CHUNK)


def _zip_members(content: FileView, stack: ExitStack) -> Iterator[_Member]:
    archive = stack.enter_context(zipfile.ZipFile(_open(content, stack)))
    for it in archive.infolist():
        name = it.filename.replace("\\", "/")  # as some tools on Windows write it
        if stat.S_ISLNK(it.external_attr >> 16):
            with archive.open(it) as file:
                yield _Member(name, target=os.fsdecode(file.read(4096)))
        else:
            mtime = time.mktime((*it.date_time, 0, 0, -1))
            yield _Member(name, it.file_size, mtime, None if name.endswith("/") else partial(archive.open, it))
