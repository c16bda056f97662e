"""The page's server, given its records by hand."""

from collector.model.batch import Batch
from collector.model.filters import EVERYTHING
from collector.model.labels import Labels
from collector.web.library import Library
from collector.web.query import Query
from collector.web.scene import Scene


class Shelves:
    """A library with one run, `job`."""

    def __init__(self):
        self.library = Library(Labels(), EVERYTHING)
        self._recording = self.library.add_recording("test")
        self.library.listed.set()

    async def give(self, records, live=False):
        """Unless it is `live`, it comes as history."""
        if not live:
            self._recording.caught_up.clear()
        await self._recording.add(Batch({"run": "job", "time_us": 1}, records))
        self._recording.caught_up.set()
        self.library.list_jobs()
        return self

    async def scene(self, **query):
        return await Scene.of(self.library, self.library.find(""), Query(**query))
