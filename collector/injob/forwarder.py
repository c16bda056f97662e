"""The thread that sends. It alone touches the socket, so nothing that the daemon does can hold up the job."""

import os
import threading
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from collector.common.text import escape
from collector.injob.backlog import Backlog, Item
from collector.injob.blocks import Unread
from collector.injob.protocol import IN_MEMORY, Connection, Refused

_RETRY_S = 0.25
#: At exit, how long a daemon that is there may take over one frame.
_FLUSH_S = 10


class Settings(NamedTuple):
    path: str
    run: str
    queue_bytes: int


class Forwarder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.started = False
        self._sender = f"hook {os.getpid()} {os.urandom(8).hex()}"
        self._number = 0
        self._connection: Connection | None = None
        self._backlog = Backlog(settings.queue_bytes)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._warned = False
        self._thread = threading.Thread(target=self._run, name="ascdump-hook", daemon=True)

    def start(self) -> None:
        with self._changed:
            starting, self.started = not self.started, True
        if starting:
            self._thread.start()

    def put(self, device: int, unread: Unread) -> None:
        with self._changed:
            self._backlog.put(device, unread)
            self._changed.notify()
        self.start()  # most forked children never get here, and so have no thread

    def close(self) -> None:
        """Waits only while the daemon is there and getting on."""
        with self._changed:
            self._closing.set()
            self._changed.notify()
        number = None
        while self._thread.is_alive() and number != self._number:
            number = self._number
            self._thread.join(_FLUSH_S)
        if owed := self._backlog.owed:
            _warn(f"{owed} bytes of kernel output are lost: the daemon at {self.settings.path} did not take them")

    def hang_up(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _run(self) -> None:
        try:
            while items := self._next_items():
                by_device = defaultdict(list)
                for item in items:
                    by_device[item.device].append(item)
                for device, its_items in by_device.items():
                    if not self._deliver(device, its_items):
                        return
        finally:
            self.hang_up()

    def _next_items(self) -> list[Item]:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._closing.is_set())
            return self._backlog.take(IN_MEMORY) if self._backlog else []

    def _deliver(self, device: int, items: list[Item]) -> bool:
        """Tries until the daemon answers. False if the job is ending and there is no daemon."""
        self._number += 1
        header = {"type": "extracts", "number": self._number, "run": self.settings.run, "device": device}
        body = b"".join([item.encode() for item in items])
        while True:
            # A connection that stood idle may be dead while the daemon is well, so only a new one counts as a try.
            fresh, last_try = self._connection is None, self._closing.is_set()
            try:
                (self._connection or self._connect()).send(header, [body], len(body))
                return self._finish(items, delivered=True)
            except (OSError, Refused) as error:
                self.hang_up()
                if isinstance(error, Refused) and not error.is_temporary:
                    self._warn_once(f"the daemon refuses kernel output: {error}")
                    return self._finish(items, delivered=False)
                if fresh and last_try:
                    return False
                if fresh:
                    cause = getattr(error, "strerror", None) or error
                    self._warn_once(f"kernel output is queued until a daemon listens on {self.settings.path} ({cause})")
                    self._closing.wait(_RETRY_S)

    def _connect(self) -> Connection:
        self._connection = connection = Connection()
        connection.open(self.settings.path, self._sender, wait=False)
        return connection

    def _finish(self, items: list[Item], *, delivered: bool) -> bool:
        with self._changed:
            self._backlog.done(items, delivered=delivered)
        return True

    def _warn_once(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            _warn(message)


def _warn(message: str) -> None:
    """Not through sys.stderr: a daemon thread that holds its lock at exit aborts the interpreter."""
    with suppress(OSError):
        os.write(2, f"ascdump: {escape(message)}\n".encode())
