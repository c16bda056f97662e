"""What is always on the page, as plain data: the list of jobs, and for one of them its findings and its maps."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from collector.analysis.job_where import JobResult, RunResult
from collector.analysis.timing import stands_out
from collector.model.cores import Writer, run_of
from collector.model.runs import name_ranks
from collector.mqtt.subscribe.fleet import Collector
from collector.output.reports.where import oddities
from collector.web.library import Library, LibraryJob
from collector.web.query import Query, place_of
from collector.web.recording import QUIET_S, DeviceRun
from collector.web.scene import Scene

_MOST_CELLS, _MOST_LISTED, _LONGEST_NOTE = 512, 2000, 500
_PROBLEMS = ("asserts", "nonfinite", "losses")
_STARTED = re.compile(r"(?:^|/)(?:printf|tap)/([0-9]{4})" + "([0-9]{2})" * 5 + "([^/]*)$")
_NAMELESS_END = re.compile(r"(?:^|/)(?:\.|rank-\*)$")


def fleet_panel(library: Library, query: Query) -> dict[str, object]:
    fleet, words = library.fleet, query.jobs.lower().split()
    found = [it for it in library.entries if not words or _has_words(library, it, words, query.utc_offset)]
    done, size = library.progress()
    return {
        "source": library.source,
        "name": library.name,
        "connected": not fleet or fleet.connection.connected,
        "detail": fleet.connection.detail if fleet else library.name,
        "caught_up": library.listed.is_set(),
        "progress": done / size if size and not library.listed.is_set() else None,
        "warnings": library.warnings,
        "skipped": library.skipped,
        "collectors": [_collector(library, *name, it) for name, it in sorted(fleet.collectors.items())]
        if fleet
        else [],
        "runs": [listed(library, entry) for entry in found[: min(query.listed, _MOST_LISTED)]],
        "found": len(found),
        "total": len(library.entries),
        "golden": list(map(str, library.golden)),
    }


def _has_words(library: Library, entry: LibraryJob, words: list[str], utc_offset: int) -> bool:
    job, (name, stamp) = entry.summary, _name_of(library, entry)
    began = job["began_us"] and time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(job["began_us"] / 1e6 + 60 * utc_offset))
    states = [word for word, count in (("assert", "asserts"), ("nan", "nan"), ("loss", "losses")) if job.get(count)]
    text = " ".join([job["job"], name, *job["hosts"], stamp or began or "", *states, "failed" * job["failed"]]).lower()
    return all(word in text for word in words)


def _name_of(library: Library, entry: LibraryJob) -> tuple[str, str | None]:
    """Its name, and the time in the `printf/<time>` or `tap/<time>` that tells one start of a program from another."""
    origin, stamp = entry.job.runs[0].origin, None
    path = entry.summary["job"] if len(entry.job.runs) > 1 else origin["run"]
    if "host" in origin:
        path = path.removeprefix(run_of(origin).removesuffix(origin["run"]))
    if started := _STARTED.search(path):
        path, stamp = path[: started.start()], "{}-{}-{} {}:{}:{}{}".format(*started.groups())
    parts = library.holder_of(origin["run"]), _NAMELESS_END.sub("", path)
    return "/".join(filter(None, parts)) or origin.get("source", library.name), stamp


def _collector(library: Library, host: str, name: str, collector: Collector) -> dict[str, object]:
    is_remarked = any(it["reason"] == "namesake" for it in library.remarks.get((host, name), []))
    status = collector.status
    extents = (status.records, status.data) if status else ()
    return {
        "host": host,
        "collector": name,
        "online": collector.is_online,
        "silent": collector.is_silent,
        "full": bool(status and status.full),
        "namesake": is_remarked or bool(status and status.online and status.namesake),
        "backlog": sum(max(0, it.last - max(it.sent, it.oldest - 1)) for it in extents),
    }


def listed(library: Library, entry: LibraryJob) -> dict[str, object]:
    """A job goes by the id of its first run."""
    job, origin = entry.summary, next(run.origin for run in entry.job.runs if run.stored != "nothing")
    return {
        **origin,
        **{key: job.get(key) for key in ("began_us", "last_us", "hosts", "records", "asserts", "losses", "removed")},
        "id": run_of(origin),
        "job": job["job"] if len(job["runs"]) > 1 else origin["run"],
        **dict(zip(("name", "stamp"), _name_of(library, entry), strict=True)),
        "ranks": len(job["runs"]),
        "nonfinite": max(job["nan"], job["inf"]),
        "rate": round(entry.rate),
    }


def run_panel(scene: Scene) -> dict[str, object]:
    """The job's totals, findings and ranks, and the cores of the run that is shown."""
    recording, entry, run = scene.recording, scene.entry, scene.run
    counts = {it.id: scene.counts(it) for it in scene.runs}
    launches = [launch for it in scene.runs for launch in it.launches or ()]
    behind = bool(scene.library.unread(entry, recording))
    # Where a core or a rank was last seen says nothing while it is writing, or while we have more to read.
    is_current = recording.caught_up.is_set() and not behind and not _may_have_stalled(scene)
    totals = sum(counts.values(), Counter[str]())
    return {
        **(job := listed(scene.library, entry)),
        **run.origin,
        **{key: totals[key] for key in ("records", "doubts", "doubtful", *_PROBLEMS)},
        "id": run.id,
        "listed_as": job["id"],
        "all_records": recording.records,
        "collected": {key: entry.summary.get(key) for key in ("asserts", "nan")},
        "reading": recording.id,
        "caught_up": recording.caught_up.is_set(),
        "progress": None if recording.caught_up.is_set() else recording.records / max(entry.summary["records"], 1),
        "behind": behind,
        "error": recording.error,
        "partial": any(it.is_partial for it in scene.runs),
        "whole": recording.is_whole,
        "launches": (min(launches), max(launches)) if launches else None,
        "loss_reasons": dict(sum((scene.answers.loss_reasons[it] for it in counts), Counter[str]()).most_common(8)),
        "findings": list(_findings(scene, is_current and recording.is_at_rest, counts)),
        "ranks": _ranks(scene, is_current and recording.is_at_rest, counts) if len(scene.runs) > 1 else [],
        "cores": _cores(scene, is_current),
        "unmapped": max(len(scene.answers.cores[run.id]) - _MOST_CELLS, 0),
    }


def _may_have_stalled(scene: Scene) -> bool:
    """A job is at rest only if its collectors have gone on speaking."""
    fleet, recording = scene.library.fleet, scene.recording
    names = {(run.origin.get("host"), run.origin.get("collector")) for run in scene.runs}
    own = [it for name, it in fleet.collectors.items() if name in names and it.is_online] if fleet else []
    return any(it.is_silent or (recording.is_at_rest and it.heard_at < recording.heard_at + QUIET_S / 2) for it in own)


def seen_in(scene: Scene, run: DeviceRun) -> RunResult | None:
    """None while the answer is older than the run."""
    return next((it for it in scene.where["runs"] if it["run"] == run_of(run.origin)), None)


def _findings(scene: Scene, is_at_rest: bool, counts: dict[str, Counter[str]]) -> Iterator[dict[str, Any]]:
    """In the order in which `where` tells them, and then what is slow."""
    for job in scene.where["jobs"]:
        for first in job["firsts"]:
            what = "asserts" if first["kind"] == "assert" else "nonfinite"
            hit = sum(bool(core.counts[what]) for run in counts for core in scene.answers.cores[run].values())
            text = first["text"][:_LONGEST_NOTE]
            yield {**first, **place_of(first["run"], first["core"]), "text": text, "others": max(hit - 1, 0)}
        if is_at_rest:
            yield from _odd_ones(scene, job)
    stages = [stage for job in scene.timing()["jobs"] for stage in job["stages"]]
    slow_ranks = [(it, stage) for stage in stages for it in stage.get("ranks", []) if stands_out(it)]
    if slow := slow_ranks or [(it, stage) for stage in stages for it in stage["outliers"]]:
        worst, stage = max(slow, key=lambda pair: pair[0]["ratio"])
        rank, core = re.fullmatch(r"(?:rank ([0-9]+) ?)?(.*)", worst["core"]).groups()  # type: ignore[union-attr]
        run = next((it for it in scene.runs if str(it.origin.get("rank")) == rank), scene.runs[0])
        text = f"{worst['ratio']:.1f}x the typical {'rank' if slow_ranks else 'core'} in {stage['title']}"
        others = len({it["core"] for it, _ in slow}) - 1
        place = place_of(run_of(run.origin), core)
        yield {"kind": "slow", **place, "rank": run.origin.get("rank"), "text": text, "others": others}


def _odd_ones(scene: Scene, job: JobResult) -> Iterator[dict[str, Any]]:
    seen = {it["run"]: it for it in scene.where["runs"]}
    named = [(first["rank"], first["core"]) for first in job["firsts"]]
    if len(job["runs"]) > 1:
        odd = (fold for fold in job["ranks"] if fold["odd"] and fold["ranks"] != [rank for rank, _ in named[:1]])
        for fold in islice(odd, 1):
            text = next(oddities(seen[fold["run"]], seen[job["ranks"][-1]["run"]]), "it wrote less than the others")
            where = {"run": fold["run"], "core": "", "rank": fold["ranks"][0], "launch": fold["launch"]}
            yield {"kind": "odd", **where, "text": text[:_LONGEST_NOTE], "others": len(fold["ranks"]) - 1}
    elif cores := [it for it in _odd_cores(seen[job["runs"][0]]).items() if it[0] not in [core for _, core in named]]:
        text = f"last seen at “{cores[0][1]}”"
        yield {"kind": "odd", **place_of(job["runs"][0], cores[0][0]), "text": text, "others": len(cores) - 1}
    if job["silent_ranks"]:
        yield {"kind": "odd", "run": "", "core": "", "text": f"No output from {name_ranks(job['silent_ranks'])}"}


def _odd_cores(seen: RunResult) -> dict[str, str]:
    members = (it for group in seen["groups"] for it in (group["members"] if group["odd"] else group["exceptions"]))
    return {it["core"]: it["text"][:_LONGEST_NOTE] for it in members}


def _ranks(scene: Scene, is_at_rest: bool, counts: dict[str, Counter[str]]) -> list[dict[str, object]]:
    jobs, now = scene.where["jobs"], time.monotonic()
    odd = {rank for job in jobs for fold in job["ranks"] if fold["odd"] and is_at_rest for rank in fold["ranks"]}
    stages = (stage for job in scene.timing()["jobs"] for stage in job["stages"])
    slow = {
        it["core"].split()[1]
        for stage in stages
        for it in stage.get("ranks", []) + stage["outliers"]
        if stands_out(it) and it["core"].startswith("rank ")
    }
    firsts = {place_of(job["firsts"][0]["run"], job["firsts"][0]["core"])["run"] for job in jobs if job["firsts"]}
    ranks: list[dict[str, Any]] = [
        {
            **{key: run.origin.get(key) for key in ("rank", "device", "host")},
            **{key: counts[run.id][key] for key in ("records", *_PROBLEMS)},
            "id": run.id,
            "odd": run.origin.get("rank") in odd,
            "slow": str(run.origin.get("rank")) in slow,
            "first": run.id in firsts,
            "active": now - max(run.heard.values(), default=-QUIET_S) <= QUIET_S,
        }
        for run in scene.runs
    ]
    gone = [run.summary.rank for run in scene.entry.job.runs if run.stored == "nothing"]
    absent = {*gone, *(rank for job in jobs for rank in job["silent_ranks"])}
    ranks += [{"rank": rank, "records": 0} for rank in absent]
    return sorted(ranks, key=lambda it: it["rank"] or 0)


def _cores(scene: Scene, is_current: bool) -> list[dict[str, object]]:
    """A row for each core or block that has written, or whose ring is watched."""
    run, fleet, now = scene.run, scene.library.fleet, time.monotonic()
    cores, seen = scene.answers.cores[run.id], seen_in(scene, run)
    rings = {Writer(-1, it["core_type"], it["core_id"]).key: it for it in (fleet.rings_of(run.origin) if fleet else ())}
    stages = (stage for it in scene.timing()["runs"] if it["run"] == run_of(run.origin) for stage in it["stages"])
    notes = {
        "assert": {it["core"]: it["text"] for it in seen["asserts"]} if seen else {},
        "nan": {it["core"]: it["text"] for it in seen["nonfinite"]} if seen else {},
        "odd": _odd_cores(seen) if seen and is_current else {},
        "slow": {
            it["core"]: f"{it['ratio']:.1f}x the typical core in {stage['title']}"
            for stage in stages
            for it in stage["outliers"]
        },
    }
    rows: list[dict[str, object]] = []
    for key in islice((it for it in cores | rings if not it.is_nobody), _MOST_CELLS):
        core, is_active = cores.get(key), now - run.heard.get(key, -QUIET_S) <= QUIET_S
        writer = core.writer if core else key
        told = str(writer._replace(device=run.origin.get("device", -1)))
        own = {what: texts[told][:_LONGEST_NOTE] for what, texts in notes.items() if told in texts}
        rows.append(
            {
                "name": str(writer),
                "type": writer.core_type,
                "id": max(writer.core_id, writer.block),
                "is_block": not writer.is_core,
                **{what: core.counts[what] if core else 0 for what in ("records", "doubtful", *_PROBLEMS)},
                "last_us": core.last_us if core else 0,
                "active": is_active,
                "fill": rings[key].get("fill") if key in rings else None,
                "ring": rings.get(key),
                "chosen": str(writer) in scene.cores,
                "notes": {what: text for what, text in own.items() if what != "odd" or not is_active},
            }
        )
    return rows
