"""One connection to a broker: a paho client, driven by the event loop.

It is never reused, since a reused client sends again the packet that got it thrown out.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode
from typing_extensions import Self

from collector.common.backports import timeout
from collector.common.ticks import until_tick
from collector.mqtt import credentials
from collector.settings.config import Address, Broker

_KEEPALIVE_S = 10  # a silent broker is left within twice this, well before a reader gives up on a hole
_TIMEOUT_S = 5

#: Called with None when the broker took a publish, or with the reason why it did not.
Done = Callable[[str | None], None]
#: A topic, and what is to be retained there if the connection breaks.
Will = tuple[str, bytes]


class Incoming(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class LinkError(Exception):
    """The connection failed or was lost. Its message says why."""


class HungUp(LinkError):
    """The broker ended the connection over a packet that it cannot take, or without giving a reason."""


class SubscriptionRefused(LinkError):
    """The connection itself still stands."""


class Link:
    def __init__(self, broker: Broker, address: Address, client_id: str, will: Will | None, v5: bool) -> None:
        protocol = MQTTProtocolVersion.MQTTv5 if v5 else MQTTProtocolVersion.MQTTv311
        self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        self._client.max_inflight_messages_set(0)
        self._client.username_pw_set(broker.username, credentials.password(broker))
        if address.tls:
            self._client.tls_set_context(credentials.tls_context(broker))
        if will:
            self._client.will_set(*will, qos=1, retain=True)
        self.address = address
        self.version = "5" if v5 else "3.1.1"
        self.on_message: Callable[[Incoming], None] = lambda _: None
        #: The limits that the broker announced, or that the configuration gives.
        self.max_packet: int | None = broker.max_packet
        self.max_in_flight: int | None = None
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, Done] = {}
        self._replies: asyncio.Queue[list[ReasonCode]] = asyncio.Queue()
        self._failure: LinkError | None = None
        #: Whether we are waiting for room in the socket.
        self._is_blocked = False
        self._ended = asyncio.Event()

    async def open(self) -> Self:
        client, loop = self._client, self._loop
        try:
            await asyncio.to_thread(client.connect, self.address.host, self.address.port, _KEEPALIVE_S)
        except OSError as error:
            raise LinkError(error.strerror or str(error)) from None
        if not isinstance(sock := client.socket(), socket.socket):
            raise HungUp("it closed the connection")
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Set only now, so that none of them runs on the thread that connected.
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message
        client.on_subscribe = lambda _, __, ___, codes, ____: self._replies.put_nowait(codes)
        client.on_socket_register_write = self._write_soon
        client.on_socket_close = lambda *_: self._unwatch(sock)
        loop.add_reader(sock, self._read, sock)
        self._keep_alive()
        try:
            await self._reply()
        except BaseException:
            self.abort()
            raise
        return self

    async def listen(self, *topics: str) -> None:
        if not self._failure:
            self._client.subscribe([(topic, 1) for topic in topics])
        for topic, code in zip(topics, await self._reply(), strict=False):
            if code.is_failure:
                raise SubscriptionRefused(f"the subscription to {topic} was refused ({code})")

    def send(self, topic: str, payload: bytes, done: Done, *, qos: int = 1, retain: bool = False) -> None:
        """At QoS 0, `done` is called when the message is written. It is never called once the link is lost."""
        if not self._failure:
            self._waiting[self._client.publish(topic, payload, qos, retain).mid] = done
            if not self._is_blocked:
                self._write()  # at once, while the message is in the CPU's cache

    async def until_lost(self) -> None:
        await self._ended.wait()
        raise self._failure or LinkError()

    async def close(self) -> None:
        """Says goodbye if it can, so that the broker discards the last will."""
        try:
            if not self._failure:
                self._client.disconnect()
                with suppress(TimeoutError):
                    async with timeout(0.5):
                        await self._ended.wait()
        finally:
            self.abort()

    def abort(self, failure: LinkError | None = None) -> None:
        self._fail(failure or LinkError("closed"))
        if isinstance(sock := self._client.socket(), socket.socket):
            self._unwatch(sock)
            sock.close()

    async def _reply(self) -> list[ReasonCode]:
        """The broker's answer to our greeting, or to a subscription."""
        try:
            async with timeout(_TIMEOUT_S):
                codes = await self._replies.get()
        except TimeoutError:
            raise LinkError("no answer") from None
        if self._failure:
            raise self._failure
        return codes

    def _step(self, step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:  # paho raises at a packet that it cannot parse
            self.abort(HungUp(repr(error)))

    def _read(self, sock: socket.socket) -> None:
        self._step(self._client.loop_read)
        while isinstance(sock, ssl.SSLSocket) and sock.pending():  # decrypted already, so the loop would not see it
            self._step(self._client.loop_read)

    def _write_soon(self, *_: object) -> None:
        self._loop.call_soon(self._write)

    def _write(self) -> None:
        if not isinstance(sock := self._client.socket(), socket.socket) or sock.fileno() < 0:
            return
        if self._client.want_write():
            self._step(self._client.loop_write)
        is_blocked = self._client.want_write()
        if is_blocked != self._is_blocked and sock.fileno() >= 0:
            self._is_blocked = is_blocked
            self._loop.add_writer(sock, self._write) if is_blocked else self._loop.remove_writer(sock)

    def _unwatch(self, sock: socket.socket) -> None:
        if sock.fileno() >= 0:
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)

    def _keep_alive(self) -> None:
        if not self._failure:
            self._step(self._client.loop_misc)
            self._loop.call_later(until_tick(1), self._keep_alive)

    def _fail(self, failure: LinkError) -> None:
        self._failure = self._failure or failure
        self._waiting.clear()
        self._replies.put_nowait([])
        self._ended.set()

    def _on_connect(self, client: Client, userdata: None, flags: object, code: ReasonCode, properties: Any) -> None:
        if code.is_failure:
            kind = HungUp if code == "Unsupported protocol version" else LinkError
            self._fail(kind(f"it refused the connection ({code})"))
        if announced := getattr(properties, "MaximumPacketSize", None):
            self.max_packet = min(announced, self.max_packet or announced)
        self.max_in_flight = getattr(properties, "ReceiveMaximum", None)
        self._replies.put_nowait([code])

    def _on_disconnect(self, client: Client, userdata: None, flags: object, code: ReasonCode, properties: Any) -> None:
        plain = str(code) in ("Unspecified error", "Normal disconnection")
        kind = HungUp if plain or str(code) in ("Packet too large", "Protocol error") else LinkError
        self._fail(kind("it closed the connection" if plain else str(code).lower()))

    def _on_publish(self, client: Client, userdata: None, mid: int, code: ReasonCode, properties: Any) -> None:
        if done := self._waiting.pop(mid, None):
            done(str(code) if code.is_failure else None)

    def _on_message(self, client: Client, userdata: None, message: MQTTMessage) -> None:
        self.on_message(Incoming(message.topic, bytes(message.payload), bool(message.retain)))
