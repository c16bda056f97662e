"""The feed's panels for a client that names no version. It knows runs and no jobs, and reads fields that the page
does not."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from collector.analysis.nonfinite import finding_in
from collector.analysis.where import Sighting
from collector.model.batch import Batch
from collector.model.cores import Writer, run_of
from collector.model.filters import Filter
from collector.model.labels import Labels
from collector.output.summary import summarise
from collector.reading.listing import ListedRun
from collector.web.answers import Answers
from collector.web.census import MOST_REMARKS, Census
from collector.web.library import Library
from collector.web.overview import seen_in
from collector.web.query import record_id, run_id
from collector.web.recording import DeviceRun
from collector.web.scene import Scene

_MOST_RUNS, _MOST_DUMPS = 256, 2000
_COUNTS = ("records", "asserts", "nonfinite", "losses", "doubts")
_NAMING_CORES = frozenset({"core", "cores", "max_on", "silent", "warnings"})

Panel = dict[str, Any]


def newest_run(library: Library) -> str:
    """It need not be of the newest job."""
    return next((run_of(run.origin) for run in _newest_first(library)), "")


async def narrowed(scene: Scene) -> Scene:
    """The answers are of one device, though its run has others."""
    recording, run = scene.recording, scene.run
    if scene.query.launch is not None or len(recording.runs_of([run_of(run.origin)])) == 1:
        return scene
    answers = await recording.ask("answers", [run.id], lambda: Answers(recording.labels, recording.chosen))
    return replace(scene, runs=[run], answers=answers)


async def convert(panels: dict[str, Any], library: Library, census: Census, scene: Scene | None) -> None:
    census.keep_counting()
    _fleet(panels["fleet"], library, census, scene)
    is_read = scene.recording.caught_up.is_set() if scene else not panels["opening"] or panels["opening"]["caught_up"]
    panels["fleet"]["caught_up"] &= is_read and census.caught_up
    if not scene:
        return
    run = scene.run
    reasons = dict(scene.answers.loss_reasons[run.id].most_common(8))
    panels["run"] |= _shown_run(scene, census) | {"partial": run.is_partial, "loss_reasons": reasons}
    if tensors := panels.get("tensors"):
        desc, labels, chosen = tensors["desc"], scene.recording.labels, scene.query.filter()
        dumps = await scene.recording.ask(("dumps", desc, chosen), [run.id], lambda: _Dumps(labels, chosen, desc))
        tensors["dumps"] = dumps.result()
        tensors["partial"] |= len(tensors["dumps"]) < tensors["total"]
    if panels.get("where") and (seen := seen_in(scene, run)):
        sightings = {
            "asserts": _rarest_first(scene, seen["asserts"]),
            "nonfinite": _rarest_first(scene, seen["nonfinite"]),
        }
        panels["where"] = _without_device(panels["where"] | sightings, run)
    if timing := panels.get("timing"):
        panels["timing"] = _without_device(timing | {"stages": [_stage(scene, it) for it in timing["stages"]]}, run)


class _Dumps:
    """A desc's latest dumps and each core's first finding, with their statistics as they came."""

    def __init__(self, labels: Labels, chosen: Filter, desc: int | None) -> None:
        self._labels, self._chosen, self._desc, self._count = labels, chosen, desc, 0
        self._latest = deque[Panel](maxlen=_MOST_DUMPS)
        self._findings: dict[Writer, Panel] = {}

    def add(self, batch: Batch) -> None:
        for writer, records in batch.stretches if "tensor" in batch.kinds else ():
            for it in (it for it in records if it["kind"] == "tensor"):
                self._count += 1
                if it["desc"] == self._desc and self._chosen.matches_writer(writer):
                    is_finding = finding_in(it, self._labels)
                    state = "doubtful" if "doubtful" in it else "finding" if is_finding else ""
                    names = {"number": self._count, "record": record_id(writer, it.get("n", -1)), "core": writer.name}
                    self._latest.append({**names, "block": it.get("block_idx"), "state": state, **it.get("stats", {})})
                    if is_finding:
                        self._findings.setdefault(writer, self._latest[-1])

    def result(self) -> list[Panel]:
        return [it for it in self._findings.values() if it["number"] < self._latest[0]["number"]] + list(self._latest)


def _fleet(panel: Panel, library: Library, census: Census, scene: Scene | None) -> None:
    unread = library.unread(scene.entry, scene.recording) if scene else {}
    for it in panel["collectors"]:
        name = it["host"], it["collector"]
        remarks = dict.fromkeys(map(summarise, [*library.remarks.get(name, []), *census.remarks(*name)]))
        it |= {"behind": unread.get(name, 0), "remarks": list(remarks)[-MOST_REMARKS:]}
    listed = _newest_first(library)
    runs = [it for run in listed[:_MOST_RUNS] for it in _devices(run, census, scene)]
    panel["runs"] = sorted(runs, key=lambda it: -it.get("time_us", 0))[:_MOST_RUNS]
    panel["forgotten_runs"] = max(len(listed) - _MOST_RUNS, 0) + len(runs) - len(panel["runs"])


def _newest_first(library: Library) -> list[ListedRun]:
    runs = (run for entry in library.entries for run in entry.job.runs if run.stored != "nothing")
    return sorted(runs, key=lambda it: (-it.summary.first_us, it.summary.first_seq))


def _devices(run: ListedRun, census: Census, scene: Scene | None) -> Iterator[Panel]:
    """The index has all of a run's counts, and the census its devices, but only from where it began to read."""
    origin, summary, _ = run
    indexed = {
        **origin,
        **{key: getattr(summary, key) for key in ("records", "asserts", "losses", "last_us")},
        "id": run_of(origin),
        "seq": summary.first_seq,
        "nonfinite": max(summary.nan, summary.inf),
        "doubts": 0,
        "rate": 0,
    }
    devices = {}
    for it in (counted := census.devices(origin)):
        is_whole = len(counted) > 1 or it.counts["records"] >= summary.records
        own = {**it.origin, **{key: it.counts[key] for key in _COUNTS}, "last_us": it.last_us}
        devices[run_id(it.origin)] = (own if is_whole else own | indexed) | {"id": run_id(it.origin), "rate": it.rate}
    if scene and run_of(scene.run.origin) == run_of(origin):
        devices[scene.run.id] = _shown_run(scene, census)
    yield from devices.values() or [indexed]


def _shown_run(scene: Scene, census: Census) -> Panel:
    run, counts = scene.run, scene.counts(scene.run)
    return {
        **run.origin,
        **{key: counts[key] for key in _COUNTS},
        "id": run.id,
        "last_us": max((core.last_us for core in scene.answers.cores[run.id].values()), default=0),
        "rate": sum(it.rate for it in census.devices(run.origin) if run_id(it.origin) == run.id),
    }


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
