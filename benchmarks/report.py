"""Repeats measures, and prints them as rows of the tables in docs/performance.md."""

from contextlib import nullcontext
from itertools import pairwise
from statistics import median

from benchmarks import baselines
from benchmarks.measures import Cost

RUNS = 3


def medians(measure, *arguments, runs=RUNS):
    results = [measure(*arguments) for _ in range(runs)]
    if not isinstance(results[0], tuple):
        return median(results)
    columns = map(median, zip(*results, strict=True))
    return Cost(*columns) if isinstance(results[0], Cost) else tuple(columns)


def head():
    show("Measure", "Median", "Against its baseline", "Aim")
    print("|---|---|---|---|")


def show(what, figure, comparison="", aim=""):
    print(f"| {what:<52} | {figure:<22} | {comparison:<36} | {aim:<16} |", flush=True)


def verdict(aim, is_met):
    return f"{aim}: {'met' if is_met else '**not met**'}"


def compare(measures, baseline, unit, against, aim=None, runs=RUNS):
    """`measures` are by name. A shared machine changes speed, so each run is held against the baseline around it."""
    bases, rounds = [baseline()], []
    for _ in range(runs):
        rounds.append([measure() for measure in measures.values()])
        bases.append(baseline())
    for what, rates in zip(measures, zip(*rounds, strict=True), strict=True):
        ratio = median(2 * rate / sum(around) for rate, around in zip(rates, pairwise(bases), strict=True))
        comparison = f"{ratio:.2f} x {against} ({median(bases):,.0f})"
        show(what, f"{median(rates):,.0f} {unit}", comparison, verdict(f"{aim} x", ratio >= aim) if aim else "")


def beside_release(what, template, measure, runs=RUNS):
    """The two take turns. Their difference is often within the noise, so there is no verdict."""
    results = {nullcontext: [], baselines.as_released: []}
    for _ in range(runs):
        for context, figures in results.items():
            with context():
                figure = measure()
            figures.append(figure if isinstance(figure, tuple) else (figure,))
    ours, released = (template.format(*map(median, zip(*it, strict=True))) for it in results.values())
    show(what, ours, f"the release: {released}", "no worse")
