"""The routes. All but `/` serve the page itself, and may change with it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from collector.analysis.intervals import SOC_HZ
from collector.common.errors import AscdumpError
from collector.model.cores import run_of
from collector.model.records import Record
from collector.settings.config import Address
from collector.web.feed import Feed, to_json
from collector.web.fleet import Fleet
from collector.web.guard import add_headers, guard
from collector.web.picture import as_npy, picture
from collector.web.query import Count, Query
from collector.web.run import Run

T = TypeVar("T")

_STATIC = Path(__file__).with_name("static")
_MOST_BROWSERS = 64


@asynccontextmanager
async def serving(fleet: Fleet, address: Address, token: str | None) -> AsyncIterator[Address]:
    """Gives the address with the port that was bound."""
    routes = _Routes(fleet)
    app = web.Application(middlewares=[guard(token), _explain])
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get("/", routes.page),
            web.static("/static", _STATIC),
            web.get("/api/feed", routes.feed),
            web.get("/api/lines", routes.lines),
            web.get("/api/tensor", routes.tensor),
            web.get("/api/tensor.npy", routes.npy),
            web.get("/api/trace.json", routes.trace),
        ]
    )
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
    except (AscdumpError, msgspec.ValidationError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


class _Before(msgspec.Struct):
    before: Count


class _Tensor(msgspec.Struct):
    tensor: Count
    row: Count | None = None
    column: Count = 0


class _Routes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._browsers = 0
        self._arranging = asyncio.Lock()  # a large tensor takes many times its size while it is drawn

    async def page(self, _request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def feed(self, request: web.Request) -> web.StreamResponse:
        if self._browsers >= _MOST_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{_MOST_BROWSERS} pages are open already. Close one.\n")
        socket = web.WebSocketResponse(heartbeat=30, max_msg_size=16 << 10, compress=False)
        self._browsers += 1
        try:
            await socket.prepare(request)
            await Feed(self._fleet, socket).serve()
        finally:
            self._browsers -= 1
        return socket

    async def lines(self, request: web.Request) -> web.StreamResponse:
        run, query = self._run(request), _parse(request, Query)
        page = await run.log.page(query, run.chosen(query), 0, _parse(request, _Before).before)
        return web.json_response(body=to_json(page))

    async def tensor(self, request: web.Request) -> web.StreamResponse:
        record, asked = self._tensor(request), _parse(request, _Tensor)
        label = self._fleet.labels.tensor(record["desc"])
        corner = None if asked.row is None else (asked.row, asked.column)
        async with self._arranging:
            return web.json_response(body=await asyncio.to_thread(lambda: to_json(picture(record, label, corner))))

    async def npy(self, request: web.Request) -> web.StreamResponse:
        record = self._tensor(request)
        if "data" not in record:
            raise web.HTTPNotFound(text="This tensor's bytes are no longer kept here. Try 'ascdump export'.\n")
        async with self._arranging:
            body = await asyncio.to_thread(as_npy, record, self._fleet.labels.tensor(record["desc"]))
        core = f"{record.get('core_type', 'core')}{record.get('core_id', '')}"
        return web.Response(body=body, headers=_download(f"{core}_desc{record['desc']}_n{record.get('n', 0)}.npy"))

    async def trace(self, request: web.Request) -> web.StreamResponse:
        run = self._run(request)
        query = _parse(request, Query)
        cuts, kept = (
            {run_of(run.origin): run.timing.cut(bool(query.stamps))},
            [it for _, it in sorted(run.intervals.newest_first())],
        )
        if not (hz := SOC_HZ.get(request.query.get("soc", ""))):
            raise AscdumpError(f"a trace needs the clock's rate; give soc as one of {', '.join(SOC_HZ)}")
        response = web.StreamResponse(headers=_download("trace.json"))
        await response.prepare(request)
        with suppress(ConnectionError):
            for piece in run.trace.file(kept, hz, cuts, run.chosen(query)):
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    def _run(self, request: web.Request) -> Run:
        if run := self._fleet.find(request.query.get("run", "")):
            return run
        raise web.HTTPNotFound(text="This run is not kept here. Choose another.\n")

    def _tensor(self, request: web.Request) -> Record:
        if record := self._run(request).tensors.find(_parse(request, _Tensor).tensor):
            return record
        raise web.HTTPNotFound(text="This tensor is no longer kept here. 'ascdump show' reads it from the collector.\n")


def _parse(request: web.Request, into: type[T]) -> T:
    return msgspec.convert(dict(request.query), into, strict=False)


def _download(name: str) -> dict[str, str]:
    return {"Content-Type": "application/octet-stream", "Content-Disposition": f'attachment; filename="{name}"'}
