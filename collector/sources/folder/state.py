"""What the store keeps about a watched folder."""

import os

from msgspec import field

from collector.model.records import Origin
from collector.model.runs import origin_of
from collector.sources.activity import Activity
from collector.sources.folder.access import birth_ns, fingerprint
from collector.wire import AnyDecoder, Stored

#: A Membership's key is this and its run.
RUN = "run:"


class Followed(Stored, tag="file"):
    """One file, whatever it is renamed to."""

    #: Where it was last seen. Paths need not be UTF-8.
    path: bytes
    inode: int
    birth_ns: int
    #: As of the last read. `crc` is the fingerprint at that size.
    size: int = 0
    mtime_ns: int = 0
    crc: int = 0
    #: None until the content is recognised.
    decoder: AnyDecoder | None = None
    gzipped: bool = False
    run: str = ""
    generation: int = 1
    activity: Activity = field(default_factory=Activity)
    #: There is nothing more to read unless it changes.
    settled: bool = False
    #: When it was found to be deleted or replaced, in seconds since the epoch.
    gone_at: float | None = None
    #: Its `FolderPlace`.
    folder_id: int = 0
    mount: bytes = b""
    #: Why it is gone, if it was not deleted: its file system was unmounted, or it was written afresh in place.
    is_away: bool = False
    is_overwritten: bool = False
    #: What we had not read of it is another file's to give, which is this one packed or unpacked.
    is_passed_on: bool = False
    #: The size and fingerprint of a gzip file's content.
    unpacked: tuple[int, int] | None = None
    #: It has a huge hole, and is read only up to there.
    is_too_sparse: bool = False
    #: Whether its run had an assert, NaN or loss when it was shelved. The store's index forgets that in time.
    has_failed: bool | None = None

    @property
    def is_worth_keeping(self) -> bool:
        """Of an unrelated file there is nothing to keep, unless it is costly to look into."""
        return bool(self.run or self.gzipped)

    @property
    def content(self) -> tuple[int, int]:
        return self.unpacked or (self.size, self.crc)

    @property
    def looks(self) -> tuple[int, int, int]:
        return self.inode, self.size, self.mtime_ns

    def is_unmounted(self) -> bool:
        return bool(self.mount) and not os.path.ismount(self.mount)

    @property
    def last_generation(self) -> int:
        """A ring workspace can be initialised again within one file."""
        return self.generation + (self.decoder.generation - 1 if self.decoder else 0)

    def origin(self, part: str = "") -> Origin:
        return origin_of(self.run, self.last_generation, self.decoder.device if self.decoder else None, part)

    @property
    def only_grows(self) -> bool:
        """A workspace may be filled in place, by a copy or by a device."""
        return self.gzipped or bool(self.decoder and self.decoder.grows)

    def looks_like(self, status: os.stat_result) -> bool:
        return (status.st_ino, status.st_size, status.st_mtime_ns) == (self.inode, self.size, self.mtime_ns)

    def is_open_as(self, fd: int) -> bool:
        return self.is_inode_of(fd) and self.is_intact(fd)

    def is_inode_of(self, fd: int) -> bool:
        return os.fstat(fd).st_ino == self.inode and birth_ns(fd) == self.birth_ns

    def is_intact(self, fd: int) -> bool:
        """Whether what we have read of it is still there."""
        if self.decoder is None:
            return True
        return fingerprint(fd, self.size) == self.crc if self.only_grows else os.fstat(fd).st_size >= self.size


class Membership(Stored, tag="run"):
    """The latest generation of a run. It outlives its files, so that their successors are told from them."""

    generation: int = 1
    #: The names of its files, in this generation.
    members: set[str] = set()
    #: When a file last joined or left it, in seconds since the epoch.
    changed_at: float = 0
    #: That of its files. None in cursors of the first release.
    folder: bytes | None = None

    def folder_of(self, name: str) -> str:
        if self.folder is not None:
            return os.fsdecode(self.folder)
        above, _, last = name.rpartition("/")
        return above if name == "." or last in self.members else name


class ShelvedFolder(Stored):
    """All that we know of a quiet folder."""

    #: Its files and runs, packed.
    states: bytes
    #: Of its listing. Empty if it has no files.
    digest: bytes = b""
    #: When the first of them may be forgotten.
    forgets_at: float | None = None


class Stamp(Stored, array_like=True):
    """A folder as it was last listed."""

    device: int
    inode: int
    ctime_ns: int
    has_files: bool
    #: When it, or anything below it, last changed.
    active_ns: int
