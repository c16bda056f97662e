"""Whether a job passed."""

from collections.abc import Collection, Iterable

from collector.analysis.check import Check, CheckResult, Fault
from collector.analysis.question import Consumer
from collector.common.errors import NoOutput
from collector.model.labels import Labels
from collector.reading.selection import Selection

_NO_KERNEL = "nothing can be told to be a kernel's; if its lines name no core or block, give --fail-on=-empty"


def check(
    selection: Selection,
    labels: Labels,
    fail_on: Collection[Fault],
    status: int | None = None,
    also: Iterable[Consumer] = (),
) -> CheckResult:
    """`status` is that of the job's command, if we ran it. Those in `also` get the same records."""
    question = Check(labels, selection.filter, fail_on)
    try:
        selection.feed(question, *also)
        selection.require_match()
    except NoOutput as error:
        return question.result(str(error), status)
    return question.result(_NO_KERNEL, status)
