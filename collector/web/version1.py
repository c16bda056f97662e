"""The feed's panels for a client that names no version. It knows runs and no jobs, and reads fields that the page
does not."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from collector.analysis.where import Sighting
from collector.model.cores import run_of
from collector.output.summary import summarise
from collector.web.library import Library, LibraryJob
from collector.web.overview import seen_in
from collector.web.recording import DeviceRun
from collector.web.scene import Scene

_MOST_RUNS, _MOST_REMARKS = 256, 3
_NAMING_CORES = frozenset({"core", "cores", "max_on", "silent", "warnings"})

Panel = dict[str, Any]


async def convert(panels: dict[str, Any], library: Library, scene: Scene | None) -> None:
    _fleet(panels["fleet"], library, scene)
    panels["fleet"]["caught_up"] &= scene.recording.caught_up.is_set() if scene else not panels["opening"]
    if not scene:
        return
    run = scene.run
    reasons = dict(scene.answers.loss_reasons[run.id].most_common(8))
    panels["run"] |= _read_run(scene, run) | {"partial": run.is_partial, "loss_reasons": reasons}
    if tensors := panels.get("tensors"):
        tensors["dumps"] = (await scene.tensors()).latest(tensors["desc"], scene.cores)
        tensors["partial"] |= len(tensors["dumps"]) < tensors["total"]
    if panels.get("where") and (seen := seen_in(scene, run)):
        sightings = {
            "asserts": _rarest_first(scene, seen["asserts"]),
            "nonfinite": _rarest_first(scene, seen["nonfinite"]),
        }
        panels["where"] = _without_device(panels["where"] | sightings, run)
    if timing := panels.get("timing"):
        panels["timing"] = _without_device(timing | {"stages": [_stage(scene, it) for it in timing["stages"]]}, run)


def _fleet(panel: Panel, library: Library, scene: Scene | None) -> None:
    unread = library.unread(scene.entry, scene.recording) if scene else {}
    for it in panel["collectors"]:
        name = it["host"], it["collector"]
        remarks = library.remarks.get(name, [])[-_MOST_REMARKS:]
        it |= {"behind": unread.get(name, 0), "remarks": list(map(summarise, remarks))}
    runs = (run for entry in library.entries for run in reversed(list(_runs(entry, scene))))
    panel["runs"] = sorted(islice(runs, _MOST_RUNS), key=lambda it: -it.get("time_us", 0))
    panel["forgotten_runs"] = max(sum(len(entry.job.runs) for entry in library.entries) - _MOST_RUNS, 0)


def _runs(entry: LibraryJob, scene: Scene | None) -> Iterator[Panel]:
    """An index does not tell devices apart, so only the runs that were read have theirs."""
    for origin, summary, stored in entry.job.runs:
        if scene and (read := scene.recording.runs_of([run_of(origin)])) and scene.entry is entry:
            yield from (_read_run(scene, run) for run in read)
        elif stored != "nothing":
            yield {
                **origin,
                **{key: getattr(summary, key) for key in ("records", "asserts", "losses", "last_us")},
                "id": run_of(origin),
                "seq": summary.first_seq,
                "nonfinite": max(summary.nan, summary.inf),
                "rate": _rate(entry, summary.records),
            }


def _read_run(scene: Scene, run: DeviceRun) -> Panel:
    counts = scene.counts(run)
    return {
        **run.origin,
        **{key: counts[key] for key in ("records", "asserts", "nonfinite", "losses", "doubts")},
        "id": run.id,
        "last_us": max((core.last_us for core in scene.answers.cores[run.id].values()), default=0),
        "rate": _rate(scene.entry, counts["records"]),
    }


def _rate(entry: LibraryJob, records: int) -> int:
    """A run's share of its job's."""
    return round(entry.rate * records / max(entry.summary["records"], records, 1))


def _rarest_first(scene: Scene, sightings: list[Sighting]) -> list[Sighting]:
    def place(it: Sighting) -> object:
        return it.get("desc"), it.get("file"), it.get("line")

    counts = Counter(map(place, sightings))
    return sorted((it for it in sightings if it["core"] in scene.cores), key=lambda it: counts[place(it)])


def _stage(scene: Scene, stage: Panel) -> Panel:
    device, own = scene.run.origin.get("device", -1), scene.answers.cores[scene.run.id].values()
    writers = {str(it._replace(device=device)): it for core in own for it in core.names}
    cores = [
        {
            **it,
            "type": writer.core_type,
            "id": writer.core_id,
            "mean": it["total_cycles"] / it["count"],
            "chosen": it["core"] in scene.cores,
        }
        for it in stage["cores"]
        if (writer := writers.get(it["core"]))
    ]
    if chosen := [it for it in cores if it["chosen"]]:
        count, total = (sum(it[key] for it in chosen) for key in ("count", "total_cycles"))
        longest = max(it["max_cycles"] for it in chosen)
        stage = stage | {"chosen": {"count": count, "mean": total / count, "max": longest}}
    return stage | {"cores": sorted(cores, key=lambda it: (it["id"], it["type"]))}


def _without_device(value: Any, run: DeviceRun, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_device(it, run, name) for name, it in value.items()}
    if isinstance(value, list):
        return [_without_device(it, run, key) for it in value]
    is_name = isinstance(value, str) and key in _NAMING_CORES
    return value.replace(f"device {run.origin.get('device')} ", "") if is_name else value
