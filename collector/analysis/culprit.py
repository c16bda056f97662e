"""What went wrong first in a job, and how it spread.

Ranks share no clock, but they run the same program. So the first is in the lowest launch, and has the fewest dumps
before it there. Where a launch is not known, it is the one with the fewest dumps before it in all.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from typing_extensions import NotRequired, TypedDict

from collector.model.cores import Writer
from collector.model.labels import Labels
from collector.model.records import Record, is_told, without_head

Trouble = Literal["nan", "assert", "inf"]


class Onset(NamedTuple):
    """A core's first trouble of one kind."""

    kind: Trouble
    writer: Writer
    record: Record
    #: How many tensors the core had dumped before, in all and in that launch. In all is None if it was joined late.
    dumps: int | None
    dumps_in_launch: int
    #: How many of its values are NaN, or else Inf.
    values: int = 0
    run: str = ""
    rank: int | None = None


class First(TypedDict):
    """What the data does not tell is None."""

    kind: Trouble
    run: str
    rank: int | None
    launch: int | None
    core: str
    block: int | None
    n: int | None
    desc: int | None
    occurrence: int | None
    #: The tensor, such as `probs (desc 2)`, or the assert's text.
    text: str
    #: Of a tensor: how many values it has, and how many are NaN, or else Inf.
    count: NotRequired[int]
    values: NotRequired[int]
    #: Other ranks on which it shows just as early.
    tied_ranks: list[int]


class Wave(TypedDict):
    """The cores that have their first NaN, or else Inf, in one launch."""

    launch: int | None
    ranks: list[int]
    cores: int
    #: The commonest first.
    tensors: list[str]


def _order(onsets: list[Onset]) -> Callable[[Onset], tuple[int, ...]]:
    if all("launch" in it.record for it in onsets):
        return lambda it: (it.record["launch"], it.dumps_in_launch)
    if all(it.dumps is not None for it in onsets):
        return lambda it: (it.dumps or 0,)
    return lambda it: (it.record.get("n", 0),)


def _earliest(onsets: list[Onset]) -> list[Onset]:
    keys = list(map(_order(onsets), onsets))
    least = min(keys, default=())
    return [onset for onset, key in zip(onsets, keys, strict=True) if key == least]


def earliest_of_each_kind(onsets: Iterable[Onset]) -> list[list[Onset]]:
    """For each kind, those that are equally early, the likeliest cause first. The kinds are in the order to tell them.

    An Inf is often harmless, so it comes last however early it is.
    """
    by_kind = defaultdict(list)
    for onset in onsets:
        by_kind[onset.kind].append(onset)
    found = []
    for alike in by_kind.values():
        dated, undated = ([it for it in alike if ("launch" in it.record) == known] for known in (True, False))
        found.append(sorted(_earliest(_earliest(dated) + undated), key=lambda it: (it.values, it.rank or 0)))
    key = _order([first for first, *_ in found])
    return sorted(found, key=lambda tied: (tied[0].kind == "inf", key(tied[0]), tied[0].kind == "nan"))


def describe(tied: list[Onset], labels: Labels, occurrence_of: Callable[[Onset], int | None]) -> First:
    onset = tied[0]
    record, is_tensor = onset.record, onset.kind != "assert"
    first: First = {
        "kind": onset.kind,
        "run": onset.run,
        "rank": onset.rank,
        "launch": record.get("launch"),
        "core": str(onset.writer),
        "block": record.get("block_idx"),
        "n": record.get("n"),
        "desc": record["desc"] if is_tensor and is_told(record, "desc") else None,
        "occurrence": occurrence_of(onset) if is_tensor else None,
        "text": _tensor(record, labels) if is_tensor else without_head(record["text"]).strip(),
        "tied_ranks": sorted({it.rank for it in tied if it.rank is not None and it.rank != onset.rank}),
    }
    if is_tensor:
        first["count"], first["values"] = record["count"], onset.values
    return first


def spread(onsets: list[Onset], labels: Labels) -> list[Wave]:
    """In the order of the launches, with the cores whose launch is not known last."""
    kind = "nan" if any(it.kind == "nan" for it in onsets) else "inf"
    by_launch = defaultdict(list)
    for onset in onsets:
        if onset.kind == kind:
            by_launch[onset.record.get("launch")].append(onset)
    return [
        {
            "launch": launch,
            "ranks": sorted({it.rank for it in wave if it.rank is not None}),
            "cores": len(wave),
            "tensors": [name for name, _ in Counter(_tensor(it.record, labels) for it in wave).most_common()],
        }
        for launch, wave in sorted(by_launch.items(), key=lambda item: (item[0] is None, item[0]))
    ]


def _tensor(record: Record, labels: Labels) -> str:
    if not is_told(record, "desc"):
        return labels.name(record["desc"], "tensor") or "a tensor with no desc"
    names = ", ".join(filter(None, [labels.name(record["desc"], "tensor"), record.get("operand")]))
    return f"{names} (desc {record['desc']})" if names else f"desc {record['desc']}"
