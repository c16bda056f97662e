"""The readable form of one tensor."""

import shutil
from itertools import islice, product

from collector.analysis.show import MOST_VALUES, Shown
from collector.model.cores import counted, writer_of
from collector.model.labels import Labels
from collector.model.records import is_told
from collector.output.reports.parts import Report, table_lines, told, warnings

#: Without --slice, sort records are cut short after so many.
_MOST_RECORDS = 256


def report(shown: Shown, labels: Labels) -> Report:
    record, place = shown.record, shown.dump.place
    where = told(
        rank=record.get("rank"), device=record.get("device"), block=place.told_block, occurrence=place.occurrence
    )
    yield ", ".join([labels.describe(place.desc, "tensor", record), *where]), "cyan"
    axes = f" ({', '.join(shown.axes)})" if shown.axes else ""
    at = [record["position"]] * is_told(record, "position") + [f"{record['addr']:#x}"] * is_told(record, "addr")
    about = [
        f"{record['dtype']} {shown.shape}{axes}" + f" at {' '.join(at)}" * bool(at),
        f"stored as {record['layout']} {record.get('shape', '')}".rstrip() if "layout" in record else "",
        writer_of(record).name and f"from {writer_of(record)}",
        *told(launch=record.get("launch")),
        f"operator {record['op']}" if "op" in record else "",
        f"job {shown.job}" if shown.job else "",
    ]
    yield ", ".join(filter(None, about))
    if stats := record.get("stats"):
        yield (
            ", ".join(
                f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}"
                for name, value in stats.items()
            )
        )
    if shown.first_nan:
        yield f"The first NaN is at {shown.first_nan}.", "red"
    yield ""
    most = shown.values.size if shown.sliced else _MOST_RECORDS if shown.values.dtype.names else MOST_VALUES
    yield from _records(shown, most) if shown.values.dtype.names else _values(shown, most)
    if most < shown.values.size:
        yield f"and {shown.values.size - most} more; choose with --slice, or see them all with --slice :"
    if shown.run_length is not None:
        yield _order(shown)
    if shown.matching > 1:
        flags = "--run, " * bool(shown.job) + "--rank, " * ("rank" in record) + "--desc, --block and --occurrence"
        yield f"This is the first of {shown.matching} matching tensors; choose with {flags}."
    yield from warnings(shown.warnings)


def _values(shown: Shown, most: int) -> Report:
    """Each line starts with the index of its first value."""
    cells = [shown.cell(value) for value in shown.values.flat[:most]]
    *outer, columns = shown.indices
    width = max(map(len, cells), default=0)
    margin = len(str([max(axis, default=0) for axis in shown.indices]))
    fitting = max(1, (shutil.get_terminal_size((120, 0)).columns - margin) // (width + 1))
    per_line = 1 << fitting.bit_length() - 1
    remaining = iter(cells)
    for *row, start in product(*outer, range(0, len(columns), per_line)):
        if not (line := list(islice(remaining, min(per_line, len(columns) - start)))):
            break
        yield " ".join([str([*row, columns[start]]).ljust(margin), *(cell.rjust(width) for cell in line)])


def _records(shown: Shown, most: int) -> Report:
    fields, wrong = list(shown.values.dtype.names or ()), set(shown.out_of_order)
    rows = [
        [at, *(values[field] for field in fields), "<- out of order" if at in wrong else ""]
        for at, values in zip(shown.indices[0], shown.values[:most], strict=False)
    ]
    yield from table_lines(["record", *fields, ""], rows, right=range(len(fields) + 1))


def _order(shown: Shown) -> tuple[str, str]:
    runs = f"runs of {shown.run_length}" if shown.run_length else "one run"
    if wrong := shown.out_of_order:
        return f"Out of order: {counted(len(wrong), 'record')} in {runs}; the first is record {wrong[0]}.", "red"
    return f"In descending order: {counted(shown.shape[0], 'record')} in {runs}.", "green"
