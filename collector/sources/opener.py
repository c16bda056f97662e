"""Opens a file for its decoder, the same way for the daemon and for the commands.

That is: it unpacks gzip, puts a core's `aic` file before its `aiv` file, and numbers on from the core's other file.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from collector.model.records import loss
from collector.sources.files import FileView, Unpacked, ZeroPadded, is_gzip
from collector.wire import AnyDecoder, CoreState, Decoded, Decoder, Ending, View, detect, names
from collector.wire.console.decoder import ConsoleDecoder
from collector.wire.view import Joined

#: Opens the file of that name in the same folder, if there is one. It is closed with the stack.
OpenBeside = Callable[[str, ExitStack], int | None]


class Opened(ExitStack):
    """Run `unpack` to its end first. Closing it closes whatever it has opened, but not the file that it was given."""

    def __init__(
        self, file: FileView, path: str, beside: OpenBeside | None = None, scratch: Path | None = None
    ) -> None:
        super().__init__()
        self.content = file
        self.gzipped = is_gzip(file)
        #: False for a gzip file that ends early or is damaged.
        self.whole = True
        self._file, self._path, self._name = file, path, path.rpartition("/")[2]
        self._beside, self._scratch = beside, scratch
        self._earlier: FileView | None = None

    def unpack(self, decoder: Decoder | None = None) -> Iterator[None]:
        """Yields after each MiB or so, for a caller that has other things to do. `decoder` is the file's, if known."""
        if self.gzipped:
            unpacked = Unpacked(self._scratch)
            self.enter_context(unpacked.file)
            yield from unpacked.fill(self._file, self._path)
            self.content, self.whole = FileView.of(unpacked.file.fileno()), unpacked.whole
        name = names.earlier_name(self._name) if decoder is None or decoder.inherited else None
        if name and self._beside and (fd := self._beside(name, self)) is not None:
            earlier = self.enter_context(Opened(FileView.of(fd), name, scratch=self._scratch))
            yield from earlier.unpack()
            self._earlier = earlier.content

    def unpacked(self) -> "Opened":
        deque(self.unpack(), maxlen=0)
        return self

    def detect(self, is_log: Callable[[View], bool] = lambda _: False) -> AnyDecoder | None:
        """Text has no mark of its own, so the caller judges it, if it is nothing else."""
        decoder = detect(self.content, self._name) or (ConsoleDecoder() if is_log(self.content) else None)
        return decoder.after(self._earlier, self.content) if decoder and self._earlier else decoder

    def view_for(self, decoder: Decoder) -> View:
        """The `aic` file may have shrunk or gone since the decoder first saw it."""
        if not decoder.inherited:
            return self.content
        return Joined(ZeroPadded(self._earlier.fd if self._earlier else None, decoder.inherited), self.content)

    def read(self, decoder: Decoder, ending: Ending) -> Iterator[Decoded]:
        yield from decoder.read(self.view_for(decoder), ending)
        yield self.damage()

    def damage(self) -> Decoded:
        return Decoded([] if self.whole else [loss("truncated", "the gzip file ends early or is damaged")])


def number_on(decoder: Decoder, others: Collection[CoreState]) -> None:
    """`others` are the cores of the run's other files. One count runs through all the files of a core."""
    if not others:
        return
    next_n = {core.key: core.n for core in sorted(others, key=lambda core: core.n)}
    for core in decoder.cores:
        core.n = max(core.n, next_n.get(core.key, 0))
