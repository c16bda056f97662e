"""A broker inside the daemon, on loopback and with no login: for one developer, not for production.

It is amqtt, behind a listener of our own. Left to itself, amqtt reads an MQTT 5 greeting as 3.1.1 and can wait for the
rest for ever, queues without bound for a reader that has stopped, and keeps its port until every client has let go.
"""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter  # type: ignore[import-untyped]
from amqtt.broker import Broker  # type: ignore[import-untyped]

from collector.common.backports import timeout
from collector.common.errors import AscdumpError

_MQTT_3_1_1 = 4
_CONNACK_WRONG_VERSION = b"\x20\x02\x00\x01"
_MAX_UNREAD = 32 << 20
_FLUSH_S = 1
_SETTINGS = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


class _ReaderFromGreeting(StreamReaderAdapter):  # type: ignore[misc]
    def __init__(self, reader: asyncio.StreamReader, greeting: bytes) -> None:
        super().__init__(reader)
        self._greeting = greeting

    async def read(self, n: int = -1) -> bytes:
        data, self._greeting = self._greeting[:n], self._greeting[n:]
        return data + await super().read(n - len(data)) if len(data) < n else data


class _BoundedWriter(StreamWriterAdapter):  # type: ignore[misc]
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        super().__init__(writer)
        self._transport = writer.transport

    async def drain(self) -> None:
        """Hangs up on a reader that is far behind. Ours come back, and have the rest replayed."""
        if self._transport.get_write_buffer_size() > _MAX_UNREAD:
            self.is_closed = True
            self._transport.abort()


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    for name in ("amqtt", "transitions"):  # each client that goes away is logged as an error
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = Broker(_SETTINGS)
    clients: dict[asyncio.StreamWriter, asyncio.Task[None] | None] = {}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients[writer] = asyncio.current_task()
        try:
            # asyncio's server would log even a cancellation as an error.
            with suppress(EOFError, OSError, asyncio.LimitOverrunError, asyncio.CancelledError):
                greeting = await reader.readuntil(b"MQTT") + await reader.readexactly(1)
                if greeting[-1] == _MQTT_3_1_1:
                    adapters = _ReaderFromGreeting(reader, greeting), _BoundedWriter(writer)
                    await broker.external_connected(*adapters, "default")
                else:
                    writer.write(_CONNACK_WRONG_VERSION)
        finally:
            del clients[writer]
            writer.transport.abort()

    def hang_up() -> None:
        for writer, task in clients.items():
            writer.transport.abort()
            if task:
                task.cancel()

    try:
        listener = await asyncio.start_server(serve, "127.0.0.1", port)
    except OSError as error:
        raise AscdumpError(
            f"port {port} {'is taken' if error.errno == errno.EADDRINUSE else 'cannot be used'}, so the embedded "
            f"broker cannot start; if a broker runs there, use it with --broker mqtt://127.0.0.1:{port}, or else "
            "choose another port with --embedded-port"
        ) from None
    try:
        await broker.start()
        yield
    finally:
        listener.close()
        asyncio.get_running_loop().call_later(_FLUSH_S, hang_up)  # amqtt waits for its readers, even frozen ones
        with suppress(TimeoutError):
            async with timeout(2 * _FLUSH_S):
                await broker.shutdown()
