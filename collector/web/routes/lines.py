"""Pages of the log, and the rest of a long line."""

import msgspec
from aiohttp import web

from collector.common.errors import AscdumpError
from collector.web.log import Log, as_page
from collector.web.query import Count, RecordId
from collector.web.routes.common import Before, as_json, parse, scene_of
from collector.web.scene import Absent, Scene

_LINE_PIECE = 64_000

routes = web.RouteTableDef()


class _Lines(msgspec.Struct):
    """Lines' numbers hold within one `reading` of a run. `around` names a record, and so holds in any."""

    before: Count | None = None
    after: Before | None = None
    around: str = ""


class _Line(msgspec.Struct):
    number: Count
    start: Count = 0


@routes.get("/api/lines")
async def lines(request: web.Request) -> web.Response:
    asked, scene = parse(request, _Lines), await scene_of(request)
    log, query, number, absent = await _same_reading(request, scene), scene.query, None, None
    if asked.before is not None:
        found = await log.find(query, scene.cores, 0, min(asked.before, log.end))
    elif asked.after is not None:
        found = await log.find(query, scene.cores, asked.after + 1, log.end, forwards=True)
    elif asked.around:
        number = log.end
        try:
            number = await log.number_of(RecordId.parse(asked.around))
            scene.record(asked.around)
        except AscdumpError as error:
            absent = str(error)
        later = await log.find(query, scene.cores, number, log.end, forwards=True)
        found = await log.find(query, scene.cores, 0, number)
        found = found._replace(rows=found.rows + later.rows, later=later.later)
    else:
        raise AscdumpError("say which lines, with before, after or around")
    return as_json({**as_page(found), "reading": log.reading, "number": number, "absent": absent})


@routes.get("/api/line")
async def line(request: web.Request) -> web.Response:
    asked, log = parse(request, _Line), await _same_reading(request, await scene_of(request))
    if (text := log.text(asked.number)) is None:
        raise Absent("this line is not kept here")
    end = min(asked.start + _LINE_PIECE, len(text))
    return as_json({"text": text[asked.start : end], "end": end, "cut": len(text) - end})


async def _same_reading(request: web.Request, scene: Scene) -> Log:
    log = await scene.log()
    if request.query.get("reading", log.reading) != log.reading:
        raise web.HTTPConflict(text="This run has been read anew, so its lines have other numbers.\n")
    return log
