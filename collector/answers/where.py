"""What went wrong first, and where each core was last seen."""

from collector.analysis.job_where import JobsResult, JobWhere
from collector.model.labels import Labels
from collector.reading.selection import Selection


def where(selection: Selection, labels: Labels) -> JobsResult:
    with JobWhere(labels, selection.filter) as question:
        selection.feed(question)
        selection.require_match()
        for run, core, time_us in selection.reader.last_writes():
            if run in question.each.runs:
                question.each.runs[run].note_time(core, time_us)
        return question.result()
