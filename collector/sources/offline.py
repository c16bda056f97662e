"""Reads finished files and folders, with no daemon."""

import codecs
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from collector.common.errors import AscdumpError, NoOutput, stop
from collector.model.batch import Batch
from collector.model.cores import Writer
from collector.model.records import Origin, loss
from collector.model.runs import origin_of
from collector.sources.files import ARCHIVE, FileView, Shrank
from collector.sources.jsonl import HEAD_BYTES, is_jsonl, read_jsonl
from collector.sources.opener import Opened, number_on
from collector.sources.pack import PackReader, is_pack
from collector.sources.pipe import Pipe
from collector.wire import CoreState, Decoded, Decoder, Ending, names
from collector.wire.console.decoder import ConsoleDecoder, holds_kernel_output, is_text
from collector.wire.view import View

Batches = Iterator[Batch]
STDIN = Path("-")
_CHUNK = 256 << 10
NO_KERNEL_OUTPUT = (
    "holds no kernel output that can be told from the host's, such as a line with DumpHead:, DumpTensor: or "
    "[AIV Block 0/8]; kernels print to the job's stdout, and 'ascdump doctor' lists why they may not"
)


class Input(NamedTuple):
    path: Path
    #: What to call its folder in a run's name.
    folder: str
    #: Whether the user named it, rather than a folder that holds it.
    named: bool
    size: int

    @property
    def name(self) -> str:
        return "stdin" if self.path == STDIN else str(Path(self.folder, self.path.name))


def list_inputs(paths: Sequence[Path], on_error: Callable[[AscdumpError], None] = stop) -> list[Input]:
    """Files in the order given, and the files of a folder by name. With one path, runs are named relative to it."""

    def report(error: OSError) -> None:
        on_error(unreadable(Path(error.filename), error))

    def add(path: Path, folder: str, named: bool) -> None:
        try:
            if path == STDIN:
                inputs.append(Input(path, ".", named, 0))
            elif named or path.is_file() or (_is_part_of_a_run(path.name) and not path.exists()):
                inputs.append(Input(path, folder, named, path.stat().st_size))
        except OSError as error:
            report(error)

    inputs: list[Input] = []
    is_folder = {path: path != STDIN and os.path.isdir(path) for path in paths}  # noqa: PTH112  Path.is_dir can raise
    one_place = len({path if is_folder[path] else path.parent for path in paths}) == 1
    for path in paths:
        if not is_folder[path]:
            add(path, "." if one_place else str(path.parent), named=True)
            continue
        for folder, files in _walk(path, report):
            name = os.path.relpath(folder, path) if one_place else str(folder)
            for file in sorted(files, key=_natural):
                add(folder / file, name, named=False)
    return _earlier_siblings_first(inputs)


class FileReader:
    """One pass over `inputs`. A file that cannot be read is passed to `on_error`, which may raise or go on."""

    def __init__(self, inputs: list[Input], on_error: Callable[[AscdumpError], None], in_archive: bool = False) -> None:
        self._inputs, self._on_error = inputs, on_error
        self.recognised = 0
        self._is_in_archive = in_archive
        self._bytes_before = 0
        self._reading: _Metered | None = None
        #: By run, the cores of the files that were read.
        self._cores: defaultdict[str, list[CoreState]] = defaultdict(list)
        #: Snapshots that the user names are of one workspace, as are those of one folder.
        self._workspaces: dict[str | None, tuple[str, Decoder]] = {}
        self._walked = {item.folder for item in inputs if not item.named}
        #: Which pack, archive or jsonl file each run came from first.
        self.holders: dict[str, Input] = {}
        #: When each core of a run last wrote, as far as the input has been read.
        self.last_writes: list[tuple[str, Writer, int]] = []
        self._resends: dict[Path, bool | None] = {}

    @property
    def bytes_done(self) -> int:
        return self._bytes_before + (self._reading.done if self._reading else 0)

    def __iter__(self) -> Batches:
        for item in self._inputs:
            try:
                if item.path == STDIN:
                    yield from self._read_stdin(item)
                else:
                    with open_path(item.path) as opened:
                        yield from self._read(item, opened, holds_kernel_output if item.named else lambda _: False)
                    if core := names.core_in_name(item.path.name):
                        time_us = item.path.stat().st_mtime_ns // 1000
                        self.last_writes.append((origin_of(item.folder)["run"], Writer(-1, *core), time_us))
            except (OSError, Shrank) as error:
                self._on_error(unreadable(item.path, error))
            except AscdumpError as error:
                self._on_error(error)
            self._bytes_before, self._reading = self._bytes_before + item.size, None
        for name, decoder in self._workspaces.values():
            yield from self._with_origins(name, decoder, decoder.finish())

    def _with_origins(self, run: str, decoder: Decoder, decoded: Iterable[Decoded]) -> Batches:
        for some in decoded:
            if some.items:
                yield Batch.unpack(origin_of(run, decoder.generation, decoder.device, some.part), some.items)

    def _read_stdin(self, item: Input) -> Batches:
        """It is read whatever it holds, since what is still to come cannot be known. Empty lists show that it idles."""
        if not (pipe := Pipe(0)).is_text:
            with pipe.saved(item.name) as opened:
                yield from self._read(item, opened, is_text)
            return
        if is_jsonl(pipe.read(0, HEAD_BYTES)):
            yield from self._read_collection(item, read_jsonl(pipe.chunks(), item.name), list)
            return
        for decoded in pipe.decode(decoder := ConsoleDecoder()):
            yield Batch(origin_of(item.name, part=decoded.part), decoded.records)
        self.recognised += decoder.saw_kernel

    def _resends_in(self, folder: Path) -> Iterator[bool | None]:
        """What the first laps of its stream files show of their runtime. They are skimmed only when this is asked."""
        if folder not in self._resends:
            paths = [it.path for it in self._inputs if it.path.parent == folder and names.core_in_name(it.path.name)]
            self._resends[folder] = (
                next((it for it in map(_skim, paths) if it is not None), None) if paths[1:] else None
            )
        yield self._resends[folder]

    def _read(self, item: Input, opened: Opened, is_log: Callable[[View], bool]) -> Batches:
        if item.named and (batches := self._as_collection(item, opened.content)):
            yield from batches
            if damage := opened.damage().records:
                yield from (Batch(origin_of(run), damage) for run, holder in self.holders.items() if holder is item)
            return
        decoder: Decoder | None = opened.detect(is_log)
        size, is_jobs = opened.content.size, names.is_appended_by_job(item.path.name)
        if decoder is None and size and not is_jobs:
            if item.named:
                raise _unrecognised(item.path, opened.content)
            return
        self.recognised += 1
        run, ending = item.folder if is_jobs else item.name, Ending.FINAL
        if decoder is None:
            cut = [loss("truncated", f"{item.path.name} ends within its head", size=size)] if size else []
            yield from self._with_origins(run, Decoder(), [Decoded(cut), opened.damage()])
            return
        if decoder.spans_files:
            folder = item.folder if item.folder in self._walked else None
            run, decoder = self._workspaces.setdefault(folder, (item.name, decoder))
            ending = Ending.SNAPSHOT
        elif is_jobs:
            number_on(decoder, self._cores[run])
            self._cores[run] += decoder.cores
        decoder.learn(size, self._resends_in(item.path.parent))
        self._reading = _Metered(opened.view_for(decoder), item.size)
        yield from self._with_origins(run, decoder, chain(decoder.read(self._reading, ending), [opened.damage()]))

    def _as_collection(self, item: Input, content: FileView) -> Batches | None:
        """Its batches, if it is a file that holds whole runs."""
        view = self._reading = _Metered(content, item.size)
        if is_pack(content):
            pack = PackReader(view, item.name)
            return self._read_collection(item, pack, lambda: pack.last_writes)
        if is_jsonl(content.read(0, HEAD_BYTES)):
            chunks = (view.read(offset, _CHUNK) for offset in range(0, content.size, _CHUNK))
            return self._read_collection(item, read_jsonl(chunks, item.name), list)
        return self._read_archive(item, content) if ARCHIVE.match(content.read(0, HEAD_BYTES)) else None

    def _read_archive(self, item: Input, content: FileView) -> Batches:
        from collector.sources.archive import unpack

        def with_losses() -> Batches:
            runs: dict[str, Origin] = {}
            for batch in reader:
                runs[batch.origin["run"]] = batch.origin
                yield batch
            for place, lost in losses:
                origins = [origin_of(os.path.relpath(place, top))] if place else [*runs.values()]
                yield from (Batch(origin, [lost.copy()]) for origin in origins or [origin_of(item.name)])

        if self._is_in_archive:
            raise AscdumpError(f"{item.name} is an archive within an archive: unpack the outer one")
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="ascdump-") as folder:
            top, losses = unpack(content, item.name, Path(folder).resolve())
            reader = FileReader(list_inputs([top], self._on_error), self._on_error, in_archive=True)
            yield from self._read_collection(item, with_losses(), lambda: reader.last_writes)
            self.recognised -= not (reader.recognised or losses)

    def _read_collection(
        self,
        item: Input,
        batches: Iterable[Batch],
        last_writes: Callable[[], list[tuple[str, Writer, int]]],
    ) -> Batches:
        """A run whose name an earlier file had too gets this file's name in front."""

        def named(run: str) -> str:
            return run if self.holders.setdefault(run, item) is item else f"{item.name}/{run}"

        self.recognised += 1
        for batch in batches:
            if "run" in batch.origin:
                batch.origin = batch.origin | {"run": named(batch.origin["run"])}
            yield batch
        self.last_writes += [(named(run), core, time_us) for run, core, time_us in last_writes()]


def _skim(path: Path) -> bool | None:
    with suppress(OSError, Shrank, AscdumpError), open_path(path) as opened:  # reported when the file's turn comes
        if decoder := opened.detect():
            return decoder.skim(opened.view_for(decoder))
    return None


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


@contextmanager
def open_path(path: Path) -> Iterator[Opened]:
    def beside(name: str, stack: ExitStack) -> int | None:
        return _open_file(path.with_name(name), stack) if path.with_name(name).is_file() else None

    with ExitStack() as stack, Opened(FileView.of(_open_file(path, stack)), str(path), beside) as opened:
        yield opened.unpacked()


def _open_file(path: Path, stack: ExitStack) -> int:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    stack.callback(os.close, fd)
    if stat.S_ISDIR(mode := os.fstat(fd).st_mode):
        raise AscdumpError(f"{path} is a folder: name the files in it")
    if not stat.S_ISREG(mode):
        raise AscdumpError(
            f"{path} is not a regular file: save its content to one first, or give it as - on standard input"
        )
    return fd


def _walk(top: Path, on_error: Callable[[OSError], None]) -> list[tuple[Path, list[str]]]:
    """Each folder with its files, by name. Links are followed, but not upwards, and no folder comes twice."""
    found: list[tuple[Path, list[str]]] = []
    seen: set[Path] = set()
    trees = [top]
    for tree in trees:
        for name, subfolders, files in os.walk(tree, onerror=on_error):
            if (real := (folder := Path(name)).resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            found.append((folder, files))
            links = [folder / it for it in sorted(subfolders, key=_natural) if os.path.islink(folder / it)]  # noqa: PTH114
            above = {*real.parents, *top.resolve().parents}
            trees += [link for link in links if link.resolve() not in above]
    return sorted(found, key=lambda it: list(map(_natural, it[0].parts)))


def _is_part_of_a_run(name: str) -> bool:
    """A broken link of such a name is an error, or a rank would be missing without a word."""
    return "rank" in origin_of(name) or names.is_appended_by_job(name)


def _earlier_siblings_first(inputs: list[Input]) -> list[Input]:
    """Each file comes once. One that is named stays so, though its folder is named too."""
    by_path = {item.path: item for item in sorted(inputs, key=lambda it: it.named)}
    ordered: dict[Path, Input] = {}
    for item in inputs:
        if (name := names.earlier_name(item.path.name)) and (earlier := by_path.get(item.path.with_name(name))):
            ordered.setdefault(earlier.path, earlier)
        ordered.setdefault(item.path, by_path[item.path])
    return list(ordered.values())


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def _unrecognised(path: Path, content: View) -> AscdumpError:
    if content.read(0, 2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return AscdumpError(f"{path} is UTF-16 text; save it as UTF-8")
    if is_text(content):
        return NoOutput(f"{path} {NO_KERNEL_OUTPUT}. To read its lines all the same, pipe it to 'ascdump decode -'")
    return AscdumpError(
        f"{path} is no log, stream file, workspace, VF buffer, operator dump, pack or archive: "
        "give the folder that ASCEND_DUMP_PATH named, or a file from it"
    )


def unreadable(path: Path, error: Exception) -> AscdumpError:
    if isinstance(error, PermissionError):
        remedy = "the runtime makes its files private, so run this as the job's user, or with sudo"
    elif isinstance(error, FileNotFoundError):
        remedy = "check the path"
    else:
        remedy = "check the file and the disk, and try again"
    return AscdumpError(f"cannot read {path} ({getattr(error, 'strerror', 'it shrank while being read')}): {remedy}")
