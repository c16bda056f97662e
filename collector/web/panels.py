"""The parts of the page, as plain data."""

from collections import Counter

from collector.analysis.where import Group, Sighting, WhereResult
from collector.model.cores import Writer, name_writers
from collector.output.summary import summarise
from collector.web.fleet import Collector, Fleet
from collector.web.query import Cores
from collector.web.run import Run

#: A core that has written nothing for this long is at rest. Only then does its place say anything.
_QUIET_S = 2.0
#: The share of its peers that a group may have, and still be the odd one out on the map.
_FEW = 0.25
_UNNAMED = Writer(-1, "", -1)


def fleet_panel(fleet: Fleet) -> dict[str, object]:
    runs = sorted(fleet.runs.values(), key=lambda run: -run.origin["time_us"])
    return {
        "connected": fleet.connection.connected,
        "detail": fleet.connection.detail,
        "caught_up": fleet.caught_up,
        "skipped": fleet.skipped,
        "forgotten_runs": fleet.forgotten_runs,
        "collectors": [_collector(*name, collector) for name, collector in sorted(fleet.collectors.items())],
        "runs": [_run(run) for run in runs],
    }


def _collector(host: str, name: str, collector: Collector) -> dict[str, object]:
    status = collector.status
    return {
        "host": host,
        "collector": name,
        "online": bool(status and status.online),
        "full": bool(status and status.full),
        "backlog": sum(max(0, it.last - max(it.sent, it.oldest - 1)) for it in (status.records, status.data))
        if status
        else 0,
        "behind": collector.behind,
        "remarks": [summarise(record) for record in collector.remarks],
    }


def _run(run: Run) -> dict[str, object]:
    return {**run.origin, **run.counts, "id": run.id, "last_us": run.last_us, "rate": round(run.rate)}


def run_panel(fleet: Fleet, run: Run, chosen: Cores, now: float) -> dict[str, object]:
    """The run's totals, and a row for each core that has written or whose ring is watched."""
    where, timing = run.answers()
    rings = {(row["core_type"], row["core_id"]): row for row in fleet.rings_of(run)}
    quiet = {f"{it.core_type} {it.core_id}" for it in run.cores.values() if now - it.read_at > _QUIET_S}
    notes: dict[str, dict[str, str]] = {
        "assert": {it["core"]: it["text"] for it in where["asserts"]},
        "nan": {it["core"]: it["text"] for it in where["nonfinite"]},
        "odd": {core: text for core, text in _odd_ones(where).items() if core in quiet and not fleet.lags(run)},
        "slow": {
            it["core"]: f"{it['ratio']:.1f}x the typical core in {stage['name']}"
            for stage in timing["stages"]
            for it in stage["outliers"]
        },
    }
    rows: list[dict[str, object]] = []
    for core in run.cores.values():
        name, ring = f"{core.core_type} {core.core_id}", rings.pop((core.core_type, core.core_id), None)
        rows.append(
            {
                "type": core.core_type,
                "id": core.core_id,
                **{key: getattr(core, key) for key in ("records", "losses", "asserts", "nonfinite", "last_us")},
                "fill": ring.get("fill") if ring else None,
                "active": name not in quiet and run.rate > 0,
                "chosen": (core.core_type, core.core_id) in chosen,
                "notes": {what: texts[name][:500] for what, texts in notes.items() if name in texts},
            }
        )
    rows += [
        {"type": key[0], "id": key[1], "records": 0, "fill": ring.get("fill"), "chosen": key in chosen, "notes": {}}
        for key, ring in rings.items()
        if key[0] not in ("aic", "aiv") or key[1] not in run.cores
    ]
    return _run(run) | {"cores": rows, "partial": run.partial, "loss_reasons": dict(run.loss_reasons.most_common(8))}


def _odd_ones(where: WhereResult) -> dict[str, str]:
    peers = Counter(member["core"].split()[0] for group in where["groups"] for member in group["members"])
    return {
        member["core"]: member["text"]
        for group in where["groups"]
        for member in group["members"]
        if (group["odd"] and group["count"] <= max(1, _FEW * peers[member["core"].split()[0]]))
        or member in group["exceptions"]
    }


def where_panel(run: Run, chosen: Cores) -> dict[str, object]:
    where = run.answers().where
    cores = {
        str(core): core
        for it in run.cores.values()
        for core_type in (("aic", "aiv") if it.core_type in ("aic", "aiv") else (it.core_type,))
        if (it.core_type, it.core_id) in chosen and (core := Writer(-1, core_type, it.core_id))
    }
    cores[str(_UNNAMED)] = _UNNAMED
    return {
        "asserts": [it for it in _rarest_first(where["asserts"]) if it["core"] in cores],
        "nonfinite": [it for it in _rarest_first(where["nonfinite"]) if it["core"] in cores],
        "groups": [narrowed for group in where["groups"] if (narrowed := _narrowed(group, cores))],
        "total": sum(group["count"] for group in where["groups"]),
        "silent": where["silent"],
        "warnings": where["warnings"],
    }


def _rarest_first(sightings: list[Sighting]) -> list[Sighting]:
    """As `ascdump where` lists them. The page shows only the first few, and the rare one is the likely cause."""

    def place(it: Sighting) -> tuple[object, ...]:
        return it.get("desc"), it.get("file"), it.get("line")

    counts = Counter(map(place, sightings))
    return sorted(sightings, key=lambda it: counts[place(it)])


def _narrowed(group: Group, cores: dict[str, Writer]) -> dict[str, object] | None:
    """The chosen members. `count` stays that of the whole group, which is what makes it odd or not."""
    if not (members := [it for it in group["members"] if it["core"] in cores]):
        return None
    return {
        **group,
        "members": members,
        "cores": name_writers(cores[it["core"]] for it in members),
        "exceptions": [it for it in group["exceptions"] if it["core"] in cores],
    }
