"""The readable form of one tensor."""

import shutil
from itertools import islice, product

from collector.analysis.show import Shown
from collector.cli.report import say, say_table, say_warnings
from collector.model.cores import counted, writer_of
from collector.model.labels import Labels

#: Without --slice, a tensor is cut short after this many values, or records.
_MOST_VALUES, _MOST_RECORDS = 2048, 256


def report(shown: Shown, matching: int, labels: Labels) -> None:
    record, place = shown.record, shown.dump.place
    say(f"{labels.describe(place.desc, 'tensor')}, block {place.block}, occurrence {place.occurrence}", "cyan")
    axes = f" ({', '.join(shown.axes)})" if shown.axes else ""
    form = f"{record['dtype']} {shown.shape}{axes}"
    say(f"{form} at {record['position']} {record['addr']:#x}, from {writer_of(record)}")
    if stats := record.get("stats"):
        say(
            ", ".join(
                f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}"
                for name, value in stats.items()
            )
        )
    say()
    printed = _say_records(shown) if shown.values.dtype.names else _say_values(shown)
    if printed < shown.values.size:
        say(f"and {shown.values.size - printed} more; choose with --slice, or see them all with --slice :")
    if shown.run_length is not None:
        _say_order(shown)
    if matching > 1:
        say(f"This is the first of {matching} matching tensors; choose with --desc, --block and --occurrence.")
    say_warnings(shown.warnings)


def _say_values(shown: Shown) -> int:
    """Each line starts with the index of its first value."""
    cells = [shown.cell(value) for value in shown.values.flat[: None if shown.sliced else _MOST_VALUES]]
    *outer, columns = shown.indices
    width = max(map(len, cells), default=0)
    margin = len(str([max(axis, default=0) for axis in shown.indices]))
    fitting = max(1, (shutil.get_terminal_size((120, 0)).columns - margin) // (width + 1))
    per_line = 1 << fitting.bit_length() - 1
    remaining = iter(cells)
    for *row, start in product(*outer, range(0, len(columns), per_line)):
        if not (line := list(islice(remaining, min(per_line, len(columns) - start)))):
            break
        say(" ".join([str([*row, columns[start]]).ljust(margin), *(cell.rjust(width) for cell in line)]))
    return len(cells)


def _say_records(shown: Shown) -> int:
    fields, wrong = list(shown.values.dtype.names or ()), set(shown.out_of_order)
    rows = [
        [at, *(values[field] for field in fields), "<- out of order" if at in wrong else ""]
        for at, values in zip(shown.indices[0], shown.values[: None if shown.sliced else _MOST_RECORDS], strict=False)
    ]
    say_table(["record", *fields, ""], rows, right=range(len(fields) + 1))
    return len(rows)


def _say_order(shown: Shown) -> None:
    runs = f"runs of {shown.run_length}" if shown.run_length else "one run"
    if wrong := shown.out_of_order:
        say(f"Out of order: {counted(len(wrong), 'record')} in {runs}; the first is record {wrong[0]}.", "red")
    else:
        say(f"In descending order: {counted(shown.shape[0], 'record')} in {runs}.", "green")
