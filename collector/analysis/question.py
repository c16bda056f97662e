"""What every question is: it takes batches as they come, and its result is plain data that JSON can carry."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from collector.model.batch import Batch
from collector.model.cores import run_of

OfRun = TypeVar("OfRun", bound="Question")


class Consumer(Protocol):
    def add(self, batch: Batch) -> None: ...


class Question(Consumer, Protocol):
    def result(self) -> Any: ...


class EachRun(Generic[OfRun]):
    """A question about one run, put to every run."""

    def __init__(self, question: Callable[[], OfRun]) -> None:
        self.runs = defaultdict[str, OfRun](question)

    def add(self, batch: Batch) -> None:
        self.runs[run_of(batch.origin)].add(batch)

    def result(self, **options: Any) -> dict[str, Any]:
        return {run: question.result(**options) for run, question in self.runs.items()}
