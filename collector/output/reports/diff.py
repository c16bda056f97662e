"""The readable form of a diff."""

from collector.analysis.diff import DiffResult
from collector.analysis.findings import Values
from collector.analysis.golden.comparison import Placement
from collector.analysis.tally import DescSummary, DiffFinding
from collector.model.cores import NOBODY, counted, name_numbers
from collector.model.labels import Labels
from collector.output.reports.parts import Report, table_lines, warnings
from collector.output.reports.tile_map import tile_map

_MOST_BLOCKS = 8


def report(result: DiffResult, labels: Labels) -> Report:
    yield headline(result, labels), "red" if result["first"] else "green"
    if (first := result["first"]) and first["problem"]["kind"] != "unplaced":
        yield from (f"    {topic:<9}{text}" for topic, text in details(first))
    yield ""
    rows = [_row(desc, labels) for desc in result["descs"]]
    yield from table_lines(["tensor", "compared", "different", "blocks", "first"], rows, right=(1, 2))
    yield from result["golden"]
    for desc in result["descs"]:
        if "placement" in desc and desc["placement"]["by"] != "whole":
            yield ""
            yield from tile_map(labels.describe(desc["desc"], "tensor", desc), desc["placement"])
    yield from warnings(result["warnings"])


def headline(result: DiffResult, labels: Labels) -> str:
    if not (first := result["first"]):
        return f"No difference in {counted(sum(desc['compared'] for desc in result['descs']), 'tensor')}."
    title = labels.describe(first["desc"], "tensor", first)
    if first["problem"]["kind"] == "unplaced":
        return f"Nothing places the tiles of {title}."
    placement = next(it.get("placement") for it in result["descs"] if it["desc"] == first["desc"])
    return f"First difference: {title}, {_place(first)}{_element(first, placement, labels)}"


def _row(desc: DescSummary, labels: Labels) -> list[object]:
    blocks, first = desc["blocks"], desc["first"]
    listed = name_numbers(blocks)
    if listed.count(",") >= _MOST_BLOCKS:
        listed = f"{name_numbers(blocks[:_MOST_BLOCKS])} and {len(blocks) - _MOST_BLOCKS} more"
    where = f"{_place(first)}: {first['problem']['kind']}" if first else ""
    return [labels.describe(desc["desc"], "tensor", desc), desc["compared"], desc["different"], listed, where]


def _element(finding: DiffFinding, placement: Placement | None, labels: Labels) -> str:
    """Such as `: C[100, 200]`. A raw file has no rows, but the tiles may have shown them."""
    if not (placement and placement["by"] != "whole" and (index := finding.get("golden_index"))):
        return ""
    element, view = f": {labels.name(finding['desc'], 'tensor') or 'golden'}{index}", placement["view"]
    if len(index) == 1 and len(view) == 2:
        return f"{element}, which is {list(divmod(index[0], view[1]))} of {view}"
    return element


def _place(finding: DiffFinding) -> str:
    parts = [f"{field} {finding[field]}" for field in ("rank", "device") if field in finding]
    is_absent = not (finding["a"] or finding["b"])
    if is_absent and (finding["block"] is None or not (finding["core_type"] or "golden_index" in finding)):
        return ", ".join([*parts, "any block"])
    if finding["block"] is not None:
        parts.append(f"{finding['core_type']} block {finding['block']}".lstrip())
    parts.append(f"occurrence {finding['occurrence']}")
    if finding.get("launch") or ("launch" in finding and "golden_index" in finding):
        parts.append(f"launch {finding['launch']}")
    return ", ".join(parts)


def details(finding: DiffFinding) -> list[tuple[str, str]]:
    problem, sources = finding["problem"], {"A": finding["a"], "B": finding["b"]}
    side = problem.get("side", "").upper()
    details = []
    if written := [
        f"{source['core']} in {name}" for name, source in sources.items() if source and _is_core(source["core"])
    ]:
        details.append(("core", ", ".join(written)))
    if "values" in problem:
        if any(finding.get("golden_origin", ())):
            details.append(("tile", f"from {finding['golden_origin']}; the next lines count from there"))
        details += _value_details(problem["values"])
        repeating = [name for name, source in sources.items() if source and source["repeats"]]
        if len(repeating) == 1 and finding.get("mistake", {}).get("kind") != "repeated":
            details.append(("clue", f"in {repeating[0]}, it repeats occurrence {finding['occurrence'] - 1} exactly"))
        if "mistake" in finding:
            details.append(("clue", finding["mistake"]["text"]))
    elif problem["kind"] == "short":
        details.append(("short", f"{side} has {problem['count']} of {problem['expected_count']} elements"))
    else:
        details.append(("missing", f"{side} has no such dump"))
    return details


def _is_core(writer: str) -> bool:
    return "block" not in writer and not writer.endswith(str(NOBODY))


def _value_details(values: Values) -> list[tuple[str, str]]:
    axes, shape = values["axes"], values["shape"]
    tolerance = f"rtol {values['rtol']:g}, atol {values['atol']:g}" if values["rtol"] or values["atol"] else "exact"
    index = f"({', '.join(axes)}) = {tuple(values['index'])}" if axes else str(values["index"])
    measures = {"max abs": values["max_abs"], "max rel": values["max_rel"], "cosine similarity": values["cosine"]}
    errors = [f"{name} {value:.6g}" for name, value in measures.items() if value is not None]
    if values["nonfinite"]:
        errors.append(f"{values['nonfinite']} differ by NaN or Inf")
    if axes:
        region = "within", ", ".join(f"{axis} {_span(span)}" for axis, span in zip(axes, values["extent"], strict=True))
    else:
        unlisted = values["row_count"] - sum(last - first + 1 for first, last in values["rows"])
        rows = ", ".join(map(_span, values["rows"])) + (f" and {unlisted} more" if unlisted else "")
        region = "rows" if len(shape) > 1 else "elements", f"{rows} of shape {shape}"
    return [
        region,
        ("values", f"{values['mismatched']} out of tolerance, {100 * values['share']:.3g}% ({tolerance})"),
        ("first", "at {}: {} in A, {} in B".format(index, *_told_apart(values["a"], values["b"]))),
        ("error", ", ".join(errors)),
    ]


def _told_apart(*pair: float | str) -> list[str]:
    """With six digits, or as many more as it takes."""
    for digits in range(6, 18):
        a, b = (f"{value:.{digits}g}" if isinstance(value, float) else str(value) for value in pair)
        if a != b:
            break
    return [a, b]


def _span(span: list[int]) -> str:
    return f"{span[0]}-{span[1]}" if span[0] < span[1] else str(span[0])
