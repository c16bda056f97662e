"""The readable form of where each core was last seen."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from collector.analysis.where import NUMBER, Group, Sighting, WhereResult, findings, words_of
from collector.model.cores import NOBODY, counted, name_and_count
from collector.output.reports.parts import LONGEST_QUOTE, Report, ago, warnings

_MOST_NAMED = 8
_VERBS = {"printf": "printed", "assert": "failed", "tensor": "dumped", "timestamp": "stamped", "meta": "reported"}


def report(result: WhereResult) -> Report:
    yield from _list("Failed asserts", result["asserts"] + result["later_asserts"])
    yield from _list("First NaN or Inf", result["nonfinite"])
    yield from _list("NaN after an Inf", result["later_nans"])
    yield "Last seen:" if result["groups"] else "No record names its core or block, so none can be told from another."
    yield from last_seen(result)
    match result["groups"], result["silent"]:
        case [{"count": count, "varies": False}], [] if count != 1:
            yield "Every core was last seen at the same place."
        case [{"varies": True, "exceptions": []}], []:
            yield "The cores differ only in their numbers; --format json has each core's own."
    yield from warnings(result["warnings"])


def last_seen(result: WhereResult) -> Report:
    for group in result["groups"]:
        yield f"    {_sentence(group)}", "yellow" if group["odd"] else ""
        if "printed" in group:
            yield f"        after printing `{group['printed']}`"
        yield from _list_exceptions(group["exceptions"])
    for blocks in result["silent"]:
        yield f"Never seen: {blocks}.", "yellow"
    for sighting in result["unnamed"]:
        whose = ", which may be the host's" * (sighting["kind"] == "printf")
        yield f"The last record that names no core{whose}: `{sighting['text'][:LONGEST_QUOTE]}`"


def oddities(result: WhereResult, usual: WhereResult) -> Iterator[str]:
    """What tells a run from a usual one, the most telling first."""

    def place(group: Group) -> str:
        return NUMBER.sub("#", f"{group['text']} {group.get('printed')}") + str(group["members"][0].get("desc"))

    usual_places = set(map(place, usual["groups"]))
    yield from (_sentence(group) for group in result["groups"] if place(group) not in usual_places)
    yield from (f"never seen: {blocks}" for blocks in result["silent"] if blocks not in usual["silent"])
    if not any(group["exceptions"] for group in usual["groups"]):
        for sighting in (it for group in result["groups"] for it in group["exceptions"]):
            yield f"{_who(sighting)} last printed `{sighting.get('printed', sighting['text'])}`"
    yield from map(_sentence, reversed(result["groups"]))


def _list(title: str, sightings: list[Sighting]) -> Report:
    if not sightings:
        return
    cores = {sighting["core"] for sighting in sightings}
    yield f"{title}:" if str(NOBODY) in cores else f"{title}, on {_count(cores)}:", "red"
    for finding in findings(sightings):
        first, *more = finding["first"]["text"].split("\n")
        yield f"    {_who(finding['first'])}: {first}"
        yield from (f"        {line}" for line in more)
        if finding["likewise"]:
            yield f"        likewise {_some(finding['likewise'])}"
        if finding["numbers"]:
            yield f"        with other numbers: {'; '.join(map(': '.join, finding['numbers']))}"
    yield ""


def _list_exceptions(exceptions: list[Sighting]) -> Report:
    by_words = defaultdict(list)
    for sighting in exceptions:
        by_words[words_of(sighting)].append(sighting)
    for (text, printed), same in by_words.items():
        who = _some(same) if len(same) > 1 else _who(same[0])
        yield f"        but {who}: `{text}`" + (f", after printing `{printed}`" if printed else ""), "yellow"


def _some(sightings: list[Sighting]) -> str:
    names = [it["core"] + "".join(f" ({times})" for times in _times(it)) for it in sightings]
    return name_and_count(names, _MOST_NAMED)


def _sentence(group: Group) -> str:
    first, cores = group["members"][0], _count([member["core"] for member in group["members"]])
    who = _who(first) if group["count"] == 1 else f"{cores} ({'; '.join([group['cores'], *_op(first)])})"
    what = f"`{group['text']}`" if group["kind"] in ("printf", "assert") else group["text"]
    age = f", {ago(group['time_us'])}" if "time_us" in group else ""
    return f"{who} last {_VERBS[group['kind']]} {what}{' (numbers vary)' if group['varies'] else ''}{age}"


def _count(cores: Collection[str]) -> str:
    return counted(len(cores), "block" if all("block" in core for core in cores) else "core")


def _op(sighting: Sighting) -> list[str]:
    return [f"in {sighting['op']}"] if "op" in sighting else []


def _times(sighting: Sighting) -> list[str]:
    return [f"printed {sighting['times']} times"] if sighting.get("times", 1) > 1 else []


def _who(sighting: Sighting) -> str:
    core = sighting["core"]
    details = [f"{field} {sighting[field]}" for field in ("block", "thread") if field in sighting and field not in core]
    details += _op(sighting) + _times(sighting)
    return f"{core} ({', '.join(details)})" if details else core
