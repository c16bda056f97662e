"""The views below the maps, as plain data. The log has no panel, since it is sent a line at a time."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from collector.analysis.timing import stands_out
from collector.analysis.where import Group, findings
from collector.common.errors import AscdumpError
from collector.model.cores import name_writers, run_of
from collector.web.overview import seen_in
from collector.web.query import Chosen
from collector.web.scene import Scene
from collector.web.timeline import TimelinePanel

_MOST_STAGES, _MOST_PLACES = 100, 3

Panel = dict[str, object]


async def _tensors(scene: Scene) -> Panel:
    wanted = None
    with suppress(AscdumpError):  # the picture says what is wrong with it
        wanted = scene.tensor(scene.query.record) if scene.query.record else None
    return (await scene.tensors()).panel(scene.query, scene.cores, wanted)


async def _where(scene: Scene) -> Panel:
    if not (where := seen_in(scene, scene.run)):
        return {}
    cores = scene.cores
    jobs = scene.where["jobs"] if len(scene.entry.summary["runs"]) > 1 else []
    places = {it["run"]: it["groups"] for it in scene.where["runs"]}
    return {
        **where,
        "asserts": findings(it for it in where["asserts"] + where["later_asserts"] if it["core"] in cores),
        "nonfinite": findings(it for it in where["nonfinite"] + where["later_nans"] if it["core"] in cores),
        "groups": [narrowed for group in where["groups"] if (narrowed := _narrowed(group, cores))],
        "total": sum(group["count"] for group in where["groups"]),
        "spread": [wave for job in scene.where["jobs"] for wave in job["spread"]],
        "ranks": [
            {
                **fold,
                "places": [{**it, "members": []} for it in places[fold["run"]][:_MOST_PLACES]],
                "other_places": max(len(places[fold["run"]]) - _MOST_PLACES, 0),
            }
            for job in jobs
            for fold in job["ranks"]
        ],
    }


def _narrowed(group: Group, cores: Chosen) -> Panel | None:
    """The chosen members. `count` stays that of the whole group, which is what makes it odd or not."""
    if not (members := [it for it in group["members"] if it["core"] in cores]):
        return None
    return {
        **group,
        "members": members,
        "cores": name_writers(cores[it["core"]] for it in members),
        "exceptions": [it for it in group["exceptions"] if it["core"] in cores],
    }


async def _timing(scene: Scene) -> Panel:
    result = scene.timing(built_in=bool(scene.query.stamps))
    if not (timing := next((it for it in result["runs"] if it["run"] == run_of(scene.run.origin)), None)):
        return {}
    warnings = list(timing["warnings"])
    if len(timing["stages"]) > _MOST_STAGES:
        warnings.append(f"only the first {_MOST_STAGES} stages are shown; 'ascdump timing' lists the rest")
    return {
        **timing,
        "stages": timing["stages"][:_MOST_STAGES],
        "of_job": [
            {**stage, "slow_ranks": [it["core"] for it in stage["ranks"] if stands_out(it)]}
            for job in result["jobs"]
            for stage in job["stages"][:_MOST_STAGES]
            if "ranks" in stage
        ],
        "chosen": list(scene.cores),
        "warnings": warnings,
    }


async def _timeline(scene: Scene) -> Panel:
    recording, launch = scene.recording, scene.query.launch
    timeline = await recording.ask(
        "timeline", [scene.run.id], lambda: TimelinePanel(recording.labels, recording.filter(launch)), launch=launch
    )
    return timeline.panel(scene.cores, bool(scene.query.stamps))


async def _compare(scene: Scene) -> Panel:
    """A comparison is asked for, not fed, as it takes long."""
    return {"descs": (await scene.tensors()).titles()}


TABS: dict[str, Callable[[Scene], Awaitable[Panel]]] = {
    "tensors": _tensors,
    "where": _where,
    "timing": _timing,
    "timeline": _timeline,
    "compare": _compare,
}
