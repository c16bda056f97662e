"""The readable form of the rules that a sort call breaks."""

from collector.analysis.sort_rules import SortResult
from collector.model.cores import counted
from collector.output.reports.parts import Report, table_lines, warnings


def report(result: SortResult) -> Report:
    rules, broken = result["rules"], result["broken"]
    verdict = f"breaks {counted(broken, 'rule')}" if broken else "breaks no rule"
    unproven = f"; {len(rules) - broken} could not be checked" if broken < len(rules) else ""
    colour = "red" if broken else "yellow" if unproven else "green"
    yield f"{result['api']} on arch {result['arch']} {verdict}{unproven}.", colour
    if rules:
        yield ""
        rows = [[rule["operand"], rule["rule"], rule["verdict"], rule["text"]] for rule in rules]
        yield from table_lines(["operand", "rule", "verdict", "why"], rows)
    yield from warnings(result["warnings"])
