"""A job against another, in its tensors or its timing, or against golden data."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from collector.analysis.launch_times import LaunchTimes
from collector.analysis.question import EachRun
from collector.analysis.timing_change import TimingChange
from collector.common.errors import AscdumpError
from collector.model.filters import Filter
from collector.web.compare import Compared, Runs
from collector.web.query import Count, Query
from collector.web.routes.common import NextMark, TensorPart, as_json, parse, scene_of
from collector.web.scene import Absent, Scene

_GOLDEN = "golden:"
_MOST_KEPT = 3

_Tolerance = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class _Terms(msgspec.Struct, frozen=True):
    #: A run of the other job, another rank of this one, or `golden:PATH`.
    against: str
    scope: Literal["", "rank"] = ""
    #: The one desc to compare.
    only: Count | None = None
    rtol: _Tolerance | None = None
    atol: _Tolerance | None = None


class _Tile(msgspec.Struct):
    desc: Count
    #: Its name, or else its place on the map.
    tile: str = ""
    cell: Count | None = None


class CompareRoutes:
    def __init__(self) -> None:
        self._kept: dict[object, Compared] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/compare", self.summary),
            web.get("/api/compare/tile", self.tile),
            web.get("/api/compare/mark", self.mark),
            web.get("/api/baseline", _baseline),
        ]

    async def summary(self, request: web.Request) -> web.Response:
        return as_json(await asyncio.shield((await self._compared(request, up_to_date=True)).summary))

    async def tile(self, request: web.Request) -> web.Response:
        which, window = parse(request, _Tile), parse(request, TensorPart).window()
        compared = await self._compared(request)
        return as_json(await compared.about(which.desc, which.tile, which.cell, lambda it: it.within(window)))

    async def mark(self, request: web.Request) -> web.Response:
        which, asked = parse(request, _Tile), parse(request, NextMark)
        compared = await self._compared(request)
        return as_json(
            await compared.about(which.desc, which.tile, None, lambda it: it.next_wrong(asked.after, asked.backwards))
        )

    async def _compared(self, request: web.Request, *, up_to_date: bool = False) -> Compared:
        terms, scene = parse(request, _Terms), await scene_of(request)
        a, b = await _sides(request, scene, terms)
        sides = [side if isinstance(side, Path) else (side.recording.id, *side.ids) for side in (a, b)]
        key = *sides, scene.query.core, scene.query.launch, terms.only, terms.rtol, terms.atol
        compared = self._kept.pop(key, None)
        if compared and up_to_date and compared.is_outdated():
            compared.close()
            compared = None
        if not compared:
            descs = () if terms.only is None else (range(terms.only, terms.only + 1),)
            chosen = replace(_chosen(scene), descs=descs)
            labels = scene.recording.labels
            compared = Compared(labels.overridden(**labels.overrides, rtol=terms.rtol, atol=terms.atol), chosen, a, b)
        self._kept[key] = compared
        if len(self._kept) > _MOST_KEPT:
            self._kept.pop(next(iter(self._kept))).close()
        return compared


async def _baseline(request: web.Request) -> web.Response:
    scene = await scene_of(request)
    new, old = await _sides(request, scene, parse(request, _Terms))
    if isinstance(old, Path):
        raise AscdumpError("golden data has no timing; choose a run")
    labels, chosen = scene.recording.labels, _chosen(scene)

    async def times(side: Runs) -> EachRun[LaunchTimes]:
        return await side.recording.ask(
            ("times", chosen), side.ids, lambda: EachRun(lambda: LaunchTimes(labels, chosen))
        )

    return as_json(TimingChange(await times(new), await times(old), labels, built_in=bool(scene.query.stamps)).result())


def _chosen(scene: Scene) -> Filter:
    return replace(scene.recording.filter(scene.query.launch), cores=scene.query.filter().cores)


async def _sides(request: web.Request, scene: Scene, terms: _Terms) -> tuple[Runs, Runs | Path]:
    """Whole jobs, unless one rank is asked for, or B is a rank of the same job."""
    one, whole = Runs(scene.recording, [scene.run.id]), Runs(scene.recording, [run.id for run in scene.runs])
    if terms.against.startswith(_GOLDEN):
        offered = {f"{_GOLDEN}{path}": path for path in scene.library.golden}
        if terms.against not in offered:
            raise Absent("this golden data is not on offer; start 'ascdump web' with --golden PATH")
        return one if terms.scope else whole, offered[terms.against]
    other = await scene_of(request, Query(run=terms.against))
    if other.entry.job.name == scene.entry.job.name and other.recording is scene.recording:
        if other.run is scene.run:
            raise AscdumpError("that is this very run; choose another to compare it with")
        return one, Runs(other.recording, [other.run.id])
    if not terms.scope:
        return whole, Runs(other.recording, [run.id for run in other.runs])
    alike = (
        run for run in other.runs if all(run.origin.get(it) == scene.run.origin.get(it) for it in ("rank", "device"))
    )
    return one, Runs(other.recording, [next(alike, other.run).id])
