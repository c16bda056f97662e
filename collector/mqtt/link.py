"""One connection to a broker, never reused: a reused client sends again the packet that got it thrown out.

This is the only module that reaches into aiomqtt. It needs what that keeps to itself: why a publish was refused, the
broker's limits, word of a lost connection at once, and messages without an unbounded queue in between.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import aiomqtt
from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from collector.common.backports import timeout
from collector.mqtt import credentials
from collector.settings.config import Address, Broker

_KEEPALIVE_S = 10  # a silent broker is left within twice this, well before a reader gives up on a hole
_TIMEOUT_S = 5
_UNSUPPORTED_VERSION = 0x84

#: Called with None when the broker took a publish, or with the reason why it did not.
Done = Callable[[str | None], None]


class Incoming(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class LinkError(Exception):
    """The connection failed or was lost. Its message says why."""


class WrongVersion(LinkError):
    """The broker turned the connection down in a way that one without MQTT 5 would."""


class SubscriptionRefused(LinkError):
    """The connection itself still stands."""


class Link(aiomqtt.Client):
    def __init__(self, broker: Broker, address: Address, client_id: str, will: aiomqtt.Will | None, v5: bool) -> None:
        super().__init__(
            address.host,
            address.port,
            identifier=client_id,
            username=broker.username,
            password=credentials.password(broker),
            tls_context=credentials.tls_context(broker) if address.tls else None,
            protocol=aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311,
            will=will,
            keepalive=_KEEPALIVE_S,
            timeout=_TIMEOUT_S,
            max_inflight_messages=0,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        self.address = address
        self.version = "5" if v5 else "3.1.1"
        self.on_message: Callable[[Incoming], None] = lambda _: None
        #: The limits that an MQTT 5 broker announced.
        self.max_packet: int | None = None
        self.max_in_flight: int | None = None
        self._waiting: dict[int, Done] = {}
        self._failure: LinkError | None = None
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self._disconnected.add_done_callback(self._on_crash)

    async def open(self) -> None:
        try:
            await asyncio.to_thread(self._client_connect)
            if isinstance(connected := self._client.socket(), socket.socket):
                for option in self._socket_options:
                    connected.setsockopt(*option)
            async with timeout(_TIMEOUT_S):
                await self._settled.wait()
        except OSError as error:
            self.abort(LinkError(error.strerror or str(error) or "no answer"))
        except asyncio.CancelledError:
            self.abort()
            raise
        if self._failure:
            raise self._failure

    async def listen(self, *topics: str) -> None:
        try:
            codes = await self.subscribe([(topic, 1) for topic in topics])
        except aiomqtt.MqttError as error:
            raise self._failure or LinkError(str(error)) from None
        for topic, code in zip(topics, codes, strict=False):
            if isinstance(code, ReasonCode) and code.is_failure:
                raise SubscriptionRefused(f"the subscription to {topic} was refused ({code})")

    def send(self, topic: str, payload: bytes, done: Done, *, qos: int = 1, retain: bool = False) -> None:
        """At QoS 0, `done` is called when the message is written. It is never called once the link is lost."""
        if not self._failure:
            self._waiting[self._client.publish(topic, payload, qos, retain).mid] = done

    async def until_lost(self) -> None:
        await self._ended.wait()
        raise self._failure or LinkError()

    async def close(self) -> None:
        """Says goodbye if it can, so that the broker discards the last will."""
        try:
            if not self._failure:
                self._client.disconnect()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ended.wait(), 0.5)
        finally:
            self.abort()

    def abort(self, failure: LinkError | None = None) -> None:
        self._fail(failure or LinkError("closed"))
        self._client._sock_close()

    def _fail(self, failure: LinkError) -> None:
        self._failure = self._failure or failure
        self._waiting.clear()
        self._settled.set()
        self._ended.set()

    def _on_connect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        if self._failure:  # it was given up while it connected
            self._loop.call_soon(self.abort)
        elif reason_code.is_failure:
            kind = WrongVersion if reason_code.value == _UNSUPPORTED_VERSION else LinkError
            self._failure = kind(f"it refused the connection ({reason_code})")
        self.max_packet = getattr(properties, "MaximumPacketSize", None)
        self.max_in_flight = getattr(properties, "ReceiveMaximum", None)
        self._settled.set()

    def _on_disconnect(self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None) -> None:
        kind = LinkError if self._settled.is_set() else WrongVersion
        plain = str(reason_code) in ("Unspecified error", "Normal disconnection")
        # paho closes the socket itself. Doing so in one of its callbacks would deadlock.
        self._fail(kind("it closed the connection" if plain else str(reason_code).lower()))

    def _on_crash(self, disconnected: asyncio.Future[None]) -> None:
        self.abort(LinkError(repr(disconnected.exception())))

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Any) -> None:
        if done := self._waiting.pop(mid, None):
            done(str(reason_code) if reason_code.is_failure else None)

    def _on_message(self, client: Any, userdata: Any, message: MQTTMessage) -> None:
        self.on_message(Incoming(message.topic, bytes(message.payload), bool(message.retain)))

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # aiomqtt would register the descriptor's number, which by then may be closed, or another file's.
        def register() -> None:
            if sock.fileno() >= 0:
                self._loop.add_writer(sock.fileno(), client.loop_write)

        self._loop.call_soon_threadsafe(register)
