"""What reports are made of."""

import time
from collections.abc import Iterable, Iterator, Sequence

from collector.common.text import escape

#: Lines, some with a colour.
Report = Iterable[str | tuple[str, str]]


def warnings(texts: Iterable[str]) -> Report:
    return ((f"warning: {text}", "yellow") for text in texts)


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
