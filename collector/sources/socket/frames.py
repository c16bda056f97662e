"""Reads one connection's frames, within limits of time, memory and disk."""

import asyncio
import os
import socket
import struct
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from collector.common.backports import timeout_at
from collector.common.errors import AscdumpError
from collector.injob import protocol
from collector.injob.protocol import IN_MEMORY, MAX_BODY, MAX_HEADER, PREFIX, Refused
from collector.sources.files import FileView
from collector.store.files import spare_bytes
from collector.wire import BytesView, View

#: How long a frame may take to arrive, and then a second more for each `_SLOWEST_RATE` bytes that have come.
PATIENCE_S = 10.0
_SLOWEST_RATE = 1 << 20
_CHUNK = 256 << 10
_MAX_SPOOLED = 2 * MAX_BODY
_ZEROS = bytes(_CHUNK)


class Hello(Struct, tag="hello"):
    sender: Annotated[str, Meta(min_length=1, max_length=2 * protocol.MAX_NAME)]
    #: Whether it would rather wait for a full store than have its records counted as lost.
    wait: bool = True


class Data(Struct):
    number: Annotated[int, Meta(ge=1)]
    run: str
    device: Annotated[int, Meta(ge=0, le=protocol.MAX_DEVICE)] | None = None

    def __post_init__(self) -> None:
        try:
            protocol.check_run(self.run)
        except AscdumpError as error:
            raise ValueError(str(error)) from None


class WholeWorkspace(Data, tag="workspace"):
    pass


class Extracts(Data, tag="extracts"):
    pass


_decode_header = msgspec.json.Decoder(Hello | WholeWorkspace | Extracts).decode


@dataclass
class Spool:
    """The disk space that all connections share. It counts bytes that came, since a claim costs its sender nothing."""

    folder: Path
    #: By user.
    used: Counter[int] = field(default_factory=Counter)

    def has_room(self, uid: int, size: int) -> bool:
        """Each user has some room, however much others have taken."""
        return self.used.total() + size <= _MAX_SPOOLED or self.used[uid] + size <= _MAX_SPOOLED // 8


class Peer:
    def __init__(self, sock: socket.socket, spool: Spool) -> None:
        self._socket, self._spool = sock, spool
        self._loop = asyncio.get_running_loop()
        pid, self.uid, _ = struct.unpack("iII", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        self.name = f"process {pid} of user {self.uid}"
        #: Since when it has been between frames.
        self.idle_since: float | None = self._loop.time()

    async def header(self, *, may_idle: bool) -> tuple[Hello | WholeWorkspace | Extracts, int] | None:
        """The next header and the size of its body. None if the sender has left between frames."""
        self.idle_since = self._loop.time()
        start = await self._receive(len(protocol.MAGIC), None if may_idle else self._loop.time() + PATIENCE_S)
        self.idle_since = None
        if not start:
            return None
        if not protocol.MAGIC.startswith(start):
            raise _foreign()
        deadline = self._loop.time() + PATIENCE_S
        prefix = start + await self._read(PREFIX.size - len(start), deadline)
        magic, version, header_size, body_size = PREFIX.unpack(prefix)
        if magic != protocol.MAGIC:
            raise _foreign()
        if version != protocol.VERSION:
            text = (
                f"the daemon speaks version {protocol.VERSION} of the protocol, not {version}; upgrade the older side"
            )
            raise Refused("version", text)
        if header_size > MAX_HEADER or body_size > MAX_BODY:
            limits = f"{MAX_HEADER} bytes of header and {MAX_BODY >> 20} MiB of body"
            raise Refused("too_large", f"the frame is past the limit of {limits}; send its ring blocks one by one")
        try:
            return _decode_header(await self._read(header_size, deadline)), body_size
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refused("malformed", f"the frame's header is not valid ({error}); see docs/protocol.md") from None

    @asynccontextmanager
    async def body(self, size: int) -> AsyncIterator[View]:
        deadline = self._loop.time() + PATIENCE_S
        if size <= IN_MEMORY:
            yield BytesView(await self._read(size, deadline))
            return
        spool, taken, file = self._spool, 0, None
        try:
            try:
                file = tempfile.TemporaryFile(dir=spool.folder)  # noqa: SIM115
                file.truncate(size)
                for offset in range(0, size, _CHUNK):
                    chunk = await self._read(min(_CHUNK, size - offset), deadline + offset / _SLOWEST_RATE)
                    if _ZEROS.startswith(chunk):  # most of a linear workspace
                        continue
                    if not spool.has_room(self.uid, len(chunk)):
                        raise Refused("busy", "too many large frames are arriving at once; try again")
                    spool.used[self.uid] += len(chunk)
                    taken += len(chunk)
                    if spare_bytes(spool.folder) < len(chunk) or os.pwrite(file.fileno(), chunk, offset) < len(chunk):
                        raise Refused("full", "the daemon's disk has no room for the frame; free some space")
            except OSError as error:
                raise Refused("full", f"the daemon cannot hold the frame ({error.strerror}); check its disk") from None
            yield FileView(file.fileno(), size)
        finally:
            spool.used[self.uid] -= taken
            if file:
                file.close()

    def say(self, **header: object) -> bool:
        """False if the sender has gone, or has left so many answers unread that there is no room for this one."""
        frame = protocol.pack(header)
        try:
            return self._socket.send(frame, socket.MSG_NOSIGNAL) == len(frame)
        except OSError:
            return False

    def stop_reading(self) -> None:
        """The sender will seem to have left."""
        self.idle_since = None
        self._socket.shutdown(socket.SHUT_RD)

    async def _read(self, count: int, deadline: float) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (more := await self._receive(count - len(data), deadline)):
                raise Refused("slow", "the connection ended in mid-frame; send the frame again")
            data += more
        return bytes(data)

    async def _receive(self, count: int, deadline: float | None) -> bytes:
        await asyncio.sleep(0)  # sock_recv does not yield while there is data, and a flood must not starve the rest
        try:
            async with timeout_at(deadline):
                return await self._loop.sock_recv(self._socket, count)
        except TimeoutError:
            raise Refused("slow", f"a frame did not arrive within {PATIENCE_S:g} s; send each in one go") from None
        except OSError:
            return b""


def _foreign() -> Refused:
    return Refused("malformed", "these bytes are not a frame; send files with 'ascdump push', or see docs/protocol.md")
