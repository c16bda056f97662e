"""Serves the page, its feed and its routes."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from collector.common.errors import AscdumpError
from collector.settings.config import Address
from collector.web.census import Census
from collector.web.feed import Feed
from collector.web.guard import add_headers, guard
from collector.web.library import Library
from collector.web.routes import lines, trace
from collector.web.routes.common import LIBRARY
from collector.web.routes.compare import CompareRoutes
from collector.web.routes.tensors import TensorRoutes
from collector.web.scene import Absent

_STATIC = Path(__file__).with_name("static")
_MOST_BROWSERS = 64


@asynccontextmanager
async def serving(library: Library, address: Address, token: str | None) -> AsyncIterator[Address]:
    """Gives the address with the port that was bound."""
    app = web.Application(middlewares=[guard(token), _explain])
    app.on_response_prepare.append(add_headers)
    app[LIBRARY] = library
    app.add_routes([web.get("/", _page), web.static("/static", _STATIC)])
    app.add_routes([web.get("/api/feed", _Feeds(library).serve)])
    app.add_routes([*lines.routes, *trace.routes, *TensorRoutes().routes(), *CompareRoutes().routes()])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise AscdumpError(f"cannot serve on {address}: {cause}; choose another address with --http") from None
        yield address._replace(port=runner.addresses[0][1])
    finally:
        await runner.cleanup()


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Absent as error:
        raise web.HTTPNotFound(text=f"{error}\n") from None
    except (AscdumpError, msgspec.ValidationError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


async def _page(_request: web.Request) -> web.StreamResponse:
    return web.FileResponse(_STATIC / "index.html")


class _Feeds:
    def __init__(self, library: Library) -> None:
        self._library, self._census, self._browsers = library, Census(library), 0

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if self._browsers >= _MOST_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{_MOST_BROWSERS} pages are open already. Close one.\n")
        socket = web.WebSocketResponse(heartbeat=30, max_msg_size=16 << 10, compress=False)
        self._browsers += 1
        try:
            await socket.prepare(request)
            await Feed(self._library, self._census, socket).serve()
        finally:
            self._browsers -= 1
        return socket
