"""Naming a run, and ranks."""

import re
from collections.abc import Iterable

from collector.model.cores import name_numbers
from collector.model.records import Origin

_LONGEST_LIST = 40
_RANK = re.compile(r"(?:^|/)rank-([0-9]{1,9})(?=/|$)")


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
    return f"rank{'s' * (len(ranks) > 1)} {numbers}"
