"""Whether a job passed."""

from collections.abc import Collection

from collector.analysis.check import Check, CheckResult, Fault
from collector.common.errors import NoOutput
from collector.model.labels import Labels
from collector.reading.selection import Selection

_NO_KERNEL = "nothing can be told to be a kernel's; if its lines name no core or block, give --fail-on=-empty"


def check(selection: Selection, labels: Labels, fail_on: Collection[Fault], status: int | None = None) -> CheckResult:
    """`status` is that of the job's command, if we ran it."""
    question = Check(labels, selection.filter, fail_on)
    try:
        selection.feed(question)
        selection.require_match()
    except NoOutput as error:
        return question.result(str(error), status)
    return question.result(_NO_KERNEL, status)
