"""The socket source and a real store on a thread, with no broker."""

import threading
from contextlib import closing

from collector.injob.protocol import Connection
from collector.sources.socket import SocketSource
from collector.store import Store
from tests.support.decoding import texts
from tests.support.processes import wait_until
from tests.support.threaded import Threaded


class Receiver(Threaded):
    """A context manager. Entering it again is a restart on the same store; `records` goes on growing."""

    def __init__(self, folder, limits=None, mode=0o660):
        self.path, self.state_dir = folder / "in.sock", folder / "store"
        self.address = f"unix:{self.path}"
        #: All that were committed, with their origins and without tensor bytes.
        self.records = []
        self._limits, self._mode = limits, mode

    def __enter__(self):
        self.store = Store(self.state_dir, "node", "main", self._limits)
        self.store.listeners.append(self._on_commit)
        self.source = SocketSource("socket", self.path, self.store, self._mode)
        return super().__enter__()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def connect(self, sender="test", wait=True):
        return closing(Sender(self.path, sender, wait))

    def texts(self):
        return texts(self.records)

    def wait_for(self, count):
        wait_until(lambda: len(self.records) >= count, f"{count} records")
        return self.records

    async def _run(self):
        await self.source.run()

    def _on_commit(self, delivery, _):
        self.records += [batch.origin | record for batch in delivery.batches for record in batch.records]


class Sender(Connection):
    def __init__(self, path, sender, wait):
        super().__init__()
        try:
            self.last = self.open(str(path), sender, wait=wait)
        except BaseException:
            self.close()
            raise

    def push(self, body, **fields):
        """The next frame, unless `number` is given."""
        header = {"type": "workspace", "number": self.last + 1, "run": "job", **fields}
        self.last = max(self.last, header["number"])
        return self.send(header, [bytes(body)], len(body))


def fill_disk(monkeypatch):
    """Returns what frees it again."""
    full = threading.Event()
    full.set()
    for module in ("collector.store.files", "collector.sources.socket.frames"):
        monkeypatch.setattr(f"{module}.spare_bytes", lambda _: -(1 << 40) if full.is_set() else 1 << 40)
    return full.clear
