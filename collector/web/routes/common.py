"""From a request to what it is about, and from an answer to a response."""

from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from collector.web.feed import to_json
from collector.web.library import Library
from collector.web.picture import Viewport
from collector.web.query import Count, Query
from collector.web.scene import Absent, Scene
from collector.web.version1 import newest_run

T = TypeVar("T")

LIBRARY = web.AppKey("library", Library)
_LIST_PATIENCE_S = 10.0

Before = Annotated[int, msgspec.Meta(ge=-1, le=1 << 53)]
_Extent = Annotated[int, msgspec.Meta(ge=1, le=1 << 53)]


class TensorPart(msgspec.Struct):
    """Of a tensor. With no `row`, all of it."""

    row: Count | None = None
    column: Count = 0
    rows: _Extent = 32
    columns: _Extent = 64

    def window(self) -> Viewport:
        return Viewport() if self.row is None else Viewport(self.row, self.column, self.rows, self.columns)


class NextMark(msgspec.Struct):
    after: Before = -1
    backwards: bool = False


def parse(request: web.Request, into: type[T]) -> T:
    return msgspec.convert(dict(request.query), into, strict=False)


async def scene_of(request: web.Request, query: Query | None = None) -> Scene:
    """Once its job is read."""
    library, query = request.app[LIBRARY], query or parse(request, Query)
    if not query.named and await library.wait_for("", _LIST_PATIENCE_S):
        query = replace(query, run=newest_run(library))
    if query.named and (entry := await library.wait_for(query.named, _LIST_PATIENCE_S)):
        await library.read(entry.job)
        if scene := await Scene.of(library, entry, query):
            return scene
    raise Absent(f"{query.named or 'the newest run'} is not here; choose another")


def as_json(value: object) -> web.Response:
    return web.json_response(body=to_json(value))


def download(name: str) -> dict[str, str]:
    return {"Content-Type": "application/octet-stream", "Content-Disposition": f'attachment; filename="{name}"'}
