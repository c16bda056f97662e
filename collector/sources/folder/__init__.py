"""A watched folder: `tree` notices changes, `follower` reads one file, and `source` gives the files their turns.

`catalog` knows a file again, `lineage` gives it its run, and `shelves` keeps finished runs out of memory.
"""

from collector.sources.folder.source import FolderSource

__all__ = ["FolderSource"]
