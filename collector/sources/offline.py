"""Reads finished files and folders, with no daemon."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, NoReturn

from collector.common.errors import AscdumpError
from collector.model.cores import core_key
from collector.model.records import Origin, Record, loss
from collector.model.runs import origin_of
from collector.sources import siblings
from collector.sources.files import FileView, Shrank, gunzip, is_gzip
from collector.wire.detect import Decoder, detect
from collector.wire.ring.decoder import RingDecoder
from collector.wire.stream.decoder import StreamDecoder, core_in_name
from collector.wire.view import Ending, Joined, View

Batches = Iterator[tuple[Origin, list[Record]]]


class Unrecognised(AscdumpError):
    pass


class Input(NamedTuple):
    path: Path
    #: What to call its folder in a run's name.
    folder: str
    #: Whether the user named it, rather than a folder that holds it.
    named: bool
    size: int

    @property
    def name(self) -> str:
        return str(Path(self.folder, self.path.name))


def stop(error: AscdumpError) -> NoReturn:
    """An `on_error` that goes no further."""
    raise error


def list_inputs(paths: Sequence[Path], on_error: Callable[[AscdumpError], None] = stop) -> list[Input]:
    """Files in the order given, and the files of a folder by name. With one path, runs are named relative to it."""

    def report(error: OSError) -> None:
        on_error(unreadable(Path(error.filename), error))

    def add(path: Path, folder: str, named: bool) -> None:
        try:
            if named or path.is_file():
                inputs.append(Input(path, folder, named, path.stat().st_size))
        except OSError as error:
            report(error)

    inputs: list[Input] = []
    is_folder = {path: os.path.isdir(path) for path in paths}  # noqa: PTH112  Path.is_dir can raise
    one_place = len({path if is_folder[path] else path.parent for path in paths}) == 1
    for path in paths:
        if not is_folder[path]:
            add(path, "." if one_place else str(path.parent), named=True)
            continue
        for folder, folders, files in os.walk(path, onerror=report):
            folders.sort(key=_natural)
            name = os.path.relpath(folder, path) if one_place else os.path.normpath(folder)
            for file in sorted(files, key=_natural):
                add(Path(folder, file), name, named=False)
    return _earlier_siblings_first(inputs)


class Reader:
    """One pass over `inputs`. A file that cannot be read is passed to `on_error`, which may raise or go on."""

    def __init__(self, inputs: list[Input], on_error: Callable[[AscdumpError], None]) -> None:
        self._inputs, self._on_error = inputs, on_error
        self.recognised = 0
        self._bytes_before = 0
        self._reading: _Metered | None = None
        self._next_n: Counter[tuple[str, str]] = Counter()
        #: Ring files that the user names are snapshots of one workspace, as are those of one folder.
        self._workspaces: dict[str | None, tuple[str, RingDecoder]] = {}

    @property
    def bytes_done(self) -> int:
        return self._bytes_before + (self._reading.done if self._reading else 0)

    def __iter__(self) -> Batches:
        for item in self._inputs:
            try:
                with ExitStack() as files:
                    yield from self._read(item, files)
            except (OSError, Shrank) as error:
                self._on_error(unreadable(item.path, error))
            except AscdumpError as error:
                if item.named or not isinstance(error, Unrecognised):
                    self._on_error(error)
            self._bytes_before, self._reading = self._bytes_before + item.size, None
        for name, decoder in self._workspaces.values():
            if records := decoder.finish():
                yield origin_of(name, decoder.generation), records

    def _read(self, item: Input, files: ExitStack) -> Batches:
        view, whole = open_input(item.path, files)
        decoder, named_core = detect(view, item.path.name), core_in_name(item.path.name)
        run = item.folder if named_core else item.name
        if decoder is None and view.size and not named_core:
            raise Unrecognised(
                f"{item.path} is no stream file, workspace, VF buffer or operator dump: "
                "give the folder that ASCEND_DUMP_PATH named, or a file from it"
            )
        self.recognised += 1
        self._reading = _Metered(view, item.size)
        if isinstance(decoder, RingDecoder):
            yield from self._read_snapshot(item, decoder, self._reading)
        elif decoder:
            yield from self._read_whole(item, run, decoder, self._reading, files)
        elif view.size:
            yield origin_of(run), [loss("truncated", f"{item.path.name} ends within its head", size=view.size)]
        if not whole:
            yield origin_of(run), [loss("truncated", "the gzip file ends early or is damaged")]

    def _read_snapshot(self, item: Input, first: RingDecoder, view: View) -> Batches:
        name, decoder = self._workspaces.setdefault(None if item.named else item.folder, (item.name, first))
        for batch in decoder.read(view, Ending.IDLE):
            if batch.records:
                yield origin_of(name, decoder.generation), batch.records
        if cut := decoder.report_cut(view):
            yield origin_of(name, decoder.generation), cut

    def _read_whole(self, item: Input, run: str, decoder: Decoder, view: View, files: ExitStack) -> Batches:
        if (name := siblings.earlier_name(item.path.name)) and item.path.with_name(name).is_file():
            earlier, _ = open_input(item.path.with_name(name), files)
            decoder = siblings.inherit(decoder, view, earlier)
            if isinstance(decoder, StreamDecoder) and decoder.inherited:
                view = Joined(earlier, view)
        core = decoder.core if isinstance(decoder, StreamDecoder) else None
        if core and core.type:
            core.n = self._next_n[key := (run, core_key(core.type, core.id))]
        origin = origin_of(run)
        yield from ((origin, batch.records) for batch in decoder.read(view, Ending.FINAL) if batch.records)
        if core and core.type:
            self._next_n[key] = core.n


class _Metered:
    """A view that notes how far into its file, of `file_size` bytes on disk, the last read was."""

    def __init__(self, view: View, file_size: int) -> None:
        self._view, self.size, self._file_size, self._offset = view, view.size, file_size, 0

    @property
    def done(self) -> int:
        return self._file_size * min(self._offset, self.size) // max(self.size, 1)

    def read(self, offset: int, count: int) -> bytes:
        self._offset = offset
        return self._view.read(offset, count)


def open_input(path: Path, files: ExitStack) -> tuple[View, bool]:
    """The file's content, and False if it is a gzip file that ends early."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    files.callback(os.close, fd)
    if stat.S_ISDIR(mode := os.fstat(fd).st_mode):
        raise AscdumpError(f"{path} is a folder: name the files in it")
    if not stat.S_ISREG(mode):
        raise AscdumpError(f"{path} is not a regular file: save its content to one first")
    view = FileView.of(fd)
    if not is_gzip(view):
        return view, True
    unpacked = gunzip(view, str(path))
    return FileView.of(files.enter_context(unpacked.file).fileno()), unpacked.whole


def _earlier_siblings_first(inputs: list[Input]) -> list[Input]:
    by_path = {item.path: item for item in inputs}
    ordered: dict[Path, Input] = {}
    for item in inputs:
        if (name := siblings.earlier_name(item.path.name)) and (earlier := by_path.get(item.path.with_name(name))):
            ordered.setdefault(earlier.path, earlier)
        ordered.setdefault(item.path, item)
    return list(ordered.values())


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def unreadable(path: Path, error: Exception) -> AscdumpError:
    if isinstance(error, PermissionError):
        remedy = "the runtime makes its files private, so run this as the job's user, or with sudo"
    elif isinstance(error, FileNotFoundError):
        remedy = "check the path"
    else:
        remedy = "check the file and the disk, and try again"
    return AscdumpError(f"cannot read {path} ({getattr(error, 'strerror', 'it shrank while being read')}): {remedy}")
