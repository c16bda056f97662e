"""One browser's stream.

The browser sends a query whenever its view changes, and an empty message when it has drawn a frame. A frame holds
the panels that changed, and is made only once the one before was drawn. So nothing queues for a slow browser: it
sees fewer frames, each up to date. A frame with nothing but the serial says that the server is still there.
"""

import asyncio
import time
from contextlib import suppress
from typing import Literal

import msgspec
from aiohttp import WSMsgType, web
from msgspec.structs import replace

from collector.analysis.arrange import plain_number
from collector.common.backports import TaskGroup
from collector.common.errors import AscdumpError
from collector.web import version1
from collector.web.census import Census
from collector.web.library import Library
from collector.web.log import as_page
from collector.web.overview import fleet_panel, run_panel
from collector.web.panels import TABS
from collector.web.query import Query
from collector.web.recording import Recording
from collector.web.scene import Scene

_FRAME_S = 0.2
_PANELS_EVERY_S = 0.5
_BEAT_S = 1.5
_LONGEST_PAUSE_S = 2.0
#: How long the first frame of version 1 waits for history, which its clients expect to have been read already.
_HISTORY_PATIENCE_S = 5.0
_SHARE = 0.05  # of the server's time that one browser may take
_SAFE_INTEGER = (1 << 53) - 1


class _Request(msgspec.Struct):
    #: Frames repeat it, so that the browser can tell those made for an earlier query.
    serial: int
    query: Query
    #: Of the panels.
    version: Literal[1, 2] = 1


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
    def __init__(self, library: Library, census: Census, socket: web.WebSocketResponse) -> None:
        self._library, self._census, self._socket = library, census, socket
        self._request = _Request(0, Query())
        self._drawn = asyncio.Event()
        self._drawn.set()

    async def serve(self) -> None:
        async with TaskGroup() as tasks:
            beating, showing = tasks.create_task(self._beat()), None
            async for message in self._socket:
                if message.type != WSMsgType.TEXT:
                    break
                if not message.data:
                    self._drawn.set()
                    continue
                try:
                    request = msgspec.json.decode(message.data, type=_Request)
                except (msgspec.DecodeError, RecursionError):
                    break
                if showing:
                    showing.cancel()
                self._request, showing = request, tasks.create_task(self._show(request))
            for task in filter(None, (beating, showing)):
                task.cancel()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_S)
            if self._request.version > 1:
                await self._send({})

    async def _send(self, frame: dict[str, bytes]) -> None:
        parts = {"serial": self._request.serial} | {name: msgspec.Raw(part) for name, part in frame.items()}
        with suppress(ConnectionError):
            await self._socket.send_str(msgspec.json.encode(parts).decode())

    async def _show(self, request: _Request) -> None:
        frames = _Frames(self._library, self._census, request.query, request.version)
        while True:
            await self._drawn.wait()
            if frame := await frames.next():
                self._drawn.clear()
                await self._send(frame)
            await asyncio.sleep(_FRAME_S)


class _Frames:
    """Those for one query."""

    def __init__(self, library: Library, census: Census, query: Query, version: int) -> None:
        self._census, self._patient_until = census, time.monotonic() + _HISTORY_PATIENCE_S
        self._library, self._query, self._version, self._errors = library, query, version, dict[str, str]()
        for key in ("core", "kind"):  # one that is wrong leaves the other in force
            try:
                Query(**{key: getattr(query, key)}).filter()
            except AscdumpError as error:
                self._query = replace(self._query, **{key: ""})
                self._errors[key] = str(error)
        self._sent: dict[str, bytes] = {}
        self._panels_at = 0.0
        #: The recording and the run that were shown last, and how far their lines were sent.
        self._shown: tuple[str, str] | None = None
        self._lines_to: tuple[str, int] | None = None

    async def next(self) -> dict[str, bytes]:
        library, query = self._library, self._query
        if self._version == 1 and not query.named:
            query = replace(query, run=version1.newest_run(library))
        entry = library.find(query.named)
        scene = entry and await Scene.of(library, entry, query)
        if scene and self._version == 1:
            scene = await version1.narrowed(scene)
        if (shown := (scene.recording.id, scene.run.id) if scene else None) != self._shown:
            self._shown, self._lines_to, self._panels_at = shown, None, 0
        frame = {}
        if time.monotonic() >= self._panels_at:
            began = time.thread_time()
            fleet = fleet_panel(library, query)
            panels: dict[str, object] = {"fleet": fleet, "refused": self._errors}
            panels["error"] = "; ".join(self._errors.values()) or None
            panels["run"] = run_panel(scene) if scene else None
            panels["opening"] = _opening(library.open(entry.job)) if entry and not scene else None
            if scene and query.tab in TABS:
                panels[query.tab] = await TABS[query.tab](scene) or None
            if self._version == 1:
                await version1.convert(panels, library, self._census, scene)
                is_early = not self._sent and time.monotonic() < self._patient_until
                if is_early and not fleet["caught_up"] and (fleet["connected"] or fleet["detail"] == "connecting"):
                    return {}
            frame = {name: part for name, it in panels.items() if self._sent.get(name) != (part := to_json(it))}
            self._sent |= frame
            pause = min(max(_PANELS_EVERY_S, (time.thread_time() - began) / _SHARE), _LONGEST_PAUSE_S)
            self._panels_at = time.monotonic() + pause * bool(scene)
        return frame | (await self._new_lines(scene) if scene and query.tab == "log" else {})

    async def _new_lines(self, scene: Scene) -> dict[str, bytes]:
        log = await scene.log()
        fresh = self._lines_to is None or self._lines_to[0] != log.reading
        start, self._lines_to = self._lines_to[1] if self._lines_to and not fresh else 0, (log.reading, log.end)
        found = await log.find(self._query, scene.cores, start, log.end)
        page = {**as_page(found), "reading": log.reading, "fresh": fresh}
        return {"log": to_json(page)} if fresh or found.rows else {}


def _opening(recording: Recording) -> dict[str, object]:
    return {"caught_up": recording.caught_up.is_set(), "records": recording.records, "error": recording.error}
