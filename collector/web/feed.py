"""One browser's stream.

The browser sends a query whenever its view changes, and an empty message when it has drawn a frame. A frame holds
the panels that changed, and is made only once the one before was drawn. So nothing queues for a slow browser: it
sees fewer frames, each up to date.
"""

import asyncio
import time
from contextlib import suppress

import msgspec
from aiohttp import WSMsgType, web
from msgspec.structs import replace

from collector.analysis.arrange import plain_number
from collector.common.backports import TaskGroup, timeout
from collector.common.errors import AscdumpError
from collector.web import panels
from collector.web.fleet import Fleet
from collector.web.query import Query
from collector.web.run import Run

_FRAME_S = 0.2
_PANELS_EVERY_S = 0.5
_SHARE = 0.1  # of the server's time that one browser may take
_SAFE_INTEGER = (1 << 53) - 1


class _Request(msgspec.Struct):
    #: Frames repeat it, so that the browser can tell those made for an earlier query.
    serial: int
    query: Query


def to_json(value: object) -> bytes:
    """Numbers that JavaScript would round, or that JSON lacks, become text."""
    return msgspec.json.encode(_exact(value))


def _exact(value: object) -> object:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, int):
        return value if abs(value) <= _SAFE_INTEGER else str(value)
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_exact, value))
    return plain_number(value) if isinstance(value, float) else value


class Feed:
    def __init__(self, fleet: Fleet, socket: web.WebSocketResponse) -> None:
        self._fleet, self._socket = fleet, socket
        self._request = _Request(0, Query())
        self._error: str | None = None
        self._drawn, self._asked = asyncio.Event(), asyncio.Event()
        self._sent: dict[str, bytes] = {}
        self._panels_at = 0.0
        #: The run and request whose lines were sent, and how far.
        self._lines: tuple[Run | None, _Request | None, int] = None, None, 0

    async def serve(self) -> None:
        async with TaskGroup() as tasks:
            sender = tasks.create_task(self._send_frames())
            await self._listen()
            sender.cancel()

    async def _listen(self) -> None:
        async for message in self._socket:
            if message.type != WSMsgType.TEXT:
                return
            if message.data:
                try:
                    self._ask(msgspec.json.decode(message.data, type=_Request))
                except (msgspec.DecodeError, RecursionError):
                    return
            else:
                self._drawn.set()

    def _ask(self, request: _Request) -> None:
        self._request, self._error = request, None
        try:
            request.query.filter()
        except AscdumpError as error:
            request.query, self._error = replace(request.query, core="", kind=""), str(error)
        self._asked.set()

    async def _send_frames(self) -> None:
        await self._asked.wait()
        while True:
            began = time.thread_time()
            if self._asked.is_set():
                self._asked.clear()
                self._sent, self._panels_at = {}, 0
            request = self._request
            frame = await self._frame(request)
            spent = time.thread_time() - began
            if frame:
                self._drawn.clear()
                with suppress(ConnectionError):
                    parts = {"serial": request.serial} | {name: msgspec.Raw(part) for name, part in frame.items()}
                    await self._socket.send_str(msgspec.json.encode(parts).decode())
                await self._drawn.wait()
            with suppress(TimeoutError):
                async with timeout(min(max(_FRAME_S, spent / _SHARE), 1)):
                    await self._asked.wait()

    async def _frame(self, request: _Request) -> dict[str, bytes]:
        run, parts = self._fleet.find(request.query.run), {}
        if (now := time.monotonic()) >= self._panels_at or run is not self._lines[0]:
            self._panels_at = now + _PANELS_EVERY_S
            parts = {name: to_json(panel) for name, panel in self._panels(run, request.query, now).items()}
        changed = {name: part for name, part in parts.items() if self._sent.get(name) != part}
        self._sent |= changed
        return changed | await self._new_lines(run, request)

    def _panels(self, run: Run | None, query: Query, now: float) -> dict[str, object]:
        parts: dict[str, object] = {"fleet": panels.fleet_panel(self._fleet), "run": None, "error": self._error}
        if run:
            parts["run"] = panels.run_panel(self._fleet, run, query, now)
            if panel := panels.TABS.get(query.tab):
                parts[query.tab] = panel(run, query)
        return parts

    async def _new_lines(self, run: Run | None, request: _Request) -> dict[str, bytes]:
        fresh = self._lines[0] is not run or self._lines[1] is not request
        start, stop = 0 if fresh else self._lines[2], run.log.end if run else 0
        self._lines = run, request, stop
        if not run or request.query.tab != "log" or (start == stop and not fresh):
            return {}
        page = await run.log.page(request.query, run.chosen(request.query), start, stop)
        return {"log": to_json({**page, "fresh": fresh})} if fresh or page["rows"] else {}
