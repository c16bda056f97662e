"""Which runs form a job: one start of a program, across ranks and hosts.

Nothing in the data names the start, so it is told from the runs' names, such as `train/rank-3/printf/20260114093012`:
- A run with no rank is a job of its own.
- Runs whose paths differ only in the rank and in numbers after it are starts of one program. A start has a rank once.
- Starts on other hosts, or in other folders of the same name, are one job if they share no rank and began together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from collector.common.patterns import lazy
from collector.model.cores import run_of
from collector.model.records import Origin
from collector.model.runs import LOG_SUFFIX, RANK_WORD

#: The ranks of a job begin within this many seconds of each other.
_TOGETHER_S = 600
_RANKED = lazy(
    rf"(?P<name>.*/|)(?P<word>{RANK_WORD})[0-9]+(?:/pid-[0-9]+)?(?P<rest>{LOG_SUFFIX}(?:/.*?|))"
    r"(?P<end>#(?P<generation>[0-9]{1,9}))?",
    re.S,
)
_STAMP = lazy(r"(?:^|(?<=/))([0-9]{14})(?:-[0-9]+)?(?=/|$)")


class Job(NamedTuple):
    #: The name of its first run, with `*` for the rank if it has several.
    name: str
    #: The first origin of each run, by `run_of`, in the order of their ranks.
    runs: dict[str, Origin]


class _Run(NamedTuple):
    #: In seconds: the time in its name, or else when it was first collected, or else 0.
    began: float
    generation: int
    key: str
    rank: int
    is_stamped: bool


def jobs_of(origins: Iterable[Origin]) -> list[Job]:
    """In the order in which they first appear. Of each run, the first origin counts."""
    firsts: dict[str, Origin] = {}
    for origin in origins:
        firsts.setdefault(run_of(origin), origin)
    groups: list[list[str]] = []
    programs = defaultdict[tuple[str, str], defaultdict[object, list[_Run]]](lambda: defaultdict(list))
    for key, origin in firsts.items():
        if "rank" not in origin or not (parts := _RANKED.fullmatch(origin.get("run", ""))):
            groups.append([key])
            continue
        stamp = _stamp_in(parts["rest"])
        began = origin.get("time_us", 0) / 1e6 if stamp is None else stamp
        program = parts["name"].rstrip("/").rpartition("/")[2], re.sub("[0-9]+", "", _STAMP.sub("", parts["rest"]))
        place = *map(origin.get, ("host", "collector", "source")), parts["name"]
        programs[program][place].append(_Run(began, int(parts["generation"] or 1), key, origin["rank"], bool(stamp)))
    for places in programs.values():
        jobs: list[list[_Run]] = []
        for runs in places.values():
            jobs += _join(jobs, [start for burst in _bursts(sorted(runs)) for start in _starts(burst)])
        groups += [[run.key for run in sorted(job, key=lambda run: run.rank)] for job in jobs]
    order = {key: index for index, key in enumerate(firsts)}
    groups.sort(key=lambda keys: min(map(order.__getitem__, keys)))
    return [Job(_name(keys, firsts), {key: firsts[key] for key in keys}) for keys in groups]


def _stamp_in(path: str) -> float | None:
    """Only differences matter, so any time zone will do."""
    with suppress(ValueError, IndexError):
        it = _STAMP.findall(path)[-1]  # strptime would take most of the time of listing a store's jobs
        return datetime.fromisoformat(
            f"{it[:4]}-{it[4:6]}-{it[6:8]}T{it[8:10]}:{it[10:12]}:{it[12:]}+00:00"
        ).timestamp()
    return None


def _bursts(runs: list[_Run]) -> list[list[_Run]]:
    """Cut wherever no rank began for a long time. When a run was first collected says too little for that."""
    bursts: list[list[_Run]] = []
    for run in runs:
        if not bursts or (run.is_stamped and run.began - bursts[-1][-1].began > _TOGETHER_S):
            bursts.append([])
        bursts[-1].append(run)
    return bursts


def _starts(runs: list[_Run]) -> list[list[_Run]]:
    """The rank that ran most often tells the starts. A rank that missed some joins those that are nearest in time."""
    by_rank = defaultdict(list)
    for run in runs:
        by_rank[run.rank].append(run)
    most, *others = sorted(by_rank.values(), key=len, reverse=True)
    starts = [[run] for run in most]
    for own in others:
        at = -1
        for index, run in enumerate(own):
            free = range(at + 1, len(most) - len(own) + index + 1)
            _, at = min((_apart(run, most[it]), it) for it in free)
            starts[at].append(run)
    return starts


def _apart(one: _Run, other: _Run) -> tuple[float, int]:
    return abs(one.began - other.began), abs(one.generation - other.generation)


def _join(jobs: list[list[_Run]], starts: list[list[_Run]]) -> list[list[_Run]]:
    """Adds one place's `starts` to the `jobs` of other places, the nearest first. Returns those that fit none."""
    pairs = [(_apart(job[0], start[0]), j, s) for j, job in enumerate(jobs) for s, start in enumerate(starts)]
    left = dict(enumerate(starts))
    for _, j, s in sorted(pair for pair in pairs if pair[0][0] <= _TOGETHER_S):
        if s in left and {run.rank for run in jobs[j]}.isdisjoint(run.rank for run in left[s]):
            jobs[j] += left.pop(s)
    return list(left.values())


def _name(keys: list[str], origins: dict[str, Origin]) -> str:
    parts = _RANKED.fullmatch(origins[keys[0]]["run"]) if len(keys) > 1 else None
    return parts.expand(r"\g<name>\g<word>*\g<rest>\g<end>") if parts else keys[0]
