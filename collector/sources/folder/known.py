"""The folders that are awake, which is to say in memory, and the ways to find a file among them."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct, field

from collector.sources.folder.follower import Follower
from collector.sources.folder.state import Membership

K = TypeVar("K")


class Folder(Struct):
    files: dict[str, Follower] = field(default_factory=dict)
    #: Those that were last seen here and no longer are, the earliest first.
    left: dict[Follower, None] = field(default_factory=dict)
    #: The runs that are named after it or its files.
    runs: dict[str, Membership] = field(default_factory=dict)
    #: It stays awake at least until then, in seconds since the epoch.
    awake_until: float = 0
    #: When to look again for what it may forget.
    tidied_until: float = 0

    def __iter__(self) -> Iterator[Follower]:
        yield from self.files.values()
        yield from self.left


class Known:
    """Remove a follower before changing its path, inode or folder, and add it again afterwards."""

    def __init__(self) -> None:
        self.folders: dict[str, Folder] = {}
        self.by_inode: dict[int, dict[Follower, None]] = {}
        self.by_name: dict[str, dict[Follower, None]] = {}
        self.by_folder_id: dict[int, dict[Follower, None]] = {}

    def __iter__(self) -> Iterator[Follower]:
        for folder in self.folders.values():
            yield from folder.files.values()

    def folder(self, path: str) -> Folder:
        return self.folders.get(path) or self.folders.setdefault(path, Folder())

    def at(self, path: str) -> Follower | None:
        folder, _, name = path.rpartition("/")
        return self.folders[folder].files.get(name) if folder in self.folders else None

    def is_placed(self, follower: Follower) -> bool:
        return self.at(follower.path) is follower

    def add(self, follower: Follower) -> None:
        folder = self.folder(follower.folder)
        if follower.state.gone_at or follower.name in folder.files:
            folder.left[follower] = None
        else:
            folder.files[follower.name] = follower
        self.by_inode.setdefault(follower.state.inode, {})[follower] = None
        self.by_name.setdefault(follower.name, {})[follower] = None
        self.by_folder_id.setdefault(follower.state.folder_id, {})[follower] = None

    def displace(self, follower: Follower) -> None:
        if self.is_placed(follower):
            folder = self.folders[follower.folder]
            folder.left[folder.files.pop(follower.name)] = None

    def remove(self, follower: Follower) -> None:
        self.displace(follower)
        del self.folders[follower.folder].left[follower]
        _unlist(self.by_inode, follower.state.inode, follower)
        _unlist(self.by_name, follower.name, follower)
        _unlist(self.by_folder_id, follower.state.folder_id, follower)


def _unlist(index: dict[K, dict[Follower, None]], key: K, follower: Follower) -> None:
    del index[key][follower]
    if not index[key]:
        del index[key]
