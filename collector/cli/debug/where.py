"""`ascdump where`"""

from collections import defaultdict

import click

from collector.analysis.where import Group, Sighting, Where, WhereResult, words_of
from collector.cli.labels_option import labels_option
from collector.cli.report import ago, format_option, say, say_json, say_runs, say_warnings
from collector.cli.selection import Selection, selection_options
from collector.model.cores import counted, run_of
from collector.model.filters import Filter
from collector.model.labels import Labels

_MOST_NAMED = 8
_VERBS = {"printf": "printed", "assert": "failed", "tensor": "dumped", "timestamp": "stamped", "meta": "reported"}


@click.command()
@selection_options
@labels_option
@format_option
def command(selection: Selection, labels: Labels, output_format: str) -> None:
    """Show where each core was last seen, the odd ones first.

    Asserts, and each core's first NaN or Inf, come on top. A core that was last seen somewhere else than the rest may
    be stuck there, but its output alone cannot prove that.
    """
    runs: defaultdict[str, Where] = defaultdict(lambda: Where(labels))
    for record in selection.records():
        if selection.filter.matches(record):
            runs[run_of(record)].add(record)
    selection.require_match()
    for run, core, time_us in selection.last_writes():
        if run in runs:
            runs[run].note_time(core, time_us)
    results = {run: where.result() for run, where in runs.items()}
    if selection.filter != Filter(selection.filter.hosts, selection.filter.runs):
        # A block that the filters hide is not silent.
        for result in results.values():
            result["silent"] = []
    if output_format == "json":
        say_json({"runs": [{"run": run, **result} for run, result in results.items()]})
    else:
        say_runs(results, _report)


def _report(result: WhereResult) -> None:
    _list("Failed asserts", result["asserts"])
    _list("First NaN or Inf", result["nonfinite"])
    say("Last seen:")
    for group in result["groups"]:
        say(f"    {_sentence(group)}", "yellow" if group["odd"] else None)
        if "printed" in group:
            say(f"        after printing `{group['printed']}`")
        _list_exceptions(group["exceptions"])
    for blocks in result["silent"]:
        say(f"Never seen: {blocks}.", "yellow")
    match result["groups"], result["silent"]:
        case [{"count": count, "varies": False}], [] if count != 1:
            say("Every core was last seen at the same place.")
        case [{"varies": True, "exceptions": []}], []:
            say("The cores differ only in their numbers; --format json has each core's own.")
    say_warnings(result["warnings"])


def _list(title: str, sightings: list[Sighting]) -> None:
    """One line for each assert or desc, the rarest first."""
    if not sightings:
        return
    alike = defaultdict(list)
    for sighting in sightings:
        alike[sighting.get("desc"), sighting.get("file"), sighting.get("line")].append(sighting)
    say(f"{title}, on {counted(len(sightings), 'core')}:", "red")
    for first, *others in sorted(alike.values(), key=len):
        say(f"    {_who(first)}: {first['text']}")
        if others:
            say(f"        likewise {_some(others)}")
    say()


def _list_exceptions(exceptions: list[Sighting]) -> None:
    by_words = defaultdict(list)
    for sighting in exceptions:
        by_words[words_of(sighting)].append(sighting)
    for (text, printed), alike in by_words.items():
        who = _some(alike) if len(alike) > 1 else _who(alike[0])
        say(f"        but {who}: `{text}`" + (f", after printing `{printed}`" if printed else ""), "yellow")


def _some(sightings: list[Sighting]) -> str:
    more = f" and {len(sightings) - _MOST_NAMED} more" if len(sightings) > _MOST_NAMED else ""
    return ", ".join(sighting["core"] for sighting in sightings[:_MOST_NAMED]) + more


def _sentence(group: Group) -> str:
    who = _who(group["members"][0]) if group["count"] == 1 else f"{group['count']} cores ({group['cores']})"
    what = f"`{group['text']}`" if group["kind"] in ("printf", "assert") else group["text"]
    age = f", {ago(group['time_us'])}" if "time_us" in group else ""
    return f"{who} last {_VERBS[group['kind']]} {what}{' (numbers vary)' if group['varies'] else ''}{age}"


def _who(sighting: Sighting) -> str:
    details = [f"{field} {sighting[field]}" for field in ("block", "thread") if field in sighting]
    return f"{sighting['core']} ({', '.join(details)})" if details else sighting["core"]
