"""/metrics and /healthz."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from collector.common.errors import AscdumpError
from collector.daemon.metrics import Metrics
from collector.daemon.vitals import Vitals
from collector.settings.config import DEFAULT_HTTP, Address, http_address

log = logging.getLogger(__name__)

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


@asynccontextmanager
async def serving(setting: str | None, vitals: Vitals) -> AsyncIterator[Address | None]:
    """Where it serves. An address that was asked for must be free; the default need not, so two daemons can run."""
    address = http_address(setting) if setting else DEFAULT_HTTP
    runner = web.AppRunner(_application(vitals), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.TCPSite(runner, address.host, address.port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        problem = f"cannot serve /metrics on {address}: {cause}; choose another address with --http, or --http off"
        if setting:
            await runner.cleanup()
            raise AscdumpError(problem) from None
        log.warning("%s", problem)
    try:
        yield address._replace(port=runner.addresses[0][1]) if runner.addresses else None
    finally:
        await runner.cleanup()


def _application(vitals: Vitals) -> web.Application:
    registry = CollectorRegistry()
    registry.register(Metrics(vitals))
    ProcessCollector(registry=registry)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": _EXPOSITION})

    async def health(_: web.Request) -> web.Response:
        problems = vitals.problems()
        body = {"ok": not problems, "problems": problems, "connected": vitals.publisher.address is not None}
        return web.json_response(body, status=503 if problems else 200)

    application = web.Application()
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", health)])
    return application
