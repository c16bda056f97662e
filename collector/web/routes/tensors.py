"""One dump: its picture, its place among the others, and its file."""

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import web

from collector.analysis.dumps import Dumps
from collector.common.errors import AscdumpError
from collector.model.cores import run_of, writer_of
from collector.model.filters import Filter
from collector.model.records import Record
from collector.web.library import LATEST_RECORDS
from collector.web.picture import Picture, as_npy
from collector.web.query import Count
from collector.web.routes.common import NextMark, TensorPart, as_json, download, parse, scene_of
from collector.web.scene import Absent, Scene


class _Numbered(msgspec.Struct):
    #: In place of `record`: counts the run's stored dumps from 1.
    tensor: Count | None = None


class _Places(Dumps):
    keeps_tensors = False


class TensorRoutes:
    def __init__(self) -> None:
        self._arranging = asyncio.Lock()  # a large tensor takes many times its size while it is drawn
        #: The latest, since zooming asks for one tensor many times.
        self._picture: tuple[object, Picture] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/tensor", self.picture),
            web.get("/api/tensor/mark", self.mark),
            web.get("/api/tensor/place", self.place),
            web.get("/api/tensor/record", _record),
            web.get("/api/tensor.npy", self.npy),
        ]

    async def picture(self, request: web.Request) -> web.Response:
        window = parse(request, TensorPart).window()
        return await self._about_picture(request, lambda picture: picture.within(window))

    async def mark(self, request: web.Request) -> web.Response:
        asked = parse(request, NextMark)
        return await self._about_picture(
            request, lambda it: it.sheet and it.sheet.next_mark(asked.after, asked.backwards)
        )

    async def _about_picture(self, request: web.Request, question: Callable[[Picture], object]) -> web.Response:
        scene, name = await _named(request)
        async with self._arranging:
            if not self._picture or self._picture[0] != (scene.recording.id, scene.run.id, name):
                picture = await asyncio.to_thread(Picture, scene.tensor(name), scene.recording.labels)
                picture.about |= {"run": scene.run.id, "record": name}
                self._picture = (scene.recording.id, scene.run.id, name), picture
            return await asyncio.to_thread(lambda picture: as_json(question(picture)), self._picture[1])

    async def place(self, request: web.Request) -> web.Response:
        """What `show` says of a dump that takes all the others of its desc to know."""
        scene, name = await _named(request)
        recording, record, origin = scene.recording, scene.tensor(name), scene.run.origin
        chosen = Filter(descs=(range(desc := record["desc"], desc + 1),))
        dumps = await recording.ask(
            ("places", desc), [scene.run.id], lambda: _Places(recording.labels, chosen), shares=False
        )
        occurrence = dumps.occurrence_of(run_of(origin), writer_of(record, origin.get("device", -1)), record)
        # Of a daemon with no index only the latest is read, where `show` counts from all that is stored.
        is_cut = scene.run.is_partial and recording.listing and scene.library.source == "broker"
        is_known = recording.is_whole and not is_cut and occurrence >= 0
        return as_json({"occurrence": occurrence if is_known else None, "warnings": dumps.warnings(desc)})

    async def npy(self, request: web.Request) -> web.Response:
        scene, name = await _named(request)
        if "data" not in (record := scene.tensor(name)):
            raise Absent("this tensor's bytes are not there")
        async with self._arranging:
            body = await asyncio.to_thread(as_npy, record, scene.recording.labels.tensor(record["desc"]))
        return web.Response(body=body, headers=download(_file_name(scene, record)))


async def _record(request: web.Request) -> web.Response:
    """What `tensor=N` in a page's address meant. The first release counted from wherever it began to read."""
    scene, name = await _named(request)
    own = next(run for run in scene.entry.job.runs if run_of(run.origin) == run_of(scene.run.origin))
    since = sum(
        run.summary.records
        for entry in scene.library.entries
        for run in entry.job.runs
        if run.origin.get("epoch") == own.origin.get("epoch") and run.summary.last_seq >= own.summary.first_seq
    )
    is_whole = own.stored == "whole" and scene.recording.is_whole and not scene.run.is_partial
    has_hole = scene.recording.answers.loss_reasons[scene.run.id].keys() & {"retention", "unavailable", "oversize"}
    if not is_whole or has_hole or (scene.library.source != "files" and since >= LATEST_RECORDS):
        raise Absent("the server that numbered it may have read another part of this run")
    return as_json({"record": name})


def _file_name(scene: Scene, record: Record) -> str:
    rank = f"rank{scene.run.origin['rank']}_" if len(scene.entry.summary["ranks"]) > 1 else ""
    core = f"{record.get('core_type', 'core')}{record.get('core_id', '')}"
    return f"{rank}{core}_desc{record['desc']}_n{record.get('n', 0)}.npy"


async def _named(request: web.Request) -> tuple[Scene, str]:
    number, scene = parse(request, _Numbered).tensor, await scene_of(request)
    if scene.query.record:
        return scene, scene.query.record
    if number is None:
        raise AscdumpError("say which tensor, as in record=aiv:42:219")
    name = (await scene.tensors()).numbered(number)
    if not name or scene.query.desc not in (None, scene.tensor(name)["desc"]):
        raise Absent("this run has no such dump")
    return scene, name
