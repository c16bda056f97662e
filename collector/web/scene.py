"""What a query is about: a job, the run of it that is shown, and the answers for its launch."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from collector.analysis.job_timing import JobsTiming
from collector.analysis.job_where import JobsResult
from collector.common.errors import AscdumpError
from collector.model.cores import run_of
from collector.model.records import Record
from collector.web.answers import Answers
from collector.web.library import Library, LibraryJob
from collector.web.log import Log
from collector.web.query import Chosen, Query, RecordId, place_of
from collector.web.recording import DeviceRun, Recording
from collector.web.tensors import Tensors


@dataclass
class Scene:
    library: Library
    query: Query
    entry: LibraryJob
    recording: Recording
    #: Each device of each rank.
    runs: list[DeviceRun]
    answers: Answers

    @classmethod
    async def of(cls, library: Library, entry: LibraryJob, query: Query) -> "Scene | None":
        """None until some of the run is read."""
        recording, order = library.open(entry.job), {run: at for at, run in enumerate(entry.summary["runs"])}
        runs = sorted(recording.runs_of(order), key=lambda it: (order[run_of(it.origin)], it.origin.get("device", -1)))
        if not runs or (query.run and not any(query.run in (it.id, run_of(it.origin)) for it in runs)):
            return None
        answers = await recording.answers_in(query.launch, [run.id for run in runs])
        return cls(library, query, entry, recording, runs, answers)

    @cached_property
    def run(self) -> DeviceRun:
        """The one that is named, or else that of the first finding, or of the odd rank."""
        jobs = self.where["jobs"] if not self.query.run and len(self.runs) > 1 else []
        telling = [place_of(it["run"], it["core"])["run"] for job in jobs for it in job["firsts"]]
        telling += [it["run"] for job in jobs for it in job["ranks"] if it["odd"] and self.recording.is_at_rest]
        name = self.query.run or next(iter(telling), "")
        return next((it for it in self.runs if name in (it.id, run_of(it.origin))), self.runs[0])

    @cached_property
    def where(self) -> JobsResult:
        return self.answers.where(self.entry.summary["runs"], at_once=self._is_settled)

    def timing(self, *, built_in: bool = False) -> JobsTiming:
        return self.answers.timing(self.entry.summary["runs"], built_in=built_in, at_once=self._is_settled)

    @property
    def _is_settled(self) -> bool:
        return self.recording.is_at_rest

    @cached_property
    def cores(self) -> Chosen:
        """A vector core goes by its earlier name too, and any writer by its name on its device."""
        matches, device, chosen = self.query.filter().matches_writer, self.run.origin.get("device", -1), Chosen()
        for core in self.recording.answers.cores[self.run.id].values():
            if any(map(matches, core.names)):
                chosen |= {str(it._replace(device=on)): core.writer for it in core.names for on in (-1, device)}
        return chosen

    def counts(self, run: DeviceRun) -> Counter[str]:
        return sum((core.counts for core in self.answers.cores[run.id].values()), Counter())

    async def log(self) -> Log:
        recording = self.recording
        log = await recording.ask("log", [self.run.id], lambda: Log(recording.labels, recording.chosen))
        log.flush(has_ended=recording.has_ended)
        return log

    async def tensors(self) -> Tensors:
        return await self.recording.ask("tensors", [self.run.id], lambda: Tensors(self.recording.labels))

    def record(self, name: str) -> Record:
        if record := self.recording.record(self.run, RecordId.parse(name)):
            return record
        kept = "" if self.recording.is_whole else ", or no longer kept here; the commands read all there is"
        raise Absent(f"record {name} is not in this run{kept}")

    def tensor(self, name: str) -> Record:
        if (record := self.record(name))["kind"] != "tensor":
            raise Absent(f"record {name} is no tensor")
        return record


class Absent(AscdumpError):
    """What was asked for is not there."""
