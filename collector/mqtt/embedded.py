"""A broker inside the daemon, on loopback and with no login: for one developer, not for production.

It is amqtt, with three repairs. amqtt reads an MQTT 5 greeting as 3.1.1 and can wait for the rest for ever; it queues
without bound for a reader that has stopped; and it keeps the subscriptions of every client that has left.
"""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter  # type: ignore[import-untyped]
from amqtt.broker import Broker  # type: ignore[import-untyped]
from amqtt.errors import BrokerError  # type: ignore[import-untyped]

from collector.common.errors import AscdumpError

_MQTT_3_1_1 = 4
_CONNACK_WRONG_VERSION = b"\x20\x02\x00\x01"
_MAX_UNREAD = 32 << 20


class _Reader(StreamReaderAdapter):  # type: ignore[misc]
    """Starts with the bytes that we have looked at."""

    def __init__(self, reader: asyncio.StreamReader, seen: bytes) -> None:
        super().__init__(reader)
        self._seen = seen

    async def read(self, n: int = -1) -> bytes:
        if not self._seen:
            return bytes(await super().read(n))
        data, self._seen = self._seen[:n], self._seen[n:]
        return data + await self.read(n - len(data)) if len(data) < n else data


class _Writer(StreamWriterAdapter):  # type: ignore[misc]
    async def drain(self) -> None:
        """Hangs up on a reader that is far behind. Ours come back, and have the rest replayed."""
        if self._writer.transport.get_write_buffer_size() > _MAX_UNREAD:
            self.is_closed = True
            self._writer.transport.abort()


class _Broker(Broker):  # type: ignore[misc]
    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        try:
            with suppress(EOFError, OSError, asyncio.LimitOverrunError):
                greeting = await reader.readuntil(b"MQTT") + await reader.readexactly(1)
                if greeting[-1] == _MQTT_3_1_1:
                    await self.external_connected(_Reader(reader, greeting), _Writer(writer), listener_name)
                else:
                    writer.write(_CONNACK_WRONG_VERSION)
        except asyncio.CancelledError:
            pass  # asyncio's server would log it as an error
        finally:
            writer.transport.abort()

    async def _handle_disconnect(self, session: Any, *rest: Any) -> None:
        await super()._handle_disconnect(session, *rest)
        if session.clean_session and self._sessions.get(session.client_id, [None])[0] is session:
            await self._delete_session(session.client_id)


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    # It logs each client that goes away as an error.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        cause = "is taken" if getattr(error.__cause__, "errno", None) == errno.EADDRINUSE else "cannot be used"
        raise AscdumpError(
            f"port {port} {cause}, so the embedded broker cannot start; if a broker runs there, use it with "
            f"--broker mqtt://127.0.0.1:{port}, or else choose another port with --embedded-port"
        ) from None
    try:
        yield
    finally:
        with suppress(TimeoutError):  # it waits for readers, even frozen ones
            await asyncio.wait_for(broker.shutdown(), 2)
