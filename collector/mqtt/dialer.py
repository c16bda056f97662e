"""Finding a broker that answers: each in turn, MQTT 5 before 3.1.1, with a growing, jittered pause between rounds."""

import asyncio
import random
import time
from collections import deque
from contextlib import suppress

from collector.common.errors import AscdumpError
from collector.mqtt.link import HungUp, Link, LinkError, Will
from collector.settings.config import Address, Broker

_FIRST_PAUSE_S = 0.1
_MAX_PAUSE_S = 4.0
_STEADY_S = 2.0  # a connection that lasts less does not reset the pause


class Dialer:
    def __init__(self, broker: Broker, client_id: str) -> None:
        self._broker = broker
        self._client_id = client_id
        self._addresses = deque(broker.addresses)
        self._pause_s = _FIRST_PAUSE_S
        self._connected_at: float | None = None

    async def connect(self, will: Will | None = None) -> Link:
        """Tries each broker once, starting after the one used last. Raises LinkError if none takes us."""
        failures = []
        for _ in range(len(self._addresses)):
            address = self._addresses[0]
            self._addresses.rotate(-1)
            try:
                link = await self._open(address, will)
            except (LinkError, AscdumpError) as error:
                failures.append(f"{address}: {error}")
            else:
                self._connected_at = time.monotonic()
                return link
        raise LinkError(f"cannot connect to the broker at {', nor at '.join(failures)}")

    async def pause(self) -> None:
        if self._connected_at and time.monotonic() - self._connected_at > _STEADY_S:
            self._pause_s = _FIRST_PAUSE_S
        self._connected_at = None
        # The jitter keeps a fleet from coming back all in the same moment.
        await asyncio.sleep(random.uniform(self._pause_s / 2, self._pause_s))
        self._pause_s = min(self._pause_s * 2, _MAX_PAUSE_S)

    async def _open(self, address: Address, will: Will | None) -> Link:
        """A broker without MQTT 5 may say so, or may just close the connection: MQTT 3.1.1 allows both."""
        with suppress(HungUp):
            return await Link(self._broker, address, self._client_id, will, v5=True).open()
        try:
            return await Link(self._broker, address, self._client_id, will, v5=False).open()
        except HungUp as error:
            missing = "a client certificate (broker.cert_file)" if address.tls else "TLS (mqtts://)"
            raise LinkError(f"{error}, as it would if it wanted {missing}") from None
