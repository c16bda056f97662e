"""Folds the ranks of a job that were last seen at the same place, and puts the odd ones first."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from typing_extensions import TypedDict

from collector.analysis.where import NUMBER, Group, WhereResult


@dataclass
class Rank:
    number: int
    run: str
    seen: WhereResult
    #: How many records its cores have written.
    records: int

    @cached_property
    def launch(self) -> int | None:
        members = (member for group in self.seen["groups"] for member in group["members"])
        return max((it["launch"] for it in members if "launch" in it), default=None)

    @cached_property
    def oddness(self) -> int:
        """In how many ways some of its cores are not where the rest are."""
        return len(self.seen["silent"]) + sum(it["odd"] + bool(it["exceptions"]) for it in self.seen["groups"])

    @cached_property
    def words(self) -> str:
        """What its cores last said, whichever cores those are."""
        places = list(map(_common_words, self.seen["groups"])) or [it["text"] for it in self.seen["unnamed"]]
        return "\n".join(sorted(places, key=lambda place: NUMBER.sub("#", place)))


class Fold(TypedDict):
    ranks: list[int]
    #: The run of the first, which stands for all.
    run: str
    odd: bool
    #: The latest launch that they were seen in.
    launch: int | None
    #: How many records the first has written.
    records: int
    #: Whether numbers in their last lines differ.
    varies: bool


def fold(ranks: list[Rank], culprit: int | None) -> list[Fold]:
    """A number tells ranks apart only where most agree on it: a step does, while a rank's own loss does not."""
    by_shape: defaultdict[Hashable, list[Rank]] = defaultdict(list)
    for rank in ranks:
        descs = frozenset(group["members"][0].get("desc") for group in rank.seen["groups"])
        by_shape[NUMBER.sub("#", rank.words), descs, rank.oddness].append(rank)
    folds: defaultdict[Hashable, list[Rank]] = defaultdict(list)
    for shape, alike in by_shape.items():
        numbers = [NUMBER.findall(rank.words) for rank in alike]
        agreed = [at for at, column in enumerate(zip(*numbers, strict=False)) if _usual(column) is not None]
        records = _usual([rank.records for rank in alike])
        for rank, own in zip(alike, numbers, strict=True):
            is_short = records is not None and rank.records < records
            folds[shape, rank.launch, is_short, rank.number == culprit, tuple(own[at] for at in agreed)].append(rank)

    def health(alike: list[Rank]) -> tuple[bool, int, int, int]:
        return alike[0].number != culprit, len(alike), -alike[0].oddness, alike[0].launch or 0

    healthiest = max(map(health, folds.values()))
    return [
        {
            "ranks": [rank.number for rank in alike],
            "run": alike[0].run,
            "odd": health(alike) < healthiest,
            "launch": alike[0].launch,
            "records": alike[0].records,
            "varies": len({rank.words for rank in alike}) > 1,
        }
        for alike in sorted(folds.values(), key=health)
    ]


def _common_words(group: Group) -> str:
    """With 0 for each number on which its cores do not agree."""
    texts = [f"{group['kind']} {it['text']} {it.get('printed')}" for it in group["members"]]
    numbers = (_usual(column) or "0" for column in zip(*map(NUMBER.findall, texts), strict=False))
    return NUMBER.sub(lambda _: next(numbers, "0"), Counter(texts).most_common(1)[0][0])


def _usual(values: Sequence[Any]) -> Any:
    """What two thirds of them are, or None."""
    [(value, count)] = Counter(values).most_common(1)
    return value if 3 * count >= 2 * len(values) else None
