"""The thread that sends. It alone touches the socket, so nothing that the daemon does can hold up the job."""

import os
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from collector.common.text import escape
from collector.injob import libraries
from collector.injob.backlog import Backlog
from collector.injob.compiled_backlog import CompiledBacklog
from collector.injob.protocol import IN_MEMORY, Connection, Header, Refused, hello

_RETRY_S = 0.25
#: At exit, how long a daemon that is there may take over one frame.
_FLUSH_S = 10
#: The runtime polls every 200 ms and tells nobody of an empty poll, so this much quiet shows that the rings are empty.
_QUIET_S = 0.5
#: A kernel that never stops printing must not keep the job.
_MAX_LINGER_S = 10


class Settings(NamedTuple):
    path: str
    run: str
    queue_bytes: int


class Forwarder:
    def __init__(self, settings: Settings, *, lazily: bool = False) -> None:
        """`lazily`, the first output starts it: most forked children have none, and so have no thread."""
        self.settings = settings
        kind = Backlog if libraries.why_unloadable(libraries.HOOK) else CompiledBacklog
        self.backlog = kind(settings.queue_bytes, self._run if lazily else None)
        self._sender = f"hook {os.getpid()} {os.urandom(8).hex()}"
        self._header: Header = {"type": "extracts", "run": settings.run}
        self._number = 0
        self._connection: Connection | None = None
        self._started = self._warned = self._gave_up = False
        self._sending = threading.Lock()
        self._closing, self._ended = threading.Event(), threading.Event()

    @property
    def is_in_use(self) -> bool:
        return self._started or self.backlog.calls > 0

    @property
    def can_outlive_python(self) -> bool:
        return isinstance(self.backlog, CompiledBacklog)

    def start(self) -> None:
        if not self.is_in_use:
            self._started = True
            threading.Thread(target=self._run, name="ascdump-hook", daemon=True).start()

    def linger(self) -> None:
        """Waits for the runtime's next polls: synchronising a stream does not empty the rings."""
        calls, give_up_at = None, time.monotonic() + _MAX_LINGER_S
        while calls != (calls := self.backlog.calls) and time.monotonic() < give_up_at:
            time.sleep(_QUIET_S)

    def flush(self) -> bool:
        """Ends the thread, and waits only while the daemon is there and getting on. False if the daemon failed us."""
        self._closing.set()
        self.backlog.close()
        while self.is_in_use and not (self._gave_up or self._ended.is_set()):
            number = self._number
            if not self._ended.wait(_FLUSH_S) and number == self._number:
                self._gave_up = True
        return not self._gave_up

    def bequeath(self) -> None:
        """After `flush`: has the compiled part send whatever comes later."""
        assert isinstance(self.backlog, CompiledBacklog)
        greeting = hello(self._sender, wait=False)
        self.backlog.bequeath(self.settings.path, greeting, self._header, self._number, _FLUSH_S)

    def tell_losses(self) -> None:
        if owed := self.backlog.owed:
            _warn(f"{owed} bytes of kernel output are lost: the daemon at {self.settings.path} did not take them")

    def hang_up(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _run(self) -> None:
        if not self._sending.acquire(blocking=False):  # a child's first output can come as it attaches
            return
        try:
            while not self._gave_up and (frame := self.backlog.take(IN_MEMORY)):
                if not self._deliver(*frame):
                    self._gave_up = True
        finally:
            self.hang_up()
            self._ended.set()

    def _deliver(self, device: int, body: bytes) -> bool:
        """Tries until the daemon answers. False if the job is ending and there is no daemon."""
        self._number += 1
        header = self._header | {"number": self._number, "device": device}
        while True:
            # A connection that stood idle may be dead while the daemon is well, so only a new one counts as a try.
            fresh, last_try = self._connection is None, self._closing.is_set()
            try:
                (self._connection or self._connect()).send(header, [body], len(body))
                self.backlog.done(delivered=True)
                return True
            except (OSError, Refused) as error:
                self.hang_up()
                if isinstance(error, Refused) and not error.is_temporary:
                    self._warn_once(f"the daemon refuses kernel output: {error}")
                    self.backlog.done(delivered=False)
                    return True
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

    def _warn_once(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            _warn(message)


def _warn(message: str) -> None:
    """Not through sys.stderr: a daemon thread that holds its lock at exit aborts the interpreter."""
    with suppress(OSError):
        os.write(2, f"ascdump: {escape(message)}\n".encode())
