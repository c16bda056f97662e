"""A watched folder: `tree` notices changes, `follower` reads one file, and `source` gives the files their turns."""

from collector.sources.folder.source import FolderSource

__all__ = ["FolderSource"]
