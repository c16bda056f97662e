"""The listening socket and its conversations. Whatever a sender does wrong ends its own connection, and no other."""

import asyncio
import errno
import logging
import math
import socket
import stat
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from collector.common.backports import ExceptionGroup, TaskGroup
from collector.common.errors import AscdumpError
from collector.common.text import escape
from collector.injob.protocol import MAX_NUMBER, MAX_STRIDE, Refused
from collector.model.messages import CoreStatus
from collector.sources.socket.frames import Hello, Peer, Spool
from collector.sources.socket.senders import Sender, Senders
from collector.store import Store

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
_TICK_S = 0.5


class SocketSource:
    """It listens from the moment it is made, so that a path that cannot be used stops the daemon's start."""

    behind_since = math.inf  # what it has not committed, it has not acknowledged

    def __init__(self, name: str, path: Path, store: Store, mode: int) -> None:
        self.name = name
        self.turned_at = time.monotonic()
        self._path, self._store = path, store
        self._senders = Senders(store, name)
        self._spool = Spool(store.state_dir)
        self._peers: set[Peer] = set()
        #: By id and user.
        self._connected: set[tuple[str, int]] = set()
        #: Those that would wait for a full store, and have not been told that they do.
        self._untold: set[Peer] = set()
        self._listener = _listen(path, mode)

    def cores(self) -> list[CoreStatus]:
        return self._senders.cores()

    async def run(self) -> None:
        try:
            async with TaskGroup() as tasks:
                tasks.create_task(self._accept(tasks))
                for waits in (True, False):
                    tasks.create_task(self._keep_flushing(waits))
                while True:
                    self._tick()
                    await asyncio.sleep(_TICK_S)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            with suppress(OSError):
                self._path.unlink()
            self._listener.close()
            self._senders.close()

    def _tick(self) -> None:
        self.turned_at = time.monotonic()
        self._senders.forget(self._connected)
        while self._store.full and self._untold:
            self._untold.pop().say(type="waiting", text="the daemon's store is full; free some space on its disk")

    async def _keep_flushing(self, waits: bool) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            await self._senders.flush(waits)

    async def _accept(self, tasks: TaskGroup) -> None:
        while True:
            try:
                sock, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError as error:
                log.warning("cannot accept a sender on %s: %s", str(self._path), error.strerror)
                await asyncio.sleep(_TICK_S)
            else:
                tasks.create_task(self._serve(sock))
                await asyncio.sleep(0)

    async def _serve(self, sock: socket.socket) -> None:
        with sock:
            peer = Peer(sock, self._spool)
            try:
                self._admit(peer)
                await self._converse(peer)
            except Refused as refusal:
                log.warning("dropped %s from %s: %s", peer.name, str(self._path), escape(str(refusal)))
                peer.say(type="error", reason=refusal.reason, text=str(refusal)[:600])
            finally:
                self._peers.discard(peer)
                self._untold.discard(peer)

    def _admit(self, peer: Peer) -> None:
        """At the limit another makes way, and loses nothing: one that is idle, or whose user has more than a share."""
        if len(self._peers) >= MAX_CONNECTIONS:
            held = Counter(other.uid for other in self._peers)
            spare = [it for it in self._peers if it.idle_since is not None or held[it.uid] > held[peer.uid] + 1]
            if not spare:
                raise Refused("busy", f"the limit of {MAX_CONNECTIONS} connections is reached; try again")
            self._peers.remove(other := min(spare, key=lambda it: (-held[it.uid], it.idle_since or math.inf)))
            which = "connection" if other.idle_since is None else "idle connection"
            other.say(type="error", reason="busy", text=f"another sender needed this {which}; connect again")
            other.stop_reading()
        self._peers.add(peer)

    async def _converse(self, peer: Peer) -> None:
        if not (first := await peer.header(may_idle=False)):
            return
        hello, size = first
        if not isinstance(hello, Hello) or size:
            raise Refused("malformed", "the first frame must be a hello, with no body; see docs/protocol.md")
        if (identity := (hello.sender, peer.uid)) in self._connected:
            raise Refused("busy", f"the sender '{hello.sender}' is connected already; wait, or send as another")
        self._connected.add(identity)
        try:
            await self._take_frames(peer, Sender(hello.sender, hello.wait, peer.uid))
        finally:
            self._connected.remove(identity)

    async def _take_frames(self, peer: Peer, sender: Sender) -> None:
        last = self._senders.greet(sender)
        heard = peer.say(type="welcome", last=last)
        while heard and (following := await peer.header(may_idle=True)):
            frame, size = following
            if isinstance(frame, Hello):
                raise Refused("malformed", "a connection has one hello; see docs/protocol.md")
            if frame.number > max(MAX_NUMBER, last + MAX_STRIDE):  # so there is always a number left for the next
                raise Refused("malformed", f"the frame's number is past {MAX_NUMBER}; see docs/protocol.md")
            async with peer.body(size) as body:
                if frame.number <= last:
                    heard = peer.say(type="ack", number=frame.number, repeated=True)
                    continue
                if sender.waits:
                    self._untold.add(peer)
                receipt = await self._senders.take(sender, frame, body)
            self._untold.discard(peer)
            last = frame.number
            heard = peer.say(type="ack", number=last, **asdict(receipt))
        if not heard:
            raise Refused("slow", "it has gone, or does not read its answers; read each before sending on")


def _listen(path: Path, mode: int) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_if_stale(path)
        listener.bind(str(path))
        path.chmod(mode)  # nobody can connect before `listen`
        listener.listen(MAX_CONNECTIONS)
    except OSError as error:
        listener.close()
        raise AscdumpError(f"cannot listen on {path}: {error.strerror or error}; choose another path") from None
    listener.setblocking(False)
    return listener


def _remove_if_stale(path: Path) -> None:
    """A daemon that was killed leaves its socket behind. Nothing else is ours to remove."""
    try:
        is_socket = stat.S_ISSOCK(path.lstat().st_mode)
    except FileNotFoundError:
        return
    if not is_socket:
        raise OSError(errno.EEXIST, "something other than a socket is there")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
            raise OSError(errno.EADDRINUSE, "another program or user has a socket there")
    path.unlink()
