"""What reports are made of."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from collector.common.text import escape
from collector.model.runs import name_ranks

_MOST_WARNINGS, LONGEST_QUOTE = 4, 200

#: Lines, some with a colour.
Report = Iterable[str | tuple[str, str]]


def with_colours(report: Report) -> Iterator[tuple[str, str]]:
    """Each line with its colour, which may be empty."""
    return ((line, "") if isinstance(line, str) else line for line in report)


def warnings(texts: Iterable[str]) -> Report:
    return ((f"warning: {text}", "yellow") for text in texts)


def each_job(jobs: Sequence[Any], report: Callable[[Any], Report]) -> Report:
    """Each one's report stands under its name, if there are several."""
    for index, job in enumerate(jobs):
        if len(jobs) > 1:
            yield from [""] * bool(index)
            yield f"{'Job' if len(job['runs']) > 1 else 'Run'} {job['job']}", "cyan"
        yield from report(job)


def warnings_of_ranks(of_rank: Mapping[int, list[str]]) -> Report:
    """Each text once, with the ranks that it is about."""
    ranks = defaultdict(list)
    for rank, texts in of_rank.items():
        for text in texts:
            ranks[text].append(rank)
    yield from warnings(f"{name_ranks(its)}: {text}" for text, its in islice(ranks.items(), _MOST_WARNINGS))
    if rest := list(ranks.values())[_MOST_WARNINGS:]:
        yield from warnings([f"{len(rest)} more, about {name_ranks(chain(*rest))}"])


def told(**numbers: int | None) -> list[str]:
    """Such as `rank 13`, for each that is known."""
    return [f"{name} {number}" for name, number in numbers.items() if number is not None]


def shortened(text: str) -> str:
    line = text.partition("\n")[0][:LONGEST_QUOTE]
    return line if line == text else f"{line} ..."


def ago(time_us: int) -> str:
    seconds = max(0, time.time() - time_us / 1e6)
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"


def table_lines(head: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()) -> Iterator[str]:
    """The columns numbered in `right` are aligned to the right."""
    from rich.cells import cell_len

    lines, right = [[escape(str(cell)) for cell in row] for row in (head, *rows)], set(right)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        yield "  ".join(gaps[at] + cell if at in right else cell + gaps[at] for at, cell in enumerate(line)).rstrip()


def in_bytes(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"
