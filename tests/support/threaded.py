"""A part of the daemon with a real store, on a thread of the test's own process."""

import asyncio
import threading
from contextlib import suppress

from tests.support.processes import PATIENCE_S


class Threaded:
    """A context manager, which runs `_run` and at its end closes `store`."""

    _thread = None

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.call(asyncio.sleep(0))  # by then it has begun
        return self

    def __exit__(self, *_):
        if self._thread and self._thread.is_alive():
            try:
                self.call(self._cancel())
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self.store.__exit__()
                self._loop.close()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE_S)

    async def _cancel(self):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task
