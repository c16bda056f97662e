"""The readable form of `where` for jobs. One of many ranks fits a screen, and says how to see more."""

from itertools import islice

from collector.analysis.culprit import First, Wave
from collector.analysis.job_where import JobResult, JobsResult, RunResult
from collector.analysis.ranks import Fold
from collector.analysis.where import findings
from collector.model.cores import counted, name_some
from collector.model.runs import name_ranks
from collector.output.reports import where
from collector.output.reports.parts import Report, each_job, shortened, told, warnings_of_ranks, with_colours

_TITLES = {"nan": "NaN", "inf": "Inf", "assert": "assert"}
_MOST_WAVES, _MOST_ASSERTS, _MOST_FOLDS, _MOST_LINES_A_FOLD, _MOST_TENSORS = 4, 3, 4, 4, 3


def report(result: JobsResult) -> Report:
    runs = {it["run"]: it for it in result["runs"]}

    def of_job(job: JobResult) -> Report:
        lead = [*_lead(job, runs)]
        yield from [*lead, ""] if lead else []
        yield from where.report(runs[job["runs"][0]]) if len(job["runs"]) == 1 else _ranks(job, runs)

    return each_job(result["jobs"], of_job)


def _lead(job: JobResult, runs: dict[str, RunResult]) -> Report:
    for index, first in enumerate(job["firsts"]):
        yield _headline(first), "red"
        if not index:
            yield from _details(first, job["spread"])
    named = [first["rank"] for first in job["firsts"][:1]]
    if odd := [fold for fold in job["ranks"] if fold["odd"] and fold["ranks"] != named]:
        yield _odd_one_out(odd[0], job["ranks"][-1], runs), "yellow"
    if job["silent_ranks"]:
        yield f"No records of {name_ranks(job['silent_ranks'])}.", "yellow"


def _headline(first: First) -> str:
    parts = [*told(rank=first["rank"], launch=first["launch"]), first["core"], shortened(first["text"])]
    return f"First {_TITLES[first['kind']]}: {', '.join(parts)}"


def _details(first: First, waves: list[Wave]) -> Report:
    if first["kind"] != "assert":
        place = told(block=first["block"], occurrence=first["occurrence"])
        see = "; `show --first-nan` prints it" * (first["kind"] == "nan")
        yield f"    {first['values']} of {first['count']} values{''.join(f', {it}' for it in place)}{see}"
    if first["tied_ranks"]:
        yield f"    It shows just as early on {name_ranks(first['tied_ranks'])}."
    if first["kind"] == "assert" or sum(wave["cores"] for wave in waves) < 2:
        return
    if all(wave["launch"] is None for wave in waves):
        yield f"    It is on {_reach(waves)}. No launch is known, so the first is that with the fewest dumps before it."
        yield r"    If a line of yours numbers the launches, give it as in --launch-pattern 'step (\d+)'."
        return
    yield f"    It spread to {_reach(waves)}; each core's first:"
    shown = waves if len(waves) <= _MOST_WAVES else waves[: _MOST_WAVES - 1]
    for wave in shown:
        when = "launch unknown" if wave["launch"] is None else f"launch {wave['launch']}"
        yield f"        {when}: {_reach([wave])}, in {name_some(wave['tensors'], _MOST_TENSORS)}"
    if later := waves[len(shown) :]:
        yield f"        later: {_reach(later)}"


def _reach(waves: list[Wave]) -> str:
    cores, ranks = counted(sum(wave["cores"] for wave in waves), "core"), {it for wave in waves for it in wave["ranks"]}
    return f"{cores} of {name_ranks(ranks)}" if ranks else cores


def _odd_one_out(odd: Fold, usual: Fold, runs: dict[str, RunResult]) -> str:
    parts = [name_ranks(odd["ranks"]), *told(launch=odd["launch"])]
    parts += islice(where.oddities(runs[odd["run"]], runs[usual["run"]]), 1)
    if None not in (odd["launch"], usual["launch"]) and odd["launch"] != usual["launch"]:
        return f"Odd one out: {shortened(', '.join(parts))}; most ranks reached launch {usual['launch']}"
    fewer = f"; it wrote {counted(odd['records'], 'record')}, and most ranks {usual['records']}"
    return f"Odd one out: {shortened(', '.join(parts))}{fewer * (odd['records'] < usual['records'])}"


def _ranks(job: JobResult, runs: dict[str, RunResult]) -> Report:
    own = [runs[run] for run in job["runs"]]
    yield from _asserts(own)
    folds = job["ranks"]
    yield f"Last seen, on {counted(len(own), 'rank')}:"
    for fold in folds if len(folds) <= _MOST_FOLDS else [*folds[: _MOST_FOLDS - 1], folds[-1]]:
        if fold is folds[-1] and (others := [rank for it in folds[_MOST_FOLDS - 1 : -1] for rank in it["ranks"]]):
            yield f"    {name_ranks(others)}: at {len(folds) - _MOST_FOLDS} other places"
        yield from _fold(fold, runs[fold["run"]])
    if len(folds) == 1 and not folds[0]["varies"]:
        yield "No rank stands out."
    yield from warnings_of_ranks({it["rank"] or 0: it["warnings"] for it in own})
    yield "For one rank in full, give --rank."


def _fold(fold: Fold, seen: RunResult) -> Report:
    launch = "" if fold["launch"] is None else f", in launch {fold['launch']}"
    example = f"; numbers differ, and on rank {fold['ranks'][0]}" * fold["varies"]
    yield f"    {name_ranks(fold['ranks'])}{launch}{example}:", "yellow" if fold["odd"] else ""
    lines = list(with_colours(where.last_seen(seen)))
    shown = lines if len(lines) <= _MOST_LINES_A_FOLD else [*lines[: _MOST_LINES_A_FOLD - 1], ("    ...", "")]
    yield from ((f"    {'' if text.startswith(' ') else '    '}{shortened(text)}", colour) for text, colour in shown)


def _asserts(runs: list[RunResult]) -> Report:
    rank_of, sightings = {}, []
    for run in runs:
        for it in run["asserts"] + run["later_asserts"]:
            sightings.append(named := it | {"core": f"rank {run['rank']}, {it['core']}"})
            rank_of[named["core"]] = run["rank"] or 0
    if not sightings:
        return
    yield f"Failed asserts, on {counted(len(rank_of), 'core')} of {name_ranks(rank_of.values())}:", "red"
    found = findings(sightings)
    for finding in found[:_MOST_ASSERTS]:
        yield f"    {finding['first']['core']}: {shortened(finding['first']['text'])}"
        if others := [it["core"] for it in finding["likewise"]]:
            yield f"        likewise {counted(len(others), 'core')} of {name_ranks(map(rank_of.__getitem__, others))}"
    if more := sum(1 + len(it["likewise"]) + len(it["numbers"]) for it in found[_MOST_ASSERTS:]):
        yield f"    and {more} with other texts"
    yield ""
