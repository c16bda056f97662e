"""What every question is: it takes batches as they come, and its result is plain data that JSON can carry."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, Generic, Protocol, TypeVar

from collector.model.batch import Batch
from collector.model.cores import run_of
from collector.model.jobs import Job, jobs_of
from collector.model.records import Origin

OfRun = TypeVar("OfRun", bound="Question")


class Consumer(Protocol):
    def add(self, batch: Batch) -> None: ...


class Question(Consumer, Protocol):
    def result(self) -> Any: ...


class EachRun(Generic[OfRun]):
    """A question about one run, put to every run."""

    def __init__(self, question: Callable[[], OfRun]) -> None:
        self.runs = defaultdict[str, OfRun](question)
        #: The first of each run.
        self.origins: dict[str, Origin] = {}

    def add(self, batch: Batch) -> None:
        self.origins.setdefault(run := run_of(batch.origin), batch.origin)
        self.runs[run].add(batch)

    def only(self, runs: Iterable[str]) -> "EachRun[OfRun]":
        """What it has of these runs, to be asked for results."""
        part = copy(self)
        part.origins = {run: self.origins[run] for run in runs if run in self.origins}
        part.runs = defaultdict(None, {run: self.runs[run] for run in part.origins})
        return part

    def jobs(self) -> list[Job]:
        return jobs_of(self.origins.values())

    def result(self, **options: Any) -> dict[str, Any]:
        return {run: question.result(**options) for run, question in self.runs.items()}
