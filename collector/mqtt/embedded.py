"""A broker inside the daemon, on loopback and with no login: for one developer, not for production."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from amqtt.broker import Broker  # type: ignore[import-untyped]
from amqtt.errors import BrokerError  # type: ignore[import-untyped]

from collector.errors import AscdumpError


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[None]:
    # It logs each client that tries MQTT 5 first, or goes away, as an error.
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = Broker(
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
