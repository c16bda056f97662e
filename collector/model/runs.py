"""Naming a run, and ranks."""

import re
from collections.abc import Iterable

from collector.model.cores import name_numbers, plural
from collector.model.records import Origin

_LONGEST_LIST = 40
#: How a folder or log that is named after a rank begins, and what ends a log's name. `exec` writes `rank-3`.
RANK_WORD, LOG_SUFFIX = "rank[-_]?", r"(?:\.(?:log|txt|out)(?:\.gz)?)?"
_RANK = re.compile(rf"(?:^|/){RANK_WORD}([0-9]{{1,9}}){LOG_SUFFIX}(?=/|$)")


def origin_of(name: str, generation: int = 1, device: int | None = None, part: str = "") -> Origin:
    """`name` is a path, or what a sender calls its run. Each replacement or re-initialisation is a new generation."""
    name = f"{name}/{part}".removeprefix("./") if part else name
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    origin: Origin = {"run": text if generation == 1 else f"{text}#{generation}"}
    if device is not None:
        origin["device"] = device
    if ranks := _RANK.findall(name):
        origin["rank"] = int(ranks[-1])
    return origin


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as `ranks 0-12, 14-15`."""
    ranks = sorted(set(ranks))
    if len(numbers := name_numbers(ranks)) > _LONGEST_LIST:
        return f"{len(ranks)} ranks ({numbers[:_LONGEST_LIST].rpartition(',')[0]}, ...)"
    return f"{plural('rank', len(ranks))} {numbers}"
