"""A run's stages as a file for Perfetto."""

import asyncio
from contextlib import suppress

from aiohttp import web

from collector.analysis.intervals import SOC_HZ
from collector.analysis.timing import Timing
from collector.analysis.trace import Trace
from collector.common.errors import AscdumpError
from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.web.routes.common import download, scene_of
from collector.web.shelf import Shelf

_TRACE_BYTES = 1 << 30

routes = web.RouteTableDef()


@routes.get("/api/trace.json")
async def trace_file(request: web.Request) -> web.StreamResponse:
    scene = await scene_of(request)
    if not (hz := SOC_HZ.get(request.query.get("soc", ""))):
        raise AscdumpError(f"a trace needs the clock's rate; give soc as one of {', '.join(SOC_HZ)}")
    recording, cores = scene.recording, scene.cores
    trace = Trace(recording.labels, (kept := Shelf(_TRACE_BYTES)).put)
    timing = Timing(recording.labels, recording.filter(scene.query.launch), trace=trace)
    async for packed in recording.packed([scene.run.id]):
        timing.add(Batch.loads(packed))
    cuts = {run_of(scene.run.origin): timing.cut(bool(scene.query.stamps))}
    response = web.StreamResponse(headers=download("trace.json"))
    await response.prepare(request)
    with suppress(ConnectionError):
        for piece in trace.file(kept, hz, cuts, cores):
            await response.write(piece)
            await asyncio.sleep(0)
    return response
