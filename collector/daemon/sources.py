"""The running sources, kept in step with the configuration."""

import asyncio
import time
from collections.abc import Collection

from collector.common.backports import TaskGroup
from collector.model.messages import CoreStatus
from collector.settings.config import InputTable, Listen, RingTable, Watch
from collector.settings.watched import announce
from collector.sources.base import Source
from collector.store import Store


class Sources:
    """A source that raises ends `tasks`, and so the daemon: it does not look alive with one of them dead."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[InputTable, asyncio.Task[None]] = {}
        #: These two are changed in place, so others may keep them.
        self.by_name: dict[str, Source] = {}
        self.rings: set[str] = set()
        store.behind_s = self._behind_s

    async def use(self, inputs: Collection[InputTable], tasks: TaskGroup) -> None:
        """A source whose settings have not changed is not disturbed."""
        for given in [given for given in self._running if given not in inputs]:
            await self._stop([given])
            del self.by_name[given.name]
            self.rings.discard(given.name)
        for given in inputs:
            if given not in self._running:
                source = self.by_name[given.name] = _source(given, self._store)
                self._running[given] = tasks.create_task(source.run(), name=given.name)
                if given.polls_rings:
                    self.rings.add(given.name)
                await asyncio.sleep(0)  # a task that is cancelled before its first step would not clean up
        announce(self._store.state_dir, inputs)

    async def stop(self) -> None:
        """They stay in `by_name`, for the last report of their cores."""
        await self._stop(list(self._running))
        announce(self._store.state_dir, ())

    def cores(self) -> dict[str, list[CoreStatus]]:
        return {name: source.cores() for name, source in self.by_name.items()}

    def idle_since(self, moment: float) -> list[str]:
        """The sources whose loop has not come round since `moment`, by `time.monotonic()`."""
        return [name for name, source in self.by_name.items() if source.turned_at <= moment]

    def _behind_s(self) -> float:
        now = time.monotonic()
        return now - min([now, *(source.behind_since for source in self.by_name.values())])

    async def _stop(self, inputs: list[InputTable]) -> None:
        if tasks := [self._running.pop(given) for given in inputs]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _source(given: InputTable, store: Store) -> Source:
    match given:
        case Watch():
            from collector.sources.folder import FolderSource

            return FolderSource(given.name, given.path, store, logs=given.logs)
        case RingTable():
            from collector.sources.ring import RingSource

            return RingSource(given.name, given.path, store, given.mode == "observe")
        case Listen():
            from collector.sources.socket import SocketSource

            return SocketSource(given.name, given.path, store, given.mode)
    raise NotImplementedError(given)
