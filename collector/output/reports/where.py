"""The readable form of where each core was last seen."""

from collections import defaultdict

from collector.analysis.where import Group, Sighting, WhereResult, alike, words_of
from collector.model.cores import counted
from collector.output.reports.parts import Report, ago, warnings

_MOST_NAMED = 8
_VERBS = {"printf": "printed", "assert": "failed", "tensor": "dumped", "timestamp": "stamped", "meta": "reported"}


def report(result: WhereResult) -> Report:
    yield from _list("Failed asserts", result["asserts"])
    yield from _list("First NaN or Inf", result["nonfinite"])
    yield ("Last seen:")
    for group in result["groups"]:
        yield f"    {_sentence(group)}", "yellow" if group["odd"] else ""
        if "printed" in group:
            yield (f"        after printing `{group['printed']}`")
        yield from _list_exceptions(group["exceptions"])
    for blocks in result["silent"]:
        yield (f"Never seen: {blocks}.", "yellow")
    match result["groups"], result["silent"]:
        case [{"count": count, "varies": False}], [] if count != 1:
            yield ("Every core was last seen at the same place.")
        case [{"varies": True, "exceptions": []}], []:
            yield ("The cores differ only in their numbers; --format json has each core's own.")
    yield from warnings(result["warnings"])


def _list(title: str, sightings: list[Sighting]) -> Report:
    if not sightings:
        return
    yield (f"{title}, on {counted(len(sightings), 'core')}:", "red")
    for first, *others in alike(sightings):
        yield (f"    {_who(first)}: {first['text']}")
        if others:
            yield (f"        likewise {_some(others)}")
    yield ""


def _list_exceptions(exceptions: list[Sighting]) -> Report:
    by_words = defaultdict(list)
    for sighting in exceptions:
        by_words[words_of(sighting)].append(sighting)
    for (text, printed), same in by_words.items():
        who = _some(same) if len(same) > 1 else _who(same[0])
        yield (f"        but {who}: `{text}`" + (f", after printing `{printed}`" if printed else ""), "yellow")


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
