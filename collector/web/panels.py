"""The parts of the page, as plain data."""

from collections import Counter
from collections.abc import Callable

from collector.analysis.where import Group, WhereResult, findings
from collector.model.cores import NOBODY, Writer, name_writers
from collector.output.summary import summarise
from collector.web.fleet import Collector, Fleet
from collector.web.query import Chosen, Query
from collector.web.run import Run

#: A core that has written nothing for this long is at rest. Only then does its place say anything.
_QUIET_S = 2.0
#: The share of its peers that a group may have, and still be the odd one out on the map.
_FEW = 0.25
_MOST_STAGES = 100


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


def run_panel(fleet: Fleet, run: Run, query: Query, now: float) -> dict[str, object]:
    """The run's totals, and a row for each core that has written or whose ring is watched."""
    where, timing = run.answers()["where"], run.answers()["timing"]
    rings = {Writer(-1, row["core_type"], row["core_id"]).key: row for row in fleet.rings_of(run)}
    quiet = {str(it.writer) for it in run.cores.values() if now - it.read_at > _QUIET_S}
    notes: dict[str, dict[str, str]] = {
        "assert": {it["core"]: it["text"] for it in where["asserts"]},
        "nan": {it["core"]: it["text"] for it in where["nonfinite"]},
        "odd": {core: text for core, text in _odd_ones(where).items() if core in quiet and not fleet.lags(run)},
        "slow": {
            it["core"]: f"{it['ratio']:.1f}x the typical core in {stage['title']}"
            for stage in timing["stages"]
            for it in stage["outliers"]
        },
    }
    matches, rows = query.filter().matches_writer, []
    for key in dict.fromkeys([*run.cores, *rings]):
        core, ring = run.cores.get(key), rings.get(key)
        name = str(writer := core.writer if core else key)
        row = {
            "name": name,
            "type": writer.core_type,
            "id": max(writer.core_id, writer.block),
            "is_block": not writer.is_core,
            "records": 0,
            "fill": ring.get("fill") if ring else None,
            "chosen": matches(writer),
            "notes": {what: texts[name][:500] for what, texts in notes.items() if name in texts},
        }
        if core:
            counts = {what: core.counts[what] for what in ("records", "losses", "asserts", "nonfinite")}
            row |= {**counts, "last_us": core.last_us, "active": name not in quiet and run.rate > 0}
        if not writer.is_nobody:
            rows.append(row)
    unnamed = [(what, texts[str(NOBODY)][:500]) for what, texts in notes.items() if str(NOBODY) in texts]
    return _run(run) | {
        "cores": rows,
        "unnamed": unnamed,
        "partial": run.partial,
        "loss_reasons": dict(run.loss_reasons.most_common(8)),
    }


def _odd_ones(where: WhereResult) -> dict[str, str]:
    peers = Counter(member["core"].split()[0] for group in where["groups"] for member in group["members"])
    return {
        member["core"]: member["text"]
        for group in where["groups"]
        for member in group["members"]
        if (group["odd"] and group["count"] <= max(1, _FEW * peers[member["core"].split()[0]]))
        or member in group["exceptions"]
    }


def _where_panel(run: Run, query: Query) -> dict[str, object]:
    where, cores = run.answers()["where"], run.chosen(query)
    return {
        **where,
        "asserts": findings(it for it in where["asserts"] + where["later_asserts"] if it["core"] in cores),
        "nonfinite": findings(it for it in where["nonfinite"] if it["core"] in cores),
        "groups": [narrowed for group in where["groups"] if (narrowed := _narrowed(group, cores))],
        "total": sum(group["count"] for group in where["groups"]),
    }


def _narrowed(group: Group, cores: Chosen) -> dict[str, object] | None:
    """The chosen members. `count` stays that of the whole group, which is what makes it odd or not."""
    if not (members := [it for it in group["members"] if it["core"] in cores]):
        return None
    return {
        **group,
        "members": members,
        "cores": name_writers(cores[it["core"]] for it in members),
        "exceptions": [it for it in group["exceptions"] if it["core"] in cores],
    }


def _timing_panel(run: Run, query: Query) -> dict[str, object]:
    timing, cores = run.timing.result(built_in=True) if query.stamps else run.answers()["timing"], run.chosen(query)
    warnings = list(timing["warnings"])
    if len(timing["stages"]) > _MOST_STAGES:
        warnings.append(f"only the first {_MOST_STAGES} stages are shown; 'ascdump timing' lists the rest")
    if run.intervals.dropped:
        warnings.append("the trace holds the latest intervals only; 'ascdump timing --trace' writes them all")
    return {**timing, "stages": timing["stages"][:_MOST_STAGES], "chosen": list(cores), "warnings": warnings}


#: The log has no panel, since it is sent a line at a time.
TABS: dict[str, Callable[[Run, Query], dict[str, object]]] = {
    "tensors": lambda run, query: run.tensors.panel(run.chosen(query), query.desc),
    "where": _where_panel,
    "timing": _timing_panel,
}
